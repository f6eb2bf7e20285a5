"""A sweep's levels, its knee, and the highest load that holds its limit."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from jevtime.analysis.arms import ArmData
from jevtime.analysis.figures import Figures, figures
from jevtime.model.limits import parse_slo
from jevtime.model.vocabulary import Verdict
from jevtime.stats.basics import wilson
from jevtime.stats.holding import USUAL_FAILURES, Cause, judge_load
from jevtime.stats.quota import admission_of, within_quota

KneePlace = Literal["below", "within", "above"]  # the loads that were swept
_LATE_TOKEN_MS = 3  # an idle worker looks at its streams every 2 ms
_SATURATED_CPU = 0.85
_LATE_MS = 5


class LevelFigures(Figures, frozen=True):
    level: int
    concurrency: int | None
    rate: float | None
    finished: bool
    holds: bool | None  # None with no limit, or where it is unsure
    verdict: Verdict | None
    cause: Cause | None  # why it does not hold
    client_limited: bool

    @property
    def load(self) -> float:
        return self.rate or self.concurrency or 0


class Slo(Struct, frozen=True):
    limit: str
    held: float | None  # the highest rate that holds for sure; of a closed loop, the rate that it reached
    missed: float | None  # the lowest that misses for sure
    held_level: int | None
    missed_level: int | None
    unsure_levels: list[int]  # those between the two


class Knee(Struct, frozen=True):
    level: int | None
    place: KneePlace | None


def _is_short_of_cpu(load: Figures) -> bool:
    """Errors come back at once, so a closed loop of them keeps any client busy. The errors are then the finding."""
    is_mostly_errors = load.attempts["error"] + load.attempts["failed"] > sum(load.attempts.values()) / 2
    if is_mostly_errors and not load.throughput.requested_rate:
        return False
    return (load.client.cpu_share or 0) > _SATURATED_CPU and (load.throughput.window_s or 0) > 0.2


def client_limits(load: Figures) -> list[str]:
    """How, if at all, these figures describe the client and not the judge."""
    client = load.client
    reasons = []
    if _is_short_of_cpu(load):
        reasons.append(f"a worker used {client.cpu_share:.0%} of a core")
    if client.queued:
        reasons.append(f"{client.queued:,} requests waited for a slot under max_in_flight")
    elif (client.late_p99_ms or 0) > max(_LATE_MS, 0.05 * (load.latency_ms.compliant.median or 0)):
        reasons.append(f"sends were {client.late_p99_ms:,.1f} ms late at p99")
    if unsent := load.reasons.get("client_limit"):
        reasons.append(f"{unsent:,} requests were never sent")
    if client.doubtful >= max(3, 0.05 * load.latency_ms.all.n):
        reasons.append(f"{client.doubtful:,} intervals are upper bounds, by up to {client.max_slack_ms:,.1f} ms")
    if late_ms := _first_token_doubt_ms(load):
        reasons.append(f"first tokens are upper bounds, by up to {late_ms:,.1f} ms")
    return reasons


def _first_token_doubt_ms(load: Figures) -> float:
    """How far slack could move the median or p95, where that matters."""
    if load.streams is None:
        return 0
    most, least = load.latency_ms.first_token, load.streams.at_least_ms["first_token"]
    ranges = [(least.median or 0, most.median or 0), (least.p95 or 0, most.p95 or 0)]
    return max((high - low for low, high in ranges if high - low > max(_LATE_TOKEN_MS, 0.05 * high)), default=0)


def levels(arm: ArmData) -> list[LevelFigures]:
    sweep = arm.run.manifest.sweep
    if sweep is None:
        return []
    finished = {number for name, number in arm.run.finished_levels if name == arm.name}
    loads = {span.level: span.load for _, span in arm.turns if span.load}
    deadline_ms = arm.run.manifest.scenario.load.deadline_ms
    parts = {number: arm.level(number) for number in loads}
    admissions = {number: admission_of(parts[number].scored) for number in loads if sweep.slo and number in finished}
    swept = []
    for number, load in sorted(loads.items()):
        level = parts[number]
        own = figures(level)
        holding = None
        if sweep.slo and number in finished:
            holding = judge_load(arm.run, level.scored, load, parse_slo(sweep.slo), deadline_ms)
            holding = within_quota(holding, admissions[number], list(admissions.values()))
        swept.append(
            LevelFigures(
                **asdict(own),
                level=number,
                concurrency=load.concurrency,
                rate=load.rate,
                finished=number in finished,
                holds=None if holding is None or holding.verdict == "unsure" else holding.verdict == "holds",
                verdict=holding.verdict if holding else None,
                cause=holding.cause if holding else None,
                client_limited=bool(client_limits(own)),
            )
        )
    return swept


def by_load(swept: list[LevelFigures]) -> list[LevelFigures]:
    """The finished levels in rising order. Where a search tried a rate again, the later and longer level counts."""
    return sorted({level.load: level for level in swept if level.finished}.values(), key=lambda level: level.load)


def slo(limit: str | None, swept: list[LevelFigures]) -> Slo | None:
    ordered = by_load(swept)
    if limit is None or not ordered:
        return None
    missed = next((level for level in ordered if level.verdict == "fails"), None)
    below = [level for level in ordered if missed is None or level.load < missed.load]
    held = next((level for level in reversed(below) if level.verdict == "holds"), None)
    return Slo(
        limit=limit,
        held=(held.rate or held.throughput.compliant_per_s) if held else None,
        missed=(missed.rate or missed.throughput.compliant_per_s) if missed else None,
        held_level=held.level if held else None,
        missed_level=missed.level if missed else None,
        unsure_levels=[level.level for level in below if held is None or level.load > held.load],
    )


def knee(swept: list[LevelFigures]) -> Knee:
    """The level with the most verdicts a second for its median wait, among those that the judge keeps up with."""
    ordered = [level for level in by_load(swept) if level.throughput.compliant_per_s is not None]
    if not any(map(_power, ordered)):
        return Knee(level=None, place=None)
    allowed_failures = USUAL_FAILURES + _failures_at_any_load(ordered)
    kept_up = [
        level for level in ordered if level.throughput.backlog != "growing" and _failures(level) <= allowed_failures
    ]
    best = max(kept_up, key=_power, default=None)
    if best is ordered[-1]:
        return Knee(level=None, place="above")
    if best is None or (best is ordered[0] and (best.concurrency or 1) > 1):
        return Knee(level=None, place="below")
    return Knee(level=best.level, place="within")


def _power(level: LevelFigures) -> float:
    wait_ms = level.latency_ms.to_verdict.median
    return (level.throughput.compliant_per_s or 0) / wait_ms if wait_ms else 0


def _failures(level: LevelFigures) -> float:
    """The share that got no answer at all. An invalid one is no sign of load."""
    return 1 - (level.outcomes["compliant"] + level.outcomes["invalid"]) / max(1, level.assigned)


def _failures_at_any_load(ordered: list[LevelFigures]) -> float:
    """The lowest level's, unless failures clearly rise with the load."""
    lowest, highest = ordered[0], ordered[-1]
    _, at_most = wilson(_failures(lowest) * lowest.assigned, lowest.assigned) or (0, 0)
    return 0 if lowest is highest or _failures(highest) > at_most + USUAL_FAILURES else _failures(lowest)
