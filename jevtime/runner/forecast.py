"""What can be said of a plan before anything is sent: its first request, and what it will send and cost."""

import shlex

import orjson
from msgspec import Struct
from yarl import URL

from jevtime.dialects.code import CodeArm
from jevtime.dialects.dialect import Dialect
from jevtime.model.marker import make_marker
from jevtime.model.secrets import MASK
from jevtime.runner.keys import headers_of, masker_of
from jevtime.runner.rules.marking import needs_two_calls, policy_of
from jevtime.runner.rules.plan import Plan
from jevtime.wire.route import request_head

_SAMPLED_CASES = 500


class Forecast(Struct, frozen=True):
    arm: str
    url: str
    requests: int | None  # None where it depends on the judge
    cost: float | None
    cost_per_1000: float | None
    requests_if_caching: int  # the further ones, if the warm-up shows a cache
    cost_if_caching: float | None
    has_hourly_price: bool  # which the costs leave out
    first_request: str


def forecast(plan: Plan, name: str) -> Forecast:
    """Without retries, and for a cascade as if every case were escalated."""
    scenario = plan.scenario
    judges = scenario.judges_of(name)
    states = [bytes(case.state) for case in plan.cases[:: max(1, len(plan.cases) // _SAMPLED_CASES)]]
    costs = {judge: _mean_cost(plan.dialects[judge], states) for judge in judges}
    asked_twice = [judge for judge in judges if needs_two_calls(plan, judge, caches=False)]
    may_cache = [judge for judge in judges if needs_two_calls(plan, judge, caches=True) and judge not in asked_twice]
    calls = _calls_to_each_judge(plan)
    counts = [plan.decisions_at(level) or len(plan.cases) for level in plan.levels] or [len(plan.cases)]
    unaltered_calls = min(len(plan.cases), max(counts)) * scenario.orders
    all_calls = {judge: calls + unaltered_calls * (judge in asked_twice) for judge in judges} if calls else {}

    def cost_of(calls_by_judge: dict[str, int]) -> float | None:
        if not calls_by_judge or any(costs[judge] is None for judge in calls_by_judge):
            return None
        return sum(count * (costs[judge] or 0) for judge, count in calls_by_judge.items())

    first, dialect = scenario.servers[judges[0]], plan.dialects[judges[0]]
    is_marked = not dialect.marker_alters_case and policy_of(plan, judges[0], caches=False) != "never"
    body = dialect.request(states[0], make_marker() if is_marked else "")
    mask = masker_of(scenario)
    if isinstance(first, CodeArm):
        target = first.python or shlex.join(first.command)
        request = orjson.dumps(orjson.loads(body)["state"]).decode()
    else:
        target = first.url
        head = request_head(URL(first.url), headers_of(first, dialect, lambda _: MASK))
        request = f"{head.decode()}{len(body)}\n\n{body.decode()}".replace("\r\n", "\n")
    return Forecast(
        arm=name,
        url=mask(target),
        requests=sum(all_calls.values()) or None,
        cost=cost_of(all_calls),
        cost_per_1000=cost_of(dict.fromkeys(judges, scenario.orders * 1000)),
        requests_if_caching=unaltered_calls * len(may_cache),
        cost_if_caching=cost_of(dict.fromkeys(may_cache, unaltered_calls)),
        has_hourly_price=any(price.hour for judge in judges if (price := scenario.servers[judge].price)),
        first_request=mask(request),
    )


def _mean_cost(dialect: Dialect, states: list[bytes]) -> float | None:
    costs = [dialect.likely_cost(dialect.request(state)) for state in states]
    return None if None in costs else sum(filter(None, costs)) / len(states)


def _calls_to_each_judge(plan: Plan) -> int | None:
    counts = [plan.decisions_at(level) for level in plan.levels]
    if not counts or None in counts or plan.load.precision:
        return None
    decisions = sum(count + min(count, len(plan.cases)) * (plan.load.passes - 1) for count in filter(None, counts))
    return decisions * plan.scenario.orders + plan.load.warmup
