"""The rule of the choice, and how sure its result is.

Of the judges that meet the limits, take the most accurate; among equals, one that answers about as often as any; then
the cheapest; then the fastest. A respect with a limit goes last, since the limit says what is good enough there. A
judge that does no better than a constant answer is never taken.

The rule is applied to the estimates, and then to simulated repeats of the run, which are drawn from the estimates'
joint uncertainty. The share of the repeats that a judge wins is its sureness.
"""

import math
from collections.abc import Callable, Collection
from functools import cache
from itertools import combinations

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.decide.findings import figures_meant
from jevtime.analysis.decide.limits import Limit
from jevtime.analysis.decide.pairs import Contest
from jevtime.analysis.figures.figure import Figure
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.costs import hourly_price
from jevtime.analysis.samples.sample import Sample
from jevtime.model.table import Array
from jevtime.stats.error_model import MULTIPLES, SETTLES, SURE
from jevtime.stats.estimate import Estimate, joint_scores
from jevtime.stats.estimators import exact

# What the choice weighs, in order. Each is one of `Contest.respects`, or the name of any figure.
ORDER = ("accuracy", "coverage", "cost", "speed")

_REPEATS = 2000
_TRUTHS = 50  # A remedy tries so many possible truths, each with as many repeats.
Rescore = Callable[[Array], Array]  # It turns a figure's random normal scores into those at which the rule is tried.


class Outcome(Struct, frozen=True):
    winners: list[str]
    losses: dict[str, tuple[str, str]]  # For each other eligible judge: the respect in which it lost, and to whom.


class _Draws:
    """One figure of some arms, at any normal scores. An arm that lacks it has NaN."""

    def __init__(self, figure: Figure, estimates: list[Estimate | None], seed: int, apart: Array | float = 0) -> None:
        self.figure = figure
        known = {column: each for column, each in enumerate(estimates) if each}
        scaled = {column: each.logarithm() if figure.is_ratio else each for column, each in known.items()}
        aparts = np.broadcast_to(apart, len(estimates))
        self._estimates = {n: replace(each, allowance=aparts[n] * each.drift) for n, each in scaled.items()}
        self.values = cache(self._values)
        self._scores = np.zeros((_REPEATS, len(estimates)))
        self._scores[:, list(known)] = joint_scores(
            list(self._estimates.values()), _REPEATS, np.random.default_rng(seed)
        )

    def _values(self, rescore: Rescore) -> Array:
        scores = rescore(self._scores)
        values = np.full(scores.shape, np.nan)
        for column, estimate in self._estimates.items():
            values[:, column] = estimate.at(scores[:, column])
        return np.asarray(np.exp(values.clip(max=700))) if self.figure.is_ratio else values


