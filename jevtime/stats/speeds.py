"""The arms of one run against each other in speed. A report and a run with a `precision` both ask here."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from msgspec import Struct

from jevtime.model.arms import ServerArm
from jevtime.model.endpoint import LOOPBACK, address_of
from jevtime.model.populations import Scored, Waits
from jevtime.model.run import Timeline, first_graded
from jevtime.model.scenario import Scenario
from jevtime.stats.basics import median, ratio
from jevtime.stats.bootstrap import Resamples
from jevtime.stats.changes import (
    SEPARATE_RUNS,
    QuantileSamples,
    Separation,
    Shared,
    on_common_cases,
    quantile_ratio,
    time_apart,
)
from jevtime.stats.dependence import quantile_over_time
from jevtime.stats.estimates import MISS, Estimate, shared_miss


class SpeedRatio(Struct, frozen=True):
    a: str
    b: str
    ratio: float | None  # of the median waits for a verdict, a over b, on the cases that both answered
    estimate: Estimate | None
    common_cases: int
    separation: Separation


def separation(run: Timeline, scenario: Scenario, names: tuple[str, str], a: Waits, b: Waits) -> Separation:
    if not scenario.servers:  # imported logs have clocks of their own
        return SEPARATE_RUNS
    shared = shared_by(scenario, *names)
    has_own_slots = shared == "server" and run.arms_with_cached_input.issuperset(names)
    return Separation(apart=time_apart(a, b), shared=shared, has_own_slots=has_own_slots)


def shared_by(scenario: Scenario, a: str, b: str) -> Shared:
    machines = [{_machine(scenario.servers[judge]) for judge in scenario.judges_of(arm)} for arm in (a, b)]
    servers = [{scenario.server_of(judge) for judge in scenario.judges_of(arm)} for arm in (a, b)]
    if machines[0] != machines[1]:
        return "nothing"
    return "server" if servers[0] == servers[1] else "machine"


def _machine(server: ServerArm) -> tuple[str, str | None]:
    """Behind a remote address, each model may have machines of its own."""
    host = LOOPBACK if server.is_code else address_of(server.url).host
    return host, None if host == LOOPBACK else server.model


def speed_ratios(run: Timeline, scenario: Scenario, arms: dict[str, Scored]) -> Iterator[SpeedRatio]:
    waits = {name: scored.waits("to_verdict", run) for name, scored in arms.items()}
    clusters = np.concatenate([np.unique(each.clusters) for each in waits.values()])
    samples = QuantileSamples(Resamples(clusters), share=0.5)
    for b, a in combinations(arms, 2):
        of_a, of_b = on_common_cases(waits[a], waits[b])
        apartness = separation(run, scenario, (a, b), of_a, of_b)
        yield SpeedRatio(
            a=a,
            b=b,
            ratio=ratio(median(of_a.ms), median(of_b.ms)),
            estimate=quantile_ratio(of_a, of_b, samples, apartness),
            common_cases=len(np.unique(of_a.cases)),
            separation=apartness,
        )


def pair_miss(run: Timeline, scenario: Scenario, arm_count: int) -> float:
    """How often each interval between two arms may miss. Accuracy and being on time may be compared too."""
    has_other_figures = first_graded(run.cases) is not None or scenario.load.deadline is not None
    return shared_miss(math.comb(arm_count, 2), has_other_figures)


def widest_margin(run: Timeline, scenario: Scenario, arms: dict[str, Scored]) -> float:
    """Half the width of the widest interval, as a share. Of one arm, that is its median's."""
    if len(arms) == 1:
        [scored] = arms.values()
        low, high = quantile_over_time(scored.waits("to_verdict", run).answered().ms, 0.5, MISS)
        return math.sqrt(high / low) - 1 if low else math.inf
    miss = pair_miss(run, scenario, len(arms))
    widths = []
    for each in speed_ratios(run, scenario, arms):
        low, high = each.estimate.interval(miss) if each.estimate else (-math.inf, math.inf)
        widths.append(high - low)
    return math.expm1(min(max(widths) / 2, 700))
