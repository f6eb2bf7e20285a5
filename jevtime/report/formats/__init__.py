"""One renderer for each format. They are imported when asked for, since some bring heavy libraries."""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module

from msgspec import Struct

from jevtime.analysis.samples.sample import RunSamples
from jevtime.analysis.summary import Summary
from jevtime.model.errors import InputError, hint
from jevtime.model.records import Attempt

FORMATS = {
    "table": "terminal",
    "json": "json",
    "csv": "csv",
    "md": "markdown",
    "html": "html",
    "hdr": "hdr",
    "svg": "svg",
    "prometheus": "prometheus",
}


class View(Struct, frozen=True):
    summary: Summary
    arms: RunSamples
    attempts: Callable[[], Iterator[Attempt]]
    quality: bool = False
    detail: bool = False
    aggregate_only: bool = False
    chart: str | None = None
    colour: bool = False


def lists_attempts(name: str, aggregate_only: bool) -> bool:
    """Whether the format is the log's own rows, which need no summary."""
    return name == "csv" and not aggregate_only


def renderer(name: str) -> Callable[[View], Iterable[str]]:
    if name not in FORMATS:
        raise InputError(f"unknown format {name!r}; {hint(name, FORMATS)}")
    render: Callable[[View], Iterable[str]] = import_module(f"{__name__}.{FORMATS[name]}").render
    return render
