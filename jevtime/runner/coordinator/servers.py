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

from jevtime.model.arms import ServerArm
from jevtime.model.endpoint import address_of
from jevtime.model.errors import InputError
from jevtime.model.scenario import Scenario
from jevtime.model.secrets import find_secrets, variables
from jevtime.runner.children import python_command, spawn

_LAST_LINES = 8


def is_listening(arm: ServerArm) -> bool:
    with (
        suppress(OSError),
        socket.create_connection((urlsplit(arm.url).hostname, address_of(arm.url).port), 1) as probe,
    ):
        return bool(probe.getsockname() != probe.getpeername())  # a port in the ephemeral range can reach itself
    return False


def _command(arm: ServerArm) -> list[str]:
    """`jevtime` means this installation, which need not be on the PATH."""
    words = [os.path.expanduser(word) for word in arm.start]
    return [*python_command("jevtime.cli"), *words[1:]] if words[0] == "jevtime" else words


def check_startable(name: str, arm: ServerArm, folder: Path, patience_s: float = 0) -> None:
    program = _command(arm)[0]
    if not shutil.which(folder.absolute() / program if os.path.dirname(program) else program):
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
    def __init__(self, name: str, scenario: Scenario, folder: Path, run_folder: Path) -> None:
        self.name = name
        self.arm = scenario.servers[name]
        number = list(scenario.arms).index(name) + 1
        self._log = run_folder.absolute() / "servers" / f"{number}-{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:60]}.log"
        self._log.parent.mkdir(exist_ok=True)
        others = [arm for arm in scenario.servers.values() if address_of(arm.url) != address_of(self.arm.url)]
        withheld = {variable for arm in others for variable in variables(arm)} - set(variables(self.arm))
        environment = {variable: value for variable, value in os.environ.items() if variable not in withheld}
        self._supervisor = spawn(
            "jevtime.runner.coordinator.supervisor", cwd=folder, env=environment | {"PYTHONUNBUFFERED": "1"}
        )
        self._input = cast(IO[bytes], self._supervisor.stdin)
        self._output = cast(IO[bytes], self._supervisor.stdout)
        command = _command(self.arm)
        order = {
            "command": command,
            "log": str(self._log),
            "secrets": find_secrets(scenario.servers.values(), os.environ),
        }
        self._input.write(json.dumps(order).encode() + b"\n")
        self._input.flush()
        news = json.loads(self._output.readline() or "{}")
        if "launched_ns" not in news:
            self.stop()
            raise InputError(f"arms.{name}.start: {news.get('error', 'it could not be started')}")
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

    def stop(self) -> None:
        with suppress(OSError):
            self._input.close()
        self._supervisor.wait()
