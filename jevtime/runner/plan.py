"""What a run will do, worked out before anything is sent."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from yarl import URL

from jevtime.dialects import dialect_of
from jevtime.model.case import Case
from jevtime.model.endpoint import address_of
from jevtime.model.errors import InputError
from jevtime.model.scenario import Level, Load, Scenario, Sweep
from jevtime.model.secrets import MASK
from jevtime.runner.keys import headers_of, masker_of
from jevtime.runner.servers import starters
from jevtime.wire.route import request_head


class Plan(Struct, frozen=True):
    scenario: Scenario
    arms: list[str]
    cases: list[Case]
    folder: Path  # the scenario's paths are relative to it
    sweep: Sweep | None = None

    @property
    def level(self) -> Level:
        load = self.scenario.load
        reached = load.concurrency if load.duration else min(load.concurrency, len(self.cases))
        return Level(rate=load.rate) if load.rate else Level(concurrency=reached)

    @property
    def levels(self) -> Sequence[Level]:
        """The loads that are known beforehand. A search has none."""
        return self.sweep.levels if self.sweep else [self.level]

    @property
    def order(self) -> Literal["interleaved", "block"]:
        if self.sweep or len(self.arms) == 1:
            return "block"
        serial = self.level.concurrency == 1 and len(starters(self.scenario, self.arms)) <= 1
        return self.scenario.load.order or ("interleaved" if serial else "block")


class Forecast(Struct, frozen=True):
    arm: str
    url: str
    requests: int | None  # None where it depends on how fast the judge is
    cost: float | None
    cost_per_1000: float | None
    first_request: str


def decisions_at(level: Level, load: Load, cases: int) -> int | None:
    if load.duration is None:
        return cases
    return None if level.rate is None else max(1, math.ceil(level.rate * load.duration - 1e-9))


def check_plan(plan: Plan) -> None:
    """Builds what the workers will build, so that its faults are found now."""
    scenario = plan.scenario
    rates = [level.rate for level in plan.levels if level.rate]
    for name in scenario.judges(plan.arms):
        arm = scenario.servers[name]
        try:
            dialect = dialect_of(arm, scenario.questions)
            for case in plan.cases if dialect.template.reads_fields else ():
                try:
                    dialect.request(bytes(case.state))
                except InputError as error:
                    raise InputError(f"case {case.id!r}: {error}") from None
            if arm.max_rpm and rates and max(rates) * 60 * scenario.orders > arm.max_rpm:
                raise InputError(f"a rate of {max(rates):g}/s is over its max_rpm of {arm.max_rpm:g}")
        except InputError as error:
            raise InputError(f"arms.{name}: {error}") from None
    for group in [plan.arms] if plan.order == "interleaved" else [[arm] for arm in plan.arms]:
        addresses = [address_of(scenario.servers[name].url) for name in starters(scenario, group)]
        if len(set(addresses)) < len(addresses):
            raise InputError("two arms that would run together start different servers on one port")


def forecast(plan: Plan, name: str) -> Forecast:
    """Without retries, and for a cascade as if every case were escalated."""
    scenario, load, cases = plan.scenario, plan.scenario.load, len(plan.cases)
    counts = [decisions_at(level, load, cases) for level in plan.levels]
    judges = [scenario.servers[judge] for judge in scenario.judges_of(name)]
    calls = None
    if counts and None not in counts:
        decisions = sum(count + min(count, cases) * (load.passes - 1) for count in filter(None, counts))
        calls = decisions * scenario.orders + load.warmup
    sample = [bytes(case.state) for case in plan.cases[:: max(1, cases // 500)]]
    dialects = [dialect_of(arm, scenario.questions) for arm in judges]
    costs = [dialect.likely_cost(dialect.request(state)) for dialect in dialects for state in sample]
    each = None if None in costs else sum(filter(None, costs)) / len(sample)
    body = dialects[0].request(sample[0], "0" * 12 if load.fresh else "")
    head = request_head(URL(judges[0].url), headers_of(judges[0], dialects[0], lambda _: MASK))
    mask = masker_of(scenario)
    return Forecast(
        name,
        mask(judges[0].url),
        calls and calls * len(judges),
        None if each is None or calls is None else each * calls,
        None if each is None else each * scenario.orders * 1000,
        mask(f"{head.decode()}{len(body)}\n\n{body.decode()}".replace("\r\n", "\n")),
    )
