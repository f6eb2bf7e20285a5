"""What can be said of a plan before anything is sent: its faults, its first request and its cost."""

import shlex

import orjson
from msgspec import Struct
from yarl import URL

from jevtime.dialects import dialect_of
from jevtime.dialects.code import CodeArm
from jevtime.dialects.dialect import Dialect
from jevtime.model.endpoint import address_of
from jevtime.model.errors import InputError
from jevtime.model.marker import make_marker
from jevtime.model.secrets import MASK
from jevtime.runner.keys import headers_of, masker_of
from jevtime.runner.rules.marking import needs_two_calls, policy_of
from jevtime.runner.rules.plan import Plan, starters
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


def check_plan(plan: Plan) -> None:
    """Builds what the workers will build, so that its faults are found now."""
    scenario = plan.scenario
    for name in scenario.judges(plan.arms):
        try:
            _check_judge(plan, name)
        except InputError as error:
            raise InputError(f"arms.{name}: {error}") from None
    for group in plan.groups(plan.arms):
        addresses = [address_of(scenario.servers[name].url) for name in starters(scenario, group)]
        if len(set(addresses)) < len(addresses):
            raise InputError("two arms that would run together start different servers on one port")
    if plan.sweep and plan.sweep.slo:
        from jevtime.analysis.decide.limits import parse_slo  # numpy is slow to import.

        figures = [limit.figure.name for limit in parse_slo(plan.sweep.slo, scenario)]
        if "right_on_time" in figures and not any(any(case.labels) for case in plan.cases):
            raise InputError("a limit on right_on_time needs gold labels")
    if plan.load.precision and plan.sweep:
        raise InputError("precision does not go with a sweep")
    if plan.load.precision and len(plan.arms) > 1 and plan.order == "block":
        raise InputError('precision needs arms that take turns; set order = "interleaved" under [load]')


def _check_judge(plan: Plan, name: str) -> None:
    arm = plan.scenario.servers[name]
    dialect = dialect_of(arm, plan.scenario.questions)
    if dialect.template.reads_fields:
        for case in plan.cases:
            try:
                dialect.request(bytes(case.state))
            except InputError as error:
                raise InputError(f"case {case.id!r}: {error}") from None
    highest_rate = max((level.rate or 0 for level in plan.levels), default=0)
    if arm.max_rpm and highest_rate * 60 * plan.scenario.orders > arm.max_rpm:
        raise InputError(f"a rate of {highest_rate:g}/s is over its max_rpm of {arm.max_rpm:g}")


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
