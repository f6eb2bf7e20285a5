"""Whether each arm's probabilities can be trusted."""

from collections.abc import Iterator

from jevtime.analysis.explain.quality import Quality
from jevtime.analysis.summary import Summary
from jevtime.report.charts.lines import Marks, line, lines
from jevtime.report.charts.names import Names
from jevtime.report.charts.style import GREY, Chart, Spec, field, share_axis

_IDEAL: Spec = {
    "transform": [{"aggregate": [{"op": "count", "as": "arms"}]}],
    "mark": {"type": "rule", "color": GREY, "strokeWidth": 0.7},
    "encoding": {"x": {"datum": 0}, "y": {"datum": 0}, "x2": {"datum": 1}, "y2": {"datum": 1}},
}


def quality_charts(summary: Summary, names: Names) -> Iterator[Chart]:
    for number, question in enumerate(next(iter(summary.arms.values())).quality, 1):
        qualities = {name: arm.quality[question] for name, arm in summary.arms.items()}
        suffix = f"-{number}" if number > 1 else ""
        if (marks := _reliability(qualities)).values("n"):
            x = share_axis("confidence") | field("confidence")
            yield Chart(
                name=f"reliability{suffix}",
                title=f"Reliability: {question}",
                guide="Below the diagonal, a judge is surer than it should be.",
                spec=lines(names, marks, x, share_axis("accuracy"), guides=[_IDEAL]),
                part="quality",
            )
        if (marks := _spread(qualities)).values("n"):
            x = share_axis("probability") | field("probability")
            yield Chart(
                name=f"spread{suffix}",
                title=f"Spread of probabilities: {question}",
                guide="A threshold has little to work with where all are in one place.",
                spec=lines(names, marks, x, share_axis("of answers", [0, *marks.values("share")])),
                part="quality",
            )


def _reliability(qualities: dict[str, Quality]) -> Marks:
    points = {
        name: [
            {"confidence": band.confidence, "accuracy": band.accuracy, "n": band.n}
            for band in quality.reliability
            if band.n
        ]
        for name, quality in qualities.items()
    }
    return Marks(points, line("accuracy", {"confidence": ".1%", "accuracy": ".1%", "n": ","}, dotted=True))


def _spread(qualities: dict[str, Quality]) -> Marks:
    points = {
        name: [
            {"probability": (index + 0.5) / len(spread.histogram), "share": count / spread.n, "n": count}
            for index, count in enumerate(spread.histogram)
        ]
        for name, quality in qualities.items()
        if (spread := quality.spread)
    }
    return Marks(points, line("share", {"probability": ".1%", "share": ".1%", "n": ","}, interpolate="step"))
