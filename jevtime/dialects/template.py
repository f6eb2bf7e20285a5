"""Request bodies with holes for the state.

A body is serialised once, and each case's JSON is spliced into its holes. Case text is never searched for
placeholders, so it cannot be evaluated. A marker goes at the start of the first hole.
"""

import re
from typing import Any

import orjson

from jevtime.model.errors import InputError, hint
from jevtime.model.marker import FIELD, text_prefix
from jevtime.model.paths import lookup

STATE = "{{state}}"
PLACEHOLDER = re.compile(r"\{\{\s*([\w][\w .\[\]-]*?)\s*\}\}")
_HOLE = "\0hole\0"  # cannot be typed by accident, and has one JSON spelling
_SPLIT = re.compile(rb"\\u0000hole\\u0000")


class Text(str):
    """A string whose placeholders are filled with text."""


class Value(str):
    """The same, but a placeholder that is the whole string is filled with the JSON value."""


class BodyTemplate:
    def __init__(self, body: dict[str, Any]) -> None:
        self._holes: list[tuple[str, bool]] = []  # path into the state, and whether the JSON value goes in
        self._parts = _SPLIT.split(orjson.dumps(self._cut(body)))
        if not self._holes or len(self._parts) != len(self._holes) + 1:
            raise InputError("the request has no {{state}} or {{column}} placeholder, so no case would be sent")
        for index, (_, whole) in enumerate(self._holes):
            if whole:  # the value brings its own quotes
                self._parts[index], self._parts[index + 1] = self._parts[index][:-1], self._parts[index + 1][1:]
        self.reads_fields = any(path for path, _ in self._holes)
        self._simple = len(self._holes) == 1 and not self.reads_fields

    def _cut(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._cut(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self._cut, value))
        if not isinstance(value, Text | Value):
            return value
        whole = isinstance(value, Value) and PLACEHOLDER.fullmatch(value) is not None
        self._holes += [(re.sub(r"^state(\.|$)", "", name), whole) for name in PLACEHOLDER.findall(value)]
        return PLACEHOLDER.sub(_HOLE, value)

    def fill(self, state: bytes, marker: str) -> bytes:
        parts = self._parts
        if self._simple:
            return parts[0] + _spliced(state, marker, self._holes[0][1]) + parts[1]
        fields, pieces = orjson.loads(state), [parts[0]]
        for (path, whole), after in zip(self._holes, parts[1:], strict=True):
            try:
                value = orjson.dumps(lookup(fields, path)) if path else state
            except LookupError:
                known = ["state", *fields] if isinstance(fields, dict) else ["state"]
                raise InputError(f"the placeholder {{{{{path}}}}} is not in the state; {hint(path, known)}") from None
            pieces += [_spliced(value, marker, whole), after]
            if not whole or value[0] in b'"{[':
                marker = ""
        return b"".join(pieces)


def _spliced(value: bytes, marker: str, whole: bool) -> bytes:
    if value[0] == 34:  # a string
        if marker:
            value = b'"%b%b' % (text_prefix(marker).encode(), value[1:])
        return value if whole else value[1:-1]
    if not whole:
        return _spliced(orjson.dumps(value.decode()), marker, False)
    if not marker or value[0] not in b"{[":
        return value
    opening = b'{"%b":"%%b"' % FIELD.encode() if value[0] == 123 else b'["%b"'
    return opening % marker.encode() + (b"," if len(value) > 2 else b"") + value[1:]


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
