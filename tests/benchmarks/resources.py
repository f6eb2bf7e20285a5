"""CPU time and peak memory against what is known, and what sampling them does to the timing."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

import jevtime
from jevtime.analysis.figures.comparison import conclude, difference
from jevtime.analysis.figures.sides import Sides
from jevtime.analysis.figures.table import FIGURES
from jevtime.runner.coordinator.coordinator import Coordinator
from tests.benchmarks.harness import row
from tests.support.programs import free_port, is_listening, wait_for

TOOLS = Path(__file__).parents[2] / ".tools"
LLAMA_CASES = 12
SECONDS = 20
SOURCE = """
import os, subprocess, sys, time

def burn(ms):
    end = time.thread_time() + ms / 1000
    while time.thread_time() < end:
        pass

held = b"x" * ({held_mb} * 10**6)
ready, tell = os.pipe()
for _ in range({workers}):
    if not os.fork():
        own = b"y" * 100_000_000
        os.write(tell, b".")
        time.sleep(3600)
    os.read(ready, 1)

def judge(state):
    {call}
    return "allow"
"""
CHILD = "import time\nheld = b'x' * 400_000_000\ndel held\nwhile time.process_time() < 1: pass"
# Each has its source's settings, the calls in flight, and its known CPU ms and MB beyond a bare interpreter's.
KNOWN = {
    "burns 20 ms and sleeps 20 ms": (400, 0, "burn(20); time.sleep(0.02)", 1, 20, 400),
    "the same, 8 in flight": (400, 0, "burn(20); time.sleep(0.02)", 8, 20, 400),
    "three forked workers share 400 MB": (400, 3, "burn(20)", 1, 20, 700),
    "starts a child for each call": (0, 0, f"subprocess.run([sys.executable, '-Sc', {CHILD!r}])", 1, 1000, 400),
}
TIMED = {
    "one process, sleeps 2 ms": (0, 0, "time.sleep(0.002)"),
    "four processes of 1 GB, maps 1 MB and burns 2 ms": (
        1000,
        3,
        "__import__('mmap').mmap(-1, 10**6).close(); burn(2)",
    ),
}
_numbers = count()


def run_function(held_mb, workers, call, arms=("it",), **load):
    number = next(_numbers)
    Path(f"judge{number}.py").write_text(SOURCE.format(held_mb=held_mb, workers=workers, call=call))
    return jevtime.run({"arms": {arm: {"python": f"judge{number}.py:judge"} for arm in arms}}, f"run-{number}", **load)


def compare(name, run, cpu_ms, memory_mb):
    found = run.summary()["arms"]["it"]["resources"]
    cells = []
    for value, truth in ((found["cpu_ms_per_case"], cpu_ms), (found["peak_memory_mb"], memory_mb)):
        cells += [f"{truth:,.1f}", f"{value:,.1f}", f"{value / truth - 1:+.1%}"]
    row(name, *cells)


def known_functions():
    pages = subprocess.check_output([sys.executable, "-c", "print(open('/proc/self/statm').read())"]).split()[1]
    bare_mb = int(pages) * os.sysconf("SC_PAGE_SIZE") / 1e6
    for name, (held_mb, workers, call, in_flight, cpu_ms, memory_mb) in KNOWN.items():
        run = run_function(held_mb, workers, call, concurrency=in_flight, limit=5 if cpu_ms > 100 else 60)
        compare(name, run, cpu_ms, memory_mb + bare_mb)


def watch_ticks(port, readings, is_over):
    """Adds the time of day and the user and system time in /proc/PID/stat of the llama-server on that port."""
    server = None
    while not is_over.wait(0.02):
        with suppress(psutil.Error, StopIteration):
            server = server or next(
                each for each in psutil.Process().children(recursive=True) if str(port) in each.cmdline()
            )
            readings.append((time.time(), sum(server.cpu_times()[:2])))


def llama_server(program, model, in_flight):
    """The CPU is watched in the same run. jevtime resets the kernel's peak, so that is from a second server."""
    port = free_port()
    start = [str(program), "-m", str(model), "--host", "127.0.0.1", "--port", str(port), "--offline", "-t", "1"]
    arm = {"dialect": "chat", "url": f"http://127.0.0.1:{port}", "model": "smollm2", "max_tokens": 16}
    load = {"limit": LLAMA_CASES, "concurrency": in_flight}
    readings, is_over = [], threading.Event()
    threading.Thread(target=watch_ticks, args=(port, readings, is_over), daemon=True).start()
    run = jevtime.run({"arms": {"it": arm | {"start": start}}}, f"llama-{in_flight}", **load)
    is_over.set()
    starts_s, lengths_s = np.array([(each["start_unix_s"], each["interval_ms"] / 1000) for each in run.attempts()]).T
    before_s, after_s = np.interp([starts_s.min(), (starts_s + lengths_s).max()], *np.array(readings).T)

    with subprocess.Popen(start, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stderr if "listening on" in line)
            threading.Thread(target=server.stderr.read, daemon=True).start()
            wait_for(lambda: is_listening(port))
            jevtime.run({"arms": {"it": arm}}, f"llama-alone-{in_flight}", **load)
            peak_kib = int(Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
        finally:
            server.kill()
    compare(
        f"llama-server, {in_flight} in flight", run, (after_s - before_s) * 1000 / LLAMA_CASES, peak_kib * 1024 / 1e6
    )


def disturbance():
    """Two copies of a function take turns in one run, and only one has a meter. The intervals are jevtime's own."""
    keep_meter = Coordinator._keep_meter

    def keep_one(coordinator, name, meter, port):
        keep_meter(coordinator, name, meter, port) if name == "it" else meter.close()

    row("function", "figure", "without the meter, ms", "with it", "change", "95% interval")
    for name, settings in TIMED.items():
        with patch.object(Coordinator, "_keep_meter", keep_one):
            run = run_function(*settings, arms=("without", "it"), duration=SECONDS)
        sides = Sides([run.arms.named("without")], run.arms.named("it"))
        for figure in ("median", "mean", "p99"):
            found = conclude(difference(FIGURES[figure], sides), alpha=0.05)
            interval = "{:+.1%} to {:+.1%}".format(*np.array(found.ci) - 1)
            row(name, figure, f"{found.a:.3f}", f"{found.b:.3f}", f"{found.change - 1:+.1%}", interval)


def main():
    row("judge", "true CPU ms", "found", "error", "true peak MB", "found", "error")
    known_functions()
    program, model = TOOLS / "llama/bin/llama-server", TOOLS / "smollm2-135m-q8_0.gguf"
    if program.exists() and model.exists():
        for in_flight in (1, 4):
            llama_server(program, model, in_flight)
    else:
        print("llama-server is left out: `make test-real` installs it.")
    print()
    disturbance()
