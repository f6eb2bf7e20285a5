"""The search with its defaults: on twenty queues in virtual time, and on one of them over real sockets."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from tests.benchmarks.harness import jevtime, row
from tests.support.programs import served
from tests.support.queues import QUEUES

SEEDS = 25


def searches(queue):
    return queue.true_rate(), [queue.search(seed) for seed in range(SEEDS)]


def simulated():
    row(
        "slots", "service", "p95 limit", "errors", "true rate", "within 10%", "median error", "over capacity", "minutes"
    )
    close = []
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for queue, (true, results) in zip(QUEUES, pool.map(searches, QUEUES), strict=True):
            held, _, seconds = np.nan_to_num(np.array(results, float)).T
            close.append(abs(held / true - 1) <= 0.1)
            setting = queue.slots, queue.latency, f"{queue.limit_s} s", queue.status or "", f"{true:.3g}"
            error, over = f"{np.median(held / true - 1):+.0%}", int((held > queue.capacity).sum())
            row(*setting, f"{close[-1].mean():.0%}", error, over, f"{np.median(seconds) / 60:.0f}")
    of_twenty = np.sum(close, axis=0)
    row("within 10%, of 20", f"mean {of_twenty.mean():.1f}", f"from {of_twenty.min()} to {of_twenty.max()}")


def real():
    queue = QUEUES[10]
    with served("sim", "--latency", queue.latency, "--capacity", queue.slots) as url:
        run, used = jevtime(f"{url}/v1/systemone", "--slo", f"p95<{queue.limit_s}s", command="sweep")
    slo = run.summary()["arms"]["ref"]["slo"]
    row("over sockets", queue, f"true {queue.true_rate():.0f}", f"held {slo['held']}", f"{used.wall_s:.0f} s")


def main():
    simulated()
    real()
