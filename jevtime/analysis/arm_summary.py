"""What the summary says of one arm, of each level of its sweep, and of each group of its cases."""

from typing import Any

import numpy as np
from msgspec.structs import asdict

from jevtime.analysis.decide.capacity import Cause, KneePlace, Slo, SweptLevel, capacity, levels
from jevtime.analysis.decide.frontier import LiveCascade, live_cascade
from jevtime.analysis.decide.limits import parse_slo
from jevtime.analysis.decide.sizing import Sizing, sizing
from jevtime.analysis.explain import breakdown
from jevtime.analysis.explain.deadline import Deadline, deadline
from jevtime.analysis.explain.latency_model import LatencyModel, latency_model
from jevtime.analysis.explain.quality import Quality, quality
from jevtime.analysis.explain.streams import Streams, streams
from jevtime.analysis.figures.table import FIGURES, SHOWN
from jevtime.analysis.samples.client import Client, client_figures, client_limits
from jevtime.analysis.samples.costs import Costs, costs
from jevtime.analysis.samples.latency import Latency, latency
from jevtime.analysis.samples.rates import Throughput, served_per_s, throughput
from jevtime.analysis.samples.resources import Resources, resources
from jevtime.analysis.samples.sample import RunSamples, Sample
from jevtime.model.arms import ServerArm
from jevtime.model.table import known
from jevtime.model.vocabulary import OUTCOMES, POPULATIONS, Outcome, Population, Reason, Verdict
from jevtime.stats.basics import Interval
from jevtime.stats.estimators import interval_of

_MOST_MODELS = 20


class SampleSummary(Costs, frozen=True):
    assigned: int
    coverage: float | None
    outcomes: dict[Outcome, int]
    reasons: dict[Reason, int]
    attempts: dict[Outcome, int]  # Retries and steps are included.
    attempt_reasons: dict[Reason, int]
    failed_s: float
    latency_ms: dict[Population, Latency]
    throughput: Throughput
    streams: Streams | None
    client: Client
    deadline: Deadline | None
    cost_usd: float | None  # With an hourly price for the time that the decisions took.


class LevelSummary(SampleSummary, frozen=True):
    level: int
    concurrency: int | None
    rate: float | None
    finished: bool
    holds: bool | None  # None with no limit, or where it is unsure.
    verdict: Verdict | None
    cause: Cause | None  # Why it does not hold.
    client_limited: bool
    resources: Resources | None
    figures: dict[str, float | None]  # The p95, and those that the sweep's limit is on.

    @property
    def load(self) -> float:
        return self.rate or self.concurrency or 0


class GroupSummary(SampleSummary, frozen=True):
    figures: dict[str, float | None]  # Those of the report's first table.
    quality: dict[str, Quality]


class ArmSummary(GroupSummary, frozen=True, kw_only=True):
    """In a sweep, the counts and times pool all levels. Its `figures`, quality and cost are those of `judged_level`."""

    dialect: str
    model: str | None
    served_models: list[str]
    simulated: bool
    scopes_s: breakdown.Scopes
    cases: int  # The different ones that it was sent.
    stopped: bool  # Before it had decided all its cases, because its server failed or its budget ran out.
    spent_usd: float | None  # By use, on every call: the warm-up, probes and later passes too.
    median_ms_ci: Interval | None  # Of the compliant responses.
    overall_accuracy_ci: Interval | None
    first_call_ms: float | None
    first_call_reason: Reason | None  # Why the judge did not answer that call, if it did not.
    connected_share: float | None
    phases_ms: breakdown.Phases
    split_ms: breakdown.Split
    tokens: breakdown.Tokens
    latency_model: LatencyModel | None
    marked_share: float | None
    unaltered_calls: int
    cached_share: float | None
    levels: list[LevelSummary]
    judged_level: int | None
    knee: int | None  # Its level.
    knee_place: KneePlace | None
    slo: Slo | None
    resources: Resources | None  # In a sweep, those of `judged_level`.
    sizing: Sizing | None
    cascade: LiveCascade | None

    def level(self, number: int | None) -> LevelSummary | None:
        return next((level for level in self.levels if level.level == number), None)

    def latest_levels(self) -> list[LevelSummary]:
        """In rising order. Where a search tried a load again, the later and longer level counts."""
        return sorted({level.load: level for level in self.levels}.values(), key=lambda level: level.load)


