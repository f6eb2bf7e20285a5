"""The marker: a few characters that keep a cache from knowing a request."""

import re
from hashlib import blake2b
from typing import Any

_LENGTH = 12
_MARKER = rf"[0-9a-f]{{{_LENGTH}}}"
_MARKED_TEXT = re.compile(rf"^\[{_MARKER}\] ")
FIELD = "ref"  # holds the marker in a state that is an object


def make_marker(*parts: object) -> str:
    """The same parts give the same marker. It is all digits, so that every marker costs the same tokens."""
    digest = blake2b(repr(parts).encode(), digest_size=8).digest()
    return f"{int.from_bytes(digest) % 10**_LENGTH:0{_LENGTH}}"


def text_prefix(marker: str) -> str:
    return f"[{marker}] "


def unmarked(state: Any) -> Any:
    if isinstance(state, dict) and re.fullmatch(_MARKER, str(state.get(FIELD))):
        return {name: value for name, value in state.items() if name != FIELD}
    return _MARKED_TEXT.sub("", state) if isinstance(state, str) else state
