"""The demo's scenario: three simulated judges, each of which is best at one thing."""

import random
import socket
from contextlib import suppress
from typing import Any

from jevtime.api.measure import make_plan
from jevtime.model.errors import RunError
from jevtime.runner.rules.plan import Plan

_CASES = 100
# A simulated judge's answers follow from its name and the case, so the accuracies are the same in every run.
_JUDGES = {
    "hosted": "--latency lognormal:12ms:0.25 --accuracy 0.82",
    "local": "--latency lognormal:24ms:0.05 --accuracy 0.72 --capacity 1",
    "generative": "--latency lognormal:48ms:0.3 --accuracy 0.995 --fault truncated=0.02",
}
_KEYS: dict[str, dict[str, Any]] = {
    "hosted": {"dialect": "systemone", "price": {"input": 0.042}},
    "local": {"dialect": "systemone", "price": {"hour": 0.5}},
    "generative": {"dialect": "chat", "max_tokens": 640, "price": {"input": 0.6, "output": 2.2}},
}
# Below the ports that systems hand out. One of those could go to any program's connection before the server is up.
_PORTS = range(20_000, 32_000)


def demo_plan() -> Plan:
    arms = {}
    for (name, options), port in zip(_JUDGES.items(), _free_ports(len(_JUDGES)), strict=True):
        start = ["jevtime", "serve", "sim", "--name", name, *options.split(), "--port", str(port)]
        arms[name] = {"url": f"http://127.0.0.1:{port}", "start": start, **_KEYS[name]}
    # Simulated servers only wait, so they can all be up at once and take turns.
    return make_plan({"arms": arms}, limit=_CASES, load={"order": "interleaved"})


def _free_ports(count: int) -> list[int]:
    free: list[int] = []
    for port in random.SystemRandom().sample(_PORTS, 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            free.append(port)
        if len(free) == count:
            return free
    raise RunError("the demo cannot listen on 127.0.0.1")
