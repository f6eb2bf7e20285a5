"""The environment that a run records."""

import os
import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from jevtime.version import __version__


def describe_machine() -> dict[str, Any]:
    processor = platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "system": f"{platform.system()} {platform.release()}",
        "processor": processor,
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
    }


def describe_versions() -> dict[str, str]:
    return {"jevtime": __version__, "python": platform.python_version(), "httptools": version("httptools")}


class OthersLoad:
    """The share of the machine's CPU that other programs take, from now until `share` is called."""

    def __init__(self) -> None:
        self._before = self._sample()

    @staticmethod
    def _sample() -> tuple[float, float]:
        times = psutil.cpu_times()
        own = 0.0
        for process in (psutil.Process(), *psutil.Process().children()):
            with suppress(psutil.Error):
                own += sum(process.cpu_times()[:2])
        return times.user + times.system - own, sum(times)

    def share(self) -> float:
        others, total = (after - before for after, before in zip(self._sample(), self._before, strict=True))
        return others / total if total > 0 else 0.0
