"""The most that one sitting can send and spend, whatever its judges do.

It takes the longest warm-up, a cache where there may be one, every retry, and a probe after every failure. Only
requests that no judge was up to read are left out: those to a server that is starting, or on a closed connection.
"""

from collections import Counter

from msgspec import Struct

from jevtime.model.marker import make_marker
from jevtime.runner.rules import caps, lengths, warm_up
from jevtime.runner.rules.decision import RETRIES_FOR_A_VERDICT
from jevtime.runner.rules.health import most_probes
from jevtime.runner.rules.marking import needs_two_calls
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress


class Ceiling(Struct, frozen=True):
    calls: int
    dollars: float  # Without hourly prices.
    unpriced: list[str]  # The judges that the dollars leave out, since neither a price nor a cap bounds their cost.
    has_default_calls: bool  # A judge is held to the default number of calls, unless it turns out to report its costs.


def ceiling(plan: Plan, arms: list[str]) -> Ceiling:
    """Of these arms together."""
    scenario, fresh = plan.scenario, Progress(plan)
    wanted = Counter[str]()
    for arm in arms:
        wanted.update({judge: _most_calls(plan, arm, judge) for judge in scenario.judges_of(arm)})
    calls = {judge: int(min(count, caps.call_cap(plan, fresh, judge).limit)) for judge, count in wanted.items()}
    dollars = {judge: _most_dollars(plan, judge, count) for judge, count in calls.items()}
    by_cap: dict[str, float] = {}  # The arms of a grid share their max_cost.
    for judge, own in dollars.items():
        server = scenario.servers[judge]
        shared = by_cap.get(server.grid or judge, 0) + (own or 0)
        by_cap[server.grid or judge] = _lowest(shared, server.max_cost) or 0
    return Ceiling(
        calls=sum(calls.values()),
        dollars=_lowest(sum(by_cap.values()), plan.caps.max_cost) or 0,
        unpriced=[judge for judge, own in dollars.items() if own is None],
        has_default_calls=plan.caps.max_calls is None and calls != dict(wanted),
    )


def _most_dollars(plan: Plan, judge: str, calls: int) -> float | None:
    """A cap cannot count what has no price. But --max-cost stops such a judge, unless its calls are capped instead."""
    server, dialect = plan.scenario.servers[judge], plan.dialects[judge]
    if server.price is None:
        return plan.caps.max_cost if plan.caps.max_calls is None else None
    worst = dialect.worst_cost(dialect.request(plan.longest_state, make_marker()))
    by_default = caps.DEFAULT_DOLLARS if caps.has_default_cap(plan, judge) else None
    return _lowest(worst and calls * worst, server.max_cost, plan.caps.max_cost, by_default)


def _lowest(*bounds: float | None) -> float | None:
    return min((bound for bound in bounds if bound is not None), default=None)


def most_decisions(plan: Plan, arm: str) -> list[int]:
    """For each level's first pass. A search counts as one level."""
    if plan.is_search:
        return [lengths.most_of_search(plan, arm).decisions]
    if plan.load.precision:
        from jevtime.runner.rules.precision import MOST_DECISIONS  # numpy is slow to import.

        return [max(len(plan.cases), MOST_DECISIONS)]
    known = [None if plan.has_default_duration else plan.decisions_at(level) for level in plan.levels]
    return [
        count or lengths.most_of_level(plan, arm, level).decisions
        for count, level in zip(known, plan.levels, strict=True)
    ]


def _most_calls(plan: Plan, arm: str, judge: str) -> int:
    """Of one arm to one of its judges, without a cap. The first call is the one that shows a started server is up."""
    counts, retries = most_decisions(plan, arm), plan.scenario.patience_with(judge).retries
    decisions = sum(count + min(count, len(plan.cases)) * (plan.load.passes - 1) for count in counts)
    unaltered = len(plan.cases) if needs_two_calls(plan, judge, caches=True) else 0
    tries = decisions * (1 + retries) + unaltered * (1 + max(retries, RETRIES_FOR_A_VERDICT))
    calls = 1 + warm_up.most_calls(plan.load.warmup) + tries * plan.scenario.orders
    return calls + most_probes(decisions + unaltered, calls, is_sweep=plan.sweep is not None)
