"""What only a stream shows: how fast its tokens come, and how late the client may have seen its milestones."""

import numpy as np
from msgspec import Struct

from jevtime.model.populations import Scored
from jevtime.model.table import known
from jevtime.model.vocabulary import STREAM_POPULATIONS, Population
from jevtime.stats.basics import quantiles

_BURST_GAP_NS = 100_000  # closer tokens were buffered on the way, and say nothing of the model


class AtLeast(Struct, frozen=True):
    """A population's figures if every upper bound was late by its whole slack. The truth lies between the two."""

    median: float | None
    p95: float | None
    p99: float | None


class Streams(Struct, frozen=True):
    at_least_ms: dict[Population, AtLeast]
    tokens_per_s_each: float | None  # of the median stream, from its first token to its last
    tokens_per_s_total: float | None  # of all streams together, at the steady rate


def streams(scored: Scored, verdicts_per_s: float | None) -> Streams | None:
    if np.isnan(scored.headline.first_token_ns).all():
        return None
    [gap_ns] = quantiles(known(scored.headline.token_gap_ns), [0.5])
    return Streams(
        at_least_ms={population: _at_least(scored, population) for population in STREAM_POPULATIONS},
        tokens_per_s_each=1e9 / gap_ns if gap_ns and gap_ns >= _BURST_GAP_NS else None,
        tokens_per_s_total=_total_tokens_per_s(scored, verdicts_per_s),
    )


def _at_least(scored: Scored, population: Population) -> AtLeast:
    least_ms = known(scored.latency_ns(population) - scored.slack_ns(population)) / 1e6
    median, p95, p99 = quantiles(least_ms, (0.5, 0.95, 0.99))
    return AtLeast(median=median, p95=p95, p99=p99)


def _total_tokens_per_s(scored: Scored, verdicts_per_s: float | None) -> float | None:
    """Invalid replies and earlier steps are output too."""
    answered = scored.complete.where(~scored.from_cache(scored.complete)).outcome.only("compliant", "invalid")
    if not verdicts_per_s or np.isnan(answered.outcome.only("compliant").output_tokens).any():
        return None
    return verdicts_per_s * float(np.nansum(answered.output_tokens)) / len(scored.headline)
