"""Saying what a plan would send and cost."""

from collections.abc import Iterator

from jevtime.cli.output import emit, show
from jevtime.model.bounds import MAX_RATE
from jevtime.report.text.blocks import Paragraph, table
from jevtime.report.words import NOTHING, dollars, printable, some
from jevtime.runner.forecast import Forecast, forecast
from jevtime.runner.rules.caps import DEFAULT_CALLS, DEFAULT_DOLLARS
from jevtime.runner.rules.ceilings import Ceiling, ceiling
from jevtime.runner.rules.plan import Plan

_HEADER = ("judge", "requests", "estimated cost", "cost per 1,000", "more if it caches", "most requests", "most cost")


def show_forecast(plan: Plan) -> None:
    forecasts = [forecast(plan, arm) for arm in plan.arms]
    emit(printable(f"First request of {each.arm}, to {each.url}:\n{each.first_request}\n\n") for each in forecasts)
    rows = [_row(each, ceiling(plan, [each.arm])) for each in forecasts]
    total = Paragraph(" ".join(_in_all(ceiling(plan, plan.arms))), "strong")
    show([table(_HEADER, rows), total, Paragraph(" ".join(_notes(plan, forecasts)), "quiet")])


def _row(usual: Forecast, most: Ceiling) -> list[str]:
    cost_if_caching = f", {dollars(usual.cost_if_caching)}" if usual.cost_if_caching else ""
    return [
        usual.arm,
        f"{usual.requests:,}" if usual.requests else NOTHING,
        dollars(usual.cost, at_least=usual.has_hourly_price),
        dollars(usual.cost_per_1000, at_least=usual.has_hourly_price),
        f"{usual.requests_if_caching:,}{cost_if_caching}" if usual.requests_if_caching else "",
        f"{most.calls:,}",
        NOTHING if most.unpriced else dollars(most.dollars),
    ]


def _in_all(most: Ceiling) -> Iterator[str]:
    spending = f", and spend at most {dollars(most.dollars)}" if most.dollars or not most.unpriced else ""
    yield f"Nothing was sent. A run would make at most {most.calls:,} requests{spending}."
    if most.unpriced:
        yield f"The cost of {some(most.unpriced)} is not known; a price or --max-cost would bound it."
    if most.has_default_calls:
        yield f"A judge that turns out to report its costs is held to those, in place of its {DEFAULT_CALLS:,} calls."


def _notes(plan: Plan, forecasts: list[Forecast]) -> Iterator[str]:
    yield f"{len(plan.cases):,} cases. Estimates take 4 bytes as a token and every reply as max_tokens long."
    yield "The most takes each byte of the longest case as a token, with every retry, probe and warm-up call."
    if plan.load.race:
        yield "A race needs that many only where it can drop no judge."
    if any(plan.decisions_at(level) is None for level in plan.levels):
        yield f"A timed loop sends as fast as the judge answers, so its most is at {MAX_RATE:,} a second, or max_rpm."
    if any(each.has_hourly_price for each in forecasts):
        yield "Costs leave out hourly prices, since the time is not known yet."
    if any(each.requests_if_caching for each in forecasts):
        yield "A judge that caches gets each case as it is for the verdict, and with a marker for the time."
    if plan.is_open_ended and plan.caps.max_cost is None:
        yield (
            f"A judge that may be billed gets at most its max_cost or else ${DEFAULT_DOLLARS}, or "
            f"{plan.caps.max_calls or DEFAULT_CALLS:,} calls where its cost is unknown; see --max-cost and --max-calls."
        )
