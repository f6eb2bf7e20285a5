"""The one way in which two samples are compared. Reports, `compare`, `check`, grids and `precision` all ask here.

| The change is | Where |
|---|---|
| A finding | Its interval leaves out no change, and its estimate is beyond the tolerance. |
| The same | Otherwise, if its interval lies within the margin, or the samples agree on every case. |
| Unsure | Otherwise. |

Drift that the sides did not share gets an allowance. Several baselines show how large it really is.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.figures.figure import Figure
from jevtime.analysis.figures.sides import Obstacle, Sides
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.rates import throughput
from jevtime.model.table import Array
from jevtime.stats import error_model
from jevtime.stats.basics import Interval, finite
from jevtime.stats.error_model import ALPHA, BATCHES, DRIFT, FEWEST_BATCHES, LEAST_TIME_MS, TOLERANCE
from jevtime.stats.estimate import NEVER, Estimate, IsSettled, average, combine
from jevtime.stats.estimators import fewest_for_a_bound

Conclusion = Literal["faster", "slower", "lower", "higher", "same", "unsure"]
Standing = Literal["better", "worse", "same", "unsure"]
Scale = Literal["ratio", "difference"]
Need = Literal["samples", "turns", "baselines", "room", "duration", "volume", "known_costs", "cache_price", "sweep"]
ENOUGH_BASELINES = 5


class Remedy(Struct, frozen=True):
    """What would settle a question that is unsure."""

    needs: Need | Obstacle
    amount: float | None = None  # So many times the cases, or else seconds or a rate.


class Change(Struct, frozen=True, kw_only=True):
    """One figure, from a to b."""

    a: float | None
    b: float | None
    kind: Scale  # It is b over a, or b less a.
    change: float | None = None
    ci: Interval | None = None
    verdict: Conclusion = "unsure"
    standing: Standing = "unsure"  # The same conclusion, as it stands for b.
    within: float | None = None  # Where it is the same: how far it may differ, as a share or a difference.
    is_no_worse: bool = False  # A change for the worse as large as the margin is ruled out.
    remedy: Remedy | None = None


class Difference(Struct, frozen=True):
    """A change before anything is concluded. The estimate of a ratio is that of its logarithm."""

    figure: Figure
    sides: Sides
    a: float | None
    b: float | None
    estimate: Estimate | None

    @property
    def kind(self) -> Scale:
        return "ratio" if self.figure.is_ratio else "difference"

    def shown(self, value: float) -> float:
        if not self.figure.is_ratio:
            return min(1.0, max(-1.0, value))
        return math.exp(value) if value < math.log(NEVER) / 2 else math.inf

    def why_missing(self) -> Remedy | None:
        """What it would take to have an estimate."""
        if obstacle := self.sides.obstacle(self.figure):
            return Remedy(obstacle)
        needs_s = max(throughput(sample).needs_s or 0 for sample in self.sides.samples)
        return Remedy("duration", needs_s) if self.figure.unit == "rate" and needs_s else None


def alpha_for(comparisons: int) -> float:
    """So that a report's comparisons together seldom make a false finding. Half is for time, and half for answers."""
    return ALPHA / 2 / max(1, comparisons)


def difference(figure: Figure, sides: Sides) -> Difference:
    *of_olds, new = sides.estimates(figure)
    olds = [each for each in of_olds if each]
    a, b = (float(np.mean([each.value for each in olds])) if olds else None), (new.value if new else None)
    if not (olds and new) or sides.obstacle(figure) or a == b == math.inf:
        return Difference(figure, sides, a, b, estimate=None)
    if figure.is_ratio:
        olds, new = [each.logarithm() for each in olds], new.logarithm()
    estimate = combine([new, *olds], [1, *[-1 / len(olds)] * len(olds)])
    drift = max(each.drift for each in (new, *olds)) * _drift_seen(sides)
    rounds = round(1 / sides.apart) if sides.took_turns and sides.apart else BATCHES
    estimate = replace(
        estimate,
        allowance=sides.apart * drift * math.sqrt(1 + 1 / len(olds)),
        allowance_degrees=len(olds) if len(olds) > 1 else math.inf,
        batches=min(BATCHES, max(FEWEST_BATCHES, rounds)),
    )
    return Difference(figure, sides, a, b, estimate)


def _drift_seen(sides: Sides) -> float:
    """How far the baselines' medians drift, over the usual allowance. That counts as one more baseline."""
    if len(sides.olds) < 2:
        return 1
    medians = [each.logarithm() for each in sides.estimates(FIGURES["median"])[:-1] if each]
    if len(medians) < 2:
        return 1
    between = np.var([each.value for each in medians], ddof=1) - np.mean([each.error**2 for each in medians])
    return math.sqrt((1 + (len(medians) - 1) * max(0.0, float(between)) / DRIFT**2) / len(medians))


