"""The one summary of a run. Every format shows these figures, and computes none of its own."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.arm_summary import ArmSummary, GroupSummary, arm_summary, group_summary
from jevtime.analysis.decide.capacity import capacity
from jevtime.analysis.decide.choice import Choice, choose
from jevtime.analysis.decide.factors import GridSummary, grid_summaries
from jevtime.analysis.decide.frontier import FrontierPoint, frontier
from jevtime.analysis.decide.pairs import Contest, Pair
from jevtime.analysis.decide.race import Race, race_summary
from jevtime.analysis.decide.sizing import BreakEven, break_evens
from jevtime.analysis.explain.agreement import agreement
from jevtime.analysis.explain.warnings import Notice, warnings
from jevtime.analysis.figures.quality import DEFAULT_BINS, is_lopsided
from jevtime.analysis.samples.groups import groups
from jevtime.analysis.samples.rates import served_per_s
from jevtime.analysis.samples.sample import RunSamples
from jevtime.model.arrivals import ArrivalSource
from jevtime.model.run import Pacing
from jevtime.model.vocabulary import ArmOrder, StampSource


class Group(Struct, frozen=True):
    arms: dict[str, GroupSummary]
    pairs: list[Pair]


class About(Struct, frozen=True):
    created: str
    cases: int  # in the file
    cases_sent: int
    cases_sha256: str
    graded_questions: list[str]  # Overall accuracy is the mean over these.
    balanced_questions: list[str]  # Their gold is lopsided, so their accuracy counts each label alike.
    deadline_ms: float | None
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
    race: Race | None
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

    def gave_same_answers(self, one: str, other: str) -> bool:
        return any(pair.same_answers and {pair.a, pair.b} == {one, other} for pair in self.pairs)

    def is_sweep(self) -> bool:
        return any(arm.levels for arm in self.arms.values())


def summarise(
    whole: RunSamples,
    by: str | None = None,
    bins: int = DEFAULT_BINS,
    aggregate_only: bool = False,
    requirements: Sequence[str] = (),
) -> Summary:
    contest = Contest(whole)
    choice = choose(contest, requirements)
    return Summary(
        run=_about(whole),
        partial=not whole.run.finished,
        choice=choice,
        race=race_summary(contest),
        arms={name: arm_summary(arm, whole, bins) for name, arm in whole.arms.items()},
        sorted_arms=_sorted_arms(contest, choice.failing),
        pairs=list(contest.pairs()),
        by_speed=contest.best_first("speed") if choice.fastest else [],
        most_accurate=choice.most_accurate.arms[0] if choice.most_accurate else None,
        most_in_time=choice.most_in_time.arms[0] if choice.most_in_time else None,
        break_even=break_evens(contest.arms),
        grids=grid_summaries(contest, choice.advice),
        frontier=frontier(whole),
        by=by,
        groups={value: _group(part, bins) for value, part in _groups(whole, by, aggregate_only)},
        warnings=list(warnings(whole, may_quote=not aggregate_only)),
    )


def in_full(summary: Summary, whole: RunSamples, aggregate_only: bool) -> Summary:
    """With the agreement between arms, which with many arms is much work, and which the usual report does not show."""
    completed = {
        value: replace(summary.groups[value], pairs=_with_agreement(part, summary.groups[value].pairs))
        for value, part in _groups(whole, summary.by, aggregate_only)
    }
    return replace(summary, pairs=_with_agreement(whole, summary.pairs), groups=completed)


def _groups(whole: RunSamples, by: str | None, aggregate_only: bool) -> Iterable[tuple[str, RunSamples]]:
    """Of a sweep, each arm at the load at which it is judged."""
    judged = RunSamples(whole.index, {name: capacity(arm).judged for name, arm in whole.arms.items()})
    return groups(judged, by, aggregate_only) if by else []


def _with_agreement(whole: RunSamples, pairs: list[Pair]) -> list[Pair]:
    sides = Contest(whole).sides
    return [
        replace(
            pair, agreement={question: agreement(sides(pair.a, pair.b), question) for question in whole.index.questions}
        )
        for pair in pairs
    ]


def _sorted_arms(contest: Contest, failing: list[str]) -> list[str]:
    """In a sweep, the one that serves the most comes first."""
    if contest.run.manifest.sweep:
        return sorted(contest.arms, key=lambda name: -(served_per_s(contest.arms[name]) or 0))
    fastest_first = contest.best_first("speed")
    return sorted(fastest_first, key=failing.__contains__) + [
        name for name in contest.arms if name not in fastest_first
    ]


def _about(whole: RunSamples) -> About:
    manifest = whole.run.manifest
    return About(
        created=manifest.created,
        cases=len(whole.run.cases),
        cases_sent=len(whole.sent_cases),
        cases_sha256=manifest.cases_sha256,
        graded_questions=whole.index.graded_questions,
        balanced_questions=[
            name for number, name in enumerate(whole.index.questions) if is_lopsided(whole.index, number)
        ],
        deadline_ms=manifest.scenario.load.deadline_ms,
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


def _group(part: RunSamples, bins: int) -> Group:
    return Group({name: group_summary(arm, arm, bins) for name, arm in part.arms.items()}, list(Contest(part).pairs()))
