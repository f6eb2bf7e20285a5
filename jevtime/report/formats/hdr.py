"""An HdrHistogram interval log of the headline latencies, in nanoseconds, tagged by arm (and by level, in a sweep)."""

import re
from collections.abc import Iterator
from datetime import datetime

import numpy as np
from hdrh.histogram import HdrHistogram

from jevtime.analysis.arm_summary import SampleSummary
from jevtime.analysis.explain.series import headline_ns
from jevtime.model.table import Array
from jevtime.report.formats import View


def render(view: View) -> Iterator[str]:
    started = datetime.fromisoformat(view.summary.run.created)
    yield "#[Histogram log format version 1.3]\n"
    yield f"#[StartTime: {started.timestamp():.3f} (seconds since epoch), {started.isoformat()}]\n"
    yield '"StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram"\n'
    offset_s = 0.0
    tags: set[str] = set()
    for name, arm in view.summary.arms.items():
        levels: dict[int, SampleSummary] = {level.level: level for level in arm.levels}
        for level, figures in (levels or {0: arm}).items():
            histogram = _histogram(headline_ns(view.arms.arms[name], level))
            tag = re.sub(r"[,\s]", "_", f"{name}@{figures.throughput.load}" if levels else name)
            if tag in tags:
                tag += f"#{len(tags)}"
            tags.add(tag)
            length_s = figures.throughput.window_s or 0
            longest_ms = histogram.get_max_value() / 1e6
            yield f"Tag={tag},{offset_s:.3f},{length_s:.3f},{longest_ms:.3f},{histogram.encode().decode()}\n"
            offset_s += length_s


def _histogram(values_ns: Array) -> HdrHistogram:
    values_ns = np.maximum(values_ns, 1)
    histogram = HdrHistogram(1, max(3600 * 10**9, int(values_ns.max(initial=0))), 3)
    # Dropping the bits below the histogram's own resolution leaves few distinct values to record.
    unit = 2 ** np.maximum(np.floor(np.log2(values_ns)) - 12, 0)
    for value, count in zip(*np.unique(values_ns // unit * unit, return_counts=True), strict=True):
        histogram.record_value(int(value), int(count))
    return histogram
