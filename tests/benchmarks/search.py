"""The search against a simulated M/M/1 queue, for which p95 = ln 20 / (service rate - arrival rate)."""

import math

from tests.benchmarks.harness import jevtime, row
from tests.support.programs import served


def main():
    row("service", "limit", "true rate", "held", "missed", "error of held", "levels", "seconds")
    for seed, (service_ms, limit_ms) in enumerate(((10, 300), (10, 60), (20, 300))):
        with served("sim", "--latency", f"exp:{service_ms}ms", "--capacity", 1, "--seed", seed) as url:
            run, used = jevtime(f"{url}/v1/systemone", "--slo", f"p95<{limit_ms}ms", command="sweep")
        arm, true = run.summary()["arms"]["ref"], 1000 / service_ms - math.log(20) * 1000 / limit_ms
        held, missed = arm["slo"]["held"], arm["slo"]["missed"]
        found = (held, missed, f"{held / true - 1:+.1%}", len(arm["levels"]), f"{used.wall_s:.0f}")
        row(f"{service_ms} ms", f"{limit_ms} ms", f"{true:.1f}", *found)