def _of_any_sample(sample: Sample, its_costs: Costs) -> dict[str, Any]:
    scored = sample.scored
    outcomes = dict.fromkeys(OUTCOMES, 0) | scored.decided.outcome.counts()
    reasons = scored.decided.reason.counts()
    if interrupted := scored.interrupted():
        outcomes["cancelled"] += interrupted
        reasons["interrupted"] = interrupted
    assigned = len(scored.decided) + interrupted
    at_own_rate = costs(sample, served_per_s(sample)).cost_per_1000
    return asdict(its_costs) | {
        "assigned": assigned,
        "coverage": FIGURES["coverage"].value(sample),
        "outcomes": outcomes,
        "reasons": reasons,
        "attempts": dict.fromkeys(OUTCOMES, 0) | scored.first_pass.outcome.counts(),
        "attempt_reasons": scored.first_pass.reason.counts(),
        "failed_s": float(known(scored.first_pass.outcome.only("failed").interval_ns).sum()) / 1e9,
        "latency_ms": {population: latency(sample.latency_ms(population)) for population in POPULATIONS},
        "throughput": throughput(sample),
        "streams": streams(scored, throughput(sample).compliant_per_s),
        "client": client_figures(sample),
        "deadline": deadline(sample),
        "cost_usd": at_own_rate and at_own_rate * assigned / 1000,
    }


def _level_summary(level: SweptLevel) -> LevelSummary:
    """A level's own rate is the volume at which it is costed."""
    sweep = level.sample.run.manifest.sweep
    limited = [limit.figure for limit in parse_slo(sweep.slo)] if sweep and sweep.slo else []
    return LevelSummary(
        **_of_any_sample(level.sample, costs(level.sample, served_per_s(level.sample))),
        level=level.number,
        concurrency=level.load.concurrency,
        rate=level.load.rate,
        finished=level.finished,
        holds=None if level.verdict in (None, "unsure") else level.verdict == "holds",
        verdict=level.verdict,
        cause=level.holding.cause if level.holding else None,
        client_limited=bool(client_limits(level.sample)),
        resources=resources(level.sample),
        figures={figure.name: figure.value(level.sample) for figure in (FIGURES["p95"], *limited)},
    )


def group_summary(sample: Sample, judged: Sample, bins: int) -> GroupSummary:
    return GroupSummary(
        **_of_any_sample(sample, costs(judged, judged.need)),
        figures={name: FIGURES[name].value(judged) for name in SHOWN},
        quality={name: quality(judged, name, bins) for name in sample.index.questions},
    )


def arm_summary(arm: Sample, whole: RunSamples, bins: int) -> ArmSummary:
    held, first_call, billed = capacity(arm), breakdown.first_call(arm), known(arm.rows.cost)
    return ArmSummary(
        **asdict(group_summary(arm, held.judged, bins)),
        dialect=arm.settings.dialect,
        model=arm.settings.model if isinstance(arm.settings, ServerArm) else None,
        served_models=list(arm.rows.model.counts())[:_MOST_MODELS],
        simulated=arm.is_simulated,
        scopes_s=breakdown.scopes(arm),
        cases=len(np.unique(arm.scored.first_pass.case)),
        stopped=arm.has_stopped,
        spent_usd=float(billed.sum()) if len(billed) else None,
        median_ms_ci=None if levels(arm) else interval_of(FIGURES["compliant.median"].estimate(arm)),
        overall_accuracy_ci=interval_of(FIGURES["overall_accuracy"].estimate(held.judged)),
        first_call_ms=first_call.ms,
        first_call_reason=first_call.reason,
        connected_share=breakdown.connected_share(arm),
        phases_ms=breakdown.phases(arm),
        split_ms=breakdown.split(arm),
        tokens=breakdown.tokens(arm),
        latency_model=latency_model(arm),
        marked_share=breakdown.marked_share(arm),
        unaltered_calls=breakdown.unaltered_calls(arm),
        cached_share=breakdown.cached_share(arm),
        levels=[_level_summary(level) for level in levels(arm)],
        judged_level=held.judged_level,
        knee=held.knee,
        knee_place=held.knee_place,
        slo=held.slo,
        resources=resources(held.judged),
        sizing=sizing(held.judged, arm),
        cascade=live_cascade(arm, whole),
    )
