"""A race: which arms need more cases, and what it saved to send the others no more.

Both follow from the rule of the choice, over all the arms. A dropped arm stays in that rule with the wide interval of
its few cases. So the choice's sureness counts the risk of every drop, and an arm comes back if the leader fades.

- An arm is dropped if the simulated repeats choose the same without it. One that is too dear to win may still stay,
  since it decides which of the cheaper ones are accurate enough.
- The race ends when the choice is sure.
- Repeats know only what the cases so far have shown, so `_lacks_a_label` and `_agree_too_briefly` wait for the rest.
"""

import numpy as np
from msgspec import Struct

from jevtime.analysis.decide.choice import candidates, limits_of
from jevtime.analysis.decide.findings import figures_meant
from jevtime.analysis.decide.limits import Limit
from jevtime.analysis.decide.pairs import Contest
from jevtime.analysis.decide.rule import Rule
from jevtime.analysis.figures.quality import is_lopsided
from jevtime.analysis.samples.costs import costs
from jevtime.analysis.samples.rates import throughput
from jevtime.analysis.samples.sample import Sample
from jevtime.stats.error_model import EQUAL_SHARE, SURE
from jevtime.stats.estimators import fewest_for_a_bound

# A race looks at its figures many times, so it allows half the doubt that a report calls sure.
_DOUBT = (1 - SURE) / 2
_FEWEST_FOR_THE_CHOICE = fewest_for_a_bound(0.95)  # The judge to take then has a p95 that can be trusted.
_FEWEST_OF_A_LABEL = 5  # With fewer, one slip would rule out a recall of 95%.


class Saving(Struct, frozen=True):
    """What the cases that an arm was not sent would have taken, going by those that it was."""

    after_cases: int
    calls_saved: int
    seconds_saved: float
    cost_saved: float | None  # In USD, without an hourly price.


class Race(Struct, frozen=True):
    cases: int  # The most that any arm had.
    calls: int
    dropped: dict[str, Saving]  # The first to leave comes first.
    finalists: dict[str, Saving]  # Those that stayed until a finished race ended.


def contenders(contest: Contest) -> list[str]:
    """The arms on which the choice still depends, or none when it is settled."""
    if not (names := candidates(contest)):
        return []
    limits = limits_of(contest)
    rule = Rule(contest, limits, names)
    winners, useless = rule.outcome().winners, rule.no_better_than_constant()
    waiting = [
        name
        for name in names
        if _lacks_a_label(contest.arms[name], limits)
        or (name not in useless and _lacks_a_precision(contest.arms[name], limits))
    ]
    sureness = rule.sureness()
    if waiting or not any(sureness[name] >= 1 - _DOUBT for name in winners):
        dropped = _dispensable(rule, [name for name in names if name not in (*winners, *waiting)])
        return [name for name in names if name not in dropped]
    if twins := [name for name in names if name not in winners and _agree_too_briefly(contest, rule, name, winners[0])]:
        return winners + twins
    enough = max(_FEWEST_FOR_THE_CHOICE, *(_decided(contest.arms[name]) for name in names))
    return [name for name in winners if _decided(contest.arms[name]) < enough]


def _decided(arm: Sample) -> int:
    return len(arm.scored.decided)


def _dispensable(rule: Rule, names: list[str]) -> list[str]:
    """As many of these as can leave together, and hardly ever change the choice."""
    with_all = rule.repeats()

    def changes(without: list[str]) -> float:
        return float((rule.repeats(without) != with_all).any(axis=1).mean())

    dropped: list[str] = []
    for name in sorted(names, key=lambda name: changes([name])):
        if changes([*dropped, name]) <= _DOUBT:
            dropped.append(name)
    return dropped


def _lacks_a_label(arm: Sample, limits: list[Limit]) -> bool:
    """Whether it has met too few cases of a graded question, or of a label that counts on its own."""
    limits_a_label = any(limit.figure.is_of_a_question and limit.figure.name != "accuracy" for limit in limits)
    for question, in_file in enumerate(arm.index.gold_counts):
        met = np.bincount(arm.first_decisions.graded[question].labelled().gold, minlength=len(in_file))
        if not (limits_a_label or is_lopsided(arm.index, question)):
            met, in_file = met.sum(), in_file.sum()
        if np.any(met < np.minimum(in_file, _FEWEST_OF_A_LABEL)):
            return True
    return False


def _lacks_a_precision(arm: Sample, limits: list[Limit]) -> bool:
    """Whether a limit is on the precision of a label that it has yet to give."""
    own = (limit for limit in limits if limit.applies_to(arm.name) and limit.figure.name.endswith("precision"))
    return any(figure.estimate(arm) is None for limit in own for figure in figures_meant(limit.figure, arm))


def _agree_too_briefly(contest: Contest, rule: Rule, name: str, winner: str) -> bool:
    """The repeats take two arms that were right on the same cases to be equal, which few cases cannot show."""
    figure = contest.figure(rule.order[0])
    own = figure.estimate(contest.arms[name])
    if figure.equal_within != EQUAL_SHARE or own is None or own.count >= fewest_for_a_bound(1 - EQUAL_SHARE):
        return False
    difference = contest.difference(figure, name, winner).estimate
    return not contest.arms[winner].outlasted(contest.arms[name]) and bool(difference and difference.cancels_out)


def race_summary(contest: Contest) -> Race | None:
    """In an unfinished race, an arm that is behind may only be waiting for its turn."""
    if not contest.run.manifest.scenario.load.race:
        return None
    arms = {name: arm for name, arm in contest.arms.items() if _decided(arm) and not arm.has_stopped}
    most = max(map(_decided, contest.arms.values()))
    staying = [] if contest.run.finished else contenders(contest)
    behind = [name for name, arm in arms.items() if _decided(arm) < most and name not in staying]
    return Race(
        cases=most,
        calls=sum(len(arm.scored.first_pass) for arm in contest.arms.values()),
        dropped={name: _saved(arms[name]) for name in sorted(behind, key=lambda name: _decided(arms[name]))},
        finalists={name: _saved(arm) for name, arm in arms.items() if contest.run.finished and name not in behind},
    )


def _saved(arm: Sample) -> Saving:
    unsent = len(arm.run.cases) - _decided(arm)
    cost_per_1000 = costs(arm, None).use_cost_per_1000
    return Saving(
        after_cases=_decided(arm),
        calls_saved=round(unsent * len(arm.scored.first_pass) / _decided(arm)),
        seconds_saved=unsent * (throughput(arm).window_s or 0) / _decided(arm),
        cost_saved=None if cost_per_1000 is None else unsent * cost_per_1000 / 1000,
    )
