"""Where the time went: through the run, against the size of a case, within a session and within a request."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict

from jevtime.analysis.explain import series
from jevtime.analysis.explain.notable import Notable
from jevtime.analysis.explain.series import Bin
from jevtime.analysis.samples.sample import RunSamples
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.charts.lines import Marks, band, line, panels
from jevtime.report.charts.names import ACCENT, Names
from jevtime.report.charts.rows import Row, stacks
from jevtime.report.charts.style import (
    AMBER,
    BAD,
    GOOD,
    GREY,
    INK,
    PURPLE,
    Chart,
    Spec,
    amount_axis,
    field,
    hover,
    linear_axis,
    own_axis,
)
from jevtime.report.text.why.failures import reason_words

_SESSION_COLOURS = {"startup": GOOD, "warmup": AMBER, "loop": ACCENT, "cooldown": PURPLE, "shutdown": GREY}
_PHASE_COLOURS = {"dns": GREY, "connect": GOOD, "tls": PURPLE, "wait": ACCENT, "download": AMBER}
_FOOT = 0.7  # of the lowest median
_USABLE = "usable"
_CROSS = "M-1,-1L1,1M-1,1L1,-1"


class _Drawn(Struct, frozen=True):
    spec: Spec
    guide: str


def timing_charts(whole: RunSamples, summary: Summary, names: Names, notable: Sequence[Notable]) -> Iterator[Chart]:
    if drawn := _over_time(whole, summary, names, notable):
        yield Chart(name="time", title="Latency over time", guide=drawn.guide, spec=drawn.spec, part="slow")
    if summary.run.imported:
        return
    if drawn := _by_size(whole, names, notable):
        yield Chart(name="size", title="Latency against input size", guide=drawn.guide, spec=drawn.spec, part="timing")
    yield from _sessions(summary, names)
    yield from _phases(summary, names)


def _over_time(whole: RunSamples, summary: Summary, names: Names, notable: Sequence[Notable]) -> _Drawn | None:
    """An arm that ran in a block of its own would be a sliver of a shared axis."""
    bins = {name: series.latency_over_time(arm) for name, arm in whole.arms.items()}
    title = "seconds into the run" if series.has_start_times(whole.run) else "row"
    took_turns = all(pair.took_turns for pair in summary.pairs if pair.median_ratio)

    def x_axis(places: list[float]) -> Spec:
        return linear_axis(title, min(places), max(places)) if took_turns else own_axis(title)

    return _latency_panels(names, _usual(bins), _singles(bins, notable, place=lambda each: each.seconds), x_axis)


def _by_size(whole: RunSamples, names: Names, notable: Sequence[Notable]) -> _Drawn | None:
    bins = {name: series.latency_by_size(arm) for name, arm in whole.arms.items()}
    singles = _singles(bins, notable, place=lambda each: each.state_bytes)
    return _latency_panels(names, _usual(bins), singles, partial(amount_axis, "bytes of the case", from_zero=False))


def _usual(bins: Mapping[str, list[Bin]]) -> Marks:
    return Marks(
        points={name: [asdict(each) for each in own] for name, own in bins.items()},
        layers=[band("median", "p95"), *line("median", {"median": ",.4~r", "p95": ",.4~r", "n": ","})],
    )


def _singles(
    bins: Mapping[str, list[Bin]], notable: Sequence[Notable], place: Callable[[Notable], float | None]
) -> dict[str, list[Spec]]:
    """`raised` is for a log scale, where one quick error would flatten the line."""
    singles = {}
    for name, own in bins.items():
        foot = _FOOT * min((each.median or 0 for each in own), default=0)
        singles[name] = [
            {
                "x": place(each),
                "ms": each.ms,
                "raised": max(each.ms, foot),
                "outcome": reason_words(each.reason) or _USABLE,
                "case_number": number,
            }
            for number, each in enumerate(notable)
            if each.arm == name and each.ms and place(each) is not None
        ]
    return singles


def _latency_panels(
    names: Names, usual: Marks, singles: dict[str, list[Spec]], x_axis: Callable[[list[float]], Spec]
) -> _Drawn | None:
    """None where there is nothing to draw."""
    ranges = (
        [*(point["median"] for point in usual.points[arm]), *(point["raised"] for point in singles[arm])]
        for arm in names.arms
    )
    y = own_axis("ms", ranges)
    is_log = y["scale"].get("type") == "log"
    marked = Marks(singles, _single_attempts(y="raised" if is_log else "ms"))
    if not (places := [*usual.values("x"), *marked.values("x")]):
        return None
    outcomes = set(marked.values("outcome"))
    guides = {
        "The line is the median of usable replies, shaded up to p95.": usual.values("x"),
        "Rings are the slowest verdicts.": _USABLE in outcomes,
        "Crosses are some of the requests that gave none.": outcomes - {_USABLE},
        "Very quick ones lie at the foot.": is_log and marked.values("raised") != marked.values("ms"),
    }
    guide = " ".join(sentence for sentence, applies in guides.items() if applies)
    return _Drawn(spec=panels(names, [usual, marked], x_axis(places) | field("x"), y), guide=guide)


def _single_attempts(y: str) -> list[Spec]:
    """Their marks, and over each a larger target. page.js opens the case whose `case_number` is clicked."""
    gave_verdict = f"datum.outcome === '{_USABLE}'"
    looks = {
        "shape": {"condition": {"test": gave_verdict, "value": "circle"}, "value": _CROSS},
        "stroke": {"condition": {"test": gave_verdict, "value": INK}, "value": BAD},
    }
    mark = {"type": "point", "size": 44, "opacity": 0.85, "strokeWidth": 1.4}
    target = {"type": "circle", "size": 100, "opacity": 0, "cursor": "pointer", "aria": False}
    return [
        {"mark": mark, "encoding": {"y": field(y), **looks}},
        {"mark": target, "encoding": {"y": field(y), "tooltip": hover({"ms": ",.4~r", "outcome": ""})}},
    ]


def _in_parts(parts: Mapping[str, float | None], shown: Callable[[float], str], unit: str, count: int) -> Row:
    if not (total := sum(filter(None, parts.values()))):
        return Row(text="none", hover={"n": "0"})
    each = {part: f"{shown(value)} {unit}" for part, value in parts.items() if value}
    return Row(
        value=total,
        parts=[value or 0 for value in parts.values()],
        note=f"{shown(total)} {unit}",
        hover=each | {"n": f"{count:,}"},
    )


def _sessions(summary: Summary, names: Names) -> Iterator[Chart]:
    rows = {}
    for name, arm in summary.arms.items():
        parts = {part: getattr(arm.scopes_s, part) for part in _SESSION_COLOURS}
        rows[name] = _in_parts(parts, words.seconds, unit="s", count=arm.assigned)
    spec = stacks(names, rows, _SESSION_COLOURS, "of the session", as_shares=True)
    if any(row.value for row in rows.values()):
        yield Chart(name="sessions", title="Where each judge's session went", spec=spec, part="timing")


def _phases(summary: Summary, names: Names) -> Iterator[Chart]:
    rows = {
        name: _in_parts(asdict(arm.phases_ms), words.ms, unit="ms", count=arm.latency_ms["compliant"].n)
        for name, arm in summary.arms.items()
    }
    spec = stacks(names, rows, _PHASE_COLOURS, "of the mean usable reply", as_shares=True)
    if any(row.value for row in rows.values()):
        yield Chart(name="phases", title="Phases of a request", spec=spec, part="timing")
