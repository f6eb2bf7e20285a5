"""The search with its defaults: on simulated servers in virtual time, over real sockets, and beside other tools.

With RELEASE set to another checkout that has its own .venv, that one's search is given the same simulated servers.
"""

import json
import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from tests.benchmarks import peers
from tests.benchmarks.harness import row
from tests.support import queues
from tests.support.programs import free_port
from tests.support.queues import BATCHING, HOSTED, LOCAL, QUEUES, QUOTAS, Queue

SEEDS = range(300, 304)  # The search's constants were set on other seeds, and on none of these drawn servers.
GROUPS = {
    "twenty queues": QUEUES,
    "batching": BATCHING,
    "quotas": QUOTAS,
    "drawn at random": [queues.drawn(number) for number in range(20, 40)],
}
BESIDE_PEERS = Queue(4, 0.1, 0.4, sigma=0.3)
PEERS_LEVEL_S = 20
MODEL = Path(__file__).parents[2] / ".tools" / "smollm2-135m-q8_0.gguf"


def needs():
    row("judge", "need", "one replica", "median calls", "within 300 calls", "most calls", "most minutes")
    for name, queue, need in (("hosted", HOSTED, 2), ("hosted", HOSTED, 15), ("local", LOCAL, 1)):
        runs = [queue.searched(seed, need=need, timeout=60) for seed in range(100, 140)]
        settled = sum(run.summary.arms["a"].sizing.replicas == 1 for run in runs)
        calls, minutes = np.array([len(run.arms.run.attempts) for run in runs]), max(run.now_s for run in runs) / 60
        spent = f"{np.median(calls):.0f}", (calls <= 300).sum(), calls.max(), f"{minutes:.1f}"
        row(name, f"{need}/s", f"{settled} of {len(runs)}", *spent)


def searches(queue):
    return [queue.search(seed) for seed in SEEDS]


def searches_of_release(queue):
    """Its own simulation drives it, on these servers."""
    release = Path(os.environ["RELEASE"])
    program = (
        f"import json, runpy; Queue = runpy.run_path({queues.__file__!r})['Queue']\n"
        f"print(json.dumps([{queue!r}.search(seed) for seed in {SEEDS!r}]))"
    )
    return json.loads(subprocess.check_output([release / ".venv/bin/python", "-B", "-c", program], cwd=release))


def score(group, truths, results):
    """`results` has the rate that held, the calls and the seconds, by server and seed."""
    held, calls, seconds = np.nan_to_num(np.array(results, float)).transpose(2, 0, 1)
    errors = held / np.array(truths)[:, None] - 1
    over = int((held > np.array([queue.capacity for queue in group])[:, None]).sum())
    accuracy = (
        f"{(abs(errors) <= 0.1).mean():.0%}",
        f"{np.median(errors):+.1%}",
        f"{errors.min():+.0%} to {errors.max():+.0%}",
    )
    return *accuracy, f"{over} of {held.size}", f"{calls.mean():,.0f}", f"{seconds.mean() / 60:.1f}"


def simulated():
    row("servers", "search", "within 10%", "median error", "range", "over capacity", "mean calls", "mean minutes")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    versions = {"this": searches} | ({"release": searches_of_release} if os.environ.get("RELEASE") else {})
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name, group in GROUPS.items():
            truths = list(pool.map(Queue.true_rate, group))
            for version, search in versions.items():
                row(name, version, *score(group, truths, list(pool.map(search, group))))


def over_sockets(queue, tool=peers.searched, name="jevtime"):
    with peers.serving(queue) as served:
        began = time.perf_counter()
        held = tool(served.url, queue.limit_s)
        seconds = time.perf_counter() - began
    true = queue.true_rate()
    row(name, queue, f"{true:.3g}", f"{held:.3g}", f"{held / true - 1:+.1%}", served.calls, f"{seconds:.0f}")


def llama_server(limit_s=4):
    """It has no known truth, so the rate that held, and a third more, are each run again."""
    port, cases = free_port(), Path("short.jsonl").resolve()
    cases.write_text("".join(json.dumps({"state": f"Delete file {n}?"}) + "\n" for n in range(100)))
    start = ["llama-server", "-m", str(MODEL), "--host", "127.0.0.1", "--port", str(port), "--offline", "-t", "1"]
    arm = f"""
        dialect = "http"
        url = "http://127.0.0.1:{port}/completion"
        start = {json.dumps(start)}
        body.prompt = "{{{{state}}}}"
        body.n_predict = 8
        body.cache_prompt = false
        body.grammar = 'root ::= "allow" | "hold" | "deny"'
        answers.verdict = "content"
        [cases]
        file = {json.dumps(str(cases))}
        [questions.verdict]
        type = "choice"
        criteria = ["allow", "hold", "deny"]
    """
    began = time.perf_counter()
    found = peers.jevtime(arm, limit_s)
    held, seconds = found["slo"]["held"], time.perf_counter() - began
    row("llama-server", f"p95<{limit_s}s", found["slo"], f"{found['assigned']} calls", f"{seconds:.0f} s")
    again = "--rate", f"{held},{held * 4 / 3}", "--duration", "45s", "--arrivals", "poisson"
    for level in peers.jevtime(arm, limit_s, *again)["levels"]:
        row("run again", f"{level['rate']:.3g}/s", f"p95 {level['figures']['p95']} ms", level["verdict"])


def main():
    needs()
    simulated()
    row("tool", "server", "true rate", "found", "error", "calls", "seconds")
    for queue in (BATCHING[0], QUOTAS[0], BESIDE_PEERS):
        over_sockets(queue)
    over_sockets(BESIDE_PEERS, lambda url, limit_s: peers.guidellm(url, limit_s, PEERS_LEVEL_S), "GuideLLM")
    over_sockets(BESIDE_PEERS, lambda url, limit_s: peers.aiperf(url, limit_s, PEERS_LEVEL_S), "AIPerf")
    llama_server()
