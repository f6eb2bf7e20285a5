"""The demo's scenario: three simulated judges, and a real student that has not seen the demo's cases."""

import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from jevtime.api.measure import make_plan
from jevtime.judges.training import Training, gold_targets, train
from jevtime.runner.rules.plan import Plan
from jevtime.scenario import builtin

_SCORED_CASES = 72
_TAUGHT_CASES = 150
_SIMULATED = {
    "hosted": "--latency lognormal:18ms:0.25 --accuracy 0.9",
    "local": "--latency lognormal:38ms:0.05 --accuracy 0.9 --capacity 1",
    "generative": "--latency lognormal:70ms:0.3 --accuracy 0.97 --fault truncated=0.1",
}
_PRICES = {"hosted": {"input": 0.042}, "generative": {"input": 0.6, "output": 2.2}}


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def demo_plan(scratch: Path) -> Plan:
    scenario = {"arms": _arms()}
    unscored = make_plan(scenario, limit=_SCORED_CASES + _TAUGHT_CASES).cases[_SCORED_CASES:]
    targets = gold_targets(unscored, builtin.QUESTIONS)
    checkpoint, _ = train(unscored, builtin.QUESTIONS, targets, Training(holdout=0))
    (scratch / "student.json").write_bytes(msgspec.json.encode(checkpoint))
    return replace(make_plan(scenario, limit=_SCORED_CASES), folder=scratch)


def _arms() -> dict[str, dict[str, Any]]:
    commands = {name: f"sim --name {name} {options}" for name, options in _SIMULATED.items()}
    commands["student"] = "student student.json"
    arms: dict[str, dict[str, Any]] = {}
    for name, port in zip(commands, _free_ports(len(commands)), strict=True):
        arms[name] = {
            "dialect": "systemone",
            "url": f"http://127.0.0.1:{port}",
            "start": ["jevtime", "serve", *commands[name].split(), "--port", str(port)],
            "price": _PRICES.get(name, {}),
        }
    arms["generative"] |= {"dialect": "chat", "max_tokens": 640}
    return arms
