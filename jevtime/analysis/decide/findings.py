"""The one way in which a limit is judged. It holds, or fails, only if its whole interval does."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.decide.limits import Limit
from jevtime.analysis.figures.comparison import Remedy, Scale
from jevtime.analysis.figures.figure import Figure, Unit
from jevtime.analysis.samples.costs import costs
from jevtime.analysis.samples.rates import throughput
from jevtime.analysis.samples.sample import Sample
from jevtime.model.table import Array
from jevtime.model.vocabulary import Verdict
from jevtime.stats.basics import Interval, finite
from jevtime.stats.error_model import LIMIT_ALPHA
from jevtime.stats.estimate import Estimate
from jevtime.stats.estimators import fewest_for_a_bound


class Finding(Struct, frozen=True):
    verdict: Verdict
    subject: str
    requirement: str
    figure: str = ""
    kind: Unit | Scale | None = None  # Of the value and the interval.
    value: float | None = None
    interval: Interval | None = None
    note: str = ""  # What was found, where that is no figure.
    remedy: Remedy | None = None


def bounds(limit: Limit, estimate: Estimate) -> Interval:
    """An interval each of whose ends is a 95% bound. A share of all or none has the exact one, which is wider."""
    low, high = estimate.interval(LIMIT_ALPHA)
    if limit.figure.unit == "share" and not limit.relative and estimate.count and estimate.value in (0, 1):
        room = 1 - (LIMIT_ALPHA / 2) ** (1 / estimate.count)
        return (min(low, 1 - room), 1) if estimate.value else (0, max(high, room))
    return low, high


def verdict_of(limit: Limit, estimate: Estimate) -> Verdict:
    """A limit of all or none is about the samples themselves."""
    is_absolute = limit.figure.unit == "share" and not limit.relative and limit.value == (0 if limit.is_upper else 1)
    ends = limit.met_by(estimate.value if is_absolute else np.array(bounds(limit, estimate)))
    return "holds" if ends.all() else "unsure" if ends.any() else "fails"


def settles(limit: Limit, _: Array, lows: Array, highs: Array) -> Array:
    return np.asarray(limit.met_by(lows) == limit.met_by(highs))


def fewest_to_hold(limit: Limit) -> int:
    """With fewer observations, even if all are within the limit, it is still unsure."""
    share = limit.figure.level
    if limit.figure.unit == "share":
        share = 1 - limit.value if limit.is_upper else limit.value
    return fewest_for_a_bound(share) if share and 0 < share < 1 else 1


def figures_meant(figure: Figure, sample: Sample) -> list[Figure]:
    """A figure of a question, with none named, stands for that of each question which has it."""
    if not figure.is_of_a_question or figure.question:
        return [figure]
    of_each = map(figure.of_question, sample.index.questions)
    return [each for each in of_each if each.estimate(sample)] or [figure]


def subject_of(sample: Sample, figure: Figure) -> str:
    return f"{sample.name}.{figure.question}" if figure.question and len(sample.index.questions) > 1 else sample.name


def findings(limit: Limit, sample: Sample) -> list[Finding]:
    return [_finding(replace(limit, figure=figure), sample) for figure in figures_meant(limit.figure, sample)]


def _finding(limit: Limit, sample: Sample) -> Finding:
    figure = limit.figure
    line = Finding("fails", subject_of(sample, figure), limit.text, figure.name, figure.unit)
    if (estimate := figure.estimate(sample)) is None:
        if figure.unit == "dollars" and (price := costs(sample, sample.need).cost_per_hour) and not sample.need:
            return replace(line, verdict="unsure", note=f"${price:g} an hour", remedy=Remedy("volume"))
        if figure.unit in ("rate", "dollars") and (needs_s := throughput(sample).needs_s):
            return replace(line, verdict="unsure", note="no steady rate", remedy=Remedy("duration", needs_s))
        return replace(line, note="no figure")
    verdict = verdict_of(limit, estimate)
    low, high = bounds(limit, estimate)
    return replace(
        line,
        verdict=verdict,
        value=finite(estimate.value),
        interval=(low, high) if estimate.count or low < high else None,
        note="never" if math.isinf(estimate.value) else "",
        remedy=_remedy(limit, estimate, sample) if verdict == "unsure" else None,
    )


def _remedy(limit: Limit, estimate: Estimate, sample: Sample) -> Remedy:
    if limit.figure.name == "slo_rate":
        return Remedy("sweep", limit.value)
    if limit.figure.unit == "dollars" and (known := costs(sample, sample.need)).cost_is_lower_bound:
        return Remedy("known_costs" if known.unpriced_attempts else "cache_price")
    times = estimate.times_to_settle(LIMIT_ALPHA, lambda *ends: settles(limit, *ends))
    if (for_any_bound := fewest_to_hold(limit) / max(1, estimate.count)) > 1:
        # So few show nothing of the tail, so this leaves room for some of it to miss.
        return Remedy("samples", max(times or 0, math.ceil(3 * for_any_bound)))
    return Remedy("samples", times) if times else Remedy("room")
