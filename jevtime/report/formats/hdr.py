"""An HdrHistogram interval log of the headline latencies, in nanoseconds, tagged by arm (and by level, in a sweep)."""

import re
from collections.abc import Iterator
from datetime import datetime

import numpy as np
from hdrh.histogram import HdrHistogram

from jevtime.report.figures import Figures, Scored, decision_ns
from jevtime.report.formats import View


def render(view: View) -> Iterator[str]:
    started = datetime.fromisoformat(view.summary.run.created)
    yield "#[Histogram log format version 1.3]\n"
    yield f"#[StartTime: {started.timestamp():.3f} (seconds since epoch), {started.isoformat()}]\n"
    yield '"StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram"\n'
    offset_s, tags = 0.0, set[str]()
    for name, arm in view.summary.arms.items():
        headline = Scored(view.run.attempts.having("arm", name)).headline
        parts: dict[int, Figures] = {level.level: level for level in arm.levels}
        for level, part in (parts or {0: arm}).items():
            values = decision_ns(headline.where(headline["level"] == level))
            values = np.maximum(values[~np.isnan(values)], 1)
            histogram = HdrHistogram(1, max(3600 * 10**9, int(values.max(initial=0))), 3)
            # Dropping the bits below the histogram's own resolution leaves few distinct values to record.
            unit = 2 ** np.maximum(np.floor(np.log2(values)) - 12, 0)
            for value, count in zip(*np.unique(values // unit * unit, return_counts=True), strict=True):
                histogram.record_value(int(value), int(count))
            tag = re.sub(r"[,\s]", "_", f"{name}@{part.throughput.load}" if arm.levels else name)
            tag += f"#{len(tags)}" if tag in tags else ""
            tags.add(tag)
            length_s, longest_ms = part.throughput.window_s or 0, histogram.get_max_value() / 1e6
            yield f"Tag={tag},{offset_s:.3f},{length_s:.3f},{longest_ms:.3f},{histogram.encode().decode()}\n"
            offset_s += length_s
