"""The process that serves a user's function or command. Its own code is in `judges/host/`."""

import json
import os
import queue
import secrets
import selectors
import socket
import sys
import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import perf_counter_ns
from typing import Any

from msgspec.structs import replace

from jevtime.dialects.code import FUNCTION_NAME, LIVE_FUNCTION, CodeArm
from jevtime.model.errors import InputError
from jevtime.runner.censor import Censor, withheld_from
from jevtime.runner.children import host_command
from jevtime.runner.coordinator.meter import Meter
from jevtime.runner.coordinator.servers import Server, find_program, withheld_variables
from jevtime.runner.rules.plan import Plan

_POLL_S = 0.05
_BACKLOG = 4096
_ENDED = object()


class HostEnded(Exception):
    pass


class Door:
    """Where one arm's code is called, through all its restarts. Only a caller with the token is served."""

    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.token = secrets.token_hex(16)

    def fitted(self, arm: CodeArm) -> CodeArm:
        """The arm as the workers get it."""
        url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/"
        return replace(arm, url=url, headers={"Authorization": f"Bearer {self.token}"}, connections="reuse")

    def turn_away_callers(self) -> None:
        """Those who came while no host was there. The next one would run their calls late."""
        with selectors.DefaultSelector() as selector:
            selector.register(self.listener, selectors.EVENT_READ)
            while selector.select(0):
                self.listener.accept()[0].close()


def code_arms(plan: Plan, arms: list[str]) -> dict[str, CodeArm]:
    """The code that these arms call."""
    judges = {name: plan.scenario.arms[name] for name in plan.scenario.judges(arms)}
    return {name: arm for name, arm in judges.items() if isinstance(arm, CodeArm)}


def check_hostable(name: str, arm: CodeArm, plan: Plan) -> None:
    """What can be known without running any of the code."""
    if os.name != "posix":
        raise InputError(f"arms.{name}: python and command need Linux or macOS; on Windows, use WSL")
    if arm.command and not find_program(arm.command[0], plan.folder):
        raise InputError(f"arms.{name}.command: the program {arm.command[0]!r} was not found, or is not executable")
    if arm.interpreter and not find_program(arm.interpreter, plan.folder):
        raise InputError(f"arms.{name}.interpreter: the program {arm.interpreter!r} was not found")
    if LIVE_FUNCTION.fullmatch(arm.python or ""):
        if arm.python not in plan.functions:
            raise InputError(f"arms.{name}.python: {arm.python} was a live function; give it to jevtime.run again")
        if arm.interpreter:
            raise InputError(f"arms.{name}: interpreter needs the function in a file, as in judge.py:judge")
    elif named := FUNCTION_NAME.fullmatch(arm.python or ""):
        file = named["place"]
        if file.endswith(".py") and not (plan.folder / os.path.expanduser(file)).is_file():
            raise InputError(f"arms.{name}.python: the file {file!r} was not found")


class HostProcess:
    """One life of a host. `judges/host/main.py` says what passes on the line to it."""

    def __init__(
        self, name: str, plan: Plan, run_folder: Path, door: Door, meter: Meter, on_end: Callable[[], None]
    ) -> None:
        self._name = name
        self._plan = plan
        self._arm = arm = code_arms(plan, [name])[name]
        self._meter = meter
        self._on_end = on_end
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._owes_answer = False
        self.has_ended = False
        door.turn_away_callers()
        self._line, far_end = socket.socketpair()
        with far_end:
            inherited = (door.listener.fileno(), far_end.fileno())
            command = [*host_command(os.path.expanduser(arm.interpreter or sys.executable)), *map(str, inherited)]
            self.server = Server(name, plan.scenario, plan.folder, run_folder, command, meter, inherited)
        order = {
            "token": door.token,
            "python": arm.python,
            "command": [os.path.expanduser(word) for word in arm.command],
            "pickled": b64encode(plan.functions.get(arm.python or "", b"")).decode(),
            "import_path": [os.path.abspath(folder) for folder in sys.path],
        }
        threading.Thread(target=self._converse, args=(order,), daemon=True).start()

    def _converse(self, order: dict[str, Any]) -> None:
        with suppress(OSError, ValueError), self._line.makefile("rb") as answers:
            self._line.sendall(json.dumps(order).encode() + b"\n")
            for answer in map(json.loads, answers):
                if isinstance(answer, dict):
                    self._meter.needs_at_least(answer["child_peak_kib"] * 1024)
                else:
                    self._answers.put(answer)
        self.has_ended = True
        self._answers.put(_ENDED)
        self._on_end()

    def wait_until_ready(self, should_stop: Callable[[], bool]) -> str:
        """What is wrong, if anything."""
        while not should_stop():
            with suppress(queue.Empty):
                answer = self._answers.get(timeout=_POLL_S)
                if answer is _ENDED:
                    self.stop()
                    return f"the code of {self._name} ended while it was being loaded.{self.server.last_lines()}"
                return self._load_failure(answer) if answer else ""
            if perf_counter_ns() - self.server.launched_ns > self._arm.start_timeout * 1e9:
                return f"the code of {self._name} was not loaded by its start_timeout.{self.server.last_lines()}"
        return ""

    def _load_failure(self, description: str) -> str:
        scenario = self._plan.scenario
        description = Censor(withheld_from(self._name, scenario, self._plan.folder))(description)
        lines = [f"{self._arm.python} could not be loaded. {description.strip()}"]
        if description.startswith("ModuleNotFoundError") and not self._arm.interpreter:
            lines.append("If it has an environment of its own, give that environment's Python as interpreter.")
        for variable in sorted(withheld_variables(self._name, scenario)):
            if variable in description:
                lines.append(f"{variable} is another arm's key. To share it, name it in this arm's key_env.")
        return "\n  ".join("\n".join(lines).splitlines())

    def oldest_abandoned_s(self, patience_s: float) -> float | None:
        """The age of the oldest call that runs although nobody waits for it. Raises TimeoutError or HostEnded."""
        if self.has_ended:
            raise HostEnded
        if not self._owes_answer:
            self._owes_answer = True
            with suppress(OSError):
                self._line.sendall(b"\n")
        try:
            answer = self._answers.get(timeout=patience_s)
        except queue.Empty:
            raise TimeoutError from None
        if answer is _ENDED:
            raise HostEnded
        self._owes_answer = False
        return None if answer is None else float(answer)

    def stop(self) -> None:
        self.server.stop()
        self._line.close()
