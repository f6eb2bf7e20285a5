"""The rows of another harness's log, as typed values."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from jevtime.importing.failures import KINDS, FailureColumns
from jevtime.model.errors import InputError, hint
from jevtime.model.paths import fold, has_path
from jevtime.model.question import label_text
from jevtime.tables.header import Wanted
from jevtime.tables.quantities import read_duration_ns, read_number, read_start_ns, refuse_serial_dates, units_ns
from jevtime.tables.rows import Row, begins_as_total, column, optional, read_rows

FIELDS = (
    *("arm", "case", "cluster", "latency", "start", "elapsed", *KINDS),
    *("label", "decision", "swapped", "swapped_as_said", "probabilities", "confidence", "cost"),
)
_LONGEST_COLUMN = 200  # longer text is a prompt or a reply, not something to split by
_DECIMAL_MARK = re.compile(r"[,.](?=\d+$)")


class Entry(Struct, gc=False):
    place: str
    arm: str
    case: str
    columns: Raw
    cluster: str | None
    label: str | None
    decision: str | None
    swapped: str | None  # as the log has it
    probabilities: dict[str, float] | None
    confidence: float | None
    cost: float | None
    latency_ns: int | None
    elapsed_ns: int | None
    start_ns: int | None


def check_mapping(mapping: dict[str, str]) -> None:
    for field in mapping:
        if field not in FIELDS:
            raise InputError(f"--map: unknown field {field!r}; {hint(field, FIELDS)}")
    if not mapping.keys() & {"latency", "decision", "probabilities"}:
        raise InputError("--map needs at least latency, decision or probabilities, as in --map latency=seconds")
    if mapping.keys() >= {"swapped", "swapped_as_said"}:
        raise InputError("--map: give swapped or swapped_as_said, not both")


def read_entries(
    path: Path, mapping: dict[str, str], arm: str | None, unit: str | None, failure_columns: FailureColumns
) -> list[Entry]:
    """Each row is shown to `failure_columns` too."""
    units = units_ns(mapping, unit)
    reader = _EntryReader(mapping, arm=arm, default_arm=Path(path.name.removesuffix(".gz")).stem, units=units)
    unseen = [name for name in dict.fromkeys(mapping.values()) if not name.endswith("*")]
    entries: list[Entry] = []
    for place, row in read_rows(path, Wanted(unseen)):
        if unseen:
            unseen = [name for name in unseen if not has_path(row, name)]
        failure_columns.read(len(entries), row)
        try:
            entries.append(reader.entry(place, row))
        except (InputError, UnicodeEncodeError) as error:
            raise InputError(f"{path}, {place}: {error}") from None
    try:
        for name in unseen:
            column(row, name)
        refuse_serial_dates((entry.start_ns for entry in entries), units["start"])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return entries


class _EntryReader:
    def __init__(self, mapping: dict[str, str], arm: str | None, default_arm: str, units: dict[str, float]) -> None:
        self._mapping = mapping
        self._arm = arm
        self._default_arm = default_arm
        self._units_ns = units
        self._rows_of_arm = Counter[str]()
        self._decimal_marks = set[str]()
        self._encoder = msgspec.json.Encoder(enc_hook=str)

    def entry(self, place: str, row: Row) -> Entry:
        values = {field: optional(row, name) for field, name in self._mapping.items()}
        texts = {field: label_text(value) for field, value in values.items() if value is not None}
        _refuse_footer(row, texts)
        arm = self._arm or texts.get("arm") or self._default_arm
        self._rows_of_arm[arm] += 1
        short_columns = {name: value for name, value in row.items() if len(str(value)) <= _LONGEST_COLUMN}
        entry = Entry(
            place=place,
            arm=arm,
            case=texts.get("case") or str(self._rows_of_arm[arm]),
            columns=Raw(self._encoder.encode(short_columns)),
            cluster=texts.get("cluster"),
            label=texts.get("label"),
            decision=texts.get("decision"),
            swapped=texts.get("swapped") or texts.get("swapped_as_said"),
            probabilities=_probabilities(row, self._mapping.get("probabilities")),
            confidence=read_number(values.get("confidence"), "confidence", most=1),
            cost=read_number(values.get("cost"), "cost"),
            latency_ns=read_duration_ns(values.get("latency"), "latency", self._units_ns["latency"]),
            elapsed_ns=read_duration_ns(values.get("elapsed"), "elapsed", self._units_ns["elapsed"]),
            start_ns=read_start_ns(values.get("start"), self._units_ns["start"]),
        )
        self._decimal_marks.update(_DECIMAL_MARK.findall(texts.get("latency", "")))
        if len(self._decimal_marks) > 1:
            raise InputError("the latencies end in both decimal points and decimal commas; use one of them")
        return entry


def _refuse_footer(row: Row, texts: dict[str, str]) -> None:
    filled = [value for value in row.values() if value not in (None, "")]
    if not filled:
        return
    is_lone = len(filled) == 1 < len(row) and not texts.keys() & {"latency", "decision", *KINDS}
    if is_lone or begins_as_total(row):
        raise InputError(f"the row {str(filled[0])[:40]!r} looks like a note or a total, not a request; remove it")


def _probabilities(row: Row, name: str | None) -> dict[str, float] | None:
    if name is None:
        return None
    given = _by_prefix(row, name[:-1]) if name.endswith("*") else optional(row, name)
    if isinstance(given, str) and given.lstrip().startswith("{"):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError):
            raise InputError("probabilities is not a JSON object") from None
    if not isinstance(given, dict):  # a single number is p(yes)
        yes = read_number(given, "probability", most=1)
        return None if yes is None else {"no": round(1 - yes, 12), "yes": yes}
    shares = {label_text(key): read_number(value, "probability", most=1) for key, value in given.items()}
    return {key: share for key, share in shares.items() if share is not None} or None


def _by_prefix(row: Row, prefix: str) -> dict[str, Any]:
    size = len(prefix)
    values = {key[size:]: optional(row, key) for key in row if fold(key[:size]) == fold(prefix)}
    if not values:
        raise InputError(f"no column begins with {prefix!r}")
    return values
