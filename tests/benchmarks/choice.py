"""How often the choice is right, and whether a remedy settles a question. All in virtual time."""

import random

from jevtime.analysis.decide.gate import Gate, check
from tests.benchmarks.harness import row
from tests.benchmarks.seeded import REAL_LOGS, on_all_cores, percent
from tests.support.trials import CHOICES, advice_on, gate_lines, one_arm, two_arms

NOISY = "lognormal:30ms:0.3"
LIKE_JEV = "Jev" if REAL_LOGS else NOISY
AGAIN = 10**5  # added to a seed, for the run that follows a remedy


def stated_choices(each_seed):
    latencies = (NOISY, *REAL_LOGS[:2])
    row("right", *latencies, "sure", "wrong, of those")
    for name, (right, options) in CHOICES.items():
        by_latency = [each_seed(advice_on, latency=latency, **options) for latency in latencies]
        sure = [each for advice in by_latency for each in advice if (each.sureness or 0) >= 0.95]
        rights = (percent([each.take == [right] for each in advice]) for advice in by_latency)
        row(
            name,
            *rights,
            f"{len(sure) / sum(map(len, by_latency)):.0%}",
            percent([each.take != [right] for each in sure]),
        )


def random_judges(seed):
    """Two to five judges, and the one that the rule takes on their true figures. Their prices are far apart."""
    rng = random.Random(f"judges {seed}")
    prices = rng.sample([0.01, 0.03, 0.1, 0.3, 1], rng.randint(2, 5))
    judges = {f"j{number}": (rng.uniform(0.7, 0.97), price) for number, price in enumerate(prices)}
    best = max(accuracy for accuracy, _ in judges.values())
    return judges, min((name for name in judges if judges[name][0] >= best - 0.02), key=lambda name: judges[name][1])


def random_choice(seed, cases):
    judges, right = random_judges(seed)
    advice = advice_on(seed, judges, latency=LIKE_JEV, cases=cases)
    return advice.take == [right], advice.sureness


def sureness(each_seed):
    row("random judges", "right", "mean sureness", "called sure", "wrong, of those")
    for cases in (60, 100, 300):
        found = each_seed(random_choice, cases=cases)
        mean = sum(share for _, share in found) / len(found)
        sure = [not is_right for is_right, share in found if share >= 0.95]
        row(
            cases,
            percent([is_right for is_right, _ in found]),
            f"{mean:.1%}",
            f"{len(sure) / len(found):.0%}",
            percent(sure),
        )


def for_a_choice(seed):
    judges, _ = random_judges(seed)
    remedy = advice_on(seed, judges, cases=60).remedy
    return remedy, remedy and remedy.amount and not advice_on(seed + AGAIN, judges, cases=60 * remedy.amount).remedy


def for_speed(seed, **first):
    options = {"shift": random.Random(seed).uniform(1, 1.25), "latency": LIKE_JEV, "wander": None}
    remedy = two_arms(seed, cases=60, **options, **first).remedy
    return remedy, remedy and remedy.amount and not two_arms(seed + AGAIN, cases=60 * remedy.amount, **options).remedy


def for_a_limit(seed, figure):
    rng = random.Random(seed)
    limit = f"p95<{rng.uniform(40, 70):.1f}ms" if figure == "p95" else f"accuracy>={rng.uniform(75, 97):.1f}%"

    def line(seed, cases):
        return check(one_arm(seed, NOISY, cases=cases).arms, Gate(requirements=[limit]))[0]

    remedy = line(seed, 60).remedy
    return remedy, remedy and remedy.amount and line(seed + AGAIN, 60 * remedy.amount).verdict != "unsure"


def for_a_strict_gate(seed):
    options = {"change": {"slower": random.Random(seed).uniform(1, 1.3)}, "latency": LIKE_JEV, "is_strict": True}
    remedy = gate_lines(seed, cases=60, **options)[0].remedy
    if not (remedy and remedy.amount):
        return remedy, None
    baselines = 5 if remedy.needs == "baselines" else 1
    return remedy, gate_lines(seed + AGAIN, cases=60 * remedy.amount, baselines=baselines, **options)[
        0
    ].verdict != "unsure"


def remedies(each_seed):
    row("remedy, from 60 cases", "unsure", "of those, too close to tell", "the rest: settled", "median times the cases")
    for name, trial, options in (
        ("the choice", for_a_choice, {}),
        ("speed, in turns", for_speed, {}),
        ("speed, in blocks", for_speed, {"order": "block"}),
        ("a limit on p95", for_a_limit, {"figure": "p95"}),
        ("a limit on accuracy", for_a_limit, {"figure": "accuracy"}),
        ("the median, with --strict", for_a_strict_gate, {}),
    ):
        found = each_seed(trial, **options)
        unsure = [(remedy, is_settled) for remedy, is_settled in found if remedy]
        amounts = sorted(remedy.amount for remedy, _ in unsure if remedy.amount) or ["-"]
        settled = percent([is_settled for remedy, is_settled in unsure if remedy.amount])
        too_close = percent([not remedy.amount for remedy, _ in unsure])
        row(name, f"{len(unsure) / len(found):.0%}", too_close, settled, amounts[len(amounts) // 2])


def main():
    on_all_cores(stated_choices, sureness, remedies)
