"""The errors that gaussframe raises. Each message names the cause and the way out."""

import difflib
from collections.abc import Iterable
from typing import Any


class GaussframeError(Exception):
    """The base of every error that gaussframe raises."""


class InvalidValueError(GaussframeError, ValueError):
    """A value of the right type that cannot be used."""


class WrongTypeError(GaussframeError, TypeError):
    """The wrong kind of object, or operators in the wrong order."""


class UnknownNameError(GaussframeError, KeyError):
    """A variable, column, backend or option that does not exist."""

    # KeyError would show the message in quotes.
    __str__ = Exception.__str__


class ContradictionError(InvalidValueError):
    """An observation that an exact constraint rules out."""


class TooLargeError(InvalidValueError):
    """A job past a stated size limit, or one that cannot fit in memory."""


class PluginError(GaussframeError):
    """A plugin that cannot be loaded, or that breaks the plugin contract."""


class ConvergenceError(GaussframeError):
    """No answer passed its checks. ``result`` holds the last one, or None if there was none."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest or "none"


def nearest(name: object, known: Iterable[str]) -> str | None:
    """The known name that this one is likely a slip for, if any."""
    folded = {str(candidate).casefold().strip(): candidate for candidate in known}
    close = difflib.get_close_matches(str(name).casefold().strip(), folded, n=1)
    return folded[close[0]] if close else None


def unknown(name: object, known: Iterable[str], kind: str = "variable") -> UnknownNameError:
    """The error for a name that is not among ``known``, with the likeliest correction."""
    known = list(dict.fromkeys(known))
    close = nearest(name, known)
    hint = f"the choices are {listing(known)}" if close is None else f"did you mean {close!r}?"
    return UnknownNameError(f"unknown {kind} {name!r}; {hint}")
