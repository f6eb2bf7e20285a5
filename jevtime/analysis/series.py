"""What charts and lists of cases draw. All are bins or a few rows, so their size does not grow with the run."""

from itertools import pairwise

import numpy as np
from msgspec import Struct

from jevtime.analysis.arms import ArmData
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


class SlowResponse(Struct, frozen=True):
    case: int
    ms: float
    outcome: Outcome


def cumulative_curve(arm: ArmData, population: Population, aggregate_only: bool) -> list[CurvePoint]:
    values_ms = arm.scored.latency_ns(population) / 1e6
    if aggregate_only and len(values_ms) < _FEWEST_IN_BIN:
        return []
    shares = _COARSE_SHARES if aggregate_only else _FINE_SHARES
    points = zip(quantiles(values_ms[values_ms > 0], shares), shares, strict=True)
    return [CurvePoint(ms=round(ms, 4), share=share) for ms, share in points if ms]


def summed_s(arm: ArmData, population: Population) -> float:
    return float(known(arm.scored.latency_ns(population)).sum()) / 1e9


def latency_over_time(arm: ArmData) -> list[Bin]:
    """Against seconds into the run, or against the row's number where a log has no start times."""
    rows = arm.scored.headline
    along = arm.run.seconds_into(rows) if has_start_times(arm.run) else np.arange(len(rows), dtype=float)
    return _binned(arm, along)


def has_start_times(run: RunData) -> bool:
    return not np.isnan(run.attempts.start_ns).all()


def latency_by_size(arm: ArmData) -> list[Bin]:
    state_bytes = np.array([len(case.state) for case in arm.run.cases], float)
    return _binned(arm, along=state_bytes[arm.scored.headline.case])


def _binned(arm: ArmData, along: Array) -> list[Bin]:
    """The headline's median and p95, in bins of equal count."""
    values_ms = arm.scored.latency_ns("compliant") / 1e6
    usable = ~np.isnan(along) & (values_ms > 0)
    order = np.argsort(along[usable], kind="stable")
    along = along[usable][order]
    values_ms = values_ms[usable][order]
    even_edges = np.linspace(0, len(along), min(_MOST_BINS, len(along) // _FEWEST_IN_BIN) + 1).astype(int)
    edges = np.unique([*np.searchsorted(along, along[even_edges[:-1]]), len(along)])  # equal values stay together
    bins = []
    for start, stop in pairwise(edges):
        if stop - start >= _FEWEST_IN_BIN:
            median, p95 = quantiles(values_ms[start:stop], (0.5, 0.95))
            bins.append(Bin(x=float(along[start:stop].mean()), median=median, p95=p95))
    return bins


def slowest_responses(arm: ArmData, count: int) -> list[SlowResponse]:
    rows = arm.scored.members("all")
    values_ms = np.nan_to_num(arm.scored.latency_ns("all")) / 1e6
    return [
        SlowResponse(case=int(rows.case[index]), ms=float(values_ms[index]), outcome=rows.outcome.at(index))
        for index in np.argsort(-values_ms)[:count].tolist()
        if values_ms[index]
    ]


def headline_ns(arm: ArmData, level: int) -> Array:
    return known(arm.scored.latency_ns("compliant")[arm.scored.headline.level == level])
