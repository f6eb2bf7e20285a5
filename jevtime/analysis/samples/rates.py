"""An arm's steady rate at one load. A run too short to show one gives none, and says how long to run."""

import math
from bisect import bisect_right
from collections import defaultdict

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.sample import Sample, remembered
from jevtime.model.run import Spans
from jevtime.model.table import Array, Attempts, known
from jevtime.stats import rates
from jevtime.stats.basics import mean, merged, quantiles, ratio

_SHORTEST_PAUSE_NS = 200e6
_WORST_FIRST: tuple[rates.Backlog, ...] = ("growing", "unsure", "steady")
_AMPLE_LATENCIES = 10  # what a run should last


class Throughput(Struct, frozen=True):
    load: str | None
    requests_per_s: float | None
    compliant_per_s: float | None
    window_s: float | None  # spent sending
    after_window: int  # responses that came after the sending had ended
    requested_rate: float | None
    achieved_rate: float | None
    backlog: rates.Backlog | None  # of an open loop
    needs_s: float | None  # the duration that would show a steady rate, where this run does not


class _Steady(Struct):
    """The work done in some steady time."""

    requests: float = 0
    verdicts: float = 0
    length_ns: float = 0


@remembered
def throughput(arm: Sample) -> Throughput:
    load = arm.load
    window_ns = _window_ns(arm)
    backlog = None
    if load is None:  # an import has a window and no load; a sweep's levels together have no one rate
        steady = _all_work(arm, window_ns) if arm.run.manifest.imported else _Steady()
    elif load.rate is None:
        steady = _closed_loop(arm, load.concurrency or 1)
    else:
        by_judge = [waits_ns for waits_ns in _waits_by_judge(arm).values() if len(waits_ns) >= rates.BACKLOG_BATCHES]
        backlog = min(map(rates.backlog_of, by_judge), key=_WORST_FIRST.index, default=_WORST_FIRST[1])
        steady = _open_loop(arm, window_ns)
    is_paced = load is not None and load.rate is not None
    return Throughput(
        load=str(load) if load else "several levels" if arm.run.manifest.sweep and arm.turns else None,
        requests_per_s=ratio(steady.requests * 1e9, steady.length_ns),
        compliant_per_s=ratio(steady.verdicts * 1e9, steady.length_ns),
        window_s=window_ns / 1e9 or None,
        after_window=_after_window(arm),
        requested_rate=load.rate if load else None,
        achieved_rate=ratio(len(arm.scored.first_sends()) * 1e9, window_ns) if is_paced else None,
        backlog=backlog,
        needs_s=_ample_duration_s(arm) if load and not steady.length_ns else None,
    )


def served_per_s(arm: Sample) -> float | None:
    """The decisions that one replica was shown to take, with a verdict or without."""
    if arm.rates_held:
        return arm.rates_held[0] or None
    served = ratio(throughput(arm).compliant_per_s, mean(arm.scored.decided.outcome.among("compliant")))
    if served and throughput(arm).backlog == "growing":  # A cascade takes no more than its slower judge does.
        return min(served, *(_kept_up_per_s(arm, judge) for judge in _waits_by_judge(arm)))
    return served


def served_by_stage(arm: Sample) -> dict[str, float]:
    """The same for each judge of a cascade on two servers, in the cascade's decisions. Nothing for any other arm."""
    judges, served = arm.scenario.judges_of(arm.name), served_per_s(arm)
    if not served or len(judges) < 2 or len(set(map(arm.scenario.server_of, judges))) < 2:
        return {}
    if arm.rates_held or throughput(arm).backlog != "growing":
        return dict.fromkeys(judges, served) | arm.stages_held
    return {judge: _kept_up_per_s(arm, judge) for judge in judges}


def starts_s(arm: Sample, rows: Attempts) -> Array:
    """When each of these calls started, on the clock of the whole run."""
    return np.asarray(arm.run.seconds_into(rows) + (rows.start_ns - rows.due_ns) / 1e9)


@remembered
def _waits_by_judge(arm: Sample) -> dict[str, Array]:
    """The waits for a verdict in the order of time, by who gave it. A backlog at a fallback hardly moves the median."""
    rows, waits_ns = arm.scored.members("to_verdict"), arm.latency_ms("to_verdict") * 1e6
    in_order = np.argsort(arm.run.seconds_into(rows), kind="stable")
    return {
        judge: waits_ns[in_order][(rows.judge.among("", judge) & np.isfinite(waits_ns))[in_order]]
        for judge in arm.scenario.judges_of(arm.name)
    }


def _kept_up_per_s(arm: Sample, judge: str) -> float:
    return len(arm.scored.decided) * 1e9 / (_window_ns(arm) + rates.backlog_growth(_waits_by_judge(arm)[judge]))


