"""One seeded, simulated run of a grid, and what its report finds."""

import math
import random

from jevtime.api.measure import make_plan
from tests.support.latencies import WANDERING, server
from tests.support.simulation import Judge, SimulatedRun
from tests.support.trials import DIFFERENT


def simulated_grid(
    seed, levels=(2, 2, 2), slower=lambda _: 1, accuracy=lambda _: 0.85, status=lambda _: None, cases=120, **load
):
    """The factors are f0, f1 and so on, and the functions take an arm's values. Cases differ in size."""
    vary = {f"body.f{number}": list(range(count)) for number, count in enumerate(levels)}
    arm = {"url": "http://127.0.0.1:1/v1/systemone", "vary": vary}
    plan = make_plan({"arms": {"g": arm}}, limit=cases, load={"max_in_flight": 1024, "seed": seed} | load)
    shared, rng = server(seed, wander=WANDERING), random.Random(f"sizes {seed}")
    sizes = [math.exp(rng.gauss(0, 0.2)) for _ in range(cases)]

    def judge(values):
        return Judge(shared, lambda case, _: slower(values) * sizes[case], status(values), accuracy(values))

    return SimulatedRun(plan, {name: judge(tuple(arm.body.values())) for name, arm in plan.scenario.arms.items()}, seed)


def findings(grid):
    """Each as its kind and its factor."""
    made = set()
    for key, factor in grid.factors.items():
        made |= {("speed", key) for effect in factor.speed if effect.ratio.verdict in DIFFERENT}
        made |= {("depends", key) for effect in factor.speed if effect.depends_on}
        made |= {("accuracy", key) for effect in factor.accuracy if effect.difference.verdict in DIFFERENT}
        made |= {("coverage", key) for effect in factor.coverage if effect.difference.verdict in DIFFERENT}
    return made
