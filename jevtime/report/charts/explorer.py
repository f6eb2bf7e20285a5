"""The timing explorer's charts: each kind of response, in each scope."""

from collections.abc import Iterator

from msgspec.structs import asdict, replace

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.explain import series
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.sample import RunSamples
from jevtime.analysis.summary import Summary
from jevtime.model.vocabulary import Outcome, Population
from jevtime.report import words
from jevtime.report.charts.lines import Marks, line, lines
from jevtime.report.charts.names import ACCENT, Names
from jevtime.report.charts.rows import Row, bars, dots, stacks
from jevtime.report.charts.style import AMBER, BAD, GREY, Chart, amount_axis, field, share_axis
from jevtime.report.text.why.failures import reason_words
from jevtime.stats.estimators import interval_of

RESPONSES: dict[Population, str] = {
    "compliant": "usable replies",
    "invalid": "invalid replies",
    "all": "all whole replies",
}
_OUTCOME_COLOURS: dict[Outcome, str] = {"compliant": ACCENT, "invalid": AMBER, "error": BAD, "failed": GREY}


def explorer_charts(whole: RunSamples, summary: Summary, names: Names, aggregate_only: bool) -> Iterator[Chart]:
    for population in RESPONSES:
        yield _typical(whole, summary, names, population)
        yield from _curves(whole, summary, names, population, aggregate_only)
        yield _summed(whole, summary, names, population)
    for scope, title in (("loop", "Wall time of sending"), ("session", "Wall time from start-up to shutdown")):
        rows = {name: _seconds(getattr(arm.scopes_s, scope), arm.assigned) for name, arm in summary.arms.items()}
        yield Chart(name=scope, title=title, spec=bars(names, rows, "seconds elapsed"), part="explorer", scope=scope)


def _typical(whole: RunSamples, summary: Summary, names: Names, population: Population) -> Chart:
    rows = {}
    for name, arm in summary.arms.items():
        latency = arm.latency_ms[population]
        if latency.median is None:
            rows[name] = Row(text=_none(arm, population), hover={"n": "0"})
            continue
        interval = None if arm.levels else interval_of(FIGURES[f"{population}.median"].estimate(whole.arms[name]))
        rows[name] = Row(
            value=latency.median,
            interval=interval,
            tail=latency.p95,
            text=words.ms(latency.median),
            tail_text=words.ms(latency.p95),
            note=_left_out(arm, population),
            hover={
                "median": f"{words.ms(latency.median)} ms",
                "95% interval": f"{words.between(interval, words.ms)} ms" if interval else "none",
                "p95": f"{words.ms(latency.p95)} ms",
                "n": f"{latency.n:,}",
            },
        )
    reach = [value for row in rows.values() for value in (row.value, row.tail, *(row.interval or ()))]
    return Chart(
        name=f"latency-{population}",
        title=f"Median and p95 of {RESPONSES[population]}",
        guide=f"The dot is the median{'' if summary.is_sweep() else ', on its 95% interval'}. The line ends at p95.",
        spec=dots(names, rows, amount_axis("milliseconds per request", reach)),
        part="explorer",
        population=population,
        scope="request",
    )


def _none(arm: ArmSummary, population: Population) -> str:
    commonest = next(iter(arm.reasons), arm.first_call_reason)
    if commonest is None or population == "invalid" or arm.outcomes["compliant"]:  # a log may have no times
        return "none"
    return f"none: {reason_words(commonest)}"


def _left_out(arm: ArmSummary, population: Population) -> str:
    """So that an arm does not look fast for what it failed to answer."""
    if population == "invalid":
        return f"n = {arm.latency_ms['invalid'].n:,}"
    if population == "all":
        return f"{arm.attempts['failed']:,} got no reply" if arm.attempts["failed"] else ""
    return "" if arm.coverage in (1, None) else f"{words.share(arm.coverage)} answered"


def _curves(
    whole: RunSamples, summary: Summary, names: Names, population: Population, aggregate_only: bool
) -> Iterator[Chart]:
    points = {
        name: [
            asdict(point) | {"n": summary.arms[name].latency_ms[population].n}
            for point in series.cumulative_curve(arm, population, aggregate_only)
        ]
        for name, arm in whole.arms.items()
    }
    if not any(points.values()):
        return
    marks = Marks(points, line("share", {"ms": ",.4~r", "share": ".1%", "n": ","}))
    x = amount_axis("milliseconds", marks.values("ms"), from_zero=False) | field("ms")
    yield Chart(
        name=f"curves-{population}",
        title=f"Cumulative latency of {RESPONSES[population]}",
        guide="Further left is faster. A long top is a slow tail.",
        spec=lines(names, marks, x, share_axis("at least this fast")),
        part="explorer",
        population=population,
        scope="request",
    )


def _seconds(value: float | None, count: int) -> Row:
    if value is None:
        return Row(text="none", hover={"n": "0"})
    shown = f"{words.seconds(value)} s"
    return Row(value=value, note=shown, hover={"time": shown, "n": f"{count:,}"})


def _summed(whole: RunSamples, summary: Summary, names: Names, population: Population) -> Chart:
    unit = "seconds, summed over requests"
    if population == "all":
        title = "Summed time of all requests, timeouts included"
        rows = {name: _by_outcome(whole, name, arm) for name, arm in summary.arms.items()}
        spec = stacks(
            names, rows, {str(key): colour for key, colour in _OUTCOME_COLOURS.items()}, unit, as_shares=False
        )
    else:
        title = f"Summed time of {RESPONSES[population]}"
        outcome: Outcome = "compliant" if population == "compliant" else "invalid"
        rows = {
            name: _seconds(series.summed_s(whole.arms[name], outcome), arm.attempts[outcome])
            for name, arm in summary.arms.items()
        }
        spec = bars(names, rows, unit)
    return Chart(
        name=f"summed-{population}", title=title, spec=spec, part="explorer", population=population, scope="summed"
    )


def _by_outcome(whole: RunSamples, name: str, arm: ArmSummary) -> Row:
    total = _seconds(arm.scopes_s.summed, sum(arm.attempts[outcome] for outcome in _OUTCOME_COLOURS))
    parts = {outcome: series.summed_s(whole.arms[name], outcome) or 0 for outcome in _OUTCOME_COLOURS}
    each = {str(outcome): f"{words.seconds(seconds)} s" for outcome, seconds in parts.items() if seconds}
    return replace(total, parts=list(parts.values()), hover={**total.hover, **each})
