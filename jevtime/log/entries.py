"""The rows of another harness's log, as typed values. A value that could mean two things is refused."""

import json
import math
import re
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from jevtime.model.errors import InputError, hint
from jevtime.model.paths import fold
from jevtime.model.question import label_text
from jevtime.scenario.rows import Row, column, optional, read_rows

FIELDS = (
    *("arm", "case", "cluster", "latency", "start", "label", "decision"),
    *("probabilities", "confidence", "cost", "swapped", "elapsed"),
)
_LONGEST_COLUMN = 200  # longer text is a prompt or a reply, not something to split by
_UNITS_NS = dict.fromkeys(("s", "sec", "secs", "seconds"), 1e9) | dict.fromkeys(("ms", "millis", "milliseconds"), 1e6)
_UNITS_NS |= {"us": 1e3, "µs": 1e3, "ns": 1.0}
_FOOTERS = ("total", "totals", "grand_total", "sum", "average", "mean", "median")
_GROUPED = re.compile(r"\d{1,3}(?P<mark>[,.' \xa0\u202f])\d{3}(?:(?P=mark)\d{3})*(?P<rest>(?!(?P=mark))[,.]\d+)?")
_SPREADSHEET_DAYS = (30_000, 60_000)


class Entry(Struct, gc=False):
    place: str
    arm: str
    case: str
    columns: Raw
    cluster: str | None
    label: str | None
    decision: str | None
    swapped: str | None
    probabilities: dict[str, float] | None
    confidence: float | None
    cost: float | None
    latency_ns: int | None
    elapsed_ns: int | None
    start_ns: int | None


def read_entries(path: Path, mapping: dict[str, str], arm: str | None, unit: str | None) -> list[Entry]:
    for field in mapping.keys() - set(FIELDS):
        raise InputError(f"--map: unknown field {field!r}; {hint(field, FIELDS)}")
    if not mapping.keys() & {"latency", "decision", "probabilities"}:
        raise InputError("--map needs at least latency, decision or probabilities, as in --map latency=seconds")
    units_ns = _units_ns(mapping, unit)
    unseen = {name for name in mapping.values() if not name.endswith("*")}
    entries, rows_of, marks = [], Counter[str](), set[str]()
    for place, row in read_rows(path, sorted(unseen)):
        values = {field: optional(row, name) for field, name in mapping.items()}
        unseen -= {mapping[field] for field, value in values.items() if value is not None}
        texts = {field: label_text(value) for field, value in values.items() if value is not None}
        name = arm or texts.get("arm") or path.stem
        rows_of[name] += 1
        short = {key: item for key, item in row.items() if len(str(item)) <= _LONGEST_COLUMN}
        try:
            _refuse_footer(row, texts)
            latency, elapsed = (_number(values, field) for field in ("latency", "elapsed"))
            marks.update(re.findall(r"[,.](?=\d+$)", texts.get("latency", "")))
            if len(marks) > 1:
                raise InputError("the latencies end in both decimal points and decimal commas; use one of them")
            entry = Entry(
                *(place, name, texts.get("case", str(rows_of[name])), Raw(msgspec.json.encode(short, enc_hook=str))),
                *(texts.get("cluster"), texts.get("label"), texts.get("decision"), texts.get("swapped")),
                *(_probabilities(row, mapping.get("probabilities")), _number(values, "confidence", 1)),
                _number(values, "cost"),
                latency_ns=None if latency is None else round(latency * units_ns["latency"]),
                elapsed_ns=None if elapsed is None else round(elapsed * units_ns["elapsed"]),
                start_ns=_start_ns(values, units_ns.get("start", 1e9)),
            )
        except (InputError, UnicodeEncodeError) as error:
            raise InputError(f"{path}, {place}: {error}") from None
        entries.append(entry)
    try:
        for name in unseen:
            column(row, name)
        _refuse_serial_dates([entry.start_ns / units_ns.get("start", 1e9) for entry in entries if entry.start_ns])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for entry in entries if "latency" in mapping else ():
        if entry.latency_ns is None and (entry.decision or "decision" not in mapping):
            raise InputError(f"{path}, {entry.place}: a verdict with no latency; fill it in, or remove the row")
    return entries


