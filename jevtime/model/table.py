"""Attempts as columns, since a million objects would not fit in memory."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar, cast

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from jevtime.model.records import Attempt
from jevtime.model.vocabulary import Outcome, Phase, Reason

Array = NDArray[Any]
Word = TypeVar("Word", bound=str)
_COLUMN_TYPES: dict[str, Any] = {}  # filled as `Attempts` declares its columns
_TEXT_COLUMNS: set[str] = set()


class _Column:
    def __init__(self, kind: Any) -> None:
        self._kind = kind

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        _COLUMN_TYPES[name] = self._kind

    def __get__(self, table: "Attempts", owner: type) -> Array:
        return table.column(self._name)


class _TextColumn(Generic[Word]):
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        _COLUMN_TYPES[name] = np.int32
        _TEXT_COLUMNS.add(name)

    def __get__(self, table: "Attempts", owner: type) -> "Words[Word]":
        return Words(table, table.column(self._name))


class Words(Generic[Word]):
    """A column of text. Each word is held as its number."""

    def __init__(self, table: "Attempts", codes: Array) -> None:
        self._table = table
        self._codes = codes

    def among(self, *words: Word) -> Array:
        chosen = np.zeros(len(self._codes), bool)
        for word in words:
            chosen |= self._codes == self._table.word_codes.get(word, -1)
        return chosen

    def only(self, *words: Word) -> "Attempts":
        return self._table.where(self.among(*words))

    def counts(self) -> dict[Word, int]:
        """How often each word but the empty one occurs, commonest first."""
        times = np.bincount(self._codes, minlength=len(self._table.word_codes))
        counts = {cast(Word, word): int(times[code]) for word, code in self._table.word_codes.items() if word}
        return {word: count for word, count in sorted(counts.items(), key=lambda item: -item[1]) if count}

    def at(self, index: int) -> Word:
        return cast(Word, list(self._table.word_codes)[int(self._codes[index])])


class Attempts:
    """Some rows of a run's attempts. A missing number is NaN. Choosing rows copies no column."""

    arm = _TextColumn[str]()
    judge = _TextColumn[str]()
    phase = _TextColumn[Phase]()
    outcome = _TextColumn[Outcome]()
    reason = _TextColumn[Reason]()
    model = _TextColumn[str]()
    server_source = _TextColumn[str]()

    segment = _Column(np.int32)
    case = _Column(np.int32)
    decision = _Column(np.int32)
    level = _Column(np.int32)
    pass_number = _Column(np.int32)
    status = _Column(np.int32)
    clock_shift_s = _Column(np.int64)

    last = _Column(np.bool_)
    folded = _Column(np.bool_)
    cached = _Column(np.bool_)
    marker = _Column(np.bool_)  # only whether there is one
    marker_failure = _Column(np.bool_)  # likewise
    kernel_stamp = _Column(np.bool_)
    input_cut = _Column(np.bool_)

    scheduled_ns = _Column(float)
    began_ns = _Column(float)
    start_ns = _Column(float)
    interval_ns = _Column(float)
    earlier_ns = _Column(float)
    slack_ns = _Column(float)
    dns_ns = _Column(float)
    connect_ns = _Column(float)
    tls_ns = _Column(float)
    download_ns = _Column(float)
    rtt_ns = _Column(float)
    first_token_ns = _Column(float)
    first_answer_ns = _Column(float)
    verdict_ns = _Column(float)
    token_slack_ns = _Column(float)
    answer_slack_ns = _Column(float)
    verdict_slack_ns = _Column(float)
    token_gap_ns = _Column(float)
    server_ms = _Column(float)

    right = _Column(float)  # on the first question with gold labels: 1 or 0, or NaN where the case has none
    input_tokens = _Column(float)
    output_tokens = _Column(float)
    cached_tokens = _Column(float)
    cost = _Column(float)
    cost_ceiling = _Column(float)

    def __init__(self, columns: dict[str, Array], word_codes: dict[str, int], row_numbers: Array) -> None:
        self._columns = columns
        self.word_codes = word_codes
        self.row_numbers = row_numbers

    def __len__(self) -> int:
        return len(self.row_numbers)

    def column(self, name: str) -> Array:
        whole = self._columns[name]
        is_constant = whole.strides == (0,) and len(whole)
        if is_constant or len(self) == len(whole):
            return whole[: len(self)]
        return whole[self.row_numbers]

    def where(self, chosen: Array) -> "Attempts":
        if chosen.all():
            return self
        return Attempts(self._columns, self.word_codes, self.row_numbers[chosen])

    def calls_to(self, judge: str) -> "Attempts":
        """Of one arm's rows. Only a cascade names the judge; any other arm is its own."""
        return self.judge.only("", judge)

    @property
    def end_ns(self) -> Array:
        return np.asarray(self.start_ns + self.interval_ns)

    @property
    def decision_key(self) -> Array:
        """Tells an arm's decisions of one pass apart."""
        return np.asarray(self.level.astype(np.int64) << 32 | self.decision)

    @property
    def decision_ns(self) -> Array:
        """The interval, with those of the decision's earlier steps."""
        return np.asarray(self.interval_ns + self.earlier_ns)

    @property
    def due_ns(self) -> Array:
        """When the decision was scheduled, or else when it first started."""
        return np.asarray(np.fmin(self.scheduled_ns, np.fmin(self.began_ns, self.start_ns)))


def known(values: Array) -> Array:
    return np.asarray(values[~np.isnan(values)])


class _Stretch(Struct):
    """Rows that all have one value in a column, as most do."""

    value: Any
    length: int


class TableBuilder:
    def __init__(self) -> None:
        self.length = 0
        self._word_codes: dict[str, int] = {}
        self._parts: dict[str, list[Array | _Stretch]] = {name: [] for name in _COLUMN_TYPES}

    def add(self, attempts: Sequence[Attempt], segment: int, right: Sequence[float | None]) -> None:
        if not attempts:
            return
        columns = zip(*map(structs.astuple, attempts), strict=True)
        for name, values in zip(Attempt.__struct_fields__, columns, strict=True):
            if name in ("marker", "marker_failure"):
                self._add_column(name, list(map(bool, values)))
            elif name in self._parts:
                self._add_column(name, values)
        self._add_column("segment", (segment,) * len(attempts))
        self._add_column("right", right)
        self.length += len(attempts)

    def _add_column(self, name: str, values: Sequence[Any]) -> None:
        parts, first = self._parts[name], values[0]
        if first != values[-1] or values.count(first) < len(values):
            parts.append(self._array(name, values))
        elif parts and isinstance(parts[-1], _Stretch) and parts[-1].value == first:
            parts[-1].length += len(values)
        else:
            parts.append(_Stretch(first, len(values)))

    def _array(self, name: str, values: Sequence[Any]) -> Array:
        if name in _TEXT_COLUMNS:
            values = [self._word_codes.setdefault(word, len(self._word_codes)) for word in values]
        return np.fromiter(values, _COLUMN_TYPES[name], len(values))

    def build(self) -> Attempts:
        """Of all that has been added. More may follow."""
        columns = {}
        for name, parts in self._parts.items():
            arrays = [
                np.broadcast_to(self._array(name, [part.value]), part.length) if isinstance(part, _Stretch) else part
                for part in parts
            ]
            if len(arrays) > 1:
                parts[:] = arrays = [np.concatenate(arrays)]
            columns[name] = arrays[0] if arrays else self._array(name, [])
        return Attempts(columns, self._word_codes, np.arange(self.length))
