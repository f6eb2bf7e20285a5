"""How two sets of settings differ. A resume refuses a difference, and a comparison lists it."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

_ORDER_MATTERS = ("criteria", "questions")  # it reaches the model


class ChangedSetting(Struct, frozen=True):
    path: tuple[str, ...]
    before: Any
    after: Any

    def __str__(self) -> str:
        before, after = ("unset" if value is None else repr(value)[:60] for value in (self.before, self.after))
        return f"{'.'.join(self.path)} changed from {before} to {after}"


def changed_settings(before: Any, after: Any) -> list[ChangedSetting]:
    """Both are compared as they would be stored."""
    stored_before, stored_after = msgspec.json.decode(msgspec.json.encode([before, after]))
    return list(_changes(stored_before, stored_after, ()))


def _changes(before: Any, after: Any, path: tuple[str, ...]) -> Iterator[ChangedSetting]:
    if isinstance(before, dict | None) and isinstance(after, dict | None):
        before, after = before or {}, after or {}
        for key in before | after:
            yield from _changes(before.get(key), after.get(key), (*path, key))
        reordered = before.keys() == after.keys() and list(before) != list(after)
        if reordered and path and path[-1] in _ORDER_MATTERS:
            yield ChangedSetting(path, list(before), list(after))
    elif before != after:
        yield ChangedSetting(path, before, after)
