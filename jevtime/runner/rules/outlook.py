"""The time and the money that a run has left, going by its warm-up and then by its own pace."""

import math

from msgspec import Struct
from msgspec.structs import replace

from jevtime.model.scenario import Level
from jevtime.runner.rules import lengths
from jevtime.runner.rules.caps import budgets
from jevtime.runner.rules.ceilings import most_decisions
from jevtime.runner.rules.marking import needs_two_calls
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Backlog, Progress


class Left(Struct, frozen=True):
    decisions: float = 0
    seconds: float = 0
    dollars: float = 0  # Without hourly prices.

    def __add__(self, other: "Left") -> "Left":
        return Left(self.decisions + other.decisions, self.seconds + other.seconds, self.dollars + other.dollars)

    def within(self, decisions: float = math.inf, seconds: float = math.inf, dollars: float = math.inf) -> "Left":
        """Returns the part that comes before any of these runs out."""
        pairs = ((decisions, self.decisions), (seconds, self.seconds), (dollars, self.dollars))
        share = min([1, *(max(0, room) / wanted for room, wanted in pairs if wanted)])
        return Left(share * self.decisions, share * self.seconds, share * self.dollars)


class Outlook(Struct, frozen=True):
    least: Left  # The work that is certain.
    most: Left  # With all that a race, a search or `precision` may yet add.
    unmeasured: list[str]  # The arms that these leave out, since they have yet to be called.


def outlook(plan: Plan, progress: Progress) -> Outlook:
    least, most, unmeasured, longest_s = Left(), Left(), [], 0.0
    of_an_arm = _of_a_search if plan.is_search else _of_a_race if plan.load.race else _of_levels
    for arm in plan.arms:
        if arm in progress.stopped or (not plan.is_search and (arm, len(plan.levels) - 1) in progress.finished_levels):
            continue
        if not progress.latency_ns(arm) and not _backlog(progress, arm, 0).summed_ns:
            unmeasured.append(arm)
            continue
        own_least, own_most = of_an_arm(plan, progress, arm)
        least += _within_caps(plan, progress, arm, own_least)
        most += _within_caps(plan, progress, arm, own_most)
        longest_s += own_most.seconds
    room = math.inf
    if plan.caps.max_cost is not None:
        room = plan.caps.max_cost - sum(progress.bills[judge].dollars for judge in plan.scenario.judges(plan.arms))
    least, most = least.within(dollars=room), most.within(dollars=room)
    if plan.is_search:  # Its later rates are not known, so a cap says nothing of its time.
        most = replace(most, seconds=longest_s)
    return Outlook(least, most, unmeasured)


def _backlog(progress: Progress, arm: str, level: int, pass_number: int = 0) -> Backlog:
    return progress.backlogs.get((arm, level, pass_number)) or Backlog()


def _of_levels(plan: Plan, progress: Progress, arm: str) -> tuple[Left, Left]:
    certain = Left()
    for number, load in enumerate(plan.levels):
        if load.rate and lengths.may_lengthen(plan, progress, arm):
            load = lengths.paced_level(plan, load.rate, progress.latency_ns(arm))
        if (arm, number) not in progress.finished_levels:
            certain += _of_a_level(plan, progress, arm, number, load, plan.decisions_at(load))
    if not plan.load.precision:
        return certain, certain
    from jevtime.runner.rules.precision import LONGEST_S  # numpy is slow to import.

    to_the_end = _of_a_level(plan, progress, arm, 0, plan.levels[0], *most_decisions(plan, arm))
    room_s = (plan.load.duration or LONGEST_S) - _backlog(progress, arm, 0).window_ns / 1e9
    return certain, to_the_end.within(seconds=max(room_s, certain.seconds))


def _of_a_race(plan: Plan, progress: Progress, arm: str) -> tuple[Left, Left]:
    """Only its present round is certain. It takes a dropped arm to stay out."""
    round_end = (progress.race_round or {}).get(arm, 0)
    furthest = len(plan.cases) if arm in progress.contenders else round_end
    certain, most = (_of_a_level(plan, progress, arm, 0, plan.levels[0], end) for end in (round_end, furthest))
    return certain, most


def _of_a_search(plan: Plan, progress: Progress, arm: str) -> tuple[Left, Left]:
    """Only its present level is certain. Arms are searched one after another."""
    number = sum((arm, level) in progress.finished_levels for level in range(lengths.MOST_SEARCH_LEVELS))
    if any((later, 0) in progress.loads for later in plan.arms[plan.arms.index(arm) + 1 :]):
        return Left(), Left()
    load = progress.loads.get((arm, number))
    certain = _of_a_level(plan, progress, arm, number, load, plan.decisions_at(load)) if load else Left()
    extent = lengths.most_of_search(plan, arm)
    spent_s = sum(_backlog(progress, arm, level).window_ns for level in range(number)) / 1e9
    most = Left(extent.decisions, extent.seconds - spent_s, extent.decisions * _dollars_each(plan, progress, arm, 0))
    return certain, most


def _of_a_level(plan: Plan, progress: Progress, arm: str, number: int, load: Level, total: float | None) -> Left:
    """`total` is the level's decisions, or None where it ends by time."""
    judges, backlog = plan.scenario.judges_of(arm), _backlog(progress, arm, number)
    in_flight = load.concurrency or 1
    least_gap_s = 1 / lengths.highest_rate(plan, arm)
    spent_s = max(backlog.window_ns / 1e9, backlog.summed_ns / 1e9 / in_flight, backlog.done * least_gap_s)
    if load.rate:
        each_s = 1 / load.rate
    elif backlog.done >= in_flight:
        each_s = spent_s / backlog.done
    else:
        each_s = max(least_gap_s, progress.latency_ns(arm) / 1e9 * plan.scenario.orders / in_flight)
    if total is None:
        length_s = plan.load.duration or 0
        if lengths.may_lengthen(plan, progress, arm):
            needed_s = lengths.fewest_per_slot(in_flight) * in_flight * each_s
            length_s = min(max(length_s, needed_s), lengths.LONGEST_LEVEL_S)
        total = backlog.done + max(0, length_s - spent_s) / each_s
    decisions = max(0, total - backlog.done)
    cases = min(total, len(plan.cases))
    decisions += sum(
        max(0, cases - _backlog(progress, arm, number, later).done) for later in range(1, plan.load.passes)
    )
    if not number and needs_two_calls(plan, judges[0], progress.caches(judges[0])):
        decisions += max(0, cases - progress.asked[judges[0]].done)
    return Left(decisions, decisions * each_s, decisions * _dollars_each(plan, progress, arm, number))


def _dollars_each(plan: Plan, progress: Progress, arm: str, level: int) -> float:
    if (backlog := _backlog(progress, arm, level)).done:
        return backlog.dollars / backlog.done
    calls = (progress.warm_ups[arm, judge] for judge in plan.scenario.judges_of(arm))
    return plan.scenario.orders * sum(max((call.cost or 0 for call in own), default=0) for own in calls)


def _within_caps(plan: Plan, progress: Progress, arm: str, left: Left) -> Left:
    if not (own := budgets(plan, progress, arm).values()):
        return left
    calls = min(each.calls.limit - each.bill.calls for each in own)
    dollars = sum(each.dollars.limit - each.bill.dollars for each in own)
    return left.within(decisions=calls / plan.scenario.orders, dollars=dollars)
