"""Which caps hold for a judge, and how much of each is left.

- An arm's `max_cost` is its own, or its grid's. `--max-cost` is for all judges together. Both may hold at once.
- Where jevtime decides how much to send and the user gave neither, a judge gets $2, or 2,000 calls if it may be billed
  and its cost is unknown.
- Caps count all sittings of a run.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from jevtime.model.marker import make_marker
from jevtime.runner.rules.budget import Budget, Cap
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress

DEFAULT_DOLLARS = 2
DEFAULT_CALLS = 2000
_RAISE = "add --resume and a higher {}"


def budgets(plan: Plan, progress: Progress, arm: str, workers: int = 1) -> dict[str, Budget]:
    """Returns each worker's share, for each of the arm's judges."""
    if not plan.has_caps:
        return {}
    shares = {}
    for judge in plan.scenario.judges_of(arm):
        dollars = min(_dollar_caps(plan, progress, arm, judge), key=lambda cap: cap.limit, default=Cap())
        calls = call_cap(plan, progress, judge)
        bill = progress.bills[judge]
        shares[judge] = Budget(
            bill=replace(bill),
            dollars=replace(dollars, limit=bill.dollars + dollars.limit / workers),
            calls=replace(calls, limit=bill.calls + calls.limit / workers),
            needs_a_cost=_need_for_a_cost(plan, progress, judge),
        )
    return shares


def may_be_billed(plan: Plan, progress: Progress, judge: str) -> bool:
    """Without a price, a key is a sign of a bill, and a user's code may hold one."""
    server = plan.scenario.servers[judge]
    if progress.bills[judge].dearest:
        return True
    if server.price is not None:
        return bool(server.price.at_most(input_tokens=1, output_tokens=1))
    return bool(server.key_env or server.headers or server.is_code or "?" in server.url or "@" in server.url)


def has_default_cap(plan: Plan, judge: str) -> bool:
    return plan.is_open_ended and plan.caps.max_cost is None and plan.scenario.servers[judge].max_cost is None


def _dollar_caps(plan: Plan, progress: Progress, arm: str, judge: str) -> Iterator[Cap]:
    """Yields each cap, with what is left of it as the limit."""

    def left_of(dollars: float, judges: list[str]) -> float:
        """The two judges of a cascade share a cap that they both spend."""
        spending = {judge} | {each for each in plan.scenario.judges_of(arm) if may_be_billed(plan, progress, each)}
        return (dollars - sum(_spent(plan, progress, each) for each in judges)) / len(spending.intersection(judges))

    server = plan.scenario.servers[judge]
    if server.max_cost is not None:
        name = f"the max_cost of ${server.max_cost:g} of {server.grid or judge}"
        yield Cap(left_of(server.max_cost, plan.scenario.sharing_caps(judge)), name, _RAISE.format("max_cost"))
    if (max_cost := plan.caps.max_cost) is not None:
        judges = plan.scenario.judges(plan.arms)
        name = f"the --max-cost of ${max_cost:g}"
        yield Cap(left_of(max_cost, judges), name, _RAISE.format("--max-cost"))
        if plan.is_search:  # arms are searched one after another, and the first must leave some for the rest
            count = sum(each == judge or may_be_billed(plan, progress, each) for each in judges)
            yield Cap(left_of(max_cost / count, [judge]), f"its share of {name}", _RAISE.format("--max-cost"))
    elif has_default_cap(plan, judge):
        name = f"the ${DEFAULT_DOLLARS} that jevtime spends on a judge unasked"
        yield Cap(left_of(DEFAULT_DOLLARS, [judge]), name, "add --resume and allow more in all, as in --max-cost 10")


def call_cap(plan: Plan, progress: Progress, judge: str) -> Cap:
    """Its limit is what is left."""
    made = progress.bills[judge].calls + _lost_at_kills(plan, progress, judge)
    if (max_calls := plan.caps.max_calls) is not None:
        return Cap(max_calls - made, f"the --max-calls of {max_calls:,}", _RAISE.format("--max-calls"))
    if plan.is_open_ended and _has_unknown_cost(plan, progress, judge):
        return Cap(
            DEFAULT_CALLS - made,
            f"the {DEFAULT_CALLS:,} calls that jevtime makes unasked to a judge whose cost is unknown",
            "add --resume and allow more, as in --max-calls 100000. A free judge can say so: price = { request = 0 }",
        )
    return Cap()


def _need_for_a_cost(plan: Plan, progress: Progress, judge: str) -> str:
    if plan.caps.max_cost is None or plan.caps.max_calls is not None or not _has_unknown_cost(plan, progress, judge):
        return ""
    return (
        f"--max-cost cannot hold, since {judge} may be billed and its cost is unknown. Give it a price, which is "
        "{ request = 0 } if it is free, or cap its calls with --max-calls"
    )


def _has_unknown_cost(plan: Plan, progress: Progress, judge: str) -> bool:
    has_figure = progress.bills[judge].dearest is not None or plan.dialects[judge].worst_cost(b"") is not None
    return not has_figure and may_be_billed(plan, progress, judge)


def _spent(plan: Plan, progress: Progress, judge: str) -> float:
    """With the reserve of each request that a kill may have left without a record."""
    bill = progress.bills[judge]
    if not (lost := _lost_at_kills(plan, progress, judge)):
        return bill.dollars
    dialect = plan.dialects[judge]
    worst_cost = dialect.worst_cost(dialect.request(plan.longest_state, make_marker()))
    return bill.dollars + lost * max(worst_cost or 0, bill.dearest or 0)


def _lost_at_kills(plan: Plan, progress: Progress, judge: str) -> int:
    return sum(count for arm, count in progress.unrecorded.items() if judge in plan.scenario.judges_of(arm))
