"""Which requests carry which marker, so that a cache never passes for the judge.

- A judge with a system text always carries the marker ahead of it, outside the case.
- Any other judge is sent no marker unless it was seen to cache. Then the marker stands inside the case and serves only
  the clock: `unaltered.py` says where the verdict comes from.
- There is one marker for each sitting, arm and round through the cases, so cases that share a prefix go on sharing it.
- A state that the file repeats, and a retry of what the server may have read, get another marker.
- A later pass repeats the request that gave the verdict.
"""

from functools import lru_cache
from typing import Literal

from msgspec import Struct

from jevtime.model.marker import make_marker
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.unaltered import Verdicts

Policy = Literal["never", "each round", "each request"]
_shared_marker = lru_cache(maxsize=256)(make_marker)


class Marking(Struct, frozen=True):
    """For one arm's calls to one judge, in one turn."""

    policy: Policy
    seed: str = ""
    case_count: int = 1
    first_pass: dict[int, dict[int, str]] | None = None  # in a later pass: the markers by decision and step
    verdicts: Verdicts | None = None  # set when the marker alters the case
    watches_repeats: bool = False  # set when the warm-up could not look for a cache

    def marker(self, decision: int, step: int = 0, copy: int = 0, resends: int = 0) -> str:
        """`copy` counts the earlier cases with this state, and `resends` the tries that the server may have read."""
        if self.policy == "never":
            return ""
        if self.first_pass is not None:
            return self.first_pass.get(decision, {}).get(step, "")
        if self.policy == "each request":
            return make_marker(self.seed, decision, step, resends)
        return _shared_marker(self.seed, decision // self.case_count, copy, resends)


def marker_seed(salt: str, arm: str, judge: str, level: int) -> str:
    return repr((salt, arm, judge, level))


def policy_of(plan: Plan, judge: str, caches: bool) -> Policy:
    if not plan.load.markers:
        return "never"
    if plan.load.fresh:
        return "each request"
    return "each round" if caches or not plan.dialects[judge].marker_alters_case else "never"


def needs_two_calls(plan: Plan, judge: str, caches: bool) -> bool:
    """Whether the judge's timed calls carry a marker inside the case, so that others must bring its verdicts."""
    return plan.dialects[judge].marker_alters_case and policy_of(plan, judge, caches) != "never"
