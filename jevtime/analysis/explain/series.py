"""What charts draw beyond the summary. All are bins or a few rows, so their size does not grow with the run."""

import math
from itertools import pairwise

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.sample import Sample
from jevtime.model.run import RunData
from jevtime.model.table import Array, known
from jevtime.model.vocabulary import Outcome, Population
from jevtime.stats.basics import quantiles

_FINE_SHARES = (*np.linspace(0, 0.95, 77).tolist(), *np.linspace(0.955, 1, 10).tolist())
_COARSE_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
_MOST_BINS = 40
_FEWEST_IN_BIN = 5


class CurvePoint(Struct, frozen=True):
    ms: float
    share: float  # at least this fast


class Bin(Struct, frozen=True):
    x: float
    median: float | None
    p95: float | None
    n: int


def cumulative_curve(arm: Sample, population: Population, aggregate_only: bool) -> list[CurvePoint]:
    values_ms = arm.latency_ms(population)
    if aggregate_only and len(values_ms) < _FEWEST_IN_BIN:
        return []
    shares = _COARSE_SHARES if aggregate_only else _FINE_SHARES
    points = zip(quantiles(values_ms[values_ms > 0], shares), shares, strict=True)
    return [CurvePoint(ms=round(ms, 4), share=share) for ms, share in points if ms]


def summed_s(arm: Sample, outcome: Outcome) -> float | None:
    """One outcome's part of the arm's summed time."""
    intervals_ns = known(arm.scored.first_pass.outcome.only(outcome).interval_ns)
    return float(intervals_ns.sum()) / 1e9 if len(intervals_ns) else None


def latency_over_time(arm: Sample) -> list[Bin]:
    """Against seconds into the run, or against the row's number where a log has no start times."""
    rows = arm.scored.headline
    along = arm.run.seconds_into(rows) if has_start_times(arm.run) else np.arange(len(rows), dtype=float)
    return _binned(arm, along)


def has_start_times(run: RunData) -> bool:
    return not np.isnan(run.attempts.start_ns).all()


def latency_by_size(arm: Sample) -> list[Bin]:
    state_bytes = np.array([len(case.state) for case in arm.run.cases], float)
    return _binned(arm, along=state_bytes[arm.scored.headline.case])


def _binned(arm: Sample, along: Array) -> list[Bin]:
    """The headline's median and p95, in bins of equal count."""
    values_ms = arm.latency_ms("compliant")
    usable = ~np.isnan(along) & (values_ms > 0)
    order = np.argsort(along[usable], kind="stable")
    along = along[usable][order]
    values_ms = values_ms[usable][order]
    count = min(_MOST_BINS, len(along) // _FEWEST_IN_BIN, math.isqrt(len(along)))
    even_edges = np.linspace(0, len(along), count + 1).astype(int)
    edges = np.unique([*np.searchsorted(along, along[even_edges[:-1]]), len(along)])  # equal values stay together
    bins = []
    for start, stop in pairwise(edges):
        if stop - start >= _FEWEST_IN_BIN:
            median, p95 = quantiles(values_ms[start:stop], (0.5, 0.95))
            bins.append(Bin(x=float(along[start:stop].mean()), median=median, p95=p95, n=int(stop - start)))
    return bins


def headline_ns(arm: Sample, level: int) -> Array:
    return known(arm.scored.latency_ns("compliant")[arm.scored.headline.level == level])
