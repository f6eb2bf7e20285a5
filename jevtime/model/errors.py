"""The errors that users see. Each is one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 15


class InputError(Exception):
    """The user's file, option or environment is at fault. Exit code 2."""


class RunError(Exception):
    """The run could not go on. What was measured is in its folder. Exit code 1."""


def hint(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or all of them."""
    names = list(known)
    if near := get_close_matches(word.lower(), names, n=1):
        return f"did you mean {near[0]!r}?"
    if len(names) > _MOST_LISTED:
        names = [*names[:_MOST_LISTED], "..."]
    return "known: " + (", ".join(names) or "none")
