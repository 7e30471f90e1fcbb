"""The one exception that users see."""

from collections.abc import Iterable


class AcclimateError(ValueError):
    """A fault that the user can mend. The message names the cause and, where there is one, the remedy."""


def some_of(names: Iterable[object], most: int = 6) -> str:
    """List names for a message, cut short if there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
