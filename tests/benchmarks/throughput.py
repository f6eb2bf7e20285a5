"""Rate and CPU per request against refjudge with no hold, 64 in flight, in the chat dialect that all the tools speak.

CPU is that of the whole command, start-up and final report included. The server counts the requests.
"""

import statistics
from pathlib import Path

from tests.benchmarks.harness import CHAT_BODY, jevtime, measure, refjudge, row, wrk

SECONDS, IN_FLIGHT, ROUNDS = 20, 64, 3
PATH = "/v1/chat/completions"


def k6(url):
    Path("k6.js").write_text(f"""
        import http from "k6/http";
        import {{ check }} from "k6";
        export default function () {{
          const reply = http.post("{url}{PATH}", {CHAT_BODY!r}, {{headers: {{"Content-Type": "application/json"}}}});
          check(reply, {{verdict: (r) => JSON.parse(r.json().choices[0].message.content).verdict === "allow"}});
        }}""")
    return measure(
        ["k6", "run", "-q", "--no-usage-report", "--address=", "-u", IN_FLIGHT, "-d", f"{SECONDS}s", "k6.js"]
    )


def aiperf(url):
    options = f"""--model ref-1 --url {url} --endpoint-type chat --concurrency {IN_FLIGHT} --ui-type none --isl 160
        --benchmark-duration {SECONDS} --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --use-server-token-count
        --no-gpu-telemetry --no-server-metrics"""
    return measure(["aiperf", "profile", *options.split()])


def ours(path):
    return lambda url: jevtime(url + path, "--concurrency", IN_FLIGHT, "--duration", SECONDS)[1]


def main():
    tools = {
        "jevtime, chat": ours(PATH),
        "jevtime, System One": ours("/v1/systemone"),
        "k6": k6,
        "AIPerf": aiperf,
        "wrk (checks nothing)": lambda url: wrk(url + PATH, IN_FLIGHT, SECONDS)[1],
    }
    found = {name: [] for name in tools}
    for _ in range(ROUNDS):
        for name, tool in tools.items():
            with refjudge(0) as judge:
                used, stats = tool(judge.url), judge.stats()
            found[name].append((stats["served"] / stats["span_s"], used.cpu_s / stats["served"] * 1e6))
    row("tool", "requests/s", "CPU µs per request", "range of CPU µs")
    for name, rounds in found.items():
        rates, cpus = zip(*rounds, strict=True)
        row(
            name,
            f"{statistics.median(rates):,.0f}",
            f"{statistics.median(cpus):,.1f}",
            f"{min(cpus):.1f} to {max(cpus):.1f}",
        )
