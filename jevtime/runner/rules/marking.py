"""Which requests carry which marker, so that a cache never passes for the judge.

- There is one marker for each sitting, arm and round through the cases, so cases that share a prefix go on sharing it.
- A dialect with a place for it outside the state always carries it.
- Any other carries it when its endpoint has had the case, is shared by several arms, or showed a cache in the warm-up.
- A state that the file repeats, and a retry of what the server may have read, get another marker.
- A later pass sends what the first one sent.
"""

from functools import lru_cache
from typing import Literal

from msgspec import Struct

from jevtime.dialects import DIALECTS
from jevtime.model.marker import make_marker
from jevtime.runner.rules.plan import Plan

Policy = Literal["never", "reused", "always", "each"]
_shared_marker = lru_cache(maxsize=256)(make_marker)


class Marking(Struct, frozen=True):
    """For one arm's calls to one judge, in one turn."""

    policy: Policy
    seed: str
    case_count: int
    seen: int = 0  # the endpoint has had the cases below this
    first_pass: dict[int, dict[int, str]] | None = None  # in a later pass: the markers by decision and step

    def marker(self, decision: int, step: int = 0, copy: int = 0, resends: int = 0) -> str:
        """`copy` counts the earlier cases with this state, and `resends` the tries that the server may have read."""
        if self.first_pass is not None:
            return self.first_pass.get(decision, {}).get(step, "")
        if self.policy == "each":
            return make_marker(self.seed, decision, step, resends)
        is_new = self.seen <= decision < self.case_count and not copy and not resends
        if self.policy == "never" or (self.policy == "reused" and is_new):
            return ""
        return _shared_marker(self.seed, decision // self.case_count, copy, resends)


def marker_seed(salt: str, arm: str, judge: str, level: int) -> str:
    return repr((salt, arm, judge, level))


def policy_of(plan: Plan, judge: str, caches: bool) -> Policy:
    servers = plan.scenario.servers
    if not plan.load.markers:
        return "never"
    if plan.load.fresh:
        return "each"
    is_shared = judge in plan.judges_on_shared_endpoints
    return "always" if caches or is_shared or DIALECTS[servers[judge].dialect].always_marked else "reused"
