"""The process between jevtime and a server that it starts.

It copies the server's output into the run, masked, and ends the server's whole process tree when its own
standard input closes. The kernel closes that pipe however jevtime dies, so this holds for kill -9 too.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from time import perf_counter_ns

import msgspec
import psutil

from jevtime.runner.censor import Censor, Withheld
from jevtime.runner.coordinator.server_log import ServerLog

_GRACE_S = 5
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _say(**news: object) -> None:
    with suppress(OSError):
        os.write(sys.stdout.fileno(), json.dumps(news).encode() + b"\n")


def _end_tree(server: subprocess.Popen[bytes]) -> None:
    for end in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
        tree = psutil.Process().children(recursive=True)
        for process in tree:
            with suppress(psutil.Error):
                end(process)
        psutil.wait_procs(tree, _GRACE_S)
    if hasattr(os, "killpg"):  # orphans, where there is no subreaper
        with suppress(OSError):
            os.killpg(server.pid, signal.SIGKILL)


def main() -> None:
    if not (line := sys.stdin.buffer.readline()):
        return
    order = json.loads(line)
    linux = sys.platform == "linux"
    if linux:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # a server that daemonises stays in this tree
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    launched_ns = perf_counter_ns()
    try:
        server = subprocess.Popen(
            order["command"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            pass_fds=order["inherited"],
            preexec_fn=(lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)) if linux else None,
        )
    except (OSError, ValueError) as error:
        _say(error=str(error))
        return
    for descriptor in order["inherited"]:
        os.close(descriptor)
    log = ServerLog(Path(order["log"]), Censor(msgspec.convert(order["withheld"], Withheld)))
    copier = threading.Thread(target=log.read_from, args=(server.stdout,), daemon=True)

    def watch() -> None:
        code = server.wait()
        copier.join(0.5)
        log.write(is_last=not copier.is_alive())
        if code or not psutil.Process().children():
            _say(exit_code=code)

    try:
        _say(launched_ns=launched_ns)
        copier.start()
        threading.Thread(target=log.write_forever, daemon=True).start()
        threading.Thread(target=watch, daemon=True).start()
        sys.stdin.buffer.read()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _end_tree(server)
        copier.join(1)
        log.close()
