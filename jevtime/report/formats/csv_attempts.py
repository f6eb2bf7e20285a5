"""A row for each attempt outside the warm-up. It goes straight from the log, a block at a time, with no analysis."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from jevtime.model.case import Case
from jevtime.model.pairwise import verdicts
from jevtime.model.question import Question
from jevtime.model.records import Attempt, Manifest, Segment
from jevtime.model.vocabulary import COMPLETE
from jevtime.model.wall_clock import starts_unix_s
from jevtime.report.formats import cells
from jevtime.report.formats.cells import Cells, flags, milliseconds, numbers, texts


class GroupColumn(Struct, frozen=True):
    name: str
    groups: Sequence[str]  # of each scored attempt, in the log's order


def render(
    manifest: Manifest, cases: list[Case], blocks: Iterable[tuple[Segment, list[Attempt]]], by: GroupColumn | None
) -> Iterator[str]:
    questions = manifest.scenario.questions
    case_ids = [cells.text(case.id) for case in cases]
    yield cells.header(_names(questions, by))
    rows_before = 0
    for segment, block in blocks:
        attempts = [attempt for attempt in block if attempt.phase == "scored"]
        if not attempts:
            continue
        columns = list(_own_columns(attempts, case_ids, is_measured=not manifest.imported).values())
        if by:
            columns.append(texts(by.groups[rows_before : rows_before + len(attempts)]))
        columns += _answer_columns(attempts, list(questions.values()), cases)
        columns.append(cells.times(starts_unix_s(segment, attempts)))
        columns += _stream_columns(attempts).values()
        rows_before += len(attempts)
        yield cells.lines(columns, count=len(attempts))


def _names(questions: Iterable[str], by: GroupColumn | None) -> list[str]:
    blank = [Attempt("failed", arm="")]
    own = list(_own_columns(blank, case_ids=[""], is_measured=False))
    later = [f"{name}_{part}" for name in questions for part in ("answer", "confidence", "gold")]
    later += ["start_utc", *_stream_columns(blank)]
    if by is None:
        return own + later
    is_taken = by.name in own + later
    return [*own, f"by_{by.name}" if is_taken else by.name, *later]


def _own_columns(attempts: list[Attempt], case_ids: list[str], is_measured: bool) -> dict[str, Cells]:
    with_phases = [each if is_measured and each.outcome in COMPLETE else None for each in attempts]
    return {
        "arm": texts([each.arm for each in attempts]),
        "case": [case_ids[each.case] for each in attempts],
        "outcome": texts([each.outcome for each in attempts]),
        "reason": texts([each.reason for each in attempts]),
        "interval_ms": milliseconds([each.interval_ns for each in attempts]),
        "server_ms": numbers([each.server_ms for each in attempts]),
        "server_source": texts([each.server_source for each in attempts]),
        "decision": numbers([each.decision for each in attempts]),
        "level": numbers([each.level for each in attempts]),
        "pass": numbers([each.pass_number for each in attempts]),
        "step": numbers([each.step for each in attempts]),
        "try": numbers([each.try_number for each in attempts]),
        "last": flags([each.last for each in attempts]),
        "judge": texts([each.judge for each in attempts]),
        "marked": flags([each.marker for each in attempts]),
        "cached": flags([each.cached for each in attempts]),
        "status": numbers([each.status or None for each in attempts]) if is_measured else "",
        "start_ms": milliseconds([each.start_ns for each in attempts]),
        "scheduled_ms": milliseconds([each.scheduled_ns for each in attempts]),
        "slack_ms": milliseconds([each.slack_ns for each in attempts]),
        "dns_ms": milliseconds([each.dns_ns for each in attempts]),
        "connect_ms": milliseconds([each.connect_ns for each in attempts]),
        "tls_ms": milliseconds([each.tls_ns for each in attempts]),
        "wait_ms": milliseconds([each and each.wait_ns for each in with_phases]),
        "download_ms": milliseconds([each and each.download_ns for each in with_phases]),
        "rtt_ms": milliseconds([each.rtt_ns for each in attempts]),
        "first_token_ms": milliseconds([each.first_token_ns for each in attempts]),
        "first_answer_ms": milliseconds([each.first_answer_ns for each in attempts]),
        "input_tokens": numbers([each.input_tokens for each in attempts]),
        "output_tokens": numbers([each.output_tokens for each in attempts]),
        "cached_tokens": numbers([each.cached_tokens for each in attempts]),
        "cost_usd": numbers([each.cost for each in attempts]),
        "model": texts([each.model for each in attempts]),
        "request_id": texts([each.request_id for each in attempts]),
    }


def _stream_columns(attempts: list[Attempt]) -> dict[str, Cells]:
    return {
        "complete_verdict_ms": milliseconds([attempt.verdict_ns for attempt in attempts]),
        "first_token_slack_ms": milliseconds([attempt.token_slack_ns for attempt in attempts]),
        "first_answer_slack_ms": milliseconds([attempt.answer_slack_ns for attempt in attempts]),
        "complete_verdict_slack_ms": milliseconds([attempt.verdict_slack_ns for attempt in attempts]),
        "token_gap_ms": milliseconds([attempt.token_gap_ns for attempt in attempts]),
    }


def _answer_columns(attempts: list[Attempt], questions: list[Question], cases: list[Case]) -> Iterator[Cells]:
    """For each question: the answer, its confidence and the gold."""
    answers = [verdicts(questions, each.answers, each.original) if each.original else each.answers for each in attempts]
    for number, question in enumerate(questions):
        names = {None: ""} | dict(zip(question.options, map(cells.text, question.names), strict=True))
        yield [names[given[number].label] if given else "" for given in answers]
        yield numbers([given[number].certainty if given else None for given in answers])
        yield [names[cases[each.case].labels[number]] for each in attempts]
