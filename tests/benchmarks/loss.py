"""Each interval of a whole run over reflink, against the time that the link knows it took."""

import json
import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import jevtime
from tests.benchmarks.harness import row
from tests.support.fake import CHUNKED, FakeJudge, chunk, completion, http, server_context
from tests.support.programs import JEVTIME, stall_until_done

ROOT = Path(__file__).parents[2]
LINK = ["unshare", "-rn", sys.executable, str(Path(__file__).with_name("reflink.py"))]
SERVER, SERVER_AS_REACHED = "10.9.0.1", "10.9.0.2"
TOLERANCE_MS = 0.3


class Trial(NamedTuple):
    loss: float
    reply_bytes: int  # beyond those of a bare verdict
    in_flight: int = 1
    cases: int = 150
    rtt_ms: float = 40
    tls: bool = False
    stream: bool = False
    stamps: str = "kernel"
    stalled: bool = False  # the worker is frozen for 50 ms in every 100


class Timing(NamedTuple):
    """Milliseconds, for one interval or first token."""

    measured: float
    true: float
    slack: float

    @property
    def error(self):
        return self.measured - self.true


def link_is_allowed():
    try:
        return subprocess.run([*LINK, "true"], capture_output=True).returncode == 0
    except OSError:
        return False


def event(delta, finish=None):
    document = {"choices": [{"delta": delta, "finish_reason": finish}]}
    return chunk(b"data: %b\n\n" % json.dumps(document).encode())


def reply_to(request, trial):
    """Its id tells the client's port, a moment within the exchange, and the bytes up to the end of the first token."""
    identity = f"{request.socket.getpeername()[1]} {time.time_ns()}"
    if not trial.stream:
        return http(completion() | {"padding": "x" * trial.reply_bytes}, X_Request_Id=f"{identity} 0")
    padding = chunk(b": %b\n\n" % (b"x" * (trial.reply_bytes // 2)))
    head = CHUNKED.replace(b"\r\n\r\n", b"\r\nX-Request-Id: %b @@@@@@\r\n\r\n" % identity.encode())
    opening = head + padding + event({"content": '{"verdict": '})
    token_bytes = len(opening) - len(b"\r\n")
    request.socket.sendall(opening.replace(b"@@@@@@", b"%06d" % token_bytes))
    time.sleep(0.002)
    return padding + event({"content": '"allow"}'}, "stop") + chunk(b"data: [DONE]\n\n") + chunk(b"")


def run_inside_link(trial):
    tls = server_context(SERVER_AS_REACHED) if trial.tls else None
    server = FakeJudge(lambda request: reply_to(request, trial), host=SERVER, tls=tls)
    url = server.base.replace(SERVER, SERVER_AS_REACHED) + "/v1/chat/completions"
    arm = {"url": url, "model": "m-1", "stream": trial.stream, "proxy": ""} | ({"ca": "ca.pem"} if tls else {})
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in arm.items())
    Path("link.toml").write_text(f"[load]\nwarmup = 0\n[arms.a]\n{keys}")
    options = ["--out=run", f"--limit={trial.cases}", f"--concurrency={trial.in_flight}"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*JEVTIME, "run", "link.toml", *options], **quiet) as process:
        if trial.stalled:
            stall_until_done(process)


def timings(trial):
    """The intervals, and the first tokens of streams."""
    with TemporaryDirectory() as folder:
        link = [*LINK, f"--rtt-ms={trial.rtt_ms}", f"--loss={trial.loss}", "--truth=truth.json"]
        inside = [sys.executable, "-m", "tests.benchmarks.loss", json.dumps(trial)]
        search_path = os.pathsep.join([str(Path(jevtime.__file__).parents[1]), str(ROOT)])
        environment = os.environ | {"PYTHONPATH": search_path, "JEVTIME_STAMPS": trial.stamps}
        subprocess.run([*link, "--", *inside], cwd=folder, env=environment, check=True)
        truth = json.loads(Path(folder, "truth.json").read_text())
        attempts = list(jevtime.open_run(Path(folder, "run")).attempts())
    assert [attempt["outcome"] for attempt in attempts] == ["compliant"] * trial.cases
    intervals, first_tokens, used_ports = [], [], set()
    for attempt in attempts:
        port, during_ns, token_bytes = attempt["request_id"].split()
        is_first = port not in used_ports
        used_ports.add(port)
        if trial.tls and is_first:  # the link cannot tell it from the end of the handshake
            continue
        exchange = [each for each in truth[port] if each["start_ns"] <= int(during_ns)][-1]
        readable = [(size, (moment_ns - exchange["start_ns"]) / 1e6) for size, moment_ns in exchange["readable"]]
        intervals.append(Timing(attempt["interval_ms"], true=readable[-1][1], slack=(attempt["slack_ns"] or 0) / 1e6))
        if trial.stream:
            true_ms = next(ms for size, ms in readable if size >= int(token_bytes))
            slack_ms = (attempt["token_slack_ns"] or 0) / 1e6
            first_tokens.append(Timing(attempt["first_token_ns"] / 1e6, true=true_ms, slack=slack_ms))
    return intervals, first_tokens


def report(name, trial, measured):
    errors = np.array([timing.error for timing in measured])
    past_slack = max(timing.error - timing.slack for timing in measured)
    figures = (errors.min(), np.median(abs(errors)), np.percentile(abs(errors), 99), past_slack)
    true_p95 = np.percentile([timing.true for timing in measured], 95)
    too_short = f"{(errors < -TOLERANCE_MS).sum()} of {len(errors)}"
    row(name, f"{trial.loss:.0%}", trial.in_flight, f"{true_p95:.0f}", too_short, *(f"{ms:.3f}" for ms in figures))


def main():
    if not link_is_allowed():
        print("skipped: this needs `unshare -rn`, `ip` and /dev/net/tun")
        return
    errors = ("least error", "median error", "p99 error", "most past the slack")
    row("reply", "loss", "in flight", "true p95", "too short", *errors)
    for (name, size), loss, in_flight in product((("small", 0), ("50 kB", 50_000)), (0, 0.03), (1, 8)):
        trial = Trial(loss=loss, reply_bytes=size, in_flight=in_flight)
        report(name, trial, timings(trial)[0])
    trial = Trial(loss=0.03, reply_bytes=14_000, stream=True)
    intervals, first_tokens = timings(trial)
    report("14 kB stream", trial, intervals)
    report("its first token", trial, first_tokens)
    trial = Trial(loss=0.03, reply_bytes=50_000, in_flight=8, stalled=True)
    report("50 kB, worker frozen half of the time", trial, timings(trial)[0])
    for loss, stamps in product((0, 0.03), ("kernel", "read")):
        trial = Trial(loss=loss, reply_bytes=7_000, tls=True, stamps=stamps)
        report(f"7 kB over TLS, {stamps} stamps", trial, timings(trial)[0])


if __name__ == "__main__":
    run_inside_link(Trial(*json.loads(sys.argv[1])))
