"""The states that go out: the cases', their swapped pairs, and a stand-in for unscored requests."""

import random
from collections.abc import Sequence
from typing import Any

import msgspec

from jevtime.model.pairwise import PAIR_FIELDS

_FILLER = "This text is only a warm-up, and it stands in for a case of the usual length. "


def new_marker() -> str:
    return random.getrandbits(48).to_bytes(6).hex()


def swapped(state: bytes) -> bytes:
    fields = msgspec.json.decode(state)
    first, second = PAIR_FIELDS
    return msgspec.json.encode(fields | {first: fields[second], second: fields[first]})


def stand_in(states: Sequence[bytes]) -> bytes:
    """The shape and length of the median case with none of its prose, which a judge might cache."""
    return msgspec.json.encode(_refilled(msgspec.json.decode(sorted(states, key=len)[len(states) // 2]), True))


def _is_identifier(text: str) -> bool:
    """A role, an id or a URL, which a server may check."""
    return len(text) <= 200 and text.isascii() and " " not in text


def _refilled(value: Any, whole: bool = False) -> Any:
    if isinstance(value, dict):
        return {name: _refilled(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_refilled, value))
    if isinstance(value, str) and (whole or not _is_identifier(value)):
        return (_FILLER * (len(value) // len(_FILLER) + 1))[: len(value)]
    return value


def twins(states: Sequence[bytes], both_orders: bool) -> set[int]:
    """The cases whose state an earlier case has sent, so that a cache would know them."""
    seen: set[bytes] = set()
    found = set()
    for index, state in enumerate(states):
        if state in seen:
            found.add(index)
        seen.add(state)
        if both_orders:
            seen.add(swapped(state))
    return found
