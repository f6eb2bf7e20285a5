"""The one summary of a run. Every format shows these figures, and computes none of its own."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.arm_summary import ArmSummary, GroupFigures, arm_summary, group_figures
from jevtime.analysis.arm_warnings import ArmFacts
from jevtime.analysis.arms import ArmData, RunArms
from jevtime.analysis.choice import Choice, choose
from jevtime.analysis.contest import Contest
from jevtime.analysis.costs import decisions_per_s
from jevtime.analysis.factors import GridSummary, grid_summaries
from jevtime.analysis.groups import groups
from jevtime.analysis.pairs import Pair, by_speed, highest, pairs, with_agreement
from jevtime.analysis.quality import DEFAULT_BINS
from jevtime.analysis.run_warnings import RunFacts
from jevtime.analysis.sizing import BreakEven, break_evens
from jevtime.analysis.tradeoffs import FrontierPoint, frontier
from jevtime.analysis.warnings import Notice, warnings
from jevtime.model.arrivals import ArrivalSource
from jevtime.model.run import Pacing
from jevtime.model.vocabulary import ArmOrder, StampSource


class Group(Struct, frozen=True):
    arms: dict[str, GroupFigures]
    pairs: list[Pair]


class About(Struct, frozen=True):
    created: str
    cases: int  # in the file
    cases_sent: int
    cases_sha256: str
    order: ArmOrder | None
    arrivals: Pacing
    replayed: ArrivalSource | None  # the log that gave the arrivals
    imported: bool
    percentiles: str
    stamp_source: StampSource | None
    proxies: dict[str, str]
    machine: dict[str, Any]
    versions: dict[str, str]


class Summary(Struct, frozen=True):
    run: About
    partial: bool
    choice: Choice
    arms: dict[str, ArmSummary]
    sorted_arms: list[str]  # all of them, as rows and charts list them: fastest first, those that fail last
    pairs: list[Pair]
    by_speed: list[str]  # the arms with a median, fastest first
    most_accurate: str | None  # as it scored here, whether or not that is a real difference
    most_in_time: str | None  # likewise
    break_even: list[BreakEven]
    grids: dict[str, GridSummary]
    frontier: list[FrontierPoint]
    by: str | None
    groups: dict[str, Group]
    warnings: list[Notice]

    def in_order(self) -> list[tuple[str, ArmSummary]]:
        return [(name, self.arms[name]) for name in self.sorted_arms]

    def is_sweep(self) -> bool:
        return any(arm.levels for arm in self.arms.values())


def summarise(
    whole: RunArms,
    by: str | None = None,
    bins: int = DEFAULT_BINS,
    aggregate_only: bool = False,
    requirements: Sequence[str] = (),
) -> Summary:
    arms = {name: arm_summary(arm, whole, bins) for name, arm in whole.arms.items()}
    facts = [ArmFacts(data=whole.arms[name], figures=arm, may_quote=not aggregate_only) for name, arm in arms.items()]
    compared = pairs(whole)
    served_per_s = {name: _served_per_s(whole.arms[name], arm) for name, arm in arms.items()}
    contest = Contest(whole, arms, compared)
    parts = groups(whole, by, aggregate_only) if by else []
    return Summary(
        run=_about(whole),
        partial=not whole.run.finished,
        choice=choose(contest, requirements),
        arms=arms,
        sorted_arms=_sorted_arms(contest, served_per_s),
        pairs=compared,
        by_speed=by_speed(compared),
        most_accurate=highest(compared, lambda pair: pair.accuracy),
        most_in_time=highest(compared, lambda pair: pair.in_time),
        break_even=break_evens(whole.run.manifest.scenario, arms, served_per_s),
        grids=grid_summaries(whole, compared),
        frontier=frontier(whole),
        by=by,
        groups={value: _group(part, bins) for value, part in parts},
        warnings=warnings(RunFacts(data=whole, may_quote=not aggregate_only), facts),
    )


def in_full(summary: Summary, whole: RunArms, aggregate_only: bool) -> Summary:
    """With the agreement between arms, for the JSON and the quality report."""
    parts = groups(whole, summary.by, aggregate_only) if summary.by else []
    completed = {
        value: replace(summary.groups[value], pairs=with_agreement(part, summary.groups[value].pairs))
        for value, part in parts
    }
    return replace(summary, pairs=with_agreement(whole, summary.pairs), groups=completed)


def _sorted_arms(contest: Contest, served_per_s: dict[str, float | None]) -> list[str]:
    """In a sweep, the one that serves the most comes first."""
    if contest.is_sweep:
        return sorted(contest.arms, key=lambda name: -(served_per_s[name] or 0))
    fastest_first = contest.best_first("speed")
    others = [name for name in contest.arms if name not in fastest_first]
    return sorted(fastest_first, key=contest.failing.__contains__) + others


def _served_per_s(arm: ArmData, figures: ArmSummary) -> float | None:
    if figures.slo:
        return figures.slo.held
    if figures.levels:
        return max(level.throughput.compliant_per_s or 0 for level in figures.levels) or None
    return decisions_per_s(arm, figures.throughput)


def _about(whole: RunArms) -> About:
    manifest = whole.run.manifest
    return About(
        created=manifest.created,
        cases=len(whole.run.cases),
        cases_sent=len(whole.sent_cases),
        cases_sha256=manifest.cases_sha256,
        order=manifest.order,
        arrivals=whole.run.arrivals,
        replayed=manifest.replayed,
        imported=manifest.imported,
        percentiles="linear interpolation",
        stamp_source=manifest.stamp_source,
        proxies={arm: proxy for segment in whole.run.segments for arm, proxy in segment.proxies.items()},
        machine=manifest.machine,
        versions=manifest.versions,
    )


def _group(part: RunArms, bins: int) -> Group:
    return Group(arms={name: group_figures(arm, part, bins) for name, arm in part.arms.items()}, pairs=pairs(part))
