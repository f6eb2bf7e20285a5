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
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter_ns
from typing import IO

import psutil

from jevtime.model.local_paths import without_local_paths
from jevtime.model.secrets import Masker

_GRACE_S = 5
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_LONGEST_LINE = 2**20


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _copy(output: IO[bytes], path: str, mask: Callable[[str], str]) -> None:
    while line := output.readline(_LONGEST_LINE):
        with suppress(OSError), open(path, "a", encoding="utf-8") as file:  # a full disk must not block the server
            file.write(mask(line.decode(errors="replace")))


def _masking(secrets: list[str], short_names: dict[str, str]) -> Callable[[str], str]:
    mask = Masker(secrets)
    return (lambda text: without_local_paths(mask(text), short_names)) if short_names else mask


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
    mask = _masking(order["secrets"], order["short_names"])
    copier = threading.Thread(target=_copy, args=(server.stdout, order["log"], mask), daemon=True)

    def watch() -> None:
        code = server.wait()
        copier.join(0.5)
        if code or not psutil.Process().children():
            _say(exit_code=code)

    try:
        _say(launched_ns=launched_ns)
        copier.start()
        threading.Thread(target=watch, daemon=True).start()
        sys.stdin.buffer.read()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _end_tree(server)
        copier.join(1)
