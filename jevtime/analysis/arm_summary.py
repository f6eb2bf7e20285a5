"""All the figures of one arm."""

import numpy as np
from msgspec.structs import asdict

from jevtime.analysis import breakdown
from jevtime.analysis.arms import ArmData, RunArms, last_events
from jevtime.analysis.figures import Figures, figures
from jevtime.analysis.latency_model import LatencyModel, latency_model
from jevtime.analysis.levels import KneePlace, LevelFigures, Slo, knee, levels, slo
from jevtime.analysis.quality import Quality, plain_quality, quality
from jevtime.analysis.series import median_interval
from jevtime.analysis.sizing import Sizing, sizing
from jevtime.analysis.tradeoffs import LiveCascade, live_cascade
from jevtime.model.arms import ServerArm
from jevtime.model.vocabulary import Reason
from jevtime.stats.basics import Interval

_MOST_MODELS = 20


class GroupFigures(Figures, frozen=True):
    quality: dict[str, Quality]

    def graded(self) -> Quality | None:
        """Of the first question that has gold labels."""
        return next((quality for quality in self.quality.values() if quality.n), None)

    def accuracy(self) -> float | None:
        graded = self.graded()
        return graded.accuracy if graded else None

    def in_time(self) -> float | None:
        """The share that is right and on time, or without gold labels the share that is on time."""
        if self.deadline is None:
            return None
        return self.deadline.on_time if self.deadline.right_on_time is None else self.deadline.right_on_time


class ArmSummary(GroupFigures, frozen=True, kw_only=True):
    dialect: str
    model: str | None
    served_models: list[str]
    simulated: bool
    scopes_s: breakdown.Scopes
    cases: int  # different ones that it was sent
    stopped: bool  # before it had decided all its cases, because its server failed or its budget ran out
    median_ms_ci: Interval | None  # of the compliant responses
    first_call_ms: float | None
    first_call_reason: Reason | None  # where the judge did not answer that call: why not
    connected_share: float | None
    phases_ms: breakdown.Phases
    split_ms: breakdown.Split
    tokens: breakdown.Tokens
    latency_model: LatencyModel | None
    marked_share: float | None
    cached_share: float | None
    levels: list[LevelFigures]
    knee: int | None  # its level
    knee_place: KneePlace | None
    slo: Slo | None
    sizing: Sizing | None
    cascade: LiveCascade | None

    def level(self, number: int | None) -> LevelFigures | None:
        return next((level for level in self.levels if level.level == number), None)

    def held_level(self) -> LevelFigures | None:
        """The highest that holds a sweep's limit."""
        return self.level(self.slo.held_level) if self.slo else None

    def compared_cost(self) -> float | None:
        """For 1,000 cases; in a sweep, at the load that it holds, or for a month at the rate that is needed."""
        if not self.levels:
            return self.cost_per_1000
        if self.sizing:
            return self.sizing.monthly_cost
        return held.cost_per_1000 if (held := self.held_level()) else None


def group_figures(arm: ArmData, part: RunArms, bins: int) -> GroupFigures:
    qualities = {name: quality(arm, number, part.resamples, bins) for number, name in enumerate(part.index.questions)}
    return GroupFigures(**asdict(figures(arm)), quality=qualities)


def _plain_figures(arm: ArmData, bins: int) -> GroupFigures:
    graded = zip(arm.index.questions, arm.first_decisions.graded, strict=True)
    qualities = {name: plain_quality(arm, number, answers, bins) for number, (name, answers) in enumerate(graded)}
    return GroupFigures(**asdict(figures(arm)), quality=qualities)


def arm_summary(arm: ArmData, whole: RunArms, bins: int, is_plain: bool = False) -> ArmSummary:
    """A plain one has only those figures of quality that a limit can be set on."""
    served = list(arm.rows.model.counts())
    sweep = whole.run.manifest.sweep
    swept = levels(arm)
    bend = knee(swept)
    held = slo(sweep.slo if sweep else None, swept)
    first_call = breakdown.first_call(arm)
    return ArmSummary(
        **asdict(_plain_figures(arm, bins) if is_plain else group_figures(arm, whole, bins)),
        dialect=arm.settings.dialect,
        model=arm.settings.model if isinstance(arm.settings, ServerArm) else None,
        served_models=served[:_MOST_MODELS],
        simulated=arm.is_simulated,
        scopes_s=breakdown.scopes(arm),
        cases=len(np.unique(arm.scored.first_pass.case)),
        stopped=any(event.code == "arm_stopped" and event.arm == arm.name for event in last_events(whole.run)),
        median_ms_ci=None if swept else median_interval(arm, "compliant"),
        first_call_ms=first_call.ms,
        first_call_reason=first_call.reason,
        connected_share=breakdown.connected_share(arm),
        phases_ms=breakdown.phases(arm),
        split_ms=breakdown.split(arm),
        tokens=breakdown.tokens(arm),
        latency_model=latency_model(arm),
        marked_share=breakdown.marked_share(arm),
        cached_share=breakdown.cached_share(arm),
        levels=swept,
        knee=bend.level,
        knee_place=bend.place,
        slo=held,
        sizing=sizing(sweep.need if sweep else None, held, swept, arm.run.manifest.scenario.is_remote(arm.name)),
        cascade=live_cascade(arm, whole),
    )
