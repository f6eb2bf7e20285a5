"""The rows of another harness's log, as typed values."""

import json
from collections import Counter
from typing import Any

import msgspec
from msgspec import Raw, Struct

from jevtime.importing.failures import KINDS
from jevtime.importing.times import TimeColumns
from jevtime.model.errors import InputError, hint
from jevtime.model.paths import fold
from jevtime.model.question import label_text
from jevtime.tables.quantities import read_number
from jevtime.tables.rows import Row, is_total, optional

FIELDS = (
    "arm",
    "case",
    "cluster",
    "latency",
    "start",
    "end",
    "elapsed",
    *KINDS,
    "label",
    "decision",
    "swapped",
    "swapped_as_said",
    "probabilities",
    "confidence",
    "cost",
)
_LONGEST_COLUMN = 200  # longer text is a prompt or a reply, not something to split by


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
    if not mapping.keys() & {"latency", "end", "decision", "probabilities"}:
        raise InputError("--map needs a latency, a start and an end, or a decision, as in --map latency=seconds")
    if mapping.keys() >= {"swapped", "swapped_as_said"}:
        raise InputError("--map: give swapped or swapped_as_said, not both")


class EntryReader:
    def __init__(self, mapping: dict[str, str], arm: str | None, default_arm: str, times: TimeColumns) -> None:
        self._mapping = mapping
        self._arm = arm
        self._default_arm = default_arm
        self._times = times
        self._rows_of_arm = Counter[str]()
        self._encoder = msgspec.json.Encoder(enc_hook=str)

    def entry(self, place: str, row: Row) -> Entry:
        values = {field: optional(row, name) for field, name in self._mapping.items()}
        texts = {field: label_text(value) for field, value in values.items() if value is not None}
        _refuse_footer(row, texts)
        arm = self._arm or texts.get("arm") or self._default_arm
        self._rows_of_arm[arm] += 1
        short_columns = {name: value for name, value in row.items() if len(str(value)) <= _LONGEST_COLUMN}
        start_ns, latency_ns, elapsed_ns = self._times.read(values)
        return Entry(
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
            latency_ns=latency_ns,
            elapsed_ns=elapsed_ns,
            start_ns=start_ns,
        )


def _refuse_footer(row: Row, texts: dict[str, str]) -> None:
    filled = [value for value in row.values() if value not in (None, "")]
    if not filled:
        return
    is_lone_text = len(filled) == 1 < len(row) and isinstance(filled[0], str)
    is_note = is_lone_text and not texts.keys() & {"latency", "start", "end", "decision", *KINDS}
    if is_note or (is_total(row) and filled[0] not in (texts.get("label"), texts.get("decision"))):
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
