"""The search for the highest rate that holds a limit: its next level, from what the levels so far found.

1. Brief levels double the rate until the judge is seen to queue, refuse or miss, or until it reaches the need.
2. A queue that is fitted to all calls so far predicts the rate that holds. A quota's refill caps that.
3. Longer levels, called trials, test it: one a little above should miss, and one a little below must hold for sure.
4. What the trials show outranks the prediction, and each one that contradicts it makes the next step larger.

With a need, the only rates worth a trial are the need's shares among whole replicas.
"""

import math

from jevtime.analysis.decide.capacity import SweptLevel, by_load, capacity, fewest_to_settle, levels
from jevtime.analysis.decide.findings import fewest_to_hold
from jevtime.analysis.decide.limits import parse_slo
from jevtime.analysis.samples.costs import replicas
from jevtime.analysis.samples.quota import admission, quota_per_s
from jevtime.analysis.samples.service import bottleneck
from jevtime.model.bounds import MIN_RATE, QUOTA_PERIOD_S
from jevtime.model.scenario import Level
from jevtime.runner.rules.caps import may_be_billed
from jevtime.runner.rules.lengths import highest_rate, most_of_search
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.prediction import predicted_rate
from jevtime.runner.rules.progress import Progress
from jevtime.runner.rules.so_far import samples_so_far

_BRIEF_DECISIONS = 24
_BRIEF_LATENCIES = 3
_TRIAL_DECISIONS = 150  # A p95 can then hold although two decisions miss.
_TRIAL_LATENCIES = 10
_SUSTAINED_LATENCIES = 40  # A trial that may end the search lasts this long, and the next or a quota's period.
_SUSTAINED_S = 20
_MOST_TO_SETTLE = 5000  # A queue that needs more is too near saturation to be worth the calls.
_LONGEST_TRIAL_S = 1200
_QUICK_QUOTA_S = 3  # This shows a quota by the second.

_MOST_IN_FLIGHT_AT_FIRST = 32
_LIGHT = 0.25  # With so few calls in flight, a judge hardly queues.
_SLOWEST_WORTH_TRYING = 0.5  # A lower need is tried at this rate, if that is light, since it ends sooner.
_MOST_HALVINGS = 4
_FEW_REPLICAS = 8

# These were set on the twenty queues of `make bench BENCH=search`. The first three are shares of a rate.
_BELOW = (0.955, 0.945, 0.935, 0.93, 0.925, 0.92, 0.9, 0.85, 0.75, 0.6)  # By how many trials have not held.
_ABOVE = 1.12
_CLOSE = 0.965
_DOUBT_OF_A_MISS = 4  # A sure miss counts as this many unsure trials.
_TRIES_OF_A_COUNT = 3
_LONGER = 1.5  # Each trial after an unsure one is this many times as long, up to the next.
_MOST_LONGER = 5
_DECISIONS_FOR_ARRIVALS = 0.8  # A trial has these two over the square of its distance from the likely rate.
_DECISIONS_FOR_SCATTER = 1.5


def next_level(plan: Plan, progress: Progress, arm: str) -> Level | None:
    if (level := _Search(plan, progress, arm).next_level()) is None:
        return None
    loads = [level, *(load for (name, _), load in progress.loads.items() if name == arm)]
    most = most_of_search(plan, arm)
    is_within_bounds = (
        len(loads) <= most.levels
        and sum(plan.decisions_at(load) or 0 for load in loads) <= most.decisions
        and sum((load.duration or 0) + (load.rest or 0) for load in loads) <= most.seconds
    )
    return level if is_within_bounds else None


