"""The percentiles of one population, as the summary lists them."""

from msgspec import Struct

from jevtime.model.table import Array, known
from jevtime.stats.basics import mean, quantiles


class Latency(Struct, frozen=True):
    n: int
    median: float | None
    p95: float | None
    p99: float | None
    mean: float | None


def latency(values_ms: Array) -> Latency:
    values_ms = known(values_ms)
    median, p95, p99 = quantiles(values_ms, (0.5, 0.95, 0.99))
    return Latency(n=len(values_ms), median=median, p95=p95, p99=p99, mean=mean(values_ms))
