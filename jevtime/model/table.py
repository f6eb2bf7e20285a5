"""A run in memory. Attempts are held as columns, since a million objects would not fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from jevtime.model.case import Case
from jevtime.model.question import Answer
from jevtime.model.records import Attempt, Event, Manifest, Segment, Span

Array = NDArray[Any]
_TEXT = ("arm", "outcome", "reason", "model", "server_source", "phase", "judge")
_FLAGS = ("last", "folded", "cached", "kernel_stamp", "input_cut", "marker")
_WHOLE = ("case", "decision", "level", "pass_number", "step", "try_number", "status", "segment")
_LEFT_OUT = ("answers", "original", "request_id", "reply")
_TYPES: dict[str, Any] = dict.fromkeys((*_TEXT, *_WHOLE), np.int32) | dict.fromkeys(_FLAGS, np.bool_)


class Table:
    """Some rows of the attempts. A missing number is NaN. Choosing rows copies no column."""

    def __init__(self, columns: dict[str, Array], words: dict[str, int], rows: Array) -> None:
        self._columns, self._words, self.rows = columns, words, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Array:
        column = self._columns[name]
        if len(self.rows) == len(column) or (column.strides == (0,) and len(column)):
            return column[: len(self.rows)]
        return column[self.rows]

    def where(self, chosen: Array) -> "Table":
        return self if chosen.all() else Table(self._columns, self._words, self.rows[chosen])

    def having(self, name: str, *words: str) -> "Table":
        return self.where(self.equals(name, *words))

    def calls_to(self, judge: str) -> "Table":
        """Of one arm's rows. Only a cascade names the judge; any other arm is its own."""
        return self.having("judge", "", judge)

    def equals(self, name: str, *words: str) -> Array:
        column, found = self[name], np.zeros(len(self), bool)
        for word in words:
            found |= column == self._words.get(word, -1)
        return found

    def counts(self, name: str) -> dict[str, int]:
        """How often each word but the empty one occurs in a text column, commonest first."""
        times = np.bincount(self[name], minlength=len(self._words))
        found = {word: int(times[code]) for word, code in self._words.items() if word and times[code]}
        return dict(sorted(found.items(), key=lambda item: -item[1]))

    def word(self, name: str, index: int) -> str:
        return list(self._words)[int(self._columns[name][self.rows[index]])]

    def known(self, name: str) -> Array:
        column = self[name]
        return np.asarray(column[~np.isnan(column)])


class TableBuilder:
    def __init__(self) -> None:
        self.length = 0
        self._words: dict[str, int] = {}
        names = (*Attempt.__struct_fields__, "segment")
        self._parts: dict[str, list[Array]] = {name: [] for name in names if name not in _LEFT_OUT}

    def add(self, attempts: Sequence[Attempt], segment: int) -> None:
        count = len(attempts)
        columns = zip(Attempt.__struct_fields__, zip(*map(structs.astuple, attempts), strict=True), strict=False)
        for name, values in (*columns, ("segment", (segment,) * count)):
            if name in _LEFT_OUT or not count:
                continue
            constant = values[0] == values[-1] and values.count(values[0]) == count  # as most columns are
            kept: Sequence[Any] = values[:1] if constant else values
            if name in _TEXT:
                kept = [self._words.setdefault(word, len(self._words)) for word in kept]
            elif name == "marker":  # only whether there is one
                kept = list(map(bool, kept))
            self._parts[name].append(np.broadcast_to(np.array(kept, _TYPES.get(name, float)), count))
        self.length += count

    def build(self) -> Table:
        columns = {}
        for name in list(self._parts):
            parts = self._parts.pop(name) or [np.empty(0, _TYPES.get(name, float))]
            constant = all(part.strides == (0,) or len(part) == 1 for part in parts)
            if constant and len({part[:1].tobytes() for part in parts}) == 1:
                columns[name] = np.broadcast_to(parts[0][:1], self.length)
            else:
                columns[name] = np.concatenate(parts)
        return Table(columns, self._words, np.arange(self.length))


class Kept(Struct, frozen=True, gc=False):
    """What the columns leave out of an attempt, kept for the first round of the cases in each level and pass."""

    answers: tuple[Answer, ...]
    original: tuple[Answer, ...]
    marker: str


class RunData(Struct, frozen=True):
    manifest: Manifest
    cases: list[Case]
    segments: list[Segment]
    attempts: Table
    kept: dict[int, Kept]  # by row
    examples: list[Attempt]  # the first few of each arm and reason that were not compliant
    spans: list[tuple[int, Span]]  # with their segments; all have ends
    events: list[tuple[int, Event]]

    @property
    def finished(self) -> bool:
        return any(event.code == "finished" for _, event in self.events)

    @property
    def finished_levels(self) -> set[tuple[str, int]]:
        return {(event.arm, event.level) for _, event in self.events if event.code == "level_done"}
