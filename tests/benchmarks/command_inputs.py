"""Runs, case files and logs of a given size, for `commands.py`. Each function returns the name of what it wrote."""

import csv
import json
import random
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from jevtime.model.question import Question
from jevtime.model.records import Span
from jevtime.model.scenario import Level
from tests.support.fixtures import attempt, build_run

LABELS = ("allow", "hold", "deny")
QUESTION = f'[questions.verdict]\ntype = "choice"\ncriteria = {json.dumps(LABELS)}\nlabel = "label"\n'
_DAY_NS = 86_400 * 10**9


def stored_run(name, cases, arms, clusters=None, questions=1):
    """It lasts a day, and its cases have 10 topics."""
    rng = np.random.default_rng(len(name))
    gold = rng.random(cases) < 0.5
    rows = []
    for arm in range(arms):
        yes_shares = 1 / (1 + np.exp(1 - 2 * gold - rng.normal(size=cases)))
        for case, yes in enumerate(yes_shares.tolist()):
            row = attempt(
                arm=f"arm{arm}",
                case=case,
                ms=rng.lognormal(4 + arm / 4),
                said="yes" if yes >= 0.5 else "no",
                probabilities=(1 - yes, yes),
                cost=arm / 1e4,
                start_ns=case * _DAY_NS // cases,
            )
            row.answers *= questions
            rows.append(row)
    build_run(
        Path(name),
        rows,
        gold=["yes" if each else "no" for each in gold],
        clusters=clusters and np.arange(cases) % clusters,
        others=[Span("turn", f"arm{arm}", 0, _DAY_NS, load=Level(rate=cases / 86_400)) for arm in range(arms)],
        questions={f"q{number}": Question("noul", "?", label="y") for number in range(questions)},
        columns=[{"topic": case % 10} for case in range(cases)],
    )
    return name


def case_file(name, count):
    """States of 2 kB."""
    rng = random.Random(0)
    words = [f"word{number}" for number in range(5000)]
    texts = [" ".join(rng.choices(words, k=225)) for _ in range(1000)]
    rows = ({"id": n, "state": f"{n} {texts[n % 1000]}", "label": LABELS[n % 3]} for n in range(count))
    with open(name, "w", newline="") as file:
        if name.endswith(".csv"):
            writer = csv.DictWriter(file, ["id", "state", "label"])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return name


def request_log(name, count):
    rng = random.Random(0)
    now_s = 1.8e9
    with open(name, "w") as file:
        file.write("id,at,ms,gold,said\n")
        for number in range(count):
            now_s += rng.expovariate(10)
            at = datetime.fromtimestamp(now_s, UTC).isoformat()
            file.write(f"{number},{at},{rng.random() * 99:.3f},{LABELS[number % 3]},{rng.choice(LABELS)}\n")
    return name


def scenario(name, url, cases=None, **vary):
    source = f'[cases]\nfile = "{cases}"\nstate = "state"\nid = "id"\n{QUESTION}' if cases else ""
    grid = "".join(f"vary.{key} = {json.dumps(values)}\n" for key, values in vary.items())
    Path(name).write_text(f'{source}[arms.a]\nurl = "{url}"\nprice.hour = 1\n{grid}')
    return name
