"""Another harness's per-request log becomes an arm of an imported run. What it cannot tell stays null."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Raw
from msgspec.structs import replace

from jevtime.cases.gold import find_gold, is_tie
from jevtime.importing.entries import Entry, EntryReader, check_mapping
from jevtime.importing.failures import KINDS, FailureColumns, Sign
from jevtime.importing.known_labels import imported_question
from jevtime.importing.mixture import Groups, Where
from jevtime.importing.times import TimeColumns
from jevtime.log.folder import MANIFEST, hash_cases, locked, timestamp, write_run
from jevtime.log.reader import read_checked
from jevtime.log.writer import LogWriter
from jevtime.model.arms import Arm
from jevtime.model.case import Case
from jevtime.model.errors import InputError, RunError
from jevtime.model.pairwise import align
from jevtime.model.paths import has_path
from jevtime.model.question import Answer, Labels, Question, from_probabilities
from jevtime.model.records import Attempt, Event, Manifest, Segment, Span
from jevtime.model.scenario import Scenario
from jevtime.model.vocabulary import status_reason
from jevtime.tables.header import Wanted
from jevtime.tables.quantities import DATES_NS
from jevtime.tables.rows import Row, column, file_and_part, is_placeholder, read_rows

_LONGEST_REPLY = 200


def import_log(
    path: Path,
    folder: Path,
    mapping: dict[str, str],
    arm: str | None,
    unit: str | None,
    labels: Sequence[str] = (),
    ignored: Sequence[str] = (),
    where: Sequence[str] = (),
) -> list[str]:
    """Returns what the user should know about how the log was read."""
    check_mapping(mapping)
    failure_columns = FailureColumns(mapping, ignored)
    times = TimeColumns(mapping, unit, ignored)
    wanted_rows = Where(where)
    groups = Groups(settled=[*mapping.values(), *ignored, *wanted_rows.columns])
    file_name = file_and_part(path)[0].name
    reader = EntryReader(mapping, arm=arm, default_arm=Path(file_name.removesuffix(".gz")).stem, times=times)
    entries: list[Entry] = []
    for place, row in _requests(path, mapping, wanted_rows):
        failure_columns.read(len(entries), row)
        groups.read(len(entries), row)
        try:
            entries.append(reader.entry(place, row))
        except (InputError, UnicodeEncodeError) as error:
            raise InputError(f"{path}, {place}: {error}") from None
    with locked(folder):
        earlier, cases = read_checked(folder) if (folder / MANIFEST).exists() else (None, [])
        arms = _all_arms(folder, earlier, entries)
        question = imported_question(
            entries,
            earlier=earlier.scenario.questions["verdict"] if earlier else None,
            earlier_gold=[case.labels[0] for case in cases if case.labels[0]],
            declared=labels,
        )
        origin_ns = min((entry.start_ns for entry in entries if entry.start_ns is not None), default=0)
        positions = _add_cases(path, entries, question, cases)
        attempts = _attempts(entries, positions, case_count=len(cases), origin_ns=origin_ns)
        try:
            times.check_clock([entry.start_ns for entry in entries], [entry.latency_ns for entry in entries])
            notes = _set_outcomes(attempts, entries, question, set(mapping), failure_columns)
            groups.refuse_mixture(attempts)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        manifest = Manifest(
            created=earlier.created if earlier else timestamp(),
            scenario=Scenario({name: Arm(dialect="imported") for name in arms}, {"verdict": question}),
            arms=arms,
            cases_sha256=hash_cases(cases),
            imported=True,
        )
        write_run(folder, manifest, cases)
        writer = LogWriter(folder)
        header = Segment(
            sitting=writer.sitting,
            host="imported",
            started=timestamp(),
            stamps=None,
            origin_unix_ns=origin_ns if origin_ns in DATES_NS else None,
        )
        writer.write(0, header, *attempts, *_spans(entries, attempts), Event("finished"))
        writer.close()
        if writer.problem:
            raise RunError(writer.problem)
    return notes


def _requests(path: Path, mapping: dict[str, str], where: Where) -> Iterator[tuple[str, Row]]:
    """The rows that `where` keeps, each with its place. Any row may lack a column, but the file may not."""
    unseen = [name for name in dict.fromkeys([*mapping.values(), *where.columns]) if not name.endswith("*")]
    for place, row in read_rows(path, Wanted(unseen, is_log=True)):
        if unseen:
            unseen = [name for name in unseen if not has_path(row, name)]
        if where.keeps(row):
            yield place, row
    try:
        for name in unseen:
            column(row, name)
        where.check_some_kept()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _all_arms(folder: Path, earlier: Manifest | None, entries: list[Entry]) -> list[str]:
    new = list(dict.fromkeys(entry.arm for entry in entries))
    if earlier is None:
        return new
    if not earlier.imported:
        raise InputError(f"{folder} is a measured run; import into a new folder, or into an imported run")
    for name in new:
        if name in earlier.arms:
            raise InputError(f"{folder} already has an arm {name!r}; name this one with --arm")
    return earlier.arms + new


def _add_cases(path: Path, entries: list[Entry], question: Question, cases: list[Case]) -> dict[str, int]:
    """Adds to `cases` those that are new. Returns each case's position, by its id."""
    labels = Labels(question)
    positions = {case.id: position for position, case in enumerate(cases)}
    for entry in entries:
        gold = entry.label and find_gold(labels, entry.label)
        position = positions.setdefault(entry.case, len(cases))
        if position == len(cases):
            cases.append(Case(entry.case, Raw(b"null"), (gold,), entry.cluster, entry.columns))
        elif gold and cases[position].labels[0] not in (None, gold):
            raise InputError(f"{path}, {entry.place}: the case {entry.case!r} already has another gold label")
        elif gold:
            cases[position] = replace(cases[position], labels=(gold,))
    return positions


