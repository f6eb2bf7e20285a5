"""Conclusions over real sockets: on the simulator, and on llama-server where `make test-real` has installed it."""

import json
import random
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import jevtime
from jevtime.analysis.decide.gate import Gate, check
from jevtime.cases.builtin import builtin_rows
from tests.benchmarks.harness import row
from tests.support.fake import FakeJudge, http, verdict
from tests.support.programs import free_port, listening, served, wait_for
from tests.support.trials import DIFFERENT

TOOLS = Path(__file__).parents[2] / ".tools"
QUESTION = {"verdict": {"type": "choice", "instructions": "May it go on?", "criteria": ["allow", "hold", "deny"]}}


def speeds(runs):
    return dict(Counter(run.summary()["pairs"][0]["speed"] for run in runs))


def wandering():
    with served("sim", "--latency", "lognormal:30ms:0.1", "--wander", "0.08:3s") as url:
        arms = {name: {"dialect": "systemone", "url": url} for name in "ab"}
        runs = [jevtime.run({"arms": arms}, limit=300, concurrency=4, seed=seed) for seed in range(30)]
    row("two equal arms, wandering, 4 in flight, 30 runs", speeds(runs))
    analysed = [run.arms for run in runs]
    gates = (check(new, Gate(baselines=[old])) for old, new in pairwise(analysed))
    failed = sum(not all(line.passed for line in lines) for lines in gates)
    row("each checked against the one before", f"{failed} of 29 fail")


def refusing():
    """The second arm is 1.2 times as slow on every case, and refuses the longest two fifths."""

    def behave(request):
        size, is_picky = request.state.count("word") if request.scored else 0, request.json["model"] == "picky"
        if is_picky and size >= 60:
            return http(status=413)
        time.sleep((0.005 + size / 5000) * (1.2 if is_picky else 1))
        return verdict()

    Path("sizes.csv").write_text("state\n" + "".join(f"{n} {'word ' * (n * 37 % 100)}\n" for n in range(60)))
    server = FakeJudge(behave)
    arms = {name: {"url": server.url, "model": name} for name in ("whole", "picky")}
    tables = {"arms": arms, "cases": {"file": "sizes.csv"}, "questions": QUESTION}
    row("an arm 1.2x slower that refuses long cases, 30 runs", speeds(jevtime.run(tables, seed=n) for n in range(30)))
    server.close()


def one_function():
    """Two processes of one function differ a little, by where each lies in memory and which core it gets."""
    Path("burn.py").write_text(
        "def burn(steps):\n    return 'allow' if sum(range(steps)) else 'deny'\n"
        "quick = lambda state: burn(10_000)\nslow = lambda state: burn(1_000_000)\n"
    )
    for name in ("quick", "slow"):
        tables = {"arms": {arm: {"python": f"burn.py:{name}"} for arm in "ab"}}
        summaries = [jevtime.run(tables, limit=60, seed=seed).summary() for seed in range(30)]
        sole = sum(len(each["choice"]["fastest"]["arms"]) == 1 for each in summaries)
        median_ms = summaries[0]["arms"]["a"]["latency_ms"]["compliant"]["median"]
        row(f"two processes of a {median_ms:.2g} ms function, 60 cases, 30 runs", f"{sole} have a sole fastest")


def long_cases(count, shared_words, own_words):
    words, rng = " ".join(case["state"] for case in builtin_rows()).split(), random.Random(0)
    prefix = " ".join(rng.choices(words, k=shared_words))
    states = [f"{prefix} {' '.join(rng.choices(words, k=own_words))}".strip() for _ in range(count)]
    Path("long.jsonl").write_text("".join(json.dumps({"state": state}) + "\n" for state in states))
    return {"cases": {"file": "long.jsonl"}, "questions": QUESTION}


def median_and_cached(run, arm="a"):
    figures = run.summary()["arms"][arm]
    return f"{figures['latency_ms']['compliant']['median']:.0f} ms, {figures['cached_share']:.0%} cached"


def llama():
    port = free_port()
    server = [
        TOOLS / "llama/bin/llama-server",
        "-m",
        TOOLS / "smollm2-135m-q8_0.gguf",
        "--port",
        port,
        "--offline",
        "-t",
        2,
    ]
    arm = {"dialect": "chat", "url": f"http://127.0.0.1:{port}", "max_tokens": 32, "body": {"temperature": 0}}
    with listening(server, port):
        wait_for(lambda: jevtime.run({"arms": {"a": arm}}, limit=1).summary()["arms"]["a"]["coverage"])
        tables = long_cases(20, shared_words=0, own_words=250) | {"arms": {"a": arm}}
        row("llama-server, long cases, three runs", *(median_and_cached(jevtime.run(tables)) for _ in range(3)))
        exact = [jevtime.run(tables, markers=False) for _ in range(2)]
        repeat_ms = exact[1].summary()["arms"]["a"]["latency_ms"]["repeat"]["median"]
        row("the same with markers = false", median_and_cached(exact[0]), f"then {repeat_ms} ms as repeats")
        shared = long_cases(40, shared_words=250, own_words=15)
        alone, three = (jevtime.run(shared | {"arms": dict.fromkeys(names, arm)}) for names in ("a", "abc"))
        row(
            "a shared prefix: alone, then as three arms",
            median_and_cached(alone),
            *(median_and_cached(three, n) for n in "abc"),
        )
        runs = [jevtime.run({"arms": dict.fromkeys("ab", arm)}, limit=40, seed=seed) for seed in range(20)]
    accuracy = sum(run.summary()["pairs"][0]["accuracy"]["verdict"] in DIFFERENT for run in runs)
    row("llama-server, two identical arms, 20 runs", speeds(runs), f"{accuracy} differ in accuracy")


def main():
    wandering()
    refusing()
    one_function()
    if (TOOLS / "smollm2-135m-q8_0.gguf").exists():
        llama()
