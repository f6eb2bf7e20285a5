"""One arm against one limit, for `check` and for a report's choice."""

import math
from collections.abc import Iterator

from msgspec import Struct

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.arms import ArmData
from jevtime.analysis.bounds import Bounded, bounded
from jevtime.analysis.changes import Remedy, Scale
from jevtime.model.errors import InputError
from jevtime.model.limits import DEADLINE_FIGURES, LATENCY_FIGURES, QUALITY_FIGURES, QUANTILES, Kind, Limit
from jevtime.model.vocabulary import Verdict
from jevtime.stats.basics import Interval
from jevtime.stats.holding import judge_limit


class Finding(Struct, frozen=True):
    verdict: Verdict
    subject: str
    requirement: str
    figure: str = ""
    kind: Kind | Scale | None = None  # of the value and the interval
    value: float | None = None
    interval: Interval | None = None
    margin: float | None = None  # against a baseline: the change for the worse that must be ruled out, or was broken
    note: str = ""  # what was found, where that is no figure
    remedy: Remedy | None = None


def limited_questions(summary: ArmSummary, limit: Limit) -> list[str | None]:
    """For a quality figure with no question named: each question that has it, so that the worst counts."""
    depends_on_load = limit.kind in ("ms", "rate") or limit.figure in DEADLINE_FIGURES
    if summary.levels and depends_on_load and limit.figure != "slo_rate":
        raise InputError(f"{limit.text!r}: a sweep mixes loads; sweep with --slo and require slo_rate")
    if limit.figure not in QUALITY_FIGURES or limit.question:
        return [limit.question]
    having = [name for name, quality in summary.quality.items() if getattr(quality, limit.figure) is not None]
    return [*having] or [None]


def subject(arm: ArmData, question: str | None) -> str:
    return f"{arm.name}.{question}" if question and len(arm.index.questions) > 1 else arm.name


def against_limit(arm: ArmData, summary: ArmSummary, limit: Limit) -> Iterator[Finding]:
    for question in limited_questions(summary, limit):
        figure = bounded(arm, summary, limit.figure, question)
        verdict = judge_limit(limit, figure.value, figure.interval)
        remedy = None
        if verdict == "unsure":
            remedy = _samples_to_settle(limit, figure)
            if limit.figure == "slo_rate":
                remedy = Remedy("sweep", limit.value)
            elif limit.kind == "rate" and summary.throughput.needs_s:
                remedy = Remedy("duration", summary.throughput.needs_s)
            elif limit.figure == "cost_per_1000" and summary.cost_is_lower_bound:
                remedy = Remedy("known_costs" if summary.unpriced_attempts else "cache_price")
        yield Finding(
            verdict=verdict,
            subject=subject(arm, question),
            requirement=limit.text,
            figure=limit.figure,
            kind=limit.kind,
            value=figure.value,
            interval=figure.interval,
            remedy=remedy,
        )


def _samples_to_settle(limit: Limit, figure: Bounded) -> Remedy:
    if figure.value is None or figure.interval is None or figure.value == limit.value:
        return Remedy("samples")
    low, high = figure.interval
    reach = high - figure.value if limit.value > figure.value else figure.value - low
    if math.isfinite(reach):
        return Remedy("samples", max(2, 1.5 * (reach / (limit.value - figure.value)) ** 2))
    share = QUANTILES.get(LATENCY_FIGURES[limit.figure][1]) if limit.kind == "ms" else None
    return Remedy("samples", max(2, 3 / (1 - share) / figure.samples) if share else None)
