"""Another harness's per-request log becomes an arm of an imported run. What it cannot tell stays null."""

from collections import Counter
from pathlib import Path

from msgspec import Raw
from msgspec.structs import replace

from jevtime.log.entries import Entry, read_entries
from jevtime.log.folder import MANIFEST, hash_cases, locked, read_cases, read_manifest, timestamp, write_run
from jevtime.log.writer import LogWriter
from jevtime.model.arms import Arm
from jevtime.model.case import Case
from jevtime.model.errors import InputError, RunError
from jevtime.model.question import NO_YES, Answer, Labels, Question, from_probabilities
from jevtime.model.records import Attempt, Event, Manifest, Segment, Span
from jevtime.model.scenario import Scenario


def import_log(path: Path, folder: Path, mapping: dict[str, str], arm: str | None, unit: str | None) -> None:
    entries = read_entries(path, mapping, arm, unit)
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


def _question(entries: list[Entry], asked: Question | None) -> Question:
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
    path: Path, entries: list[Entry], question: Question, cases: list[Case], mapped: set[str]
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


def _judge(attempt: Attempt, entry: Entry, question: Question, labels: Labels, mapped: set[str]) -> None:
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


def _spans(entries: list[Entry], attempts: list[Attempt]) -> list[Span]:
    """Each arm's loop, where the log gives its length or its start times."""
    extents: dict[str, tuple[int, int]] = {}
    for entry, attempt in zip(entries, attempts, strict=True):
        if entry.elapsed_ns is not None:
            extents[entry.arm] = (0, entry.elapsed_ns)
        elif attempt.start_ns is not None:
            start, end = extents.get(entry.arm, (attempt.start_ns, 0))
            extents[entry.arm] = (min(start, attempt.start_ns), max(end, attempt.start_ns + (attempt.interval_ns or 0)))
    return [Span("turn", arm, start, end) for arm, (start, end) in extents.items()]
