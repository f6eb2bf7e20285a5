"""Every command and the Python API, on usual inputs and on ones at least ten times as large.

The judges answer at once, so the times are jevtime's own. CPU time includes the workers.
"""

import json
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.benchmarks.command_inputs import case_file, request_log, scenario, stored_run
from tests.benchmarks.harness import jevtime, measure, refjudge, row
from tests.support.fake import FakeJudge
from tests.support.programs import JEVTIME, served, wait_for

READERS = {
    "report": "report {run}",
    "report --quality --detail": "report {run} --quality --detail",
    "report --deadline": "report {run} --deadline 300ms",
    "report --by, 10 groups": "report {run} --by topic",
    "report --by hour, 24 hours": "report {run} --by hour",
    "report as HTML": "report {run} --format html",
    "report as SVG": "report {run} --format svg",
    "report as CSV": "report {run} --format csv",
    "report for Prometheus": "report {run} --format prometheus",
    "compare": "compare {run} {run}-1",
    "check as JUnit": "check {run} --require p95<1h --format junit",
    "check, 3 baselines": "check {run} --baseline {run}-1 --baseline {run}-2 --baseline {run}-3 --margin 1000",
    "cascade": "cascade {run} --first arm0 --fallback arm1",
}


def timed(label, command, times=1, memory=False):
    """A command of jevtime's, or with `python` first, a program."""
    words = shlex.split(command)
    words = [sys.executable, *words[1:]] if words[0] == "python" else [*JEVTIME, *words]
    runs = [measure(words) for _ in range(times)]
    wall_s = statistics.median(used.wall_s for used in runs)
    cpu_s = statistics.median(used.cpu_s for used in runs)
    row(label, f"{wall_s:.2f}", f"{cpu_s:.2f}", f"{runs[0].megabytes:.0f}" if memory else "")


def reports():
    for cases in (300, 3000):
        run = stored_run(f"cases{cases}", cases, arms=4)
        for number in (1, 2, 3):
            shutil.copytree(run, f"{run}-{number}")
        for label, command in READERS.items():
            timed(f"{label}: {cases:,} cases, 4 arms", command.format(run=run))
    shapes = {
        "10,000 judgments in 350 clusters": {"cases": 10_000, "arms": 1, "clusters": 350},
        "300 cases, 40 arms": {"cases": 300, "arms": 40},
        "300 cases, 4 arms, 30 questions": {"cases": 300, "arms": 4, "questions": 30},
        "100,000 cases, 2 arms": {"cases": 100_000, "arms": 2},
    }
    for number, (label, shape) in enumerate(shapes.items()):
        timed(f"report --quality: {label}", f"report {stored_run(f'shape{number}', **shape)} --quality")
    timed("compare: 100,000 cases, 2 arms", "compare shape3 shape3")
    timed("cascade: 100,000 cases", "cascade shape3 --first arm0 --fallback arm1")


def short_runs():
    Path("mine.py").write_text("judge = lambda state: 'allow'")
    with refjudge(0) as judge:
        url = f"{judge.url}/v1/systemone"
        for count in (300, 3000):
            cases = case_file(f"{count}.jsonl", count)
            two = scenario("two.toml", url, cases, model=["a", "b"])
            timed(f"time --cases: {count:,} cases", f"time {url} --cases {cases}")
            timed(f"time, own function: {count:,} cases", f"time mine.py:judge --cases {cases}")
            timed(f"run --deadline: {count:,} cases, 2 arms", f"run {two} --deadline 10ms")
            timed(f"run --precision 0.1%: {count:,} cases, 2 arms", f"run {two} --precision 0.1%")
            timed("jevtime.run and summary: the same", f"python -c 'import jevtime; jevtime.run(\"{two}\").summary()'")
        for size in (4, 40):
            grid = scenario("grid.toml", url, "300.jsonl", model=[f"m{number}" for number in range(size)])
            timed(f"run --dry-run: a grid of {size}", f"run {grid} --dry-run")
            timed(f"run: a grid of {size}, 300 cases", f"run {grid}")
        one = scenario("one.toml", url)
        for count in (10_000, 100_000):
            log = request_log(f"log{count}.csv", count)
            timed(
                f"a 1 s run with --arrivals: {count:,} rows", f"run {one} --rate 500 --duration 1s --arrivals {log}:at"
            )
            mapping = "case=id start=at latency=ms label=gold decision=said"
            timed(f"import: {count:,} rows", f"import {log} --out imported{count} --map {mapping}")
        for rates in ("100,200", "1000,2000"):
            options = f"--rate {rates} --duration 1s --slo p95<1s --need 5000/s"
            timed(f"sweep --need: 1 s each at {rates}", f"sweep {one} {options}")


def first_request_s(cases):
    judge = FakeJudge()
    command = [*JEVTIME, "run", scenario("cases.toml", judge.url, cases)]
    began = time.monotonic()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        waited_s = wait_for(lambda: judge.requests)[0].at - began
        process.kill()
    judge.close()
    shutil.rmtree("results")
    return waited_s


def case_files():
    for name, count in (("some.jsonl", 3000), ("big.jsonl", 100_000), ("big.csv", 100_000)):
        case_file(name, count)
        waited_s = statistics.median(first_request_s(name) for _ in range(3))
        row(f"run until the first request: {count:,} cases of 2 kB, {Path(name).suffix}", f"{waited_s:.2f}", "", "")
    timed("init: 100,000 cases of 2 kB", "init --cases big.jsonl")
    timed("fit: 3,000 cases of 2 kB", f"fit {scenario('cases.toml', 'http://127.0.0.1:1/v1/systemone', 'some.jsonl')}")
    with served("student") as url:
        measure([*JEVTIME, "run", scenario("cases.toml", f"{url}/v1/systemone", "some.jsonl"), "--out", "student"])
    latency = json.loads(Path("student/summary.json").read_text())["arms"]["a"]["latency_ms"]["compliant"]
    row("the student's median over HTTP, 2 kB states", f"{latency['median']:.3f} ms", "", "")


def long_runs():
    megabytes = []

    def watch(process):
        parent = psutil.Process(process.pid)
        for wait_s in (6, 44):
            time.sleep(wait_s)
            megabytes.append(sum(each.memory_info().rss for each in (parent, *parent.children())) / 2**20)

    with refjudge(0) as judge:
        url = f"{judge.url}/v1/systemone"
        for label, load in (("at 100/s", ("--rate", 100)), ("flat out", ("--concurrency", 64))):
            _, used = jevtime(url, "--duration", "5s", *load)
            row(f"a 5 s run {label}", f"{used.wall_s:.2f}", f"{used.cpu_s:.2f}", "")
        run, _ = jevtime(url, "--rate", 20_000, "--duration", "50s", meanwhile=watch)
    for label, size in zip(("100,000", "1,000,000"), megabytes, strict=True):
        row(f"both processes, after about {label} requests", "", "", f"{size:.0f}")
    for name in ("table", "html", "csv"):
        command = f"report {run.path} --format {name} --output long.{name}"
        timed(f"report as {name}: 1,000,000 attempts", command, memory=True)
    row("size of that HTML", "", "", f"{Path('long.html').stat().st_size / 1e6:.2f}")
    script = f'import jevtime; sum(1 for _ in jevtime.open_run("{run.path}").attempts())'
    timed("Run.attempts: the same", f"python -c '{script}'", memory=True)


def main():
    row("what", "seconds", "CPU seconds", "peak MB")
    timed("--help", "--help", times=9)
    timed("demo", "demo")
    long_runs()  # first, because a child's peak memory starts from this process's
    short_runs()
    reports()
    case_files()
