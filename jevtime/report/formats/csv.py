"""A row for each attempt outside the warm-up; with --aggregate-only, for each arm and population."""

import csv
import io
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from jevtime.model.pairwise import verdicts
from jevtime.report.formats import View
from jevtime.report.groups import case_values
from jevtime.report.words import printable

_COLUMNS = (
    *("arm", "case", "outcome", "reason", "interval_ms", "server_ms", "server_source", "decision", "level", "pass"),
    *("step", "try", "last", "judge", "marked", "cached", "status", "start_ms", "scheduled_ms", "slack_ms", "dns_ms"),
    *("connect_ms", "tls_ms", "wait_ms", "download_ms", "rtt_ms", "first_token_ms", "first_answer_ms"),
    *("input_tokens", "output_tokens", "cached_tokens", "cost_usd", "model", "request_id"),
)


@lru_cache(maxsize=4096)
def _text(value: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    value = printable(value)
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value


def _ms(nanoseconds: int | None) -> str:
    return "" if nanoseconds is None else f"{nanoseconds / 1e6:.6f}"


def render(view: View) -> Iterator[str]:
    rows = _aggregates(view) if view.aggregate_only else _attempts(view)
    while block := list(islice(rows, 4096)):
        page = io.StringIO()
        csv.writer(page, lineterminator="\n").writerows(block)
        yield page.getvalue()


def _attempts(view: View) -> Iterator[Sequence[Any]]:
    questions, measured = view.run.manifest.scenario.questions, not view.run.manifest.imported
    names = [dict(zip(asked.options, map(_text, asked.names), strict=True)) for asked in questions.values()]
    by = view.summary.by
    groups = [_text(value or "") for value in case_values(view.run, by)] if by else []
    grouped = any(groups)
    yield (
        *_COLUMNS,
        *[_text(by or "")] * grouped,
        *(_text(f"{name}_{part}") for name in questions for part in ("answer", "confidence", "gold")),
    )
    for a in view.attempts():
        if a.phase != "scored":
            continue
        case, wait, download = view.run.cases[a.case], None, None
        if measured and a.interval_ns is not None and a.outcome not in ("failed", "cancelled"):
            download = a.download_ns
            wait = a.interval_ns - download - (a.dns_ns or 0) - (a.connect_ns or 0) - (a.tls_ns or 0)
        times = (a.start_ns, a.scheduled_ns, a.slack_ns, a.dns_ns, a.connect_ns, a.tls_ns, wait, download, a.rtt_ns)
        row = [
            *(_text(a.arm), _text(case.id), a.outcome, a.reason, _ms(a.interval_ns), a.server_ms),
            *(_text(a.server_source), a.decision, a.level, a.pass_number, a.step, a.try_number, int(a.last)),
            *(_text(a.judge), int(bool(a.marker)), int(a.cached), a.status if measured and a.status else None),
            *map(_ms, (*times, a.first_token_ns, a.first_answer_ns)),
            *(a.input_tokens, a.output_tokens, a.cached_tokens, a.cost, _text(a.model), _text(a.request_id)),
        ]
        row += groups[a.case : a.case + 1] if grouped else ()
        answers = verdicts(questions.values(), a.answers, a.original)
        for index, gold in enumerate(case.labels):
            row += (names[index][answers[index].label], answers[index].certainty) if answers else (None, None)
            row.append(gold and names[index][gold])
        yield row


def _aggregates(view: View) -> Iterator[Sequence[Any]]:
    yield (
        "arm",
        "group",
        "load",
        "assigned",
        "coverage",
        "population",
        "n",
        "median_ms",
        "p95_ms",
        "p99_ms",
        "mean_ms",
    )
    for name, arm in view.summary.arms.items():
        parts = [("", part) for part in (arm, *arm.levels)]
        parts += [(value, group.arms[name]) for value, group in view.summary.groups.items()]
        for value, part in parts:
            for population, found in part.latency_ms.items():
                yield (
                    *(_text(name), _text(value), part.throughput.load, part.assigned, part.coverage, population),
                    *(found.n, found.median, found.p95, found.p99, found.mean),
                )