def mean_difference(differences: Sequence[Difference]) -> Difference:
    """The mean of several. Their allowance does not average out, since all may cross the same two spans of time."""
    known = [each for each in differences if each.estimate]
    if not (estimates := [each.estimate for each in known if each.estimate]):
        return differences[0]
    estimate = replace(average(estimates), allowance=float(np.mean([each.allowance for each in estimates])))
    a, b = np.mean([(each.a or 0, each.b or 0) for each in known], axis=0).tolist()
    return replace(known[0], a=a, b=b, estimate=estimate)


def conclude(found: Difference, alpha: float, margin: float | None = None, tolerance: float = TOLERANCE) -> Change:
    figure, estimate = found.figure, found.estimate
    if estimate is None:
        return Change(a=finite(found.a), b=finite(found.b), kind=found.kind, remedy=found.why_missing())
    usual_margin = error_model.MARGIN_IN_ONE_RUN if found.sides.is_one_run else error_model.MARGIN_BETWEEN_RUNS
    least = least_finding(found, tolerance)
    widest = max(least, margin_of(figure, usual_margin if margin is None else margin))

    def is_finding(value: Array, low: Array, high: Array) -> Array:
        return np.asarray(((low > 0) | (high < 0)) & (np.abs(value) > least))

    def is_settled(value: Array, low: Array, high: Array) -> Array:
        return np.asarray(is_finding(value, low, high) | (np.maximum(-low, high) <= widest))

    low, high = estimate.interval(alpha)
    seen = np.array([estimate.value, low, high])
    standing: Standing = "same" if is_settled(*seen) or estimate.cancels_out else "unsure"
    verdict: Conclusion = "same" if standing == "same" else "unsure"
    if is_finding(*seen):
        standing = "better" if figure.sign * estimate.value > 0 else "worse"
        words: tuple[Conclusion, Conclusion] = ("faster", "slower") if figure.unit == "ms" else ("lower", "higher")
        verdict = words[estimate.value > 0]
    reach = found.shown(max(-low, high)) - (1 if figure.is_ratio else 0)
    is_from_zero = figure.is_ratio and not found.a
    return Change(
        a=finite(found.a),
        b=finite(found.b),
        kind=found.kind,
        change=None if is_from_zero or math.inf in (found.a, found.b) else finite(found.shown(estimate.value)),
        ci=None if is_from_zero else (found.shown(low), found.shown(high)),
        verdict=verdict,
        standing=standing,
        within=reach if standing == "same" else None,
        is_no_worse=(-low if figure.is_better == "higher" else high) <= widest,
        remedy=remedy_for(found, alpha, is_settled) if standing == "unsure" else None,
    )


def margin_of(figure: Figure, margin: float) -> float:
    """The figure's own part of a margin, on the estimate's scale."""
    own = figure.margin_factor * margin
    return math.log1p(own) if figure.is_ratio else own


def least_finding(found: Difference, tolerance: float) -> float:
    """The change that a finding must exceed, on the estimate's scale."""
    figure, (lower, higher) = found.figure, sorted((found.a or 0, found.b or 0))
    if not figure.is_ratio:
        return tolerance * (1 - higher if figure.is_better == "higher" else lower)
    time_ms = lower if figure.unit == "ms" else math.inf
    if figure.unit == "rate" and higher and (load := found.sides.new.load) and load.concurrency:
        time_ms = load.concurrency * 1000 / higher
    return math.log1p(max(tolerance, LEAST_TIME_MS / max(time_ms, 1e-9)))


def remedy_for(found: Difference, alpha: float, is_settled: IsSettled) -> Remedy:
    """More cases, if that would do. Or else less drift too, in the way that the user has not tried and can."""
    estimate, sides = found.estimate, found.sides
    assert estimate
    for_any_bound = fewest_for_a_bound(found.figure.level or 0.5) * len(sides.samples) / max(1, estimate.count)
    if found.figure.level and for_any_bound > 1:  # So few show nothing of the tail, so this leaves it room.
        return Remedy("samples", math.ceil(4 * for_any_bound))
    if not sides.took_turns and (times := estimate.times_to_settle(alpha, is_settled)):
        return Remedy("samples", times)
    is_same_judge = not sides.is_one_run and all(old.settings == sides.new.settings for old in sides.olds)
    kept = 1 / math.sqrt(ENOUGH_BASELINES) if is_same_judge else 0
    times = replace(estimate, allowance=estimate.allowance * kept).times_to_settle(alpha, is_settled)
    if times is None or (is_same_judge and len(sides.olds) >= ENOUGH_BASELINES):
        return Remedy("room")
    return Remedy("samples" if sides.took_turns else "baselines" if is_same_judge else "turns", times)
