"""The last guard against a cache, for a judge that answered none of the warm-up's filler.

Such a judge was not seen to cache, so its cases go unmarked. If it has a cache after all, the cache shows when a state
comes again, and those replies are kept out of the judge's figures.
"""

import math

from jevtime.model.records import Attempt
from jevtime.runner.rules.warm_up import LEAST_SAVING_NS

_CACHE_SPEED_UP = 4  # over the quickest reply to a new state, which is more than a judge's own spread


class RepeatWatch:
    def __init__(self) -> None:
        self._states: set[int] = set()  # by hash
        self._quickest_ns = math.inf

    def is_from_a_cache(self, state: bytes, reply: Attempt) -> bool:
        interval_ns = reply.interval_ns or 0
        is_first_round = reply.decision == reply.case and not reply.level
        if is_first_round and hash(state) not in self._states:
            self._states.add(hash(state))
            self._quickest_ns = min(self._quickest_ns, interval_ns)
            return False
        if len(self._states) < 2:  # the very first call is slow for any judge
            return False
        return interval_ns < min(self._quickest_ns / _CACHE_SPEED_UP, self._quickest_ns - LEAST_SAVING_NS)
