"""The warm-up of one judge: its next call, and what the calls so far have shown.

Each call sends filler under a new marker. Where a cache would go unnoticed, the last one repeats the call before it.
If that comes back sooner, new calls and repeats alternate until it is clear whether the judge caches. A repeat must
beat the new calls on both sides of it, so a judge that is only speeding up or slowing down is not taken for a cache.
A judge whose calls are still getting quicker is then sent a few more.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from jevtime.model.records import Attempt
from jevtime.runner.rules.health import depends_on_the_case, is_misconfigured

Call = Literal["new", "repeat", "unmarked"]
Pairs = list[tuple[Attempt, Attempt]]  # a new call, and a repeat beside it
_GIVE_UP_AFTER = 3
_MOST_PAIRS = 16
_LEAST_SAVING = 0.05  # of the time; a cache that saves less moves no figure much
LEAST_SAVING_NS = 1_000_000
_LARGE_SAVING = 0.1  # it goes on looking while noise could hide this much
_FAINT_Z = 0.5
_CLEAR_Z = 3.0
_LAST_Z = 1.7  # at the last pair, a missed cache is the worse mistake
_MOST_CALLS_TO_SETTLE = 20
_LONGEST_SETTLING_NS = 30 * 10**9
_WARMING_GAIN = 0.1  # of the time, over two calls
_LEAST_WARMING_GAIN_NS = 2_000_000


def next_call(calls: Sequence[Attempt], wanted: int, looks_for_cache: bool) -> Call | None:
    first = calls[:_GIVE_UP_AFTER]
    if len(first) == _GIVE_UP_AFTER and all(call.reason == "timeout" or is_misconfigured(call) for call in first):
        return None
    looks_for_cache = looks_for_cache and wanted >= 2
    if looks_for_cache and len(calls) >= 2 and all(map(is_misconfigured, calls[:2])):  # it may refuse only the marker
        return "unmarked" if len(calls) < max(wanted, _GIVE_UP_AFTER) else None
    if len(calls) < wanted:
        return "repeat" if looks_for_cache and len(calls) == wanted - 1 else "new"
    if not looks_for_cache or caches(calls) is not None or len(calls) >= wanted + 2 * _MOST_PAIRS - 1:
        return "new" if wanted >= 2 and _is_still_warming(calls) else None
    return "new" if calls[-1].marker == calls[-2].marker else "repeat"


def most_calls(wanted: int) -> int:
    """With the longest look for a cache, and the longest wait for the judge to settle."""
    return wanted + 2 * _MOST_PAIRS + _MOST_CALLS_TO_SETTLE if wanted >= 2 else wanted


def _is_still_warming(calls: Sequence[Attempt]) -> bool:
    """Its latest new call is the quickest yet, and clearly quicker than those just before."""
    first_uses: dict[str | int, int] = {}
    for number, call in enumerate(calls):
        if _is_answered(call):
            first_uses.setdefault(call.marker or number, call.interval_ns or 0)
    times_ns = list(first_uses.values())
    if not 3 <= len(times_ns) < _MOST_CALLS_TO_SETTLE or sum(times_ns) > _LONGEST_SETTLING_NS:
        return False
    if not _is_answered(calls[-1]) or times_ns[-1] > min(times_ns):
        return False
    before_ns = times_ns[max(1, len(times_ns) - 3)]  # the very first call is slow for any judge
    return before_ns - times_ns[-1] > max(_WARMING_GAIN * before_ns, _LEAST_WARMING_GAIN_NS)


def failed(calls: Sequence[Attempt]) -> bool:
    """Every call says that the key, URL or model is wrong."""
    return bool(calls) and all(map(is_misconfigured, calls))


def typical_ns(calls: Sequence[Attempt]) -> int:
    """The interval of a call that no cache knew. Where all timed out, the timeout; 0 where nothing is known."""
    answered = [call for call in _new_calls(calls) if _is_answered(call)]
    timed_out = [call for call in calls if call.reason == "timeout"]
    return statistics.median_low([call.interval_ns or 0 for call in answered or timed_out] or [0])


def could_show_a_cache(calls: Sequence[Attempt]) -> bool:
    """Whether the judge answered a repeat. Few caches keep an error."""
    return any(_is_answered(again) for _, again in _pairs(calls))


def caches(calls: Sequence[Attempt]) -> bool | None:
    """None while more calls could tell."""
    before = _pairs(calls)
    if any(_says_cached(new, again) for new, again in before):
        return True
    if not before:
        return None if any(map(depends_on_the_case, calls)) else False
    if any(map(_leaves_nothing_to_save, _new_calls(calls))):
        return False
    if not (is_quicker := _are_repeats_quicker(before)):
        return is_quicker
    if before[-1][1] is calls[-1]:
        return None
    repeats = {id(again) for _, again in before}
    return _are_repeats_quicker([(new, again) for again, new in pairwise(calls) if id(again) in repeats])


def _are_repeats_quicker(pairs: Pairs) -> bool | None:
    if len(pairs) < 2:
        return None
    savings = [math.log((new.interval_ns or 1) / (again.interval_ns or 1)) for new, again in pairs]
    saved_ns = statistics.median((new.interval_ns or 0) - (again.interval_ns or 0) for new, again in pairs)
    mean = statistics.fmean(savings)
    z = _z_score(savings) if mean >= _LEAST_SAVING and saved_ns >= LEAST_SAVING_NS else 0
    if len(pairs) >= _MOST_PAIRS:
        return z > _LAST_Z
    if z > _CLEAR_Z and len(pairs) >= 3:
        return True
    could_save_much = mean + statistics.stdev(savings) / math.sqrt(len(savings)) > _LARGE_SAVING
    return None if z > _FAINT_Z or could_save_much else False


def _z_score(values: list[float]) -> float:
    """How clearly their mean is above zero: Student's t on the normal scale, by Wallace's approximation."""
    degrees = len(values) - 1
    t = statistics.fmean(values) * math.sqrt(len(values)) / (statistics.stdev(values) or 1e-9)
    return (8 * degrees + 1) / (8 * degrees + 3) * math.sqrt(degrees * math.log1p(t * t / degrees))


def _pairs(calls: Sequence[Attempt]) -> Pairs:
    """Errors count too, since code may call a caching server before it raises."""
    return [
        (new, again)
        for new, again in pairwise(calls)
        if new.marker and new.marker == again.marker and depends_on_the_case(new) and new.status == again.status
    ]


def _new_calls(calls: Sequence[Attempt]) -> list[Attempt]:
    repeats = {id(again) for _, again in _pairs(calls)}
    return [call for call in calls if id(call) not in repeats]


def _leaves_nothing_to_save(call: Attempt) -> bool:
    """One such call settles it, since a busy machine makes calls slower and never faster."""
    return call.outcome == "compliant" and (call.interval_ns or 0) < LEAST_SAVING_NS


def _is_answered(call: Attempt) -> bool:
    return call.outcome in ("compliant", "invalid")


def _says_cached(new: Attempt, again: Attempt) -> bool:
    return again.cached or (again.cached_tokens or 0) > (new.cached_tokens or 0)
