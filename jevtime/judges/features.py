"""A state as numbers: hashed words and word pairs, or the user's own function."""

import importlib
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any
from zlib import crc32

import numpy as np

from jevtime.model.errors import InputError
from jevtime.model.table import Array

Features = Callable[[Any], Any]
TEXT = "text-1"  # a checkpoint names its features, so a change to `text_features` needs a new name
PYTHON_PREFIX = "python:"  # before the name of a user's function
_WORD_BUCKETS = 4096
_PAIR_BUCKETS = 4093  # a prime; pairs share the words' buckets
_LENGTH_BUCKETS = 16
_WORD = re.compile(r"\w+")


def _fields(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _fields(item, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, path)
    else:
        yield path, str(value)


def text_features(state: Any) -> Array:
    """Which words and pairs each field holds, and how long it is. A word counts apart in each field."""
    vector = np.zeros(_WORD_BUCKETS + _LENGTH_BUCKETS)
    for path, text in _fields(state):
        field = crc32(path.encode())
        words = [crc32(word.encode(), field) for word in _WORD.findall(text.lower())]
        vector[[word % _WORD_BUCKETS for word in words]] = 1
        vector[[(first * 31 + second) % _PAIR_BUCKETS for first, second in pairwise(words)]] = 1
        vector[_WORD_BUCKETS + field % _LENGTH_BUCKETS] += np.log1p(len(words))
    return vector


def load_features(spec: str | None) -> tuple[str, Features]:
    """`file.py:function` or `module:function`, and the name that a checkpoint keeps for it."""
    if spec is None:
        return TEXT, text_features
    source, _, name = spec.rpartition(":")
    if not source:
        raise InputError(f"--features {spec!r}: write file.py:function or module:function")
    sys.path.append("")
    try:
        namespace = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
        function = namespace[name]
    except Exception as error:
        raise InputError(f"--features {spec!r} cannot be loaded: {type(error).__name__}: {error}") from None

    def guarded(state: Any) -> Any:
        try:
            return function(state)
        except Exception as error:
            raise InputError(f"the feature function {name} raised {type(error).__name__}: {error}") from None

    return PYTHON_PREFIX + name, guarded