def _window_ns(arm: Sample) -> float:
    """Workers send at the same time, so the longest stands for all. Sittings add up."""
    lengths: defaultdict[int, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
    for segment, span in arm.turns:
        lengths[arm.run.segments[segment].sitting][segment] += span.window_ns
    return sum(max(by_segment.values()) for by_segment in lengths.values())


def _after_window(arm: Sample) -> int:
    count = 0
    for segment in {segment for segment, span in arm.turns if span.window_end_ns}:
        windows = sorted((span.start_ns, span.window_end_ns or math.inf) for own, span in arm.turns if own == segment)
        starts_ns, ends_ns = np.array(windows).T
        rows = arm.scored.complete.where(arm.scored.complete.segment == segment)
        count += int((rows.end_ns > ends_ns[np.searchsorted(starts_ns, rows.start_ns, side="right") - 1]).sum())
    return count


def _ample_duration_s(arm: Sample) -> float | None:
    rows = arm.scored.decided
    [slow_ns] = quantiles(known(rows.end_ns - rows.due_ns), [0.95])
    return slow_ns and math.ceil(_AMPLE_LATENCIES * slow_ns / 1e9)


def _judged(arm: Sample) -> tuple[Attempts, Attempts]:
    """The complete responses, and the verdicts, that came from the judge and not from a cache."""
    complete = arm.scored.complete
    return complete.where(~complete.cached), arm.scored.headline.where(arm.scored.headline.last)


def _all_work(arm: Sample, length_ns: float) -> _Steady:
    requests, verdicts = _judged(arm)
    return _Steady(requests=len(requests), verdicts=len(verdicts), length_ns=length_ns)


def _open_loop(arm: Sample, window_ns: float) -> _Steady:
    """What is sent in the window is answered in as long, plus however much the backlog at its judge grew."""
    by_judge = [waits_ns for waits_ns in _waits_by_judge(arm).values() if len(waits_ns)]
    if not (by_judge and window_ns):
        return _all_work(arm, window_ns)
    counts = np.array([len(waits_ns) for waits_ns in by_judge])
    length_ns = counts.sum() / (counts / [window_ns + rates.backlog_growth(waits_ns) for waits_ns in by_judge]).sum()
    first_waits_ns = np.concatenate([waits_ns[: max(1, len(waits_ns) // 10)] for waits_ns in by_judge])
    return (
        _all_work(arm, float(length_ns))
        if length_ns >= rates.FEWEST_LATENCIES * np.median(first_waits_ns)
        else _Steady()
    )


def _closed_loop(arm: Sample, in_flight: int) -> _Steady:
    """Hosts have clocks of their own, and their rates add up."""
    turns: defaultdict[int, defaultdict[str, Spans]] = defaultdict(lambda: defaultdict(list))
    for segment, span in arm.turns:
        turns[arm.run.segments[segment].sitting][arm.run.segments[segment].host].append((segment, span))
    total = _Steady()
    for by_host in turns.values():
        hosts = [_on_one_clock(arm, spans, in_flight) for spans in by_host.values()]
        if length_ns := min(host.length_ns for host in hosts):
            total.requests += sum(host.requests / host.length_ns for host in hosts) * length_ns
            total.verdicts += sum(host.verdicts / host.length_ns for host in hosts) * length_ns
            total.length_ns += length_ns
    complete = arm.scored.complete
    if complete.cached.any():  # the rest of the time went on the cache
        total.length_ns *= float(complete.interval_ns[~complete.cached].sum() / complete.interval_ns.sum())
    return total


def _on_one_clock(arm: Sample, turns: Spans, in_flight: int) -> _Steady:
    segments = list({segment for segment, _ in turns})
    requests, verdicts, decisions = (
        rows.where(np.isin(rows.segment, segments) & (rows.interval_ns >= 0))
        for rows in (*_judged(arm), arm.scored.decided)
    )
    spans = _unbroken_spans(arm, turns, decisions)
    if in_flight == 1:  # it has no ramp-up and no drain
        length_ns = sum(end - start for start, end in spans) if len(decisions) else 0
        return _Steady(requests=len(requests), verdicts=len(verdicts), length_ns=length_ns)
    ends_ns = np.sort(decisions.end_ns)
    steady = _Steady()
    for start, end in spans:
        own_ends_ns = ends_ns[np.searchsorted(ends_ns, start) : np.searchsorted(ends_ns, end, side="right")]
        if window := rates.steady_window(own_ends_ns, in_flight):
            steady.requests += rates.work_within(requests.start_ns, requests.end_ns, window)
            steady.verdicts += rates.work_within(verdicts.due_ns, verdicts.end_ns, window)
            steady.length_ns += window[1] - window[0]
    return steady


def _unbroken_spans(arm: Sample, turns: Spans, decisions: Attempts) -> list[tuple[float, float]]:
    """The turns, cut wherever the client stood still. Under max_rpm, standing still is part of the load."""
    united = merged((span.start_ns, span.end_ns or 0) for _, span in turns)
    scenario = arm.run.manifest.scenario
    if any(scenario.servers[judge].max_rpm for judge in scenario.judges_of(arm.name)):
        return united
    starts = [start for start, _ in united]
    ends = [end for _, end in united]
    for pause_start, pause_end in rates.pauses(decisions.due_ns, decisions.end_ns, _SHORTEST_PAUSE_NS):
        turn = bisect_right(united, (pause_start, math.inf)) - 1
        if turn >= 0 and pause_end <= united[turn][1]:
            ends.append(pause_start)
            starts.append(pause_end)
    return list(zip(sorted(starts), sorted(ends), strict=True))
