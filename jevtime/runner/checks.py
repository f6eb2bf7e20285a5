"""The faults of a plan that can be found before anything is sent."""

from jevtime.dialects import dialect_of
from jevtime.model.endpoint import address_of
from jevtime.model.errors import InputError
from jevtime.runner.rules.plan import Plan, starters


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
    _check_limits(plan)
    _check_rounds(plan)


def _check_limits(plan: Plan) -> None:
    scenario = plan.scenario
    if plan.load.require:
        from jevtime.analysis.decide.limits import parse_requirements  # numpy is slow to import.

        parse_requirements(plan.load.require, scenario)
    if plan.sweep and plan.sweep.slo:
        from jevtime.analysis.decide.limits import parse_slo

        figures = [limit.figure.name for limit in parse_slo(plan.sweep.slo, scenario)]
        if "right_on_time" in figures and not any(any(case.labels) for case in plan.cases):
            raise InputError("a limit on right_on_time needs gold labels")


def _check_rounds(plan: Plan) -> None:
    if plan.load.precision and plan.sweep:
        raise InputError("precision does not go with a sweep")
    if plan.load.race:
        _check_race(plan)
    if plan.grows_in_rounds and len(plan.arms) > 1 and plan.order == "block":
        raise InputError(
            f"{'a race' if plan.load.race else 'precision'} needs arms that take turns, with their servers all up at "
            'once; set order = "interleaved" under [load]'
        )


def _check_race(plan: Plan) -> None:
    load = plan.load
    if len(plan.arms) < 2:
        raise InputError("a race needs at least two judges")
    obstacles = {
        "a sweep, which chooses by the load that each judge holds": plan.sweep,
        "precision, since each has its own rule for when to stop": load.precision,
        "a duration, since it ends by itself; --max-cost and --max-calls end it sooner": load.duration,
        "a rate, since its rounds are too short for a queue to show; use --concurrency": load.rate,
        "passes, since it sends each case at most once": load.passes > 1,
    }
    for obstacle, is_given in obstacles.items():
        if is_given:
            raise InputError(f"a race does not go with {obstacle}")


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
