"""The one exception and the one warning that users see."""

import sys
import traceback
import warnings
from collections.abc import Iterable
from itertools import takewhile


class AcclimateError(ValueError):
    """A fault that the user can mend. The message names the cause and, where there is one, the remedy."""


class AcclimateWarning(UserWarning):
    """Something that did not stop the work but must not be missed, such as an unreadable image.

    Example:
        >>> warnings.simplefilter("error", acclimate.AcclimateWarning)
    """


# Python would show each text once, but a second call that skips the same image must say so again.
warnings.simplefilter("always", AcclimateWarning, append=True)


def warn(text: str) -> None:
    """Issue an `AcclimateWarning` at the line of the user's code that led to it."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = takewhile(lambda name: name.startswith(("acclimate.", "contextlib")), modules)
    warnings.warn(printable(text), AcclimateWarning, stacklevel=len(list(inside)) + 1)


def printable(text: object) -> str:
    """Spell out control characters, so that a file name cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def some_of(names: Iterable[object], most: int = 6) -> str:
    """List names for a message, cut short if there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
