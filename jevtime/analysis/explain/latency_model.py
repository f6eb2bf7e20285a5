"""Why a request takes as long as it does: a fixed part, and a time for each input and output token.

- It is fitted to single requests that got a verdict, so each order of a pair counts alone.
- Input tokens that the server had cached take next to no time, and are not counted.
- A sweep gives its lightest load, where the least time goes on queueing. A cascade calls two judges, and has no model.
- A term that is left out stays in the fit, so that the other does not take over its time. Its time at the median
  count goes into the fixed part.
"""

from typing import Literal

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.sample import Sample
from jevtime.analysis.samples.view import Pairing, View
from jevtime.model.arms import CascadeArm
from jevtime.model.scenario import Level
from jevtime.model.table import Array, Attempts, known
from jevtime.stats.basics import Interval, median
from jevtime.stats.estimate import Estimate, Origin
from jevtime.stats.regression import Line, fit_line

Term = Literal["input", "output"]
Omission = Literal["unreported", "constant", "collinear", "noise"]

_FEWEST_REQUESTS = 20
_MOST_REQUESTS = 10_000  # a random sample stands for more
_FEWEST_CLUSTERS = 10  # with fewer, each case stands alone
_FEWEST_UNUSUAL = 5  # clusters whose count is not the median, for a count to vary
_LEAST_EXPLAINED = 0.3
_FALSE_TERMS = 0.01  # an interval that misses this often must lie above 0
_CORRELATED = 0.9
_INSEPARABLE = 0.9999


class LatencyModel(Struct, frozen=True):
    n: int
    load: str | None  # None in an imported run
    fixed_ms: float | None  # None where the line, drawn on to no tokens, may be below 0
    fixed_ms_ci: Interval | None
    per_input_token_ms: float | None
    per_input_token_ms_ci: Interval | None
    per_output_token_ms: float | None
    per_output_token_ms_ci: Interval | None
    variance_explained: float  # by the token counts, without the outliers
    outliers: int
    left_out: dict[Term, Omission]
    median_tokens: dict[Term, float]
    at_median_ms: float


class _Requests(Struct, frozen=True):
    ms: Array
    counts: dict[Term, Array]  # those that the judge reports
    origin: Origin


class _Fit(Struct, frozen=True):
    slopes: dict[Term, Estimate]  # those that stand out from the noise
    fixed: Estimate
    line: Line


def latency_model(arm: Sample) -> LatencyModel | None:
    """None where token counts explain little."""
    if isinstance(arm.settings, CascadeArm):
        return None
    rows, load = _at_lightest_load(arm)
    sample = _sample(arm, rows)
    varying = [term for term in sample.counts if _varies(sample.counts[term], sample.origin.clusters)]
    if len(sample.ms) < _FEWEST_REQUESTS or not varying:
        return None
    left_out: dict[Term, Omission] = {"input": "unreported", "output": "unreported"}
    left_out.update({term: "noise" if term in varying else "constant" for term in sample.counts})

    correlation = abs(np.corrcoef(sample.counts["input"], sample.counts["output"])[0, 1]) if len(varying) == 2 else 0
    fit = _fit(sample, varying) if correlation < _INSEPARABLE else None
    is_collinear = correlation > _CORRELATED and not (fit and any(map(_is_well_known, fit.slopes.values())))
    if fit is None or is_collinear:
        fit = _fit(sample, ["input"])  # the one count stands for both
        left_out = {"input": "collinear", "output": "collinear"}
    if not fit.slopes or fit.line.explained < _LEAST_EXPLAINED:
        return None

    slopes = {} if is_collinear else fit.slopes
    fixed = fit.fixed if slopes and fit.fixed.interval()[0] >= 0 else None
    per_input, per_output = slopes.get("input"), slopes.get("output")
    return LatencyModel(
        n=len(sample.ms),
        load=None if load is None else str(load),
        fixed_ms=fixed.value if fixed else None,
        fixed_ms_ci=fit.line.interval(fixed) if fixed else None,
        per_input_token_ms=per_input.value if per_input else None,
        per_input_token_ms_ci=fit.line.interval(per_input) if per_input else None,
        per_output_token_ms=per_output.value if per_output else None,
        per_output_token_ms_ci=fit.line.interval(per_output) if per_output else None,
        variance_explained=fit.line.explained,
        outliers=fit.line.outliers,
        left_out={term: why for term, why in left_out.items() if term not in slopes},
        median_tokens={term: median(counts) or 0 for term, counts in sample.counts.items()},
        at_median_ms=float(fit.line.coefficients[0]),
    )


def _at_lightest_load(arm: Sample) -> tuple[Attempts, Level | None]:
    """Of the loads that have enough requests."""
    rows = arm.scored.complete.outcome.only("compliant")
    rows = rows.where(~rows.cached & (rows.interval_ns > 0))
    loads = {span.level: span.load for _, span in arm.turns if span.load}
    for load in sorted(set(loads.values()), key=lambda load: (load.rate or load.concurrency, load.duration or 0)):
        levels = [number for number in loads if str(loads[number]) == str(load)]
        at_load = rows.where(np.isin(rows.level, levels))
        if len(at_load) >= _FEWEST_REQUESTS:
            return at_load, load
    return rows.where(np.full(len(rows), not loads)), None  # an imported log tells no load


def _sample(arm: Sample, rows: Attempts) -> _Requests:
    if len(rows) > _MOST_REQUESTS:
        rows = rows.where(np.random.default_rng(0).random(len(rows)) < _MOST_REQUESTS / len(rows))
    columns: dict[Term, Array] = {
        "input": np.maximum(0, rows.input_tokens - np.nan_to_num(rows.cached_tokens)),
        "output": rows.output_tokens,
    }
    reported = {term: counts for term, counts in columns.items() if 2 * len(known(counts)) > len(rows)}
    view = View(arm, Pairing.alone(arm))
    (ms, cases, *counts), origin = view.observe(rows, np.stack([rows.interval_ns / 1e6, rows.case, *reported.values()]))
    clusters = arm.run.clusters[cases.astype(int)]
    return _Requests(
        ms=ms,
        counts=dict(zip(reported, counts, strict=True)),
        origin=Origin(
            np.arange(len(ms)),
            clusters if len(np.unique(clusters)) >= _FEWEST_CLUSTERS else cases.astype(int),
            origin.moments,
        ),
    )


def _varies(counts: Array, clusters: Array) -> bool:
    return len(np.unique(clusters[counts != median(counts)])) >= _FEWEST_UNUSUAL


def _is_well_known(slope: Estimate) -> bool:
    """Of counts that move together, one that only just stands out has usually taken over the other's time."""
    return slope.interval()[0] > 2 / 3 * slope.value


def _fit(sample: _Requests, terms: list[Term]) -> _Fit:
    counts = np.column_stack([sample.counts[term] for term in terms])
    medians = np.median(counts, axis=0)
    spreads = counts.std(axis=0)
    line = fit_line(columns=(counts - medians) / spreads, values=sample.ms, origin=sample.origin)
    at_median, *one_of_each = np.eye(len(terms) + 1)
    slopes = {}
    fixed_weights = at_median
    for index, term in enumerate(terms):
        per_token = one_of_each[index] / spreads[index]
        slope = line.estimate(per_token)
        if slope.interval(_FALSE_TERMS)[0] > 1e-9:
            slopes[term] = slope
            fixed_weights = fixed_weights - medians[index] * per_token
    return _Fit(slopes=slopes, fixed=line.estimate(fixed_weights), line=line)
