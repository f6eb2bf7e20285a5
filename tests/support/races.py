"""Races in virtual time, beside the full run of the same judges, which give each case the same answer in both."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist

from jevtime.analysis.decide.choice import choose
from jevtime.analysis.decide.pairs import Contest
from jevtime.api.measure import make_plan
from tests.support.fake import verdict
from tests.support.latencies import WANDERING, server
from tests.support.simulation import WRONG, Judge, SimulatedRun, errors

LABELS = ("allow", "hold", "deny")
QUESTIONS = {"verdict": {"type": "choice", "criteria": list(LABELS), "label": "label"}}


@dataclass
class Entrant:
    accuracy: float | dict  # A chance, or one for each gold label.
    dollars: float | None = 0.1  # For 1,000 cases.
    ms: float = 100
    fails: float = 0
    keys: dict = field(default_factory=dict)


@dataclass
class Field:
    """Judges and their cases. The case file is sorted by label unless `is_sorted` is false."""

    entrants: dict[str, Entrant]
    cases: int = 1000
    shares: tuple = (1 / 3, 1 / 3, 1 / 3)  # Of the labels.
    is_sorted: bool = True
    hardness: float = 0  # The part of the variance in being right that the judges share, because some cases are hard.
    cluster: int = 1  # So many neighbouring cases are as hard as each other.
    load: dict = field(default_factory=dict)

    def rows(self, seed):
        ends = [round(sum(self.shares[: n + 1]) * self.cases) for n in range(len(self.shares))]
        labels = [LABELS[sum(n >= end for end in ends)] for n in range(self.cases)]
        rows = [
            {"id": n, "state": f"case {n}", "label": label, "cluster": n // self.cluster}
            for n, label in enumerate(labels)
        ]
        return rows if self.is_sorted else random.Random(seed).sample(rows, len(rows))

    def rights(self, seed):
        """For each judge, whether it is right on each case, by the case's id."""
        rng, rows = random.Random(f"rights {seed}"), self.rows(seed)
        ease = [rng.gauss(0, self.hardness**0.5) for _ in rows]

        def is_right(accuracy, row):
            chance = accuracy[row["label"]] if isinstance(accuracy, dict) else accuracy
            return NormalDist().cdf(ease[row["cluster"]] + rng.gauss(0, (1 - self.hardness) ** 0.5)) <= chance

        return {
            name: {str(row["id"]): is_right(own.accuracy, row) for row in rows} for name, own in self.entrants.items()
        }

    def tables(self, seed, urls=None):
        """Writes the case file, and returns the scenario. Nothing is sent to the default addresses."""
        Path("cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in self.rows(seed)))
        arms = {
            name: {"url": urls[name] if urls else f"http://127.0.0.1:{port}/v1/systemone"}
            | ({} if own.dollars is None else {"price": {"request": own.dollars / 1000}})
            | own.keys
            for port, (name, own) in enumerate(self.entrants.items(), 1)
        }
        cases = {"file": "cases.jsonl", "id": "id", "cluster": "cluster"}
        return {"arms": arms, "questions": QUESTIONS, "cases": cases, "load": self.load | {"seed": seed}}

    def simulate(self, seed, race=True):
        plan, rights = make_plan(self.tables(seed), load={"race": race}), self.rights(seed)
        judges = {
            name: Judge(
                server(seed * 1000 + number, f"lognormal:{own.ms}ms:0.3", WANDERING),
                status=errors(own.fails) if own.fails else None,
                accuracy=lambda case, _, name=name: rights[name][plan.cases[case].id],
            )
            for number, (name, own) in enumerate(self.entrants.items())
        }
        return SimulatedRun(plan, judges, seed)


def advice_of(run):
    return choose(Contest(run.arms), ()).advice


def calls_of(run):
    """With the warm-up."""
    return len(run.arms.run.attempts)


def twelve(price_step=1.3):
    """They are 60% to 95% right, and each costs `price_step` times as much as the one before."""
    return {f"j{n:02}": Entrant(0.6 + 0.35 * n / 11, 0.05 * price_step**n) for n in range(12)}


def answering(field, seed, name):
    """The behaviour of a fake judge on a real socket that gives that entrant's answers."""
    rights, gold = field.rights(seed)[name], {str(row["id"]): row["label"] for row in field.rows(seed)}

    def behave(request):
        case = request.unmarked_state.removeprefix("case ")
        if case not in gold:
            return verdict()
        return verdict(gold[case] if rights[case] else WRONG[gold[case]])

    return behave