def _units_ns(mapping: dict[str, str], unit: str | None) -> dict[str, float]:
    """--unit is the latency's. Another column's name may tell its own unit; otherwise it has the latency's."""

    def named(field: str) -> float | None:
        words = re.findall(r"[a-zµ]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", mapping.get(field, "")).lower())
        return _UNITS_NS.get(words[-1]) if words else None

    usual = _UNITS_NS[unit] if unit else named("latency")
    if named("latency") not in (None, usual):
        raise InputError(f"--unit {unit} contradicts the column's name, {mapping['latency']!r}")
    found = {"latency": usual, "elapsed": named("elapsed") or usual, "start": named("start") or usual}
    for field in ("latency", "elapsed"):
        if field in mapping and found[field] is None:
            raise InputError(f"the name {mapping[field]!r} does not tell its unit; add --unit s or --unit ms")
    return {field: value for field, value in found.items() if value}


def _refuse_footer(row: Row, texts: dict[str, str]) -> None:
    filled = [value for value in row.values() if value not in (None, "")]
    lone = len(filled) == 1 < len(row) and not texts.keys() & {"latency", "decision"}
    if lone or (filled and isinstance(filled[0], str) and fold(filled[0][:20]).rstrip(":") in _FOOTERS):
        raise InputError(f"the row {str(filled[0])[:40]!r} looks like a note or a total, not a request; remove it")


def _refuse_serial_dates(starts: list[float]) -> None:
    low, high = _SPREADSHEET_DAYS
    if len(starts) > 1 and low < min(starts) < high and max(starts) - min(starts) < 1:
        raise InputError("start looks like a spreadsheet's count of days; save it as ISO 8601 or Unix time")


def _number(values: dict[str, Any], field: str, most: float = 1e9) -> float | None:
    if (value := values.get(field)) is None:
        return None
    text = plain = str(value).strip().removeprefix("$" if field == "cost" else "")
    if (grouped := _GROUPED.fullmatch(text)) and not text.startswith("0"):
        if grouped["rest"] or grouped["mark"] not in ",." or text.count(grouped["mark"]) > 1:
            plain = text.replace(grouped["mark"], "")
        elif grouped["mark"] == ",":
            raise InputError(f"{field} {text!r} is ambiguous: write it with a decimal point and no thousands separator")
    try:
        number = float(plain.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        wanted = "an ISO 8601 time or a number" if field == "start" else "a plain number such as 1234.5"
        raise InputError(f"{field} {text[:40]!r} is not {wanted}") from None
    if not 0 <= number <= most:
        raise InputError(f"{field} {text!r} is not between 0 and {most:g}")
    return number


def _start_ns(values: dict[str, Any], unit_ns: float) -> int | None:
    """A date and time; or a number, which is Unix time if it is as large as that, else an offset in the unit."""
    value = values.get("start")
    if isinstance(value, datetime) or re.match(r"\s*\d{4}-\d\d-", str(value)):
        try:
            moment = datetime.fromisoformat(str(value).strip())
        except ValueError:
            raise InputError(f"start {value!r} is not an ISO 8601 time") from None
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * 1000
    if (number := _number(values, "start", 9e18)) is None:
        return None
    digits = int(math.log10(number or 1))
    is_unix = digits in (9, 12, 15, 18) and number < 2.5 * 10**digits
    return round(number * (10.0 ** (18 - digits) if is_unix else unit_ns))


def _probabilities(row: Row, name: str | None) -> dict[str, float] | None:
    if name and name.endswith("*"):
        size = len(name) - 1
        given: Any = {key[size:]: optional(row, key) for key in row if fold(key[:size]) == fold(name[:-1])}
        if not given:
            raise InputError(f"no column begins with {name[:-1]!r}")
    elif (given := optional(row, name)) is None:
        return None
    if isinstance(given, str) and given.lstrip().startswith("{"):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError):
            raise InputError("probabilities is not a JSON object") from None
    if not isinstance(given, dict):  # a single number is p(yes)
        yes = _number({"probability": given}, "probability", 1) or 0.0
        return {"no": round(1 - yes, 12), "yes": yes}
    shares = {label_text(key): _number({"probability": value}, "probability", 1) for key, value in given.items()}
    return {key: share for key, share in shares.items() if share is not None} or None