class _Search:
    """What is known after the levels so far."""

    def __init__(self, plan: Plan, progress: Progress, name: str) -> None:
        assert plan.sweep and plan.sweep.slo
        arm, judges = samples_so_far(plan, progress).arms[name], plan.scenario.judges_of(name)
        self._plan, self._limits, self._need = plan, parse_slo(plan.sweep.slo), plan.sweep.need
        self._latency_s = progress.latency_ns(name) / 1e9 * plan.scenario.orders or 1
        self._is_a_cascade = len(judges) > 1
        self._goal = highest_rate(plan, name)
        if self._need:
            self._goal = min(self._goal, max(self._need, min(_SLOWEST_WORTH_TRYING, _LIGHT / self._latency_s)))

        self._history = [level for level in levels(arm) if level.finished]
        self._tried = by_load(self._history)
        self._service = bottleneck(arm)
        if self._service:  # That was the warm-up's quickest call. The usual one is no slower than its slowest.
            slowest_ns = max(
                (call.interval_ns or 0 for judge in judges for call in progress.warm_ups[name, judge]), default=0
            )
            self._latency_s = max(self._latency_s, min(self._service.queue.alone_s, slowest_ns / 1e9))
        self._saturation = self._service.saturation if self._service else math.inf
        self._quota = quota_per_s(level.sample for level in self._history)
        self._met_a_quota = any(admission(level.sample).met_a_quota for level in self._history)
        is_billed = any(may_be_billed(plan, progress, judge) for judge in judges)
        self._may_have_a_quota = self._met_a_quota or is_billed or plan.scenario.is_remote(name)

        held, self._missed = capacity(arm).judged.rates_held or (0, math.inf)
        self._held = held if any(level.size == held and self._is_a_trial(level) for level in self._tried) else 0
        self._ruled_out = [level for level in self._tried if level.size > self._held and self._is_ruled_out(level)]

    def next_level(self) -> Level | None:
        if not self._history:
            rate = min(self._goal, _rounded((_MOST_IN_FLIGHT_AT_FIRST if self._need else 1) / self._latency_s))
            return self._trial(rate) if rate == self._goal and rate * self._latency_s < 1 else self._brief(rate)
        if self._held >= min(self._goal, self._need or math.inf):
            return None
        if self._met_a_quota and self._quota is None and (probe := self._probe_of_the_quota()):
            return probe
        top = self._tried[-1].size
        if top < min(self._goal, self._saturation) and not (self._met_a_quota or self._ruled_out):
            return self._brief(min(self._goal, _rounded(2 * top)))
        predicted = self._predicted_rate()
        better = [level for level in self._tried if level.size > predicted and level.looks_held]
        if lucky := [level for level in better if level.verdict == "holds" and not self._is_long_enough(level)]:
            return self._trial(lucky[-1].size, lucky[-1].size)  # A short level may have met no burst.
        expected = max([predicted, self._held, *(level.size for level in better if self._is_long_enough(level))])
        light = min(self._goal, _rounded(_LIGHT * min(1 / self._latency_s, self._saturation)))
        telling = (level for level in self._tried if level.verdict == "fails" or self._is_a_trial(level))
        if expected < light and not any(level.size < 1.5 * light for level in telling):
            return self._trial(light)  # A few calls are too little to say that a judge misses when nearly idle.
        return self._trial_near(expected) if expected else None

    def _predicted_rate(self) -> float:
        """The goal may be well within reach, so it looks beyond."""
        highest = min(self._saturation, self._quota or math.inf, 2 * self._tried[-1].size)
        if self._service is None:
            return highest
        calm = max((level for level in self._tried if level.looks_held), key=lambda each: each.decisions, default=None)
        return predicted_rate(self._plan, self._service, self._limits, calm.sample if calm else None, highest)

    def _trial_near(self, expected: float) -> Level | None:
        contrary = [
            level for level in self._history if self._held < level.size <= expected and self._is_ruled_out(level)
        ]
        likely = min([expected, *(level.size for level in contrary if level.verdict == "fails")])
        below = self._below(likely, contrary)
        lightest = min(self._history[0].size, 1 / self._latency_s, self._saturation, self._quota or math.inf)
        if below < max(lightest / 2**_MOST_HALVINGS, MIN_RATE):
            return None
        if below < self._goal and (above := self._above(likely, below)):
            return self._trial(above, likely)
        return self._trial(below, likely) if self._held < below * _CLOSE or below == self._goal else None

    def _below(self, likely: float, contrary: list[SweptLevel]) -> float:
        """A rate that should hold. It steps down from those that did not, as far as they spoke against it."""
        may_yet_hold = 0 < len(contrary) < _TRIES_OF_A_COUNT and all(level.looks_held for level in contrary)
        if self._need and may_yet_hold:
            return contrary[-1].size  # A step down would cost a whole replica.
        doubt = sum(_DOUBT_OF_A_MISS if level.verdict == "fails" else 1 for level in contrary)
        rate = likely * _BELOW[min(doubt, len(_BELOW) - 1)]
        if doubt >= len(_BELOW):
            lowest = min(level.size for level in contrary)
            rate = min(rate, lowest * _BELOW[-1])
        if contrary and self._held:
            rate = max(rate, math.sqrt(self._held * min(level.size for level in contrary)))
        if rate >= self._goal:
            return self._goal
        return self._need / replicas(self._need, rate) if self._need and rate < self._need else _rounded(rate)

    def _above(self, likely: float, below: float) -> float | None:
        """A rate that should miss, or None if one near it is known to or has had its trial.

        Where few replicas serve the need, it is the rate at which one fewer would.
        """
        lowest, rate, highest = likely / _CLOSE, _rounded(likely * _ABOVE), likely * _ABOVE**2
        if self._need and 1 < (count := replicas(self._need, max(below, self._held))) <= _FEW_REPLICAS:
            lowest = rate = highest = self._need / (count - 1)
        near = (level for level in self._history if min(lowest, self._goal) <= level.size <= highest)
        return None if self._missed <= highest or any(map(self._is_a_trial, near)) else min(rate, self._goal)

    def _probe_of_the_quota(self) -> Level | None:
        """A quota shows its rate once it has run out and let calls through again, twice. That may take minutes."""
        if self._plan.load.duration:
            return None
        last = self._history[-1]
        length_s, is_refusing = last.load.duration or 0, admission(last.sample).met_a_quota
        admitted = sum(admission(level.sample).admitted for level in self._history)
        if length_s < QUOTA_PERIOD_S and is_refusing and not self._began_spent(last):
            return self._level(last.size, min(_QUICK_QUOTA_S, 2 * admitted / last.size))
        if length_s < QUOTA_PERIOD_S:  # What was admitted so far may be a whole period's allowance.
            return self._level(min(last.size, _rounded(1.4 * admitted / QUOTA_PERIOD_S)), 2.2 * QUOTA_PERIOD_S)
        if is_refusing:
            return self._level(last.size, 3.2 * QUOTA_PERIOD_S) if length_s < 3 * QUOTA_PERIOD_S else None
        has_room = last.verdict != "fails" and last.size < self._goal
        return self._level(min(self._goal, _rounded(2 * last.size)), QUOTA_PERIOD_S) if has_room else None

    def _is_a_trial(self, level: SweptLevel) -> bool:
        return bool(self._plan.load.duration) or level.decisions > 1.5 * self._brief_decisions(level.size)

    def _is_long_enough(self, level: SweptLevel) -> bool:
        """Whether it may outrank the prediction."""
        return (level.load.duration or 0) >= (self._trial(level.size, level.size).duration or 0) / 2

    def _is_ruled_out(self, level: SweptLevel) -> bool:
        """A level below the quota may have been refused only for what an earlier one spent."""
        if self._began_spent(level) and level.size < (self._quota or 0) * _CLOSE:
            return False
        return level.verdict == "fails" or (level.verdict == "unsure" and self._is_a_trial(level))

    def _began_spent(self, level: SweptLevel) -> bool:
        earlier = [each for each in self._history if each.number < level.number]
        return bool(earlier) and not level.load.rest and admission(earlier[-1].sample).met_a_quota

    def _brief_decisions(self, rate: float) -> float:
        """A cascade's judges are sized one by one, each from its own part of a level."""
        return max(_BRIEF_DECISIONS * (3 if self._is_a_cascade else 1), _BRIEF_LATENCIES * self._latency_s * rate)

    def _brief(self, rate: float) -> Level:
        return self._level(rate, self._brief_decisions(rate) / rate)

    def _trial(self, rate: float, likely: float = math.inf) -> Level:
        """It is longer near the likely rate, for a judge that varies much, and after trials that stayed unsure."""
        service = self._service
        scatter = float(service.queue.scatter.var()) if service else 0
        latency_s = service.queue.usual_service_s(rate * service.calls_each) if service else self._latency_s
        unsure = sum(
            rate * _CLOSE <= level.size <= likely and level.verdict == "unsure" and self._is_a_trial(level)
            for level in self._history
        )
        distance = 0 if unsure and not self._need else abs(1 - rate / likely)
        decisions = (_DECISIONS_FOR_ARRIVALS + _DECISIONS_FOR_SCATTER * scatter) / max(1 - _BELOW[0], distance) ** 2
        seconds = _TRIAL_LATENCIES * latency_s
        if rate <= likely:
            decisions = max(decisions, _TRIAL_DECISIONS, min(_MOST_TO_SETTLE, fewest_to_settle(rate, self._saturation)))
            decisions = max(decisions, 2.5 * max(map(fewest_to_hold, self._limits)))
            decisions *= min(_MOST_LONGER, _LONGER**unsure)
            sustained_s = QUOTA_PERIOD_S if self._may_have_a_quota else _SUSTAINED_S
            seconds = max(_SUSTAINED_LATENCIES * latency_s, sustained_s)
        seconds = max(seconds, min(decisions / rate, _LONGEST_TRIAL_S), 2.5 * self._brief_decisions(rate) / rate)
        is_spent = bool(self._history) and admission(self._history[-1].sample).met_a_quota
        needs_rest = is_spent and rate < min(self._history[-1].size, self._quota or math.inf)
        return self._level(rate, seconds, rest=QUOTA_PERIOD_S if needs_rest else None)

    def _level(self, rate: float, seconds: float, rest: float | None = None) -> Level:
        rate = max(MIN_RATE, rate)
        decisions = max(1, math.ceil(seconds * rate - 1e-9))
        return Level(rate=rate, duration=self._plan.load.duration or decisions / rate, rest=rest)


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")
