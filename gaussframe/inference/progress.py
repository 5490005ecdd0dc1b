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
        self.label = ""

    def update(self, evaluations: int) -> None:
        if self._bar is None:
            if self._show is False or time.monotonic() < self._due:
                return
            if not (self._show or _watched()):
                self._show = False
                return
            from tqdm import tqdm

            self._bar = tqdm(unit=" evaluations", initial=evaluations, leave=False, miniters=1)
        self._bar.set_description_str(self.label, refresh=False)
        self._bar.update(max(evaluations - self._bar.n, 0))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _watched() -> bool:
    """Whether a person is likely to be looking at standard error."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())
