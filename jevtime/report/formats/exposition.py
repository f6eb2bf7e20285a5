"""The syntax of Prometheus's text format. `prometheus.py` chooses the figures."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jevtime.report.words import printable

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Sample(Struct, frozen=True):
    metric: str  # with its prefix
    name: str  # without
    kind: Literal["gauge", "summary"]
    line: str


class Series(Struct, frozen=True):
    """A prefix and some labels. All that are made from one add to the same list of samples."""

    prefix: str
    labels: dict[str, str] = {}
    samples: list[Sample] = []

    def labelled(self, **labels: str | None) -> "Series":
        return replace(self, labels=self.labels | {key: value for key, value in labels.items() if value})

    def within(self, word: str) -> "Series":
        return replace(self, prefix=f"{self.prefix}_{word}")

    def add(self, name: str, value: float | None) -> None:
        self._add(name, value, kind="gauge")

    def add_summary(self, name: str, quantiles: Mapping[float, float | None], total: float | None, count: int) -> None:
        for quantile, value in quantiles.items():
            self.labelled(quantile=str(quantile))._add(name, value, kind="summary")
        self._add(name, total, kind="summary", suffix="_sum")
        self._add(name, count, kind="summary", suffix="_count")

    def _add(self, name: str, value: float | None, kind: Literal["gauge", "summary"], suffix: str = "") -> None:
        if value is None:
            return
        metric = f"{self.prefix}_{name}"
        pairs = ",".join(f'{key}="{printable(text).translate(_ESCAPES)}"' for key, text in self.labels.items())
        labels = f"{{{pairs}}}" if pairs else ""
        self.samples.append(Sample(metric=metric, name=name, kind=kind, line=f"{metric}{suffix}{labels} {value:.15g}"))


def exposition(samples: Iterable[Sample], help_texts: Mapping[str, str]) -> str:
    """The format wants all of a metric's samples together."""
    lines: dict[str, list[str]] = {}
    for sample in samples:
        if sample.metric not in lines:
            lines[sample.metric] = [
                f"# HELP {sample.metric} {help_texts[sample.name]}",
                f"# TYPE {sample.metric} {sample.kind}",
            ]
        lines[sample.metric].append(sample.line)
    return "".join(f"{line}\n" for of_metric in lines.values() for line in of_metric)
