"""The demo's scenario: three simulated judges, and a real student that has not seen the demo's cases."""

import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from jevtime.api.measure import make_plan
from jevtime.judges.training import Training, gold_targets, train
from jevtime.runner.plan import Plan
from jevtime.scenario import builtin

_SCORED, _TAUGHT = 72, 150
_SIMULATED = {
    "hosted": "--latency lognormal:18ms:0.25 --accuracy 0.9",
    "local": "--latency lognormal:38ms:0.05 --accuracy 0.9 --capacity 1",
    "generative": "--latency lognormal:70ms:0.3 --accuracy 0.97 --fault truncated=0.1",
}
_PRICES = {"hosted": {"input": 0.042}, "generative": {"input": 0.6, "output": 2.2}}


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def demo_plan(scratch: Path) -> Plan:
    commands = {name: f"sim --name {name} {options}" for name, options in _SIMULATED.items()}
    commands["student"] = "student student.json"
    arms: dict[str, Any] = {
        name: {
            "dialect": "chat" if name == "generative" else "systemone",
            "url": f"http://127.0.0.1:{port}",
            "start": ["jevtime", "serve", *command.split(), "--port", str(port)],
            "price": _PRICES.get(name, {}),
        }
        for (name, command), port in zip(commands.items(), _free_ports(len(commands)), strict=True)
    }
    arms["generative"]["max_tokens"] = 640
    plan = make_plan({"arms": arms}, limit=_SCORED)
    others = make_plan({"arms": arms}, limit=_SCORED + _TAUGHT).cases[_SCORED:]
    checkpoint, _ = train(others, builtin.QUESTIONS, gold_targets(others, builtin.QUESTIONS), Training(holdout=0))
    (scratch / "student.json").write_bytes(msgspec.json.encode(checkpoint))
    return replace(plan, folder=scratch)
