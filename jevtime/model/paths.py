"""Dotted paths into JSON values, as in `meta.source` or `choices.0.text`."""

import re
from functools import lru_cache
from typing import Any


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without what people vary freely: letter case, padding, and spaces or hyphens for underscores."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def lookup(value: Any, path: str) -> Any:
    """The value at `path`, or LookupError. An exact key wins over a nested or differently spelled one."""
    if isinstance(value, dict):
        if path in value:
            return value[path]
        alike = [key for key in value if fold(key) == fold(path)]
        if len(alike) == 1:
            return value[alike[0]]
    elif isinstance(value, list) and path.isdecimal():
        return value[int(path)]
    if not path:
        return value
    head, dot, rest = re.sub(r"\[(\d+)\]", r".\1", path).lstrip(".").partition(".")
    if head == path:
        raise LookupError(path)
    found = lookup(value, head)
    return lookup(found, rest) if dot else found
