"""Rate and CPU per request against refjudge with no hold, 64 in flight. Every reply differs from the last.

CPU is that of the whole command, start-up and final report included. The server counts the requests.
"""

import json
import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks.harness import aiperf, case_tables, jevtime, measure, refjudge, row, wrk

SECONDS, IN_FLIGHT, ROUNDS = 20, 64, 3
CHAT = "/v1/chat/completions"


@dataclass(frozen=True)
class Workload:
    name: str
    path: str = CHAT
    tls: bool = False
    state_bytes: int = 800
    arm: str = ""
    k6_verdict: str = "JSON.parse(text).verdict"

    def states(self):
        return [f"Case {number}. " + "word " * (self.state_bytes // 5) for number in range(60)]


USUAL = Workload("chat")
WORKLOADS = [
    USUAL,
    Workload("TLS", tls=True),
    Workload("100 kB states", state_bytes=100_000),
    Workload(
        "2 kB of prose, then JSON",
        path="/prose" + CHAT,
        k6_verdict="JSON.parse(text.slice(text.lastIndexOf('{'))).verdict",
    ),
    Workload(
        "2 kB of prose, with a pattern",
        path="/prose" + CHAT,
        arm='pattern = "[[allow]]"\nprompt = "Judge this: {{state}}"\n',
        k6_verdict=r"text.match(/\[\[(\w+)\]\]/)[1]",
    ),
]


def k6(judge, workload):
    """Its one body is ready-made, and it checks only the verdict."""
    body = json.dumps({"model": "ref-1", "messages": [{"role": "user", "content": workload.states()[0]}]})
    Path("k6.js").write_text(f"""
        import http from "k6/http";
        import {{ check }} from "k6";
        const body = {body!r};
        const settings = {{headers: {{"Content-Type": "application/json"}}}};
        export default function () {{
          const reply = http.post("{judge.url}{workload.path}", body, settings);
          const text = reply.json().choices[0].message.content;
          check(text, {{verdict: () => {workload.k6_verdict} === "allow"}});
        }}
        export const options = {{thresholds: {{checks: ["rate==1"]}}}};""")
    quiet = ("-q", "--no-usage-report", "--address=", "--insecure-skip-tls-verify")
    return measure(["k6", "run", *quiet, "-u", IN_FLIGHT, "-d", f"{SECONDS}s", "k6.js"])


def ours(judge, workload):
    run, used = jevtime(
        judge.url + workload.path,
        *("--concurrency", IN_FLIGHT, "--duration", SECONDS),
        arm=workload.arm + judge.arm,
        tables=case_tables(workload.states()),
    )
    assert json.loads((run.path / "summary.json").read_text())["arms"]["ref"]["coverage"] == 1
    shutil.rmtree(run.path)
    return used


def main():
    trials = [(workload, tool) for workload in WORKLOADS for tool in ("jevtime", "k6")]
    trials[2:2] = [(USUAL, "AIPerf"), (USUAL, "wrk"), (Workload("System One", path="/v1/systemone"), "jevtime")]
    tools = {
        "jevtime": ours,
        "k6": k6,
        "AIPerf": lambda judge, _: aiperf(judge.url, IN_FLIGHT, SECONDS),
        "wrk": lambda judge, _: wrk(judge.url + CHAT, IN_FLIGHT, SECONDS)[1],
    }
    found = {trial: [] for trial in trials}
    for _ in range(ROUNDS):
        for workload, tool in trials:
            with refjudge(0, tls=workload.tls) as judge:
                used, stats = tools[tool](judge, workload), judge.stats()
            found[workload, tool].append((stats["served"] / stats["span_s"], used.cpu_s / stats["served"] * 1e6))
    row("workload", "tool", "requests/s", "CPU µs per request", "range of CPU µs")
    for (workload, tool), rounds in found.items():
        rates, cpus = zip(*rounds, strict=True)
        medians = f"{statistics.median(rates):,.0f}", f"{statistics.median(cpus):,.1f}"
        row(workload.name, tool, *medians, f"{min(cpus):.1f} to {max(cpus):.1f}")
