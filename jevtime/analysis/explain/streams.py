"""What only a stream shows: how fast its tokens come, and how late the client may have seen its milestones."""

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.latency import Latency, latency
from jevtime.model.populations import Scored
from jevtime.model.table import known
from jevtime.model.vocabulary import STREAM_POPULATIONS, Population
from jevtime.stats.basics import quantiles

_BURST_GAP_NS = 100_000  # closer tokens were buffered on the way, and say nothing of the model


class Streams(Struct, frozen=True):
    at_least_ms: dict[Population, Latency]  # If every upper bound was late by its whole slack.
    tokens_per_s_each: float | None  # of the median stream, from its first token to its last
    tokens_per_s_total: float | None  # of all streams together, at the steady rate


def streams(scored: Scored, verdicts_per_s: float | None) -> Streams | None:
    if np.isnan(scored.headline.first_token_ns).all():
        return None
    [gap_ns] = quantiles(known(scored.headline.token_gap_ns), [0.5])
    return Streams(
        at_least_ms={
            population: latency((scored.latency_ns(population) - scored.slack_ns(population)) / 1e6)
            for population in STREAM_POPULATIONS
        },
        tokens_per_s_each=1e9 / gap_ns if gap_ns and gap_ns >= _BURST_GAP_NS else None,
        tokens_per_s_total=_total_tokens_per_s(scored, verdicts_per_s),
    )


def _total_tokens_per_s(scored: Scored, verdicts_per_s: float | None) -> float | None:
    """Invalid replies and earlier steps are output too."""
    answered = scored.complete.where(~scored.from_cache(scored.complete)).outcome.only("compliant", "invalid")
    if not verdicts_per_s or np.isnan(answered.outcome.only("compliant").output_tokens).any():
        return None
    return verdicts_per_s * float(np.nansum(answered.output_tokens)) / len(scored.headline)
