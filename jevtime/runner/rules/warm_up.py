"""The warm-up of one judge: its next call, and what the calls so far have shown.

Each call sends filler under a new marker. Where a cache would go unnoticed, the last one repeats the call before it.
If that comes back sooner, more such pairs follow until it is clear whether the judge caches.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from jevtime.model.records import Attempt
from jevtime.runner.rules.health import is_misconfigured

Call = Literal["new", "repeat"]
_GIVE_UP_AFTER = 3
_MOST_PAIRS = 8
_LEAST_SAVING = 0.05  # of the time; a cache that saves less moves no figure much
_LEAST_SAVING_NS = 1_000_000
# By the number of pairs: the t that chance passes once in 400 tries.
_CLEAR_T = {3: 14.1, 4: 7.45, 5: 5.6, 6: 4.77, 7: 4.32, 8: 4.03}


def next_call(calls: Sequence[Attempt], wanted: int, looks_for_cache: bool) -> Call | None:
    first = calls[:_GIVE_UP_AFTER]
    if len(first) == _GIVE_UP_AFTER and all(call.reason == "timeout" or is_misconfigured(call) for call in first):
        return None
    looks_for_cache = looks_for_cache and wanted >= 2
    if len(calls) < wanted:
        return "repeat" if looks_for_cache and len(calls) == wanted - 1 else "new"
    if not looks_for_cache or caches(calls) is not None or len(calls) >= wanted + 2 * (_MOST_PAIRS - 1):
        return None
    return "new" if calls[-1].marker == calls[-2].marker else "repeat"


def failed(calls: Sequence[Attempt]) -> bool:
    """Every call says that the key, URL or model is wrong."""
    return bool(calls) and all(map(is_misconfigured, calls))


def typical_ns(calls: Sequence[Attempt]) -> int:
    """The interval of a call that no cache knew. Where all timed out, the timeout; 0 where nothing is known."""
    repeats = {id(again) for _, again in _pairs(calls)}
    answered = [call for call in calls if _is_answered(call) and id(call) not in repeats]
    timed_out = [call for call in calls if call.reason == "timeout"]
    return statistics.median_low([call.interval_ns or 0 for call in answered or timed_out] or [0])


def caches(calls: Sequence[Attempt]) -> bool | None:
    """None while more pairs could tell."""
    pairs = _pairs(calls)
    if any(_says_cached(new, again) for new, again in pairs):
        return True
    if not pairs:
        return None if any(map(_is_answered, calls)) else False
    if all((new.interval_ns or 0) < 2 * _LEAST_SAVING_NS for new, _ in pairs):
        return False
    if len(pairs) < 2:
        return None
    savings = [math.log((new.interval_ns or 1) / (again.interval_ns or 1)) for new, again in pairs]
    saved_ns = statistics.median((new.interval_ns or 0) - (again.interval_ns or 0) for new, again in pairs)
    if statistics.fmean(savings) < _LEAST_SAVING or saved_ns < _LEAST_SAVING_NS:
        return False
    error = statistics.stdev(savings) / math.sqrt(len(pairs))
    if len(pairs) in _CLEAR_T and statistics.fmean(savings) > _CLEAR_T[len(pairs)] * error:
        return True
    return min(savings) > 0 if len(pairs) >= _MOST_PAIRS else None


def _pairs(calls: Sequence[Attempt]) -> list[tuple[Attempt, Attempt]]:
    return [
        (new, again)
        for new, again in pairwise(calls)
        if new.marker and new.marker == again.marker and _is_answered(new) and _is_answered(again)
    ]


def _is_answered(call: Attempt) -> bool:
    return call.outcome in ("compliant", "invalid")


def _says_cached(new: Attempt, again: Attempt) -> bool:
    return again.cached or (again.cached_tokens or 0) > (new.cached_tokens or 0)
