"""The servers that a scenario starts."""

import json
import os
import re
import shutil
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, cast
from urllib.parse import urlsplit

import msgspec

from jevtime.model.arms import ServerArm
from jevtime.model.endpoint import address_of
from jevtime.model.errors import InputError
from jevtime.model.scenario import Scenario
from jevtime.model.secrets import variables
from jevtime.runner.censor import withheld_from
from jevtime.runner.children import python_command, spawn
from jevtime.runner.coordinator.meter import Meter

_LAST_LINES = 8


def is_listening(arm: ServerArm) -> bool:
    with (
        suppress(OSError),
        socket.create_connection((urlsplit(arm.url).hostname, address_of(arm.url).port), 1) as probe,
    ):
        return bool(probe.getsockname() != probe.getpeername())  # a port in the ephemeral range can reach itself
    return False


def start_command(arm: ServerArm) -> list[str]:
    """`jevtime` means this installation, which need not be on the PATH."""
    words = [os.path.expanduser(word) for word in arm.start]
    return [*python_command("jevtime.cli"), *words[1:]] if words[0] == "jevtime" else words


def find_program(word: str, folder: Path) -> str | None:
    """As a process in that folder would."""
    program = os.path.expanduser(word)
    return shutil.which(folder.absolute() / program if os.path.dirname(program) else program)


def withheld_variables(name: str, scenario: Scenario) -> set[str]:
    """The keys of other servers' arms, which this one's process does not get."""
    others = [arm for other, arm in scenario.servers.items() if scenario.server_of(other) != scenario.server_of(name)]
    return {variable for arm in others for variable in variables(arm)} - set(variables(scenario.servers[name]))


def check_startable(name: str, arm: ServerArm, folder: Path, patience_s: float = 0) -> None:
    if not find_program(start_command(arm)[0], folder):
        raise InputError(f"arms.{name}.start: the program {arm.start[0]!r} was not found")
    deadline = time.monotonic() + patience_s
    while is_listening(arm):
        if time.monotonic() >= deadline:
            raise InputError(
                f"arms.{name}: port {address_of(arm.url).port} is already taken, so another server would be timed; "
                "stop it, or remove `start` to time the one that is running"
            )
        time.sleep(0.1)


class Server:
    def __init__(
        self,
        name: str,
        scenario: Scenario,
        folder: Path,
        run_folder: Path,
        command: list[str],
        meter: Meter,
        inherited: tuple[int, ...] = (),
    ) -> None:
        """`inherited` are the file descriptors that the command gets."""
        self.name = name
        self.arm = scenario.servers[name]
        number = list(scenario.arms).index(name) + 1
        self._log = run_folder.absolute() / "servers" / f"{number}-{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:60]}.log"
        self._log.parent.mkdir(exist_ok=True)
        others_keys = withheld_variables(name, scenario)
        environment = {variable: value for variable, value in os.environ.items() if variable not in others_keys}
        if not self.arm.is_code:  # A host flushes after each call, which costs the call far less.
            environment["PYTHONUNBUFFERED"] = "1"
        supervisor = "jevtime.runner.coordinator.supervisor"
        self._supervisor = spawn(supervisor, cwd=folder, env=environment, pass_fds=inherited)
        self._meter = meter
        meter.follow(self._supervisor.pid)
        self._input = cast(IO[bytes], self._supervisor.stdin)
        self._output = cast(IO[bytes], self._supervisor.stdout)
        order = {
            "command": command,
            "inherited": inherited,
            "log": str(self._log),
            "withheld": msgspec.to_builtins(withheld_from(name, scenario, folder)),
        }
        self._input.write(json.dumps(order).encode() + b"\n")
        self._input.flush()
        news = json.loads(self._output.readline() or "{}")
        if "launched_ns" not in news:
            self.stop()
            key = "interpreter" if self.arm.is_code else "start"
            raise InputError(f"arms.{name}.{key}: {news.get('error', 'it could not be started')}")
        self.launched_ns: int = news["launched_ns"]
        self._exit: str | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        with self._output:
            code = json.loads(self._output.readline() or "{}").get("exit_code")
        self._exit = "was killed" if code is None or code < 0 else f"exited with code {code}"

    def exit_message(self) -> str:
        """Empty while it lives."""
        return f"the server of {self.name} {self._exit}.{self.last_lines()}" if self._exit else ""

    def last_lines(self) -> str:
        with suppress(OSError), self._log.open("rb") as file:
            file.seek(max(0, self._log.stat().st_size - 4000))
            lines = file.read().decode(errors="replace").splitlines()[-_LAST_LINES:]
            return " Its last lines:" + "".join(f"\n  {line[:300]}" for line in lines)
        return " It printed nothing."

    def note(self, line: str) -> None:
        with suppress(OSError), self._log.open("a", encoding="utf-8") as file:
            print(line, file=file)

    def stop(self) -> None:
        self._meter.let_go(self._supervisor.pid)
        with suppress(OSError):
            self._input.close()
        self._supervisor.wait()
