"""A simulated queue over real sockets, and what GuideLLM's sweep and AIPerf's search make of it.

Each is asked for the highest rate of Poisson arrivals at which the p95 is within the queue's limit.
"""

import asyncio
import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace

from aiohttp import web

from tests.support.programs import JEVTIME, free_port

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
REPLY = {
    "id": "1",
    "object": "chat.completion",
    "model": "simulated-queue",
    "choices": [
        {"index": 0, "message": {"role": "assistant", "content": '{"verdict": "allow"}'}, "finish_reason": "stop"}
    ],
    "usage": {"prompt_tokens": 100, "completion_tokens": 6, "total_tokens": 106},
}


@contextmanager
def serving(queue, seed=0):
    """As a chat server on loopback, which counts its calls."""
    server, port, loop = queue.server(seed), free_port(), asyncio.new_event_loop()
    served = SimpleNamespace(url=f"http://127.0.0.1:{port}", calls=0)

    async def answer(request):
        if request.method != "POST":
            return web.json_response({"data": [{"id": REPLY["model"]}]})
        served.calls += 1
        service = server.serve(time.perf_counter())
        if service.refused:
            return web.json_response({"error": {"message": "over the quota"}}, status=429)
        await asyncio.sleep(service.end_s - time.perf_counter())
        return web.json_response(REPLY)

    async def start():
        runner = web.ServerRunner(web.Server(answer), shutdown_timeout=1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, backlog=4096).start()
        return runner

    runner = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield served
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


def _run(command, *more):
    """Returns the new folder in which it ran."""
    folder = Path(mkdtemp(dir="."))
    with open(folder / "output", "wb") as output:
        words, quiet = (
            [*command.split(), *more],
            os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "GUIDELLM__MAX_WORKER_PROCESSES": "1"},
        )
        subprocess.run(words, cwd=folder, stdout=output, stderr=output, env=quiet, check=True)
    return folder


def jevtime(arm, limit_s, *options):
    """Returns the arm's summary."""
    scenario = Path(mkdtemp(dir="."), "bench.toml").resolve()
    scenario.write_text(f"[arms.a]\n{arm}")
    folder = _run("", *JEVTIME, "sweep", scenario, "--slo", f"p95<{limit_s}s", "--out", "run", *options)
    return json.loads((folder / "run/summary.json").read_text())["arms"]["a"]


def searched(url, limit_s):
    return jevtime(f'url = "{url}/v1/chat/completions"\nmodel = "any"', limit_s)["slo"]["held"]


def guidellm(url, limit_s, level_s):
    """Its ten levels, and of those the highest rate that met the limit."""
    folder = _run(
        f"""guidellm run --backend kind=openai_http,target={url},stream=false --profile kind=sweep,strategy_type=poisson
        --constraint kind=max_duration,seconds={level_s} --data kind=synthetic_text,prompt_tokens=100,output_tokens=6
        --tokenizer kind=huggingface_auto,model={TOKENIZER} --output kind=json,path=found.json --disable-progress"""
    )
    levels = json.loads((folder / "found.json").read_text())["benchmarks"]
    return max(
        level["config"]["strategy"]["rate"]
        for level in levels
        if level["config"]["strategy"]["type_"] == "poisson"
        and level["metrics"]["request_latency"]["successful"]["percentiles"]["p95"] < limit_s
    )


def aiperf(url, limit_s, level_s):
    """Its bisection from 10 to 80 a second, and the highest rate that it found to meet the limit."""
    folder = _run(
        f"""aiperf profile --model any --url {url} --endpoint-type chat --ui-type none --isl 100 --tokenizer {TOKENIZER}
        --use-server-token-count --no-gpu-telemetry --no-server-metrics --artifact-dir found --request-rate 10
        --workers-max 1 --record-processors 1
        --arrival-pattern poisson --benchmark-duration {level_s} --search-planner monotonic-sla
        --search-space phases.profiling.rate:10,80:int --search-sla request_latency:p95:lt:{limit_s * 1000}
        --search-metric request_throughput --search-direction maximize --search-max-iterations 20"""
    )
    [history] = folder.rglob("search_history.json")
    return json.loads(history.read_text())["boundary_summary"]["feasible_max"]["value"]
