"""A row for each attempt outside the warm-up; with --aggregate-only, for each arm and population."""

import csv
import io
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from jevtime.analysis.figures import Figures
from jevtime.analysis.groups import case_values
from jevtime.model.pairwise import verdicts
from jevtime.model.records import Attempt
from jevtime.model.vocabulary import COMPLETE, POPULATIONS
from jevtime.report.formats import View
from jevtime.report.words import printable

_ROWS_AT_A_TIME = 4096


@lru_cache(maxsize=4096)
def _text(value: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    value = printable(value)
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value


def _ms(nanoseconds: int | None) -> str:
    return "" if nanoseconds is None else f"{nanoseconds / 1e6:.6f}"


def render(view: View) -> Iterator[str]:
    rows = _aggregates(view) if view.aggregate_only else _attempts(view)
    while block := list(islice(rows, _ROWS_AT_A_TIME)):
        page = io.StringIO()
        csv.writer(page, lineterminator="\n").writerows(block)
        yield page.getvalue()


def _cells(attempt: Attempt, case_id: str, is_measured: bool) -> dict[str, Any]:
    has_phases = is_measured and attempt.outcome in COMPLETE
    return {
        "arm": _text(attempt.arm),
        "case": _text(case_id),
        "outcome": attempt.outcome,
        "reason": attempt.reason,
        "interval_ms": _ms(attempt.interval_ns),
        "server_ms": attempt.server_ms,
        "server_source": _text(attempt.server_source),
        "decision": attempt.decision,
        "level": attempt.level,
        "pass": attempt.pass_number,
        "step": attempt.step,
        "try": attempt.try_number,
        "last": int(attempt.last),
        "judge": _text(attempt.judge),
        "marked": int(bool(attempt.marker)),
        "cached": int(attempt.cached),
        "status": attempt.status if is_measured and attempt.status else None,
        "start_ms": _ms(attempt.start_ns),
        "scheduled_ms": _ms(attempt.scheduled_ns),
        "slack_ms": _ms(attempt.slack_ns),
        "dns_ms": _ms(attempt.dns_ns),
        "connect_ms": _ms(attempt.connect_ns),
        "tls_ms": _ms(attempt.tls_ns),
        "wait_ms": _ms(attempt.wait_ns) if has_phases else "",
        "download_ms": _ms(attempt.download_ns) if has_phases else "",
        "rtt_ms": _ms(attempt.rtt_ns),
        "first_token_ms": _ms(attempt.first_token_ns),
        "first_answer_ms": _ms(attempt.first_answer_ns),
        "input_tokens": attempt.input_tokens,
        "output_tokens": attempt.output_tokens,
        "cached_tokens": attempt.cached_tokens,
        "cost_usd": attempt.cost,
        "model": _text(attempt.model),
        "request_id": _text(attempt.request_id),
    }


def _attempts(view: View) -> Iterator[Sequence[Any]]:
    run = view.arms.run
    questions = run.manifest.scenario.questions
    names = [dict(zip(asked.options, map(_text, asked.names), strict=True)) for asked in questions.values()]
    by = view.summary.by
    groups = [_text(value or "") for value in case_values(run, by)] if by else []
    is_grouped = any(groups)

    header = list(_cells(Attempt("failed", arm=""), case_id="", is_measured=False))
    if by and is_grouped:
        header.append(_text(by))
    yield header + [_text(f"{name}_{part}") for name in questions for part in ("answer", "confidence", "gold")]
    for attempt in view.attempts():
        if attempt.phase != "scored":
            continue
        case = run.cases[attempt.case]
        row = list(_cells(attempt, case.id, is_measured=not run.manifest.imported).values())
        if is_grouped:
            row.append(groups[attempt.case])
        answers = verdicts(questions.values(), attempt.answers, attempt.original)
        for index, gold in enumerate(case.labels):
            row += (names[index][answers[index].label], answers[index].certainty) if answers else (None, None)
            row.append(gold and names[index][gold])
        yield row


def _aggregates(view: View) -> Iterator[Sequence[Any]]:
    rows = []
    for name, arm in view.summary.arms.items():
        parts: list[tuple[str, Figures]] = [("", part) for part in (arm, *arm.levels)]
        parts += [(value, group.arms[name]) for value, group in view.summary.groups.items()]
        for group_name, part in parts:
            for population in POPULATIONS:
                latency = part.latency_ms.of(population)
                rows.append(
                    {
                        "arm": _text(name),
                        "group": _text(group_name),
                        "load": part.throughput.load,
                        "assigned": part.assigned,
                        "coverage": part.coverage,
                        "population": population,
                        "n": latency.n,
                        "median_ms": latency.median,
                        "p95_ms": latency.p95,
                        "p99_ms": latency.p99,
                        "mean_ms": latency.mean,
                    }
                )
    yield list(rows[0])
    yield from (list(row.values()) for row in rows)
