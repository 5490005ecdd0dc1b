"""A progress bar for long runs."""

import sys
import time
from typing import Any

# Runs shorter than this show nothing, and do not pay for importing tqdm.
QUIET_SECONDS = 1.0


class Progress:
    """Counts evaluations on screen: always, never, or (None) in a terminal or notebook only."""

    def __init__(self, show: bool | None) -> None:
        self._show = show
        self._due = time.monotonic() + (0 if show else QUIET_SECONDS)
        self._bar: Any = None
        self._total, self._rows, self._share = 0, 0, 1.0
        self.label = ""

    def expect(self, total: int, count: int, rows: int) -> None:
        """Start a batch of ``count`` evaluations, ``rows`` over all terms, ending at ``total``."""
        self._total, self._rows, self._share = total, rows, count / (rows or 1)

    def advance(self, rows: int) -> None:
        """Note that some more rows of the batch are done."""
        self._rows -= rows
        if self._show is False or time.monotonic() < self._due:
            return
        evaluations = self._total - round(self._rows * self._share)
        if self._bar is None:
            if not (self._show or _watched()):
                self._show = False
                return
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self.label, unit=" evaluations", initial=evaluations, leave=False, miniters=0
            )
        self._bar.set_description_str(self.label, refresh=False)
        self._bar.update(evaluations - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _watched() -> bool:
    """Whether a person is likely to be looking at standard error."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
