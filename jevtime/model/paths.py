"""Paths into JSON values. One that starts with `$` is JSONPath (RFC 9535). Any other is dotted, as in `choices.0.text`.

A key that is spelled exactly as the path wins over both, so a column may be called `$ cost` or `p.95`.
"""

import json
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from jevtime.model.errors import InputError

if TYPE_CHECKING:
    from jsonpath_rfc9535 import JSONPathQuery

Keys = tuple[str | int, ...]


class BadPath(InputError, LookupError):
    """A path that starts with `$` is not valid JSONPath, or cannot be followed, so it leads nowhere."""


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without what people vary freely: letter case, padding, and spaces or hyphens for underscores."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """`Time (ms)`, `time_ms` and `timeMs` all give `time` and `ms`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W\d_]+", spaced.lower()))


@lru_cache(maxsize=4096)
def _split(path: str) -> tuple[str, str]:
    """The first step, and the rest. `[0]` is another way to write `.0`."""
    head, _, rest = re.sub(r"\[(\d+)\]", r".\1", path).lstrip(".").partition(".")
    return head, rest


def _key(value: Any, name: str) -> str | int | None:
    if isinstance(value, dict):
        if name in value:
            return name
        folded = fold(name)
        alike: list[str] = [key for key in value if fold(key) == folded]
        return alike[0] if len(alike) == 1 else None
    if isinstance(value, list) and name.isdecimal():
        return int(name)
    return None


def _follow_dots(value: Any, path: str) -> tuple[Keys, Any]:
    key = _key(value, path)
    if key is not None:
        return (key,), value[key]
    if not path:
        return (), value
    head, rest = _split(path)
    if head == path:
        raise LookupError(path)
    outer_keys, outer = _follow_dots(value, head)
    inner_keys, inner = _follow_dots(outer, rest)
    return outer_keys + inner_keys, inner


def _is_json_path(path: str, value: Any) -> bool:
    return path.startswith("$") and _key(value, path) is None


@lru_cache(maxsize=256)
def _compiled(path: str) -> "JSONPathQuery":
    import jsonpath_rfc9535  # It takes 30 ms to import, and few commands need it.

    return jsonpath_rfc9535.compile(path)


def select(value: Any, path: str) -> list[tuple[Keys, Any]]:
    """All that the path leads to, each with the keys on the way there."""
    if not _is_json_path(path, value):
        try:
            return [_follow_dots(value, path)]
        except LookupError:
            return []
    from jsonpath_rfc9535 import JSONPathError

    try:
        return [(node.location, node.value) for node in _compiled(path).finditer(value)]
    except (JSONPathError, RecursionError) as error:
        raise BadPath(f"{path[:200]!r} does not work as JSONPath: {error}") from None


def lookup(value: Any, path: str) -> Any:
    """The value at the path, or LookupError. A JSONPath that can lead to several, as with `[*]`, gives a list."""
    if type(value) is dict and path in value:
        return value[path]
    if not _is_json_path(path, value):
        return _follow_dots(value, path)[1]
    found = [each for _, each in select(value, path)]
    if not found:
        raise LookupError(path)
    return found[0] if _compiled(path).singular_query() else found


def has_path(value: Any, path: str) -> bool:
    try:
        lookup(value, path)
    except LookupError:
        return False
    return True


def may_overlap(one: str, other: str) -> bool:
    """False where no value could have one of these paths at or inside the other."""
    if one.startswith("$") or other.startswith("$"):
        return True
    first, second = (fold(_split(path)[0]) for path in (one, other))
    return first == second or not first or not second


def wildcard_path(keys: Keys) -> str:
    """The JSONPath of these keys, with `[*]` for each position in a list."""
    path = "$"
    for key in keys:
        if isinstance(key, int):
            path += "[*]"
        elif key.isidentifier():
            path += f".{key}"
        else:
            path += f"[{json.dumps(key, ensure_ascii=False)}]"
    return path
