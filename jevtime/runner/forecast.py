"""What can be said of a plan before anything is sent: its faults, its first request and its cost."""

import shlex

import orjson
from msgspec import Struct
from yarl import URL

from jevtime.dialects import dialect_of
from jevtime.dialects.code import CodeArm
from jevtime.model.endpoint import address_of
from jevtime.model.errors import InputError
from jevtime.model.limits import check_deadline, parse_slo
from jevtime.model.secrets import MASK
from jevtime.runner.keys import headers_of, masker_of
from jevtime.runner.rules.marking import Marking, policy_of
from jevtime.runner.rules.plan import Plan, starters
from jevtime.wire.route import request_head

_SAMPLED_CASES = 500


class Forecast(Struct, frozen=True):
    arm: str
    url: str
    requests: int | None  # None where it depends on the judge
    cost: float | None
    cost_per_1000: float | None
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
        limits = parse_slo(plan.sweep.slo)
        check_deadline(limits, plan.load.deadline_ms)
        if any(limit.figure == "right_on_time" for limit in limits) and not any(
            any(case.labels) for case in plan.cases
        ):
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
    dialects = [dialect_of(scenario.servers[judge], scenario.questions) for judge in judges]
    states = [bytes(case.state) for case in plan.cases[:: max(1, len(plan.cases) // _SAMPLED_CASES)]]
    costs = [dialect.likely_cost(dialect.request(state)) for dialect in dialects for state in states]
    cost_per_call = None if None in costs else sum(filter(None, costs)) / len(states)
    calls = _calls_to_each_judge(plan)

    first = scenario.servers[judges[0]]
    marking = Marking(policy=policy_of(plan, judges[0], caches=False), seed="", case_count=len(plan.cases))
    body = dialects[0].request(states[0], marking.marker(decision=0))
    mask = masker_of(scenario)
    if isinstance(first, CodeArm):
        target = first.python or shlex.join(first.command)
        request = orjson.dumps(orjson.loads(body)["state"]).decode()
    else:
        target = first.url
        head = request_head(URL(first.url), headers_of(first, dialects[0], lambda _: MASK))
        request = f"{head.decode()}{len(body)}\n\n{body.decode()}".replace("\r\n", "\n")
    return Forecast(
        arm=name,
        url=mask(target),
        requests=calls and calls * len(judges),
        cost=None if cost_per_call is None or calls is None else cost_per_call * calls,
        cost_per_1000=None if cost_per_call is None else cost_per_call * scenario.orders * 1000,
        has_hourly_price=any(price.hour for judge in judges if (price := scenario.servers[judge].price)),
        first_request=mask(request),
    )


def _calls_to_each_judge(plan: Plan) -> int | None:
    counts = [plan.decisions_at(level) for level in plan.levels]
    if not counts or None in counts or plan.load.precision:
        return None
    decisions = sum(count + min(count, len(plan.cases)) * (plan.load.passes - 1) for count in filter(None, counts))
    return decisions * plan.scenario.orders + plan.load.warmup
