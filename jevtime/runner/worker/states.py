"""The states that go out: the cases', their swapped pairs, and filler for unscored requests."""

from collections import Counter
from typing import Any

import msgspec

from jevtime.model.pairwise import PAIR_FIELDS
from jevtime.runner.shared_states import MappedStates

_FILLER = "This text is only a warm-up, and it stands in for a case of the usual length. "


class CaseStates:
    def __init__(self, states: list[bytes] | MappedStates, both_orders: bool) -> None:
        self.count = len(states)
        by_length = sorted(range(self.count), key=lambda case: len(states[case]))
        self.filler = _filler_like(states[by_length[self.count // 2]])
        self._states = states
        self._copies: dict[tuple[int, bool], int] = {}
        times_sent = Counter[int]()  # by hash, so that no swapped state is held
        for case in range(self.count):
            state = states[case]
            for is_swapped in (False, True)[: 1 + both_orders]:
                key = hash(_swapped(state) if is_swapped else state)
                if times_sent[key]:
                    self._copies[case, is_swapped] = times_sent[key]
                times_sent[key] += 1

    def of(self, case: int, is_swapped: bool) -> tuple[bytes, int]:
        """The state, and how often the same one comes earlier in a round through the cases."""
        state = _swapped(self._states[case]) if is_swapped else self._states[case]
        return state, self._copies.get((case, is_swapped), 0) if self._copies else 0


def _swapped(state: bytes) -> bytes:
    fields = msgspec.json.decode(state)
    first, second = PAIR_FIELDS
    return msgspec.json.encode(fields | {first: fields[second], second: fields[first]})


def _filler_like(state: bytes) -> bytes:
    """Its shape and length with none of its prose, which a judge might cache."""
    return msgspec.json.encode(_refilled(msgspec.json.decode(state), is_whole=True))


def _is_identifier(text: str) -> bool:
    """A role, an id or a URL, which a server may check."""
    return len(text) <= 200 and text.isascii() and " " not in text


def _refilled(value: Any, is_whole: bool = False) -> Any:
    if isinstance(value, dict):
        return {name: _refilled(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_refilled, value))
    if isinstance(value, str) and (is_whole or not _is_identifier(value)):
        return (_FILLER * (len(value) // len(_FILLER) + 1))[: len(value)]
    return value
