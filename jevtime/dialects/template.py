"""Request bodies with holes for the state, and one place for the marker.

A body is serialised once, and each case's JSON is spliced into its holes. Case text is never searched for
placeholders, so it cannot be evaluated.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

import orjson
from msgspec import Struct

from jevtime.model.errors import InputError, hint
from jevtime.model.marker import marked, text_prefix
from jevtime.model.paths import lookup

STATE = "{{state}}"
PLACEHOLDER = re.compile(r"\{\{\s*([\w][\w .\[\]-]*?)\s*\}\}")
_PROSE = re.compile(r"\s|[^\x00-\x7f]")  # unlike a role, an id or a URL, which a server may check
_HOLE = "\0hole\0"  # cannot be typed by accident, and has one JSON spelling
_SPLIT = re.compile(rb"\\u0000hole\\u0000")


class Text(str):
    """A string whose placeholders are filled with text."""


class Value(str):
    """The same, but a placeholder that is the whole string is filled with the JSON value."""


class MarkedText(Struct, frozen=True):
    """A string that starts with the marker, which then goes nowhere else. It may be a Text."""

    text: str


class _Hole(Struct, frozen=True):
    takes: Literal["marker", "text", "value"]
    path: str = ""  # into the state


class BodyTemplate:
    """The marker starts the MarkedText; or else the state, in a body whose one hole takes the whole of it."""

    def __init__(self, body: dict[str, Any]) -> None:
        self._holes: list[_Hole] = []
        self._parts = _SPLIT.split(orjson.dumps(self._cut(body)))
        if all(hole.takes == "marker" for hole in self._holes) or len(self._parts) != len(self._holes) + 1:
            raise InputError("the request has no {{state}} or {{column}} placeholder, so no case would be sent")
        for index, hole in enumerate(self._holes):
            if hole.takes == "value":  # it brings its own quotes
                self._parts[index] = self._parts[index][:-1]
                self._parts[index + 1] = self._parts[index + 1][1:]
        self.reads_fields = any(hole.path for hole in self._holes)
        self._is_plain_value = self._holes == [_Hole("value")]
        self._is_plain_text = self._holes == [_Hole("marker"), _Hole("text")]

    def _cut(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._cut(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self._cut, value))
        if isinstance(value, MarkedText):
            self._holes.append(_Hole("marker"))
            return _HOLE + self._cut(value.text)
        if not isinstance(value, Text | Value):
            return value
        for name in PLACEHOLDER.findall(value):
            path = re.sub(r"^state(\.|$)", "", name)
            self._holes.append(_Hole("value" if _takes_value(value) else "text", path))
        return PLACEHOLDER.sub(_HOLE, value)

    def fill(self, state: bytes, marker: str) -> bytes:
        parts = self._parts
        if self._is_plain_value:
            return parts[0] + (marked(state, marker) if marker else state) + parts[1]
        prefix = text_prefix(marker).encode() if marker else b""
        if self._is_plain_text:
            return b"".join((parts[0], prefix, parts[1], _as_text(state), parts[2]))
        fields = orjson.loads(state) if self.reads_fields else None
        pieces = [parts[0]]
        for hole, after in zip(self._holes, parts[1:], strict=True):
            if hole.takes == "marker":
                filling = prefix
            else:
                value = orjson.dumps(_field(fields, hole.path)) if hole.path else state
                filling = value if hole.takes == "value" else _as_text(value)
            pieces += [filling, after]
        return b"".join(pieces)


def _takes_value(text: str) -> bool:
    return isinstance(text, Value) and PLACEHOLDER.fullmatch(text) is not None


def _field(fields: Any, path: str) -> Any:
    try:
        return lookup(fields, path)
    except LookupError:
        known = ["state", *fields] if isinstance(fields, dict) else ["state"]
        raise InputError(f"the placeholder {{{{{path}}}}} is not in the state; {hint(path, known)}") from None


def _as_text(value: bytes) -> bytes:
    """A JSON value as it is written inside a JSON string."""
    return (value if value.startswith(b'"') else orjson.dumps(value.decode()))[1:-1]


def keys_of(value: dict[str, Any] | list[Any]) -> list[Any]:
    return list(value if isinstance(value, dict) else range(len(value)))


def strings_in(value: Any) -> Iterator[tuple[Any, Any]]:
    """Where a JSON value holds strings, in order: each one's object or list, and its key or index there."""
    for key in keys_of(value):
        if isinstance(value[key], str):
            yield value, key
        elif isinstance(value[key], dict | list):
            yield from strings_in(value[key])


def places_for_marker(strings: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Of some places from `strings_in`: those that hold prose, or else the longest."""
    prose = [(holder, key) for holder, key in strings if _PROSE.search(holder[key])]
    return prose or [max(strings, key=lambda place: len(place[0][place[1]]))]


def with_extras(body: dict[str, Any], extras: dict[str, Any]) -> dict[str, Any]:
    """The arm's `body` laid over a dialect's own fields, table by table. Fields that are None are left out."""
    merged = {name: value for name, value in body.items() if value is not None}
    for name, value in extras.items():
        nested = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = with_extras(merged[name], value) if nested else value
    return merged


def plain_text(value: Any) -> str:
    """Instructions and descriptions may be structured; some APIs take only text."""
    return value if isinstance(value, str) else orjson.dumps(value).decode()
