"""How often a race makes the full run's choice, and with what share of its calls. Both include the warm-up."""

import time
from itertools import product
from statistics import fmean

import jevtime
from jevtime.stats.error_model import SURE
from tests.benchmarks.harness import row
from tests.support.fake import FakeJudge
from tests.support.races import Entrant, Field, advice_of, answering, calls_of, twelve


def grid():
    """Three models by three prompts by two reasoning settings. The best few are close."""
    models = {"small": (0.74, 0.1, 80), "medium": (0.85, 0.4, 150), "large": (0.88, 2, 400)}
    return {
        f"{model} {prompt} {thinks}": Entrant(accuracy + gain + 0.03 * thinks, dollars * length * (1 + 2 * thinks), ms)
        for (model, (accuracy, dollars, ms)), (prompt, gain, length), thinks in product(
            models.items(), (("short", -0.04, 1), ("rubric", 0, 1.3), ("examples", 0.015, 2)), (0, 1)
        )
    }


def by_label(*chances):
    return dict(zip(("allow", "hold", "deny"), chances, strict=True))


# The race's constants were set on these.
TWELVE = {
    "12 judges, the better the dearer; a shuffled file": Field(twelve(), is_sorted=False),
    "The same, on a file sorted by label": Field(twelve()),
    "12 judges at one price and speed; sorted": Field(twelve(price_step=1)),
}
OTHERS = {
    "A grid of 18, which find the same cases hard": Field(grid(), hardness=0.6),
    "6 that are each good at other labels": Field(
        {
            f"j{n}": Entrant(by_label(*chances), 0.1 * 1.5**n)
            for n, chances in enumerate(
                [
                    (1, 0.7, 0.6),
                    (0.98, 0.85, 0.7),
                    (0.6, 0.9, 1),
                    (0.88, 0.93, 0.95),
                    (0.95, 0.95, 0.6),
                    (0.8, 0.8, 0.8),
                ]
            )
        }
    ),
    "6 on a label that is 4% of the gold": Field(
        {
            f"j{n}": Entrant(by_label(common, rare, 1), 0.1 * 1.5**n)
            for n, (common, rare) in enumerate(
                [(1, 0.02), (0.99, 0.4), (0.97, 0.6), (0.9, 0.92), (0.7, 0.9), (0.8, 0.7)]
            )
        },
        shares=(0.96, 0.04),
    ),
    "12 on clusters of 10 cases": Field(twelve(), hardness=0.5, cluster=10),
    "The cheapest of 12 with `accuracy>=80%`": Field(twelve(), load={"require": ["accuracy>=80%"]}),
    "8 with a deadline, the better the slower; 2% errors": Field(
        {f"j{n}": Entrant(0.7 + 0.035 * n, ms=60 * 1.4**n, fails=0.02) for n in range(8)}, load={"deadline": "500ms"}
    ),
    "Hosted and hourly at `--need 50/s`, with 4 in flight": Field(
        {f"hosted{n}": Entrant(0.8 + 0.05 * n, 0.2 * 2**n, 300) for n in range(4)}
        | {f"local{n}": Entrant(0.75 + 0.06 * n, None, 40 * 2**n, keys={"price": {"hour": 1}}) for n in range(4)},
        load={"need": "50/s", "concurrency": 4, "require": ["accuracy>=84%"]},
    ),
    "4 that differ by a point each": Field(
        {f"j{n}": Entrant(0.9 + n / 100, 0.1 * 2**n) for n in range(4)}, hardness=0.8
    ),
}


def trial(field, seed):
    """Whether the race takes only what the full run takes, whether it is sure, and its share of the calls."""
    race, full = field.simulate(seed), field.simulate(seed, race=False)
    raced, whole = advice_of(race), advice_of(full)
    agrees = set(raced.take) <= set(whole.take) and bool(raced.take) == bool(whole.take)
    return agrees, (raced.sureness or 0) >= SURE, calls_of(race) / calls_of(full)


def simulated(fields, trials):
    for title, field in fields.items():
        agrees, is_sure, shares = zip(*(trial(field, seed) for seed in range(trials)), strict=True)
        misleads = [sure and not same for same, sure in zip(agrees, is_sure, strict=True)]
        row(title, trials, *(f"{fmean(each):.0%}" for each in (agrees, misleads, shares)))


def over_sockets(seed=0):
    field = Field(twelve())
    servers = {name: FakeJudge(answering(field, seed, name)) for name in field.entrants}
    tables = field.tables(seed, {name: server.url for name, server in servers.items()})
    row("Over real sockets", "Take", "Calls that the servers got", "Seconds")
    for title, race in (("Full run", False), ("Race", True)):
        before, began = sum(len(server.requests) for server in servers.values()), time.perf_counter()
        advice = jevtime.run(tables, title, race=race).summary()["choice"]["advice"]
        calls = sum(len(server.requests) for server in servers.values()) - before
        row(
            title,
            f"{', '.join(advice['take'])} ({advice['sureness']:.0%})",
            calls,
            f"{time.perf_counter() - began:.1f}",
        )
    for server in servers.values():
        server.close()


def main():
    row("Simulated, on 1,000 cases", "Trials", "The full run's choice", "Sure of another", "Share of its calls")
    simulated(TWELVE, trials=100)
    simulated(OTHERS, trials=40)
    over_sockets()
