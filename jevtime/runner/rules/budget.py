"""`max_cost` is a ceiling. A request is sent only if its worst case fits beside those of all requests in flight.

When it ends, its reserve gives way to its cost. Where that is unknown, as after a timeout, the worst case stands.
"""

import math

from jevtime.dialects import dialect_of
from jevtime.model.marker import make_marker
from jevtime.model.records import Attempt
from jevtime.model.vocabulary import MAY_HAVE_BEEN_READ
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress


class Budget:
    """What one worker may spend on one judge, for one order."""

    def __init__(self, dollars: float = math.inf) -> None:
        self._left = dollars

    def reserve(self, worst_cost: float) -> bool:
        if worst_cost > self._left + 1e-12:
            return False
        self._left -= worst_cost
        return True

    def settle(self, worst_cost: float, attempt: Attempt) -> None:
        self._left += worst_cost - attempt.most_cost


def may_be_billed(attempt: Attempt) -> bool:
    return attempt.outcome in ("compliant", "invalid") or attempt.reason in MAY_HAVE_BEEN_READ


def dollars_left(plan: Plan, progress: Progress, arm: str) -> dict[str, float]:
    """For each of the arm's judges that has a cap."""
    left = {}
    judges = plan.scenario.judges_of(arm)
    for judge in judges:
        if (cap := plan.scenario.servers[judge].max_cost) is not None:
            sharing = plan.scenario.sharing_caps(judge)
            spent = sum(progress.spent[each] + _lost_at_kills(plan, progress, each) for each in sharing)
            left[judge] = (cap - spent) / sum(each in sharing for each in judges)
    return left


def _lost_at_kills(plan: Plan, progress: Progress, judge: str) -> float:
    """The worst case of the requests that a kill may have left without a record."""
    requests = sum(count for arm, count in progress.unrecorded.items() if judge in plan.scenario.judges_of(arm))
    if not requests:
        return 0
    dialect = dialect_of(plan.scenario.servers[judge], plan.scenario.questions)
    longest = max((case.state for case in plan.cases), key=len)
    return requests * (dialect.worst_cost(dialect.request(bytes(longest), make_marker())) or 0)