def _attempts(entries: list[Entry], positions: dict[str, int], case_count: int, origin_ns: int) -> list[Attempt]:
    """A case that an arm meets again is a later decision on it."""
    times_met = Counter[tuple[str, str]]()
    attempts = []
    for entry in entries:
        position = positions[entry.case]
        attempt = Attempt(
            "compliant",
            arm=entry.arm,
            case=position,
            decision=position + times_met[entry.arm, entry.case] * case_count,
            start_ns=None if entry.start_ns is None else entry.start_ns - origin_ns,
            interval_ns=entry.latency_ns,
            cost=entry.cost,
        )
        times_met[entry.arm, entry.case] += 1
        attempts.append(attempt)
    return attempts


def _set_outcomes(
    attempts: list[Attempt], entries: list[Entry], question: Question, mapped: set[str], failure_columns: FailureColumns
) -> list[str]:
    if "swapped_as_said" in mapped:
        _check_pair(question)
    has_decisions = bool(mapped & {"decision", "probabilities"})
    if has_decisions:
        labels = Labels(question)
        for attempt, entry in zip(attempts, entries, strict=True):
            _set_answers(attempt, entry, question, labels, mapped)
    failures, notes = failure_columns.settle(
        has_decision=[bool(attempt.answers) for attempt in attempts],
        has_verdict=[attempt.outcome == "compliant" for attempt in attempts],
    )
    for row, sign in failures.items():
        _set_failure(attempts[row], sign)
    if not has_decisions and not mapped.intersection(KINDS):
        notes += _silent_row_notes(attempts, entries)
    return notes + _unknown_label_notes(attempts, question) + _swapped_notes(attempts, question, mapped)


def _check_pair(question: Question) -> None:
    first_two = question.options[:2]
    if len(first_two) < 2 or any(map(is_tie, first_two)):
        raise InputError("swapped_as_said needs the labels of the two answers first, as in --labels A,B,tie")


def _set_answers(attempt: Attempt, entry: Entry, question: Question, labels: Labels, mapped: set[str]) -> None:
    shares = None
    if entry.probabilities:
        by_option = {labels.find(key): share for key, share in entry.probabilities.items()}
        shares = tuple(by_option.get(option, 0.0) for option in labels.options)
    said = [entry.decision]
    if shares and "decision" not in mapped:
        said = [from_probabilities(question, shares).label]
    if "swapped" in mapped or "swapped_as_said" in mapped:
        said.append(entry.swapped)
    options = []
    for text in said:
        option = labels.find(text) if text else None
        if option is None:
            _set_invalid(attempt, text)
            return
        options.append(option)
    attempt.answers = (Answer(options[0], shares, entry.confidence),)
    if len(options) > 1:
        second = Answer(options[1])
        attempt.original = attempt.answers
        attempt.answers = (align(question, second) if "swapped_as_said" in mapped else second,)


def _set_invalid(attempt: Attempt, said: str | None) -> None:
    attempt.outcome = "invalid"
    if said is None or is_placeholder(said):
        attempt.reason = "empty"
    else:
        attempt.reason = "unknown_label"
        attempt.reply = said[:_LONGEST_REPLY]


def _set_failure(attempt: Attempt, sign: Sign) -> None:
    attempt.outcome = "error"
    attempt.reason = status_reason(sign.status) if sign.status else "reported"
    attempt.status = sign.status
    attempt.reply = sign.message or None
    attempt.answers = attempt.original = ()


def _silent_row_notes(attempts: list[Attempt], entries: list[Entry]) -> list[str]:
    """In a log of times alone, a missing time could be a lost measurement or a failed request."""
    places = [
        entry.place
        for attempt, entry in zip(attempts, entries, strict=True)
        if attempt.outcome == "compliant" and attempt.interval_ns is None
    ]
    if not places:
        return []
    if len(places) == len(entries):
        raise InputError("no row has a latency; map another column, or map decision too")
    return [
        f"No latency in {len(places):,} of {len(entries):,} rows, first in {places[0]}. They count as answered, but "
        "are not timed. If those requests failed, the figures are too good: map decision, ok, status or error too."
    ]


def _unknown_label_notes(attempts: list[Attempt], question: Question) -> list[str]:
    unknown = Counter(attempt.reply or "" for attempt in attempts if attempt.reason == "unknown_label")
    if not unknown:
        return []
    commonest = ", ".join(f"{text[:40]!r} ({count:,})" for text, count in unknown.most_common(5))
    known = ", ".join(question.options[:20]) or "none"
    return [f"Invalid, as not among the labels ({known}): {commonest}. To allow more, list them all in --labels."]


def _swapped_notes(attempts: list[Attempt], question: Question, mapped: set[str]) -> list[str]:
    if "swapped" not in mapped:
        return []
    pairs = [{attempt.original[0].label, attempt.answers[0].label} for attempt in attempts if attempt.original]
    opposed = pairs.count(set(question.options[:2]))
    if opposed * 2 <= len(pairs):
        return []
    return ["The two orders mostly disagree. If `swapped` is in the swapped order's terms, map it as swapped_as_said."]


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
