"""Another harness's per-request log becomes an arm of an imported run. What it cannot tell stays null."""

import json
import math
import re
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from jevtime.log.folder import MANIFEST, hash_cases, locked, read_cases, read_manifest, timestamp, write_run
from jevtime.log.writer import LogWriter
from jevtime.model.case import Case
from jevtime.model.errors import InputError, RunError, hint
from jevtime.model.paths import fold
from jevtime.model.question import NO_YES, Answer, Labels, Question, from_probabilities, label_text
from jevtime.model.records import Attempt, Event, Manifest, Segment, Span
from jevtime.model.scenario import Arm, Scenario
from jevtime.model.units import SECONDS_PER
from jevtime.scenario.rows import Row, column, optional, read_rows

FIELDS = (
    *("arm", "case", "cluster", "latency", "start", "label", "decision"),
    *("probabilities", "confidence", "cost", "swapped", "elapsed"),
)
_LONGEST_COLUMN = 200  # longer text is a prompt or a reply, not something to split by


class _Entry(Struct, gc=False):
    """One row, read but not yet set against the run's options and cases."""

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


def import_log(path: Path, folder: Path, mapping: dict[str, str], arm: str | None, unit: str | None) -> None:
    entries = _read_entries(path, mapping, arm, unit)
    with locked(folder):
        earlier = read_manifest(folder) if (folder / MANIFEST).exists() else None
        if earlier and not earlier.imported:
            raise InputError(f"{folder} is a measured run; import into a new folder, or into an imported run")
        arms = list(dict.fromkeys(entry.arm for entry in entries))
        known = earlier.arms if earlier else []
        for name in set(arms) & set(known):
            raise InputError(f"{folder} already has an arm {name!r}; name this one with --arm")
        question = _question(entries, earlier.scenario.questions["verdict"] if earlier else None)
        cases = read_cases(folder) if earlier else []
        attempts = _attempts(path, entries, question, cases, set(mapping))
        digest = hash_cases(cases)
        scenario = Scenario({name: Arm(dialect="imported") for name in (*known, *arms)}, {"verdict": question})
        created = earlier.created if earlier else timestamp()
        manifest = Manifest(created=created, scenario=scenario, arms=known + arms, cases_sha256=digest, imported=True)
        write_run(folder, manifest, cases)
        writer = LogWriter(folder)
        header = Segment(writer.sitting, "imported", timestamp(), None)
        writer.write(0, header, *attempts, *_spans(entries, attempts), Event("finished"))
        writer.close()
        if writer.problem:
            raise RunError(writer.problem)


def _read_entries(path: Path, mapping: dict[str, str], arm: str | None, unit: str | None) -> list[_Entry]:
    for field in mapping.keys() - set(FIELDS):
        raise InputError(f"--map: unknown field {field!r}; {hint(field, FIELDS)}")
    if not mapping.keys() & {"latency", "decision", "probabilities"}:
        raise InputError("--map needs at least latency, decision or probabilities, as in --map latency=seconds")
    unit_ns = _unit_ns(unit, mapping.get("latency") or mapping.get("elapsed"))
    unseen = {name for name in mapping.values() if not name.endswith("*")}
    entries, rows_of = [], Counter[str]()
    for place, row in read_rows(path, sorted(unseen)):
        values = {field: optional(row, name) for field, name in mapping.items()}
        unseen -= {mapping[field] for field, value in values.items() if value is not None}
        texts = {field: label_text(value) for field, value in values.items() if value is not None}
        name = arm or texts.get("arm") or path.stem
        rows_of[name] += 1
        short = {key: item for key, item in row.items() if len(str(item)) <= _LONGEST_COLUMN}
        try:
            latency, elapsed = (_number(values, field) for field in ("latency", "elapsed"))
            entry = _Entry(
                *(place, name, texts.get("case", str(rows_of[name])), Raw(msgspec.json.encode(short, enc_hook=str))),
                *(texts.get("cluster"), texts.get("label"), texts.get("decision"), texts.get("swapped")),
                *(_probabilities(row, mapping.get("probabilities")), _number(values, "confidence", 1)),
                _number(values, "cost"),
                latency_ns=None if latency is None else round(latency * unit_ns),
                elapsed_ns=None if elapsed is None else round(elapsed * unit_ns),
                start_ns=_start_ns(values, unit_ns),
            )
        except (InputError, UnicodeEncodeError) as error:
            raise InputError(f"{path}, {place}: {error}") from None
        entries.append(entry)
    for name in unseen:
        try:
            column(row, name)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    for entry in entries if "latency" in mapping else ():
        if entry.latency_ns is None and (entry.decision or "decision" not in mapping):
            raise InputError(f"{path}, {entry.place}: a verdict with no latency; fill it in, or remove the row")
    return entries


