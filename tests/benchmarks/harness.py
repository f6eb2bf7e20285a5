import json
import os
import pty
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

from jevtime import open_run
from tests.support.programs import JEVTIME, free_port, listening, write_certificates

CHAT_BODY = json.dumps({"model": "ref-1", "messages": [{"role": "user", "content": "word " * 160}]})
_numbers = count()


@contextmanager
def refjudge(hold_us, jitter_us=0, tokens=0, gap_us=0, tls=False):
    if not Path("refjudge").exists():
        source = Path(__file__).with_name("refjudge.c")
        subprocess.run(["cc", "-O2", "-o", "refjudge", source, "-lssl", "-lcrypto"], check=True)
    port, trust = free_port(), None
    command = ["./refjudge", port, hold_us, jitter_us, 600, tokens, gap_us]
    if tls:
        write_certificates(Path.cwd())
        command.append("server.pem")
        trust = ssl.create_default_context(cafile="ca.pem")
    url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))
    with listening(command, port):
        yield SimpleNamespace(
            url=url,
            port=port,
            arm='ca = "ca.pem"\n' if tls else "",
            stats=lambda: json.load(opener.open(f"{url}/stats")),
        )


def measure(command, meanwhile=None, terminal=False):
    """Wall time, and the CPU time and peak memory of the command with its children."""
    leader, follower = pty.openpty()
    threading.Thread(target=_discard, args=(leader,), daemon=True).start()
    with open("stdout", "wb") as stdout:
        began = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=stdout,
            stderr=follower if terminal else subprocess.DEVNULL,
            env=os.environ | {"TERM": "xterm"},
        )
        os.close(follower)
        if meanwhile:
            meanwhile(process)
            assert process.wait() == 0, command
            return None
        _, status, usage = os.wait4(process.pid, 0)
        wall_s, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    return SimpleNamespace(wall_s=wall_s, cpu_s=usage.ru_utime + usage.ru_stime, megabytes=usage.ru_maxrss / 1024)


def _discard(descriptor):
    with suppress(OSError):
        while os.read(descriptor, 65536):
            pass
    os.close(descriptor)


def jevtime(url, *options, arm="", load="", tables="", command="run", meanwhile=None):
    """A run on a terminal, so with the live view, validation and the log all on."""
    out = f"run-{next(_numbers)}"
    Path("bench.toml").write_text(f'{tables}\n[load]\n{load}\n[arms.ref]\nurl = "{url}"\n{arm}')
    used = measure([*JEVTIME, command, "bench.toml", "--out", out, *options], meanwhile, terminal=True)
    return open_run(out), used


def case_tables(states):
    """Writes a case file, and gives the scenario's tables for it."""
    Path("cases.jsonl").write_text("".join(json.dumps({"state": state}) + "\n" for state in states))
    return '[cases]\nfile = "cases.jsonl"\n[questions.verdict]\ntype = "choice"\ncriteria = ["allow", "hold", "deny"]'


def wrk(url, in_flight, seconds):
    """Its median in milliseconds, and what it used."""
    Path("post.lua").write_text(
        f'wrk.method = "POST"; wrk.body = [==[{CHAT_BODY}]==]\n'
        'function done(_, latency) print("median", latency:percentile(50)) end'
    )
    used = measure(["wrk", "-t1", f"-c{in_flight}", f"-d{seconds}s", "-s", "post.lua", url])
    return float(Path("stdout").read_text().split()[-1]) / 1000, used


def aiperf(url, in_flight, seconds, *more):
    """What it used. Its figures are in aiperf/."""
    options = f"""--model ref-1 --url {url} --endpoint-type chat --concurrency {in_flight} --ui-type none --isl 160
        --benchmark-duration {seconds} --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --use-server-token-count
        --no-gpu-telemetry --no-server-metrics --artifact-dir aiperf"""
    return measure(["aiperf", "profile", *options.split(), *more])


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
