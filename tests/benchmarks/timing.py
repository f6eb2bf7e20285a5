"""Each interval against the true hold that refjudge reports for that request."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tests.benchmarks.harness import jevtime, refjudge, row, wrk
from tests.support.programs import nginx_tls, stall_until_done

HOLD_US, JITTER_US, SECONDS = 20_000, 10_000, 8


def errors(run):
    """Median and p99 of the absolute error, and the error of the reported median, in milliseconds."""
    intervals, holds = np.array([(a["interval_ms"], a["server_ms"]) for a in run.attempts()]).T
    reported = run.summary()["arms"]["ref"]["latency_ms"]["compliant"]["median"]
    return [f"{value:.4f}" for value in (*np.percentile(abs(intervals - holds), [50, 99]), reported - np.median(holds))]


def closed(url, in_flight, **options):
    return jevtime(f"{url}/v1/systemone", "--concurrency", in_flight, "--duration", SECONDS, **options)[0]


def main():
    row("load", "jitter ms", "median error", "p99 error", "reported median off by", "wrk's median off by")
    for jitter in (0, JITTER_US):
        for in_flight in (1, 64, 256, 1024):
            with refjudge(HOLD_US, jitter) as judge:
                ours = errors(closed(judge.url, in_flight))
                judge.stats()
                theirs = wrk(f"{judge.url}/v1/systemone", in_flight, SECONDS)[0] - judge.stats()["hold_p50_ms"]
            row(f"{in_flight} in flight", jitter // 1000, *ours, f"{theirs:.4f}")
    with refjudge(HOLD_US, JITTER_US) as judge, ExitStack() as stack:
        spin = f"import time\nend = time.time() + {3 * SECONDS}\nwhile time.time() < end: pass"
        for _ in range(2):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", spin])).kill)
        for in_flight in (64, 256):
            row(f"{in_flight} in flight, both cores busy", JITTER_US // 1000, *errors(closed(judge.url, in_flight)), "")
    for arrivals in ("constant", "poisson"):
        with refjudge(HOLD_US, JITTER_US) as judge:
            options = ("--rate", 5000, "--arrivals", arrivals, "--duration", SECONDS)
            run = jevtime(f"{judge.url}/v1/systemone", *options)[0]
        arm = run.summary()["arms"]["ref"]
        pace = f"achieved {arm['throughput']['achieved_rate']:.1f}/s, {arm['client']['late_p99_ms']:.3f} ms late at p99"
        row(f"5,000/s, {arrivals}", JITTER_US // 1000, *errors(run), pace)
    with refjudge(HOLD_US) as judge, nginx_tls(Path.cwd(), judge.port) as url:
        for name, meanwhile in (("free", None), ("stalled 50 ms in every 100", stall_until_done)):
            row(
                f"TLS through nginx, 8 in flight, {name}",
                0,
                *errors(closed(url, 8, arm='ca = "ca.pem"', meanwhile=meanwhile)),
                "",
            )