def _unit_ns(unit: str | None, timed: str | None) -> float:
    if unit is None and timed is not None:
        word = re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", timed).lower().strip(" )]"))[-1]
        unit = {"seconds": "s", "sec": "s", "secs": "s", "s": "s", "ms": "ms", "millis": "ms"}.get(word)
        if unit is None:
            raise InputError(f"the name {timed!r} does not tell its unit; add --unit s or --unit ms")
    return SECONDS_PER[unit or "s"] * 1e9


def _number(values: dict[str, Any], field: str, most: float = 1e9) -> float | None:
    if (value := values.get(field)) is None:
        return None
    text = str(value).strip().removeprefix("$" if field == "cost" else "")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{field} {text!r} is ambiguous: write it with a decimal point and no thousands separator")
    try:
        number = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(f"{field} {text[:40]!r} is not a plain number such as 1234.5") from None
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
    if (number := _number(values, "start", 1e19)) is None:
        return None
    return round(number * (unit_ns if number < 1e9 else 1000.0 ** (6 - int(math.log10(number)) // 3)))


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


def _question(entries: list[_Entry], asked: Question | None) -> Question:
    """Every label that occurs is an option. New ones go last, so that stored probabilities keep their places."""
    named = [text for entry in entries for text in (*(entry.probabilities or ()), entry.label) if text]
    decided = [text for entry in entries for text in (entry.decision, entry.swapped) if text]
    before = list(asked.options) if asked else []
    options: dict[str, str] = {}
    for text in dict.fromkeys((*before, *named, *decided)):
        options.setdefault(text.casefold(), text)
    if len(options) > 255:
        raise InputError("labels and decisions take over 255 different values; check --map label and decision")
    both_orders = bool(asked and asked.both_orders) or any(entry.swapped for entry in entries)
    if options and all(map(Labels(Question("noul")).find, options)) and before in ([], list(NO_YES)):
        return Question("noul", both_orders=both_orders)
    return Question("choice", criteria=list(options.values()), both_orders=both_orders)


def _attempts(
    path: Path, entries: list[_Entry], question: Question, cases: list[Case], mapped: set[str]
) -> list[Attempt]:
    """Adds to `cases` those that are new. A case that an arm meets again is a later decision on it."""
    labels, positions = Labels(question), {case.id: index for index, case in enumerate(cases)}
    for entry in entries:
        gold = entry.label and labels.find(entry.label)
        position = positions.setdefault(entry.case, len(cases))
        if position == len(cases):
            cases.append(Case(entry.case, Raw(b"null"), (gold,), entry.cluster, entry.columns))
        elif gold and cases[position].labels[0] not in (None, gold):
            raise InputError(f"{path}, {entry.place}: the case {entry.case!r} already has another gold label")
        elif gold:
            cases[position] = replace(cases[position], labels=(gold,))
    origin = min((entry.start_ns for entry in entries if entry.start_ns is not None), default=0)
    attempts, met = [], Counter[tuple[str, str]]()
    for entry in entries:
        case = positions[entry.case]
        attempt = Attempt("compliant", arm=entry.arm, case=case, cost=entry.cost, interval_ns=entry.latency_ns)
        attempt.decision = case + met[entry.arm, entry.case] * len(cases)
        met[entry.arm, entry.case] += 1
        attempt.start_ns = None if entry.start_ns is None else entry.start_ns - origin
        if mapped & {"decision", "probabilities"}:
            _judge(attempt, entry, question, labels, mapped)
        attempts.append(attempt)
    return attempts


def _judge(attempt: Attempt, entry: _Entry, question: Question, labels: Labels, mapped: set[str]) -> None:
    shares = None
    if entry.probabilities:
        by_option = {labels.find(key): share for key, share in entry.probabilities.items()}
        shares = tuple(by_option.get(option, 0.0) for option in labels.options)
    label = entry.decision and labels.find(entry.decision)
    if shares and "decision" not in mapped:
        label = from_probabilities(question, shares).label
    other = entry.swapped and labels.find(entry.swapped)
    if not label or ("swapped" in mapped and not other):
        attempt.outcome, attempt.reason = "invalid", "empty"
        return
    attempt.answers = (Answer(label, shares, entry.confidence),)
    if other:
        attempt.answers, attempt.original = (Answer(other),), attempt.answers


def _spans(entries: list[_Entry], attempts: list[Attempt]) -> list[Span]:
    """Each arm's loop, where the log gives its length or its start times."""
    extents: dict[str, tuple[int, int]] = {}
    for entry, attempt in zip(entries, attempts, strict=True):
        if entry.elapsed_ns is not None:
            extents[entry.arm] = (0, entry.elapsed_ns)
        elif attempt.start_ns is not None:
            start, end = extents.get(entry.arm, (attempt.start_ns, 0))
            extents[entry.arm] = (min(start, attempt.start_ns), max(end, attempt.start_ns + (attempt.interval_ns or 0)))
    return [Span("turn", arm, start, end) for arm, (start, end) in extents.items()]
