"""The marker: a few characters that keep a cache from knowing a request.

It comes first: before a text, as a list's first item, or as an object's first field.
"""

import re
from hashlib import blake2b
from typing import Any

_LENGTH = 12
_TAG = re.compile(rf"\[[0-9a-f]{{{_LENGTH}}}\]")
_MARKED_TEXT = re.compile(rf"^{_TAG.pattern} ")
_FIELD = "ref"  # with underscores before it, in a state that has this name already


def make_marker(*parts: object) -> str:
    """The same parts give the same marker. It is all digits, so that every marker costs the same tokens."""
    digest = blake2b(repr(parts).encode(), digest_size=8).digest()
    return f"{int.from_bytes(digest) % 10**_LENGTH:0{_LENGTH}}"


def text_prefix(marker: str) -> str:
    return f"[{marker}] "


def marked(state: bytes, marker: str) -> bytes:
    """The JSON of a text, a list or an object, with the marker ahead of all that it holds."""
    opening, rest = state[:1], state[1:]
    if opening == b'"':
        return b'"%b%b' % (text_prefix(marker).encode(), rest)
    first = f'"[{marker}]"'.encode()
    if opening == b"{":
        field = _FIELD.encode()
        while b'"%b"' % field in state:
            field = b"_" + field
        first = b'"%b":%b' % (field, first)
    is_empty = len(rest) == 1
    return opening + first + (b"" if is_empty else b",") + rest


def unmarked(state: Any) -> Any:
    """The state as it was before `marked`."""
    if isinstance(state, str):
        return _MARKED_TEXT.sub("", state)
    if isinstance(state, list) and state and _is_tag(state[0]):
        return state[1:]
    if isinstance(state, dict) and state:
        first = next(iter(state))
        if first.lstrip("_") == _FIELD and _is_tag(state[first]):
            return {name: value for name, value in state.items() if name != first}
    return state


def _is_tag(value: Any) -> bool:
    return isinstance(value, str) and _TAG.fullmatch(value) is not None
