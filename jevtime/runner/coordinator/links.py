"""The line to one worker, on this machine or on a Ray cluster."""

import logging
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic, perf_counter_ns
from typing import IO, Any, Protocol, cast

from msgspec.structs import replace

from jevtime.model.errors import InputError
from jevtime.runner.children import spawn, widen
from jevtime.runner.messages import PIPE_BYTES, Command, Report, Setup, receive, send

_PLACEMENT_S = 30


class Link(Protocol):
    def send(self, command: Command) -> None: ...

    def receive(self) -> Report | None:
        """Blocks. None once the worker has gone."""

    def close(self) -> None: ...


class LocalLink:
    def __init__(self) -> None:
        self.process = spawn("jevtime.runner.worker.main")
        widen(cast(IO[bytes], self.process.stdout), PIPE_BYTES)
        self._input = cast(IO[bytes], self.process.stdin)
        self._reports: Iterator[Report] = receive(cast(IO[bytes], self.process.stdout))
        self._sending = threading.Lock()

    def send(self, command: Command) -> None:
        with self._sending, suppress(OSError):  # `receive` reports a dead worker
            if not self._input.closed:
                send(self._input, command)

    def receive(self) -> Report | None:
        if (report := next(self._reports, None)) is None:
            cast(IO[bytes], self.process.stdout).close()
        return report

    def close(self) -> None:
        with suppress(OSError):
            self._input.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


class _Relay(LocalLink):
    """Lives in a Ray actor, and runs the same worker as a local run does."""

    def is_up(self) -> bool:
        return True

    def set_up(self, setup: Setup, elapsed_ns: int) -> None:
        """Only a duration crosses between machines; the origin is on this node's own clock."""
        self.send(replace(setup, origin_ns=perf_counter_ns() - elapsed_ns))


class RayLink:
    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._actor = ray.remote(_Relay).options(num_cpus=1, max_concurrency=3, scheduling_strategy="SPREAD").remote()

    def is_placed(self, timeout_s: float) -> bool:
        """Whether the cluster found a free CPU for it in time."""
        ready, _ = self._ray.wait([self._actor.is_up.remote()], timeout=timeout_s)
        return bool(ready)

    def abandon(self) -> None:
        self._ray.kill(self._actor)

    def _call(self, method: str, *arguments: Any) -> Any:
        """After any error the actor is ended, so that `receive` reports it and nobody waits for an answer."""
        try:
            return self._ray.get(getattr(self._actor, method).remote(*arguments))
        except self._ray.exceptions.RayError:
            self.abandon()
            return None

    def send(self, command: Command) -> None:
        if isinstance(command, Setup):
            self._call("set_up", command, perf_counter_ns() - command.origin_ns)
        else:
            self._call("send", command)

    def receive(self) -> Report | None:
        return cast(Report | None, self._call("receive"))

    def close(self) -> None:
        self._call("close")


def ray_links(address: str, count: int) -> list[Link]:
    if address == "local":  # Ray would start a cluster of its own
        raise InputError("--ray needs the address of a running cluster; on one machine, --workers is enough")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs jevtime's `ray` extra: pip install ray") from None
    if not ray.is_initialized():
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise InputError(f"--ray: cannot join the cluster at {address}: {error}") from None
    if (cores := ray.cluster_resources().get("CPU", 0)) < count:
        raise InputError(f"--ray: {count} workers need a CPU each, and the cluster has {cores:g}")
    links = [RayLink(ray) for _ in range(count)]
    deadline = monotonic() + _PLACEMENT_S
    if not all(link.is_placed(timeout_s=max(0, deadline - monotonic())) for link in links):
        for link in links:
            link.abandon()
        raise InputError(f"--ray: the cluster is busy; {count} CPUs did not come free in {_PLACEMENT_S} s")
    return list(links)
