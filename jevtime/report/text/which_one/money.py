"""Hosted against local, in money."""

from jevtime.analysis.decide.sizing import BreakEven, Deployment, Sizing
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import first_few
from jevtime.report.text.figures import amount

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
    was_searched = any(arm.slo and arm.slo.was_searched for arm in summary.arms.values())
    if not was_searched and any(size.could_be_fewer for size in sized.values()):
        sentences.append("Fewer may do: `sweep --slo` with --need and no list of loads looks for the fewest.")
    if untested := [name for name, size in sized.items() if size.quota_untested]:
        sentences.append(
            f"A quota by the minute is not ruled out for {words.some(untested)}, since its allowance can carry a short "
            "level. Look up your limit, or give a --duration of some minutes."
        )
    return sentences


def _sizing(name: str, size: Sizing) -> str:
    need = f"{size.need_per_s:g}/s" if size.need_per_s % 1 == 0 else f"{words.about(size.need_per_s * 86_400)} a day"
    if size.rate_per_replica is None:
        return f"{name} cannot be sized for {need}, since it was not shown to hold any load."
    month = ""
    if size.monthly_cost is not None:
        month = f"{words.whole_dollars(size.monthly_cost, size.cost_is_lower_bound)} a month"
    services = [
        each for each, own in (size.stages or {"it": size}).items() if own.replicas is None and _falls_short(own, size)
    ]
    unproven = f", but {words.listed(services)} {words.verb(services, 'was', 'were')} not shown to hold that rate"
    ending = f"{unproven if services else ''}.{f' The bottleneck is {size.bottleneck}.' if size.bottleneck else ''}"
    if size.replicas is None:
        return f"At {need}, {name} costs {month}{ending}"
    parts = [_replicas(stage, f" of {judge}") for judge, stage in size.stages.items() if stage.replicas]
    return f"For {need}, {name} needs {words.listed(parts) or _replicas(size)}{f', {month}' if month else ''}{ending}"


def _falls_short(own: Deployment, size: Sizing) -> bool:
    return (own.rate_per_replica or 0) < size.need_per_s


def _replicas(own: Deployment, of_whom: str = "") -> str:
    replicas = f"{'at most ' if own.could_be_fewer else ''}{words.counted(own.replicas or 0, 'replica')}{of_whom}"
    if own.cores is None:
        return replicas
    return f"{replicas} ({words.times(own.cores)} busy cores and {amount('mb', own.memory_mb)} in all)"
