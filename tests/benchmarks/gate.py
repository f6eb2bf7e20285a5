"""How often `check --baseline` is red, in virtual time, through the product's own schedule and analysis."""

from tests.benchmarks.harness import row
from tests.benchmarks.seeded import REAL_LOGS, on_all_cores, percent
from tests.support.latencies import WANDERING, bursts, cold_start, two_regions
from tests.support.simulation import errors
from tests.support.trials import REGRESSIONS, is_red

NOISY = "lognormal:30ms:0.3"
LIKE_JEV = "Jev" if REAL_LOGS else NOISY
SERVERS = {f"{name}'s log": {"latency": name} for name in REAL_LOGS} | {
    "simulator, noise 0.3": {"latency": NOISY},
    "simulator, noise 0.1, wandering": {"wander": WANDERING},
    "Jev's, two regions": {"latency": LIKE_JEV, "wander": two_regions},
    "Jev's, bursts": {"latency": LIKE_JEV, "wander": bursts},
    "Jev's, cold starts": {"latency": LIKE_JEV, "wander": cold_start},
}
OTHERS = {
    "Jev's, 1% errors": {"latency": LIKE_JEV, "fails": 0.01},
    "Jev's, runs vary by 5%": {"latency": LIKE_JEV, "run_spread": 0.05},
    "Jev's, runs vary by 20%, five baselines": {"latency": LIKE_JEV, "run_spread": 0.2, "baselines": 5},
    "a 0.15 ms function, runs vary by 30%": {"latency": "lognormal:0.15ms:0.2", "run_spread": 0.3},
    "simulator, noise 0.1, wandering slowly": {"wander": "0.08:30s"},
    "Jev's, --strict": {"latency": LIKE_JEV, "is_strict": True},
}


def unchanged(seed, fails=0, **options):
    return is_red(seed, status=errors(fails), **options)


def regression(seed, name, **options):
    return is_red(seed, **(options | REGRESSIONS[name]))


def false_alarms(each_seed):
    row("unchanged: red", 60, 100, 300)
    for name, options in (SERVERS | OTHERS).items():
        row(name, *(percent(each_seed(unchanged, cases=cases, **options)) for cases in (60, 100, 300)))


def regressions(each_seed):
    of_speed = [name for name, options in REGRESSIONS.items() if "slower" in options["change"]]
    row("changed: red", *of_speed)
    for name, options in SERVERS.items():
        row(name, *(percent(each_seed(regression, name=each, **options)) for each in of_speed))
    for name in (name for name in REGRESSIONS if name not in of_speed):
        row(f"Jev's, {name}", percent(each_seed(regression, name=name, latency=LIKE_JEV)))
    five = each_seed(is_red, latency=LIKE_JEV, change={"slower": 1.15}, baselines=5)
    row("Jev's, 15% slower, 300 cases, five baselines", percent(five))


def main():
    on_all_cores(false_alarms, regressions)
