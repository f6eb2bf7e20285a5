"""Dotted paths into JSON values, as in `meta.source` or `choices.0.text`."""

import re
from functools import lru_cache
from typing import Any

Keys = tuple[str | int, ...]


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


def locate(value: Any, path: str) -> tuple[Keys, Any]:
    """The keys that `path` stands for, and what is there; or LookupError.

    An exact key wins over a nested or differently spelled one.
    """
    key = _key(value, path)
    if key is not None:
        return (key,), value[key]
    if not path:
        return (), value
    head, rest = _split(path)
    if head == path:
        raise LookupError(path)
    outer_keys, outer = locate(value, head)
    inner_keys, inner = locate(outer, rest)
    return outer_keys + inner_keys, inner


def lookup(value: Any, path: str) -> Any:
    """The value at `path`, or LookupError."""
    if type(value) is dict and path in value:
        return value[path]
    return locate(value, path)[1]


def has_path(value: Any, path: str) -> bool:
    try:
        lookup(value, path)
    except LookupError:
        return False
    return True


def may_overlap(one: str, other: str) -> bool:
    """False where no value could have one of these paths at or inside the other."""
    first, second = (fold(_split(path)[0]) for path in (one, other))
    return first == second or not first or not second
