"""Every command and the Python API, on usual inputs and on ones at least ten times as large."""

import csv
import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from jevtime.model.question import Question
from tests.benchmarks.harness import jevtime, measure, refjudge, row
from tests.support.fake import FakeJudge
from tests.support.fixtures import attempt, build_run
from tests.support.programs import JEVTIME, served, wait_for

WORDS = [f"word{number}" for number in range(5000)]


def timed(label, *arguments, times=1, memory=False):
    runs = [measure([*JEVTIME, *arguments]) for _ in range(times)]
    row(label, f"{statistics.median(used.wall_s for used in runs):.2f}", f"{runs[0].megabytes:.0f}" * memory)


def fixture(name, cases, arms, clusters=None, questions=1):
    rng, asked = np.random.default_rng(0), {f"q{n}": Question("noul", "?", label="y") for n in range(questions)}
    gold, rows = rng.random(cases) < 0.5, []
    for arm in range(arms):
        for case, yes in enumerate((1 / (1 + np.exp(1 - 2 * gold - rng.normal(size=cases)))).tolist()):
            said = "yes" if yes >= 0.5 else "no"
            rows.append(attempt(f"arm{arm}", case, rng.lognormal(4 + arm / 4), said, (1 - yes, yes), cost=arm / 1e4))
            rows[-1].answers *= questions
    labels = ["yes" if each else "no" for each in gold]
    build_run(Path(name), rows, labels, clusters and np.arange(cases) % clusters, questions=asked)


def reports():
    fixture("usual", 300, 4)
    for name in ("table", "html", "svg"):
        timed(f"report as {name}, 300 cases, 4 arms", "report", "usual", "--format", name, times=3)
    timed("compare, the same", "compare", "usual", "usual")
    timed("check, the same", "check", "usual", "--require", "p95<1h")
    timed("cascade, the same", "cascade", "usual", "--first", "arm0", "--fallback", "arm1")
    shapes = {
        "10,000 judgments in 350 clusters": (10_000, 1, 350),
        "300 cases, 40 arms": (300, 40),
        "300 cases, 4 arms, 30 questions": (300, 4, None, 30),
        "100,000 cases, 2 arms": (100_000, 2),
    }
    for number, (label, shape) in enumerate(shapes.items()):
        fixture(f"large{number}", *shape)
        timed(f"report --quality, {label}", "report", f"large{number}", "--quality")
    timed("compare, 100,000 cases, 2 arms", "compare", "large3", "large3")
    timed("cascade, 100,000 cases", "cascade", "large3", "--first", "arm0", "--fallback", "arm1")


def case_files():
    rng = random.Random(0)
    texts = [" ".join(rng.choices(WORDS, k=225)) for _ in range(1000)]
    rows = [
        {"id": n, "state": f"{n} {texts[n % 1000]}", "label": ("allow", "hold", "deny")[n % 3]} for n in range(100_000)
    ]
    Path("big.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))
    Path("some.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows[:3000]))
    with open("big.csv", "w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(each.values() for each in rows)])
    question = '[questions.verdict]\ntype = "choice"\ncriteria = ["allow", "hold", "deny"]\nlabel = "label"\n'
    for name in ("big.jsonl", "big.csv", "some.jsonl"):
        waits = []
        for _ in range(5):
            judge = FakeJudge()
            Path("cases.toml").write_text(
                f'[cases]\nfile = "{name}"\nid = "id"\n{question}[arms.a]\nurl = "{judge.url}"'
            )
            began = time.monotonic()
            with subprocess.Popen([*JEVTIME, "run", "cases.toml"], stderr=subprocess.DEVNULL) as process:
                waits.append(wait_for(lambda judge=judge: judge.requests)[0].at - began)
                process.kill()
            judge.close()
            shutil.rmtree("results")
        spread = f"{statistics.median(waits):.2f} ({min(waits):.2f} to {max(waits):.2f})"
        row(f"run until the first request, {name} (2 kB states)", spread, "")
    timed("init, 100,000 cases of 2 kB", "init", "--cases", "big.jsonl")
    timed("fit, 3,000 cases of 2 kB", "fit", "cases.toml")
    with served("student") as url:
        Path("cases.toml").write_text(Path("cases.toml").read_text().replace(judge.base, url))
        measure([*JEVTIME, "run", "cases.toml", "--out", "student"])
    latency = json.loads(Path("student/summary.json").read_text())["arms"]["a"]["latency_ms"]["compliant"]
    row("the student's median over HTTP, 2 kB states", f"{latency['median']:.3f} ms", "")
    Path("log.csv").write_text("id,ms,said\n" + "".join(f"{n},{rng.random() * 99:.3f},a\n" for n in range(100_000)))
    timed(
        "import, 100,000 rows",
        "import",
        "log.csv",
        "--out",
        "imported",
        "--map",
        "case=id",
        "latency=ms",
        "decision=said",
    )


def long_runs():
    with refjudge(0) as judge:
        url, sizes = f"{judge.url}/v1/systemone", {}
        used = jevtime(url, "--duration", "5s", "--rate", 100)[1]
        row("a 5 s run at 100/s, in all", f"{used.wall_s:.2f}", "")
        used = jevtime(url, "--duration", "5s", "--concurrency", 64)[1]
        row("a 5 s run flat out, in all", f"{used.wall_s:.2f}", "")
        script = f"import jevtime; jevtime.run({{'arms': {{'a': {{'url': '{url}'}}}}}}, 'api', limit=300).summary()"
        row("jevtime.run and summary, 300 cases", f"{measure([sys.executable, '-c', script]).wall_s:.2f}", "")

        def watch(process):
            parent, began = psutil.Process(process.pid), time.monotonic()
            for seconds in (6, 50):
                time.sleep(seconds - (time.monotonic() - began))
                sizes[seconds] = sum(each.memory_info().rss for each in (parent, *parent.children())) / 2**20

        run = jevtime(url, "--rate", 20_000, "--duration", "50s", meanwhile=watch)[0]
    for label, megabytes in zip(("100,000", "1,000,000"), sizes.values(), strict=True):
        row(f"both processes, after about {label} requests", "", f"{megabytes:.0f}")
    for name in ("table", "html", "csv"):
        timed(
            f"report as {name}, 1,000,000 attempts",
            "report",
            run.path,
            "--format",
            name,
            "--output",
            f"long.{name}",
            memory=True,
        )
    row("size of that HTML", "", f"{Path('long.html').stat().st_size / 1e6:.2f}")


def main():
    row("what", "seconds", "peak MB")
    timed("--help", "--help", times=9)
    timed("demo", "demo")
    long_runs()  # first, because a child's peak memory starts from this process's
    reports()
    case_files()