class Rule:
    def __init__(self, contest: Contest, limits: list[Limit], names: list[str]) -> None:
        """`names` are the arms that may be taken at all."""
        self.names = names
        self.order = order_of(contest, limits)
        arms = [contest.arms[name] for name in names]
        apart = _apart(contest, names)
        self._respects = {}
        for seed, aspect in enumerate(self.order):
            figure = contest.figure(aspect)
            self._respects[aspect] = _Draws(figure, [_in_a_choice(figure, arm) for arm in arms], seed, apart)
        accuracy = FIGURES["overall_accuracy"]
        self._accuracy = self._respects.get("accuracy") or _Draws(accuracy, [*map(accuracy.estimate, arms)], seed=0)
        self._constant = np.array([FIGURES["constant_accuracy"].value(arm) for arm in arms], float)
        self._limits: list[tuple[Limit, _Draws]] = []
        for limit in limits:
            for figure in dict.fromkeys(each for arm in arms for each in figures_meant(limit.figure, arm)):
                seed = len(self.order) + len(self._limits)
                self._limits.append((limit, _Draws(figure, [figure.estimate(arm) for arm in arms], seed)))

    def _is_useless(self, rescore: Rescore) -> Array:
        return np.asarray(self._accuracy.values(rescore) <= self._constant + 1e-9)

    def no_better_than_constant(self) -> list[str]:
        return [self.names[column] for column in np.flatnonzero(self._is_useless(_no_error))]

    def _eligible(self, rescore: Rescore) -> Array:
        left = ~self._is_useless(rescore)
        for limit, draws in self._limits:
            left &= limit.met_by(draws.values(rescore)) | [not limit.applies_to(name) for name in self.names]
        return left

    def _narrowed(self, left: Array, aspect: str, rescore: Rescore) -> tuple[Array, Array]:
        """Those that equal the best in this respect, or lack its figure; and the column of the best."""
        draws = self._respects[aspect]
        values = draws.values(rescore)
        best = np.where(left & ~np.isnan(values), draws.figure.sign * values, -math.inf).argmax(axis=1)
        is_equal = draws.figure.equals(np.take_along_axis(values, best[:, None], axis=1), values)
        return left & (is_equal | np.isnan(values)), best

    def _winners(self, rescore: Rescore, entered: Array | bool = True) -> Array:
        left = self._eligible(rescore) & entered
        for aspect in self.order:
            left, _ = self._narrowed(left, aspect, rescore)
        return left

    def outcome(self, eligible: list[str] | None = None) -> Outcome:
        """By the estimates themselves. `eligible` replaces those that meet the limits."""
        left = self._eligible(_no_error) if eligible is None else np.array([[name in eligible for name in self.names]])
        losses: dict[str, tuple[str, str]] = {}
        for aspect in self.order:
            kept, [best] = self._narrowed(left, aspect, _no_error)
            losses |= {self.names[column]: (aspect, self.names[best]) for column in np.flatnonzero(left & ~kept)}
            left = kept
        return Outcome([self.names[column] for column in np.flatnonzero(left)], losses)

    def repeats(self, without: Collection[str] = ()) -> Array:
        """Whether each arm wins, with a row for each simulated repeat, if those had not been in the run."""
        return self._winners(_as_drawn, np.array([name not in without for name in self.names]))

    def sureness(self) -> dict[str, float]:
        shares = self.repeats().mean(axis=0)
        return dict(zip(self.names, shares.tolist(), strict=True))

    def times_to_settle(self) -> int | None:
        """How many times the cases would probably make the choice sure, whichever it then is."""
        for times in MULTIPLES:

            def around_truths(scores: Array, times: int = times) -> Array:
                truths, errors = scores[:_TRUTHS, None], scores[None, -_TRUTHS:] / math.sqrt(times)
                return np.asarray(truths + errors).reshape(_TRUTHS**2, -1)

            winners = self._winners(around_truths).reshape(_TRUTHS, _TRUTHS, -1)
            surest = np.maximum(winners.mean(axis=1).max(axis=1), 1 - winners.any(axis=2).mean(axis=1))
            if (surest >= SURE).mean() >= SETTLES:
                return times
        return None


def _apart(contest: Contest, names: list[str]) -> Array:
    """For each arm, how far in time it ran from any rival. An arm that left a race early is not the others' rival."""
    widest = dict.fromkeys(names, 0.0)
    for b, a in combinations(names, 2):
        for name, rival in ((a, b), (b, a)):
            if not contest.arms[name].outlasted(contest.arms[rival]):
                widest[name] = max(widest[name], contest.sides(a, b).apart)
    return np.array(list(widest.values()))


def _as_drawn(scores: Array) -> Array:
    return scores


def _no_error(scores: Array) -> Array:
    return np.zeros((1, scores.shape[1]))


def _in_a_choice(figure: Figure, arm: Sample) -> Estimate | None:
    """An hourly judge with no cost per case is not the cheapest. One with no price is not weighed in cost."""
    estimate = figure.estimate(arm)
    return exact(math.inf) if estimate is None and figure.unit == "dollars" and hourly_price(arm) else estimate


def order_of(contest: Contest, limits: list[Limit]) -> list[str]:
    """With a deadline, a late answer counts as wrong. In a sweep, the load that is held stands for speed."""
    arm = next(iter(contest.arms.values()))
    instead = {"speed": "load"} if contest.run.manifest.sweep else {}
    if arm.scenario.load.deadline and arm.index.graded_questions:
        instead["accuracy"] = "in_time"
    on_all_questions = [each for each in limits if not each.figure.question or len(arm.index.graded_questions) == 1]
    limited = {name for limit in on_all_questions for name in (limit.figure.name, *limit.figure.limits_respects)}
    return sorted((instead.get(aspect, aspect) for aspect in ORDER), key=limited.__contains__)
