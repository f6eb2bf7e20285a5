"""Measure the latency and throughput of AI judges. See docs/api.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jevtime.version import __version__

if TYPE_CHECKING:
    from jevtime.api.measure import run
    from jevtime.api.runs import Run, open_run
    from jevtime.model.errors import InputError, RunError

__all__ = ["InputError", "Run", "RunError", "__version__", "open_run", "run"]
_HOMES = {
    "run": "api.measure",
    "Run": "api.runs",
    "open_run": "api.runs",
    "InputError": "model.errors",
    "RunError": "model.errors",
}


def __getattr__(name: str) -> Any:
    """On first use, so that `jevtime --help` and the workers import none of it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'jevtime' has no attribute {name!r}")
    return getattr(import_module(f"jevtime.{_HOMES[name]}"), name)
