"""A row for each attempt outside the warm-up. It goes straight from the log, a block at a time, with no analysis."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct, structs

from jevtime.model.case import Case
from jevtime.model.pairwise import verdicts
from jevtime.model.question import Question
from jevtime.model.records import Attempt, Manifest, Segment
from jevtime.model.vocabulary import COMPLETE
from jevtime.model.wall_clock import origin_unix_s, unix_s
from jevtime.report.formats import cells
from jevtime.report.formats.cells import Cells, flags, milliseconds, numbers, texts

Fields = dict[str, Sequence[Any]]  # of some attempts, by the field's name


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
        fields = _fields(attempts)
        columns = list(_own_columns(attempts, fields, case_ids, is_measured=not manifest.imported).values())
        if by:
            columns.append(texts(by.groups[rows_before : rows_before + len(attempts)]))
        columns += _answer_columns(fields, list(questions.values()), cases)
        columns.append(_start_times(fields, segment))
        rows_before += len(attempts)
        yield cells.lines(columns)


def _names(questions: Iterable[str], by: GroupColumn | None) -> list[str]:
    blank = [Attempt("failed", arm="")]
    own = list(_own_columns(blank, _fields(blank), case_ids=[""], is_measured=False))
    later = [f"{name}_{part}" for name in questions for part in ("answer", "confidence", "gold")] + ["start_utc"]
    if by is None:
        return own + later
    is_taken = by.name in own + later
    return [*own, f"by_{by.name}" if is_taken else by.name, *later]


def _fields(attempts: list[Attempt]) -> Fields:
    columns = zip(*map(structs.astuple, attempts), strict=True)
    return dict(zip(Attempt.__struct_fields__, columns, strict=True))


def _own_columns(attempts: list[Attempt], fields: Fields, case_ids: Cells, is_measured: bool) -> dict[str, Cells]:
    with_phases = [attempt if is_measured and attempt.outcome in COMPLETE else None for attempt in attempts]
    return {
        "arm": texts(fields["arm"]),
        "case": [case_ids[case] for case in fields["case"]],
        "outcome": texts(fields["outcome"]),
        "reason": texts(fields["reason"]),
        "interval_ms": milliseconds(fields["interval_ns"]),
        "server_ms": numbers(fields["server_ms"]),
        "server_source": texts(fields["server_source"]),
        "decision": numbers(fields["decision"]),
        "level": numbers(fields["level"]),
        "pass": numbers(fields["pass_number"]),
        "step": numbers(fields["step"]),
        "try": numbers(fields["try_number"]),
        "last": flags(fields["last"]),
        "judge": texts(fields["judge"]),
        "marked": flags(fields["marker"]),
        "cached": flags(fields["cached"]),
        "status": numbers([status if is_measured and status else None for status in fields["status"]]),
        "start_ms": milliseconds(fields["start_ns"]),
        "scheduled_ms": milliseconds(fields["scheduled_ns"]),
        "slack_ms": milliseconds(fields["slack_ns"]),
        "dns_ms": milliseconds(fields["dns_ns"]),
        "connect_ms": milliseconds(fields["connect_ns"]),
        "tls_ms": milliseconds(fields["tls_ns"]),
        "wait_ms": milliseconds([attempt and attempt.wait_ns for attempt in with_phases]),
        "download_ms": milliseconds([attempt and attempt.download_ns for attempt in with_phases]),
        "rtt_ms": milliseconds(fields["rtt_ns"]),
        "first_token_ms": milliseconds(fields["first_token_ns"]),
        "first_answer_ms": milliseconds(fields["first_answer_ns"]),
        "input_tokens": numbers(fields["input_tokens"]),
        "output_tokens": numbers(fields["output_tokens"]),
        "cached_tokens": numbers(fields["cached_tokens"]),
        "cost_usd": numbers(fields["cost"]),
        "model": texts(fields["model"]),
        "request_id": texts(fields["request_id"]),
    }


def _answer_columns(fields: Fields, questions: list[Question], cases: list[Case]) -> Iterator[Cells]:
    """For each question: the answer, its confidence and the gold."""
    answers = fields["answers"]
    if any(fields["original"]):
        answers = [verdicts(questions, own, first) for own, first in zip(answers, fields["original"], strict=True)]
    for number, question in enumerate(questions):
        names = {None: ""} | dict(zip(question.options, map(cells.text, question.names), strict=True))
        yield [names[given[number].label] if given else "" for given in answers]
        yield numbers([given[number].certainty if given else None for given in answers])
        yield [names[cases[case].labels[number]] for case in fields["case"]]


def _start_times(fields: Fields, segment: Segment) -> Cells:
    starts_ns = np.array(fields["start_ns"], float)
    return cells.times(unix_s(origin_unix_s(segment), starts_ns, np.array(fields["clock_shift_s"])))
