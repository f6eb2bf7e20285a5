"""A sweep's levels, its knee, and what its search found."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from jevtime.model.table import RunData
from jevtime.report.figures import Figures, Scored, Spans, figures
from jevtime.report.requirements import parse_slo
from jevtime.stats.search import bracket

_SATURATED_CPU = 0.85
_LATE_MS = 5


class LevelFigures(Figures, frozen=True):
    level: int
    concurrency: int | None
    rate: float | None
    finished: bool
    holds: bool | None
    client_limited: bool


class Slo(Struct, frozen=True):
    limit: str
    held: float | None  # the highest rate that held it
    missed: float | None  # the lowest that did not


def client_limits(found: Figures) -> list[str]:
    """How, if at all, these figures describe the client and not the judge."""
    client, reasons = found.client, []
    if (client.cpu_share or 0) > _SATURATED_CPU and (found.throughput.window_s or 0) > 0.2:
        reasons.append(f"a worker used {client.cpu_share:.0%} of a core")
    if client.queued:
        reasons.append(f"{client.queued:,} requests waited for a slot under max_in_flight")
    elif (client.late_p99_ms or 0) > max(_LATE_MS, 0.05 * (found.latency_ms["compliant"].median or 0)):
        reasons.append(f"sends were {client.late_p99_ms:,.1f} ms late at p99")
    if unsent := found.reasons.get("client_limit"):
        reasons.append(f"{unsent:,} requests were never sent")
    if client.doubtful >= max(3, 0.05 * found.latency_ms["all"].n):
        reasons.append(f"{client.doubtful:,} intervals are upper bounds, by up to {client.max_slack_ms:,.1f} ms")
    return reasons


def levels(run: RunData, arm: str, scored: Scored, turns: Spans) -> list[LevelFigures]:
    sweep = run.manifest.sweep
    if sweep is None:
        return []
    limits = parse_slo(sweep.slo) if sweep.slo else []
    done = {number for name, number in run.finished_levels if name == arm}
    found = []
    for number, load in sorted({span.level: span.load for _, span in turns if span.load}.items()):
        rows = Scored(scored.rows.where(scored.rows["level"] == number))
        level = figures(run, rows, [turn for turn in turns if turn[1].level == number])
        holds = all(limit.holds(limit.value_in(level)) for limit in limits) if limits and number in done else None
        state: dict[str, Any] = {
            "finished": number in done,
            "holds": holds,
            "client_limited": bool(client_limits(level)),
        }
        found.append(LevelFigures(**(asdict(level) | asdict(load) | state), level=number))
    return found


def knee(found: list[LevelFigures]) -> int | None:
    """The level with the most verdicts per second for its median latency, unless that is the highest load tried."""

    def power(level: LevelFigures) -> float:
        wait = level.latency_ms["to_verdict"].median
        return (level.throughput.compliant_per_s or 0) / wait if wait else 0

    ordered = sorted(
        (level for level in found if level.finished), key=lambda level: level.rate or level.concurrency or 0
    )
    best = max(ordered, key=power, default=None)
    return best.level if best and power(best) and best is not ordered[-1] else None


def tried(found: list[LevelFigures]) -> list[tuple[float, bool]]:
    return [(level.rate, level.holds) for level in found if level.rate and level.holds is not None]


def slo(run: RunData, found: list[LevelFigures]) -> Slo | None:
    sweep = run.manifest.sweep
    return Slo(sweep.slo, *bracket(tried(found))) if sweep and sweep.slo and tried(found) else None
