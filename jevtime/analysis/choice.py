"""Which arm to take.

In each respect one arm scored best. It leads alone only where every rival is surely worse.

With limits, the arms that surely meet them are narrowed down, one respect after another: accuracy, cost, then speed.
At each, those that are surely worse than another drop out. A respect that has a limit goes last, since the limit
says what is good enough there. The p95 then settles what is still a tie.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.contest import Contest
from jevtime.analysis.gaps import Aspect, Gap
from jevtime.analysis.requirements import Finding, against_limit
from jevtime.model.limits import DEADLINE_FIGURES, QUALITY_FIGURES, Limit, parse_limit, parse_requirements
from jevtime.model.vocabulary import Verdict

_USUAL_ON_TIME = "on_time>=95%"  # what a deadline asks for, unless a limit says otherwise
_ASPECTS: tuple[Aspect, ...] = ("accuracy", "speed", "tail", "cost", "coverage")
_SWEEP_ASPECTS: tuple[Aspect, ...] = ("cost", "load")


class Lead(Struct, frozen=True):
    arms: list[str]  # the one that scored best, then those that are not surely worse
    gaps: list[Gap]  # of each rival, against the first of those
    left_out: list[str]  # failing arms that are not surely worse
    gives_up: list[Gap]  # of the first, in each respect in which all of `arms` are surely worse than one rival


class Checked(Struct, frozen=True):
    verdict: Verdict
    findings: list[Finding]


class Limits(Struct, frozen=True):
    requirements: list[str]
    arms: dict[str, Checked]
    take: list[str]  # several where nothing tells them apart
    reasons: list[Gap]  # why each other arm that meets the limits dropped out
    gives_up: list[Gap]  # as a leader does, against those others
    failing: list[str]  # they meet the limits, but stopped or too often gave no verdict
    doubts: list[Gap]  # one that dropped out scored higher in a respect that comes earlier, but not surely
    take_if_settled: list[str]  # what would be taken if the unsure arms met the limits, where that is another


class Choice(Struct, frozen=True):
    fastest: Lead | None
    most_accurate: Lead | None
    most_in_time: Lead | None
    cheapest: Lead | None
    most_load: Lead | None  # in a sweep with a limit
    failing: list[str]  # they stopped, or gave far fewer verdicts than another; they cannot be fastest or cheapest
    limits: Limits | None


class _Narrowed(Struct, frozen=True):
    left: list[str]
    reasons: list[Gap]
    doubts: list[Gap]


def choose(contest: Contest, requirements: Sequence[str]) -> Choice:
    limits = _all_limits(contest, requirements)
    is_one_load = not contest.is_sweep
    return Choice(
        fastest=_lead(contest, "speed") if is_one_load else None,
        most_accurate=_lead(contest, "accuracy") if is_one_load else None,
        most_in_time=_lead(contest, "in_time") if is_one_load else None,
        cheapest=_lead(contest, "cost"),
        most_load=_lead(contest, "load") if any(arm.held_level() for arm in contest.arms.values()) else None,
        failing=contest.failing,
        limits=_within_limits(contest, limits) if limits else None,
    )


def _lead(contest: Contest, aspect: Aspect) -> Lead | None:
    """None where there is no rival."""
    ranked = contest.best_first(aspect)
    eligible = [name for name in ranked if contest.may_win(aspect, name)]
    if not eligible:
        return None
    unbeaten = (name for name in eligible if not any(contest.if_worse(aspect, name, rival) for rival in eligible))
    best = next(unbeaten, eligible[0])  # its own score may be of easier cases than those that it shares with a rival
    gaps = [gap for name in ranked if name != best and (gap := contest.gap(aspect, name, best))]
    if not gaps:
        return None
    level = [gap.arm for gap in gaps if gap.standing != "worse"]
    arms = [best, *(name for name in level if contest.may_win(aspect, name))]
    return Lead(
        arms=arms,
        gaps=gaps,
        left_out=[name for name in level if name not in arms],
        gives_up=list(_given_up(contest, arms, rivals=contest.answering, leading_in=aspect)),
    )


def _given_up(contest: Contest, arms: list[str], rivals: list[str], leading_in: Aspect | None) -> Iterator[Gap]:
    for aspect in _SWEEP_ASPECTS if contest.is_sweep else _ASPECTS:
        if aspect == leading_in or (aspect == "tail" and leading_in != "speed"):
            continue
        for rival in contest.best_first(aspect):
            if rival in arms or rival not in rivals or not contest.may_win(aspect, rival):
                continue
            gaps = [contest.if_worse(aspect, arm, rival) for arm in arms]
            if gaps[0] and all(gaps):
                yield gaps[0]
                break


def _all_limits(contest: Contest, requirements: Sequence[str]) -> list[Limit]:
    scenario = contest.whole.run.manifest.scenario
    limits = parse_requirements(requirements, contest.arms, scenario.questions, scenario.load.deadline_ms)
    says_how_often = any(limit.figure in DEADLINE_FIGURES for limit in limits)
    if scenario.load.deadline_ms is not None and not contest.is_sweep and not says_how_often:
        limits.insert(0, parse_limit(_USUAL_ON_TIME))
    return limits


def _check(contest: Contest, name: str, limits: list[Limit]) -> Checked:
    own = [limit for limit in limits if limit.applies_to(name)]
    findings = [
        finding for limit in own for finding in against_limit(contest.whole.arms[name], contest.arms[name], limit)
    ]
    if not contest.arms[name].assigned:
        return Checked(verdict="unsure", findings=[])
    if name in contest.answering:
        findings = list(map(_unsure_if_unmeasured, findings))
    verdicts = {finding.verdict for finding in findings}
    if "fails" in verdicts or name not in contest.answering:
        return Checked(verdict="fails", findings=findings)
    holds_no_load = contest.arms[name].slo is not None and contest.arms[name].held_level() is None
    return Checked(verdict="unsure" if "unsure" in verdicts or holds_no_load else "holds", findings=findings)


def _unsure_if_unmeasured(finding: Finding) -> Finding:
    """A gate fails on a figure that the run lacks, such as a cost with no price. But the arm may meet the limit."""
    is_unmeasured = finding.value is None and finding.interval is None
    return replace(finding, verdict="unsure") if is_unmeasured else finding


def _within_limits(contest: Contest, limits: list[Limit]) -> Limits:
    checked = {name: _check(contest, name, limits) for name in contest.arms}
    failing = [name for name in contest.failing if not _may_fail(contest, name, limits)]
    verdicts = {name: checked[name].verdict for name in contest.answering if name not in failing}
    order = _order_of_aspects(contest, limits)
    meeting = [name for name in verdicts if verdicts[name] == "holds"]
    sure = _narrow(contest, meeting, order)
    hoped = _narrow(contest, [name for name in verdicts if verdicts[name] != "fails"], order)
    return Limits(
        requirements=[limit.text for limit in limits],
        arms=checked,
        take=sure.left,
        reasons=sure.reasons,
        gives_up=list(_given_up(contest, sure.left, rivals=meeting, leading_in=None)),
        failing=[name for name in failing if checked[name].verdict == "holds"],
        doubts=sure.doubts,
        take_if_settled=hoped.left if all(verdicts[name] == "unsure" for name in hoped.left) else [],
    )


def _may_fail(contest: Contest, name: str, limits: list[Limit]) -> bool:
    """Whether a limit says how many verdicts may be missing."""
    counts_failures = ("coverage", *DEADLINE_FIGURES)
    is_limited = any(limit.figure in counts_failures and limit.applies_to(name) for limit in limits)
    return is_limited and not contest.arms[name].stopped


def _order_of_aspects(contest: Contest, limits: list[Limit]) -> list[Aspect]:
    order: list[Aspect] = ["accuracy", "cost", "speed"]
    if contest.is_sweep:
        order = list(_SWEEP_ASPECTS)
    elif any(arm.deadline and arm.deadline.right_on_time is not None for arm in contest.arms.values()):
        order[0] = "in_time"
    limited = {aspect for limit in limits for aspect in _limited_aspects(limit)}
    order.sort(key=limited.__contains__)
    return order if contest.is_sweep else [*order, "tail"]


def _limited_aspects(limit: Limit) -> tuple[Aspect, ...]:
    if limit.figure in (*QUALITY_FIGURES, "right_on_time"):
        return "accuracy", "in_time"
    if limit.figure == "cost_per_1000":
        return ("cost",)
    return ("speed", "load") if limit.kind in ("ms", "rate") or limit.figure == "on_time" else ()


def _narrow(contest: Contest, candidates: list[str], order: list[Aspect]) -> _Narrowed:
    left = candidates
    dropped: list[list[Gap]] = []  # for each arm that dropped out: its gaps to those that were better, best first
    for aspect in order:
        rivals = [name for name in contest.best_first(aspect) if name in left]
        losses = {arm: [gap for rival in rivals if (gap := contest.if_worse(aspect, arm, rival))] for arm in left}
        if not all(losses.values()):  # on different common cases, each of three arms may lose to the next
            dropped += filter(None, losses.values())
            left = [arm for arm in left if not losses[arm]]
    reasons = [next((gap for gap in gaps if gap.rival in left), gaps[0]) for gaps in dropped]
    return _Narrowed(left=left, reasons=reasons, doubts=list(_doubts(contest, left, reasons, order)))


def _doubts(contest: Contest, taken: list[str], reasons: list[Gap], order: list[Aspect]) -> Iterator[Gap]:
    for reason in reasons:
        for aspect in order[: order.index(reason.aspect)]:
            gap = contest.gap(aspect, reason.arm, taken[0])
            ranked = contest.best_first(aspect)
            is_open = gap and gap.standing == "unsure" and gap.change != 0
            if gap and is_open and ranked.index(gap.arm) < ranked.index(gap.rival):
                yield gap
