"""First-token error under load: refjudge streams 300 tokens, the first after 50 ms and then 100 a second."""

import json
import shutil
from pathlib import Path

import numpy as np

from tests.benchmarks.harness import aiperf, case_tables, jevtime, refjudge, row

HOLD_US, TOKENS, GAP_US, SECONDS = 50_000, 300, 10_000, 12
STREAMS = (64, 256, 1024, 2048, 4096)
CASES = 20_000  # none is sent twice, so the log keeps every reply
PATH = "/v1/chat/completions"


def ours(judge, streams):
    """Each first token against the true time that refjudge gives for it, and the reported figures against theirs."""
    options = ("--concurrency", streams, "--duration", SECONDS)
    cases = case_tables(f"Case {number}. " + "word " * 160 for number in range(CASES))
    run, _ = jevtime(judge.url + PATH, *options, arm=f"stream = true\n{judge.arm}", tables=cases)
    attempts = list(run.attempts())
    measured = np.array([each["first_token_ns"] for each in attempts]) / 1e6
    slack = np.array([each["token_slack_ns"] or 0 for each in attempts]) / 1e6
    true = np.array([int(each["request_id"]) for each in attempts]) / 1e6
    true_ends = np.array([each["server_ms"] for each in attempts])
    figures = run.summary()["arms"]["ref"]
    reported = figures["latency_ms"]["first_token"]
    shutil.rmtree(run.path)
    return [
        *(f"{error:.3f}" for error in np.percentile(abs(measured - true), [50, 99])),
        f"{reported['median'] - np.median(true):.3f}",
        f"{reported['p99'] - np.percentile(true, 99):.3f}",
        f"{(measured - slack - true > 1).sum()} of {len(true):,}",
        f"{figures['streams']['tokens_per_s_each']:.1f}",
        f"{(TOKENS - 1) * 1000 / np.median(true_ends - true):.1f}",
        f"{figures['client']['cpu_share']:.0%}",
    ]


def theirs(judge, streams):
    judge.stats()
    aiperf(judge.url, streams, SECONDS, "--streaming")
    true = judge.stats()
    reported = json.loads(Path("aiperf/profile_export_aiperf.json").read_text())["time_to_first_token"]
    return [f"{reported[figure] - true[f'first_{figure}_ms']:.1f}" for figure in ("p50", "p99")]


def main():
    errors = ("median error", "p99 error", "median off by", "p99 off by", "1 ms past the slack")
    row("streams", *errors, "tokens/s", "the server's", "CPU", "AIPerf's median off by", "AIPerf's p99 off by")
    for tls in (False, True):
        for streams in STREAMS:
            with refjudge(HOLD_US, tokens=TOKENS, gap_us=GAP_US, tls=tls) as judge:
                our_errors = ours(judge, streams)
                their_errors = theirs(judge, streams) if streams <= 256 and not tls else ("", "")
            row(f"{streams:,}" + (" over TLS" if tls else ""), *our_errors, *their_errors)
