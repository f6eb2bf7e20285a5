"""Hosted against local, in money."""

from jevtime.analysis.decide.sizing import BreakEven, Sizing
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import first_few

_ARRIVALS = {
    "closed": "a fixed number in flight, with no bursts,",
    "constant": "evenly spaced arrivals, with no bursts,",
    "poisson": "Poisson arrivals",
    "replayed": "the log's bursts",
}


def break_evens(summary: Summary) -> list[str]:
    """Against each arm that is priced by use, cheapest first. Those that break even alike share a line."""
    alike: dict[tuple[str, float | None, bool], list[BreakEven]] = {}
    for point in sorted(summary.break_even, key=lambda point: summary.arms[point.by_use].use_cost_per_1000 or 0):
        alike.setdefault((point.by_use, point.per_day, _is_reached(point)), []).append(point)
    return first_few([_break_even(points) for points in alike.values()], "--format json has {} more such volumes.")


def _is_reached(point: BreakEven) -> bool:
    return point.per_day is not None and (point.served_per_day or 0) >= point.per_day


def _break_even(points: list[BreakEven]) -> str:
    point = points[0]
    names = words.some([each.hourly for each in points])
    if point.per_day is None:
        return f"At any volume, {point.by_use} is cheaper than {names}."
    volume = f"{words.about(point.per_day)} cases a day{', or perhaps fewer' if point.is_upper_bound else ''}"
    if _is_reached(point):
        return f"Above {volume}, {point.by_use} costs more than {names}."
    served = max(each.served_per_day or 0 for each in points)
    shown = f"This run showed {words.about(served)} a day" if served else "This run showed no steady rate"
    return (
        f"To be cheaper than {point.by_use}, one replica of {names} would have to serve {volume} "
        f"({words.rate(point.per_day / 86_400)}/s). {shown}; `sweep --slo` finds the most that it can."
    )


def sizings(summary: Summary) -> list[str]:
    sized = {name: arm.sizing for name, arm in summary.in_order() if arm.sizing}
    sentences = [_sizing(name, size) for name, size in sized.items()]
    if any(size.rate_per_replica for size in sized.values()):
        sentences.append(
            f"That assumes {_ARRIVALS[summary.run.arrivals]} at that rate for 730 hours a month, split evenly over "
            "replicas like the one measured, with none to spare."
        )
    if any(size.could_be_fewer for size in sized.values()):
        sentences.append("Fewer may do: `sweep --slo` up to a load that misses finds the most that one holds.")
    if untested := [name for name, size in sized.items() if size.quota_untested]:
        sentences.append(
            f"A quota by the minute was not tested for {words.some(untested)}, since the levels were shorter. "
            "--duration 2m would show one."
        )
    return sentences


def _sizing(name: str, size: Sizing) -> str:
    need = f"{size.need_per_s:g}/s" if size.need_per_s % 1 == 0 else f"{words.about(size.need_per_s * 86_400)} a day"
    if size.rate_per_replica is None:
        return f"{name} cannot be sized for {need}, since it was not shown to hold any load."
    month = ""
    if size.monthly_cost is not None:
        month = f"{words.whole_dollars(size.monthly_cost, size.cost_is_lower_bound)} a month"
    if size.replicas is None:
        unproven = "" if size.rate_per_replica >= size.need_per_s else ", but it was not shown to hold that rate"
        return f"At {need}, {name} costs {month}{unproven}."
    replicas = f"{'at most ' if size.could_be_fewer else ''}{words.counted(size.replicas, 'replica')}"
    return f"For {need}, {name} needs {replicas}{f', {month}' if month else ''}."
