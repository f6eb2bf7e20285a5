"""A log's gaps, fitted to a level of so many requests.

- The level goes through the whole log as often as it fits.
- The rest is an excerpt. Of many that are tried, it is the one that fills a queue most as the whole log does.
- Each of these parts has exactly the mean rate, and begins where a queue would be empty. So no burst is cut in two,
  and a level does not end in one, which would look like a growing backlog.
"""

import random
from array import array
from functools import lru_cache

import numpy as np

from jevtime.model.arrivals import ArrivalLog
from jevtime.model.table import Array
from jevtime.runner.rules.pacing import Replay

_PIECES = (1, 2, 4, 8, 16)  # long pieces keep long bursts whole, and many pieces meet every time of day
_MOST_TRIES = 200
_MOST_GAPS_TRIED = 2_000_000
_BUSY_SHARES = (0.1, 0.25, 0.5, 0.75)  # of the queues by which an excerpt is judged
_WAIT_QUANTILES = (0.5, 0.9, 0.95, 0.99)


def replay_of(log: ArrivalLog, count: int, seed: int, usual_in_flight: float) -> Replay:
    """`usual_in_flight` is how many requests evenly spaced arrivals would keep in flight."""
    rounds, left = divmod(count, log.source.requests)
    whole = _places(log, log.source.requests, seed) if rounds else np.empty(0)
    excerpt = _places(log, left, seed) if left else np.empty(0)
    return Replay(
        whole=array("d", whole.tobytes()),
        rounds=rounds,
        excerpt=array("d", excerpt.tobytes()),
        most_in_flight=max(_most_within(whole, usual_in_flight), _most_within(excerpt, usual_in_flight)),
    )


@lru_cache(maxsize=4)  # each turn of a level asks again
def _places(log: ArrivalLog, count: int, seed: int) -> Array:
    """When each request comes, in mean gaps from the first."""
    gaps = np.frombuffer(log.gaps)
    if count < len(gaps):
        gaps = min(_excerpts(gaps, count, seed), key=lambda excerpt: _unlikeness(excerpt, log))
    gaps = _from_an_empty_queue(gaps)
    return np.concatenate([[0.0], gaps[:-1].cumsum()])


def _excerpts(gaps: Array, count: int, seed: int) -> list[Array]:
    """Each is made of equal pieces, one from each equal part of the log."""
    draw = random.Random(seed).random
    tries = min(_MOST_TRIES, max(len(_PIECES), _MOST_GAPS_TRIED // count))
    positions = np.arange(count)
    excerpts = []
    for number in range(tries):
        pieces = _PIECES[number % len(_PIECES)]
        skipped = np.array([int((piece + draw()) * (len(gaps) - count) / pieces) for piece in range(pieces)])
        excerpts.append(gaps[positions + skipped[positions * pieces // count]])
    return excerpts


def _unlikeness(excerpt: Array, log: ArrivalLog) -> float:
    return float(np.square(_waits(excerpt) - _waits_in_whole(log)).sum())


@lru_cache(maxsize=1)
def _waits_in_whole(log: ArrivalLog) -> Array:
    return _waits(np.frombuffer(log.gaps))


def _waits(gaps: Array) -> Array:
    """The logarithms of some quantiles of the latency, in service times, at servers of several speeds."""
    gaps = _from_an_empty_queue(gaps)
    ranks = [int(share * len(gaps)) for share in _WAIT_QUANTILES]
    waits = []
    for busy_share in _BUSY_SHARES:
        owed = np.concatenate([[0.0], np.cumsum(1 - gaps[:-1] / busy_share)])
        waits.append(np.sort(owed - np.minimum.accumulate(owed))[ranks])  # Lindley's recursion
    return np.asarray(np.log1p(waits))


def _from_an_empty_queue(gaps: Array) -> Array:
    """The same cycle with a mean gap of 1, begun at the request that is furthest behind an even pace."""
    if not gaps.any():
        return np.ones(len(gaps))
    gaps = gaps / gaps.mean()
    behind = np.concatenate([[0.0], np.cumsum(gaps[:-1] - 1)])
    return np.asarray(np.roll(gaps, -int(behind.round(6).argmax())))


def _most_within(places: Array, length: float) -> int:
    later = np.searchsorted(places, places + length, side="right")
    return int((later - np.arange(len(places))).max(initial=0))
