"""Counts, latencies and rates for some of an arm's attempts: all of them, a level, a host or a group of cases."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from jevtime.model.records import Span
from jevtime.model.table import Array, RunData, Table
from jevtime.model.vocabulary import OUTCOMES
from jevtime.stats.basics import mean, quantiles, ratio, union_length

Spans = list[tuple[int, Span]]
COMPLETE = ("compliant", "invalid", "error")


class Latency(Struct, frozen=True):
    n: int
    median: float | None
    p95: float | None
    p99: float | None
    mean: float | None


class Throughput(Struct, frozen=True):
    load: str | None
    requests_per_s: float | None
    compliant_per_s: float | None
    window_s: float | None
    after_window: int  # responses that came too late to count in the rates
    requested_rate: float | None
    achieved_rate: float | None


class Client(Struct, frozen=True):
    cpu_share: float | None  # of the busiest worker
    max_lag_ms: float | None
    late_p99_ms: float | None
    queued: int
    upper_bounds: int
    doubtful: int  # upper bounds whose slack is over 1 ms and 5% of the interval
    max_slack_ms: float | None


class Figures(Struct, frozen=True):
    assigned: int
    coverage: float | None
    outcomes: dict[str, int]
    reasons: dict[str, int]
    attempts: dict[str, int]  # by outcome, retries and steps included
    attempt_reasons: dict[str, int]
    failed_s: float
    latency_ms: dict[str, Latency]
    throughput: Throughput
    client: Client
    cost_usd: float | None
    cost_per_1000: float | None


def latency(values_ns: Array) -> Latency:
    values = values_ns[~np.isnan(values_ns)] / 1e6
    median, p95, p99 = quantiles(values, (0.5, 0.95, 0.99))
    return Latency(len(values), median, p95, p99, mean(values))


def elapsed_s(run: RunData, spans: Iterable[tuple[int, Span]], windows: bool = False) -> float:
    """Spans on one clock are united. Hosts start together, so the longest stands for all. Sittings add up."""
    clocks: defaultdict[int, defaultdict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for number, span in spans:
        segment = run.segments[number]
        end_ns = (windows and span.window_end_ns) or span.end_ns or 0
        clocks[segment.sitting][segment.host].append((span.start_ns, end_ns))
    return sum(max(map(union_length, hosts.values())) for hosts in clocks.values()) / 1e9


def decision_keys(rows: Table) -> Array:
    return np.asarray(rows["level"].astype(np.int64) << 32 | rows["decision"])


def decision_ns(rows: Table) -> Array:
    """The interval, with those of the decision's earlier steps."""
    return np.asarray(rows["interval_ns"] + rows["earlier_ns"])


class Scored:
    """An arm's attempts outside the warm-up, sorted into the populations that reports speak of."""

    def __init__(self, rows: Table) -> None:
        self.rows = rows = rows.having("phase", "scored")
        self.first_pass = rows.where(rows["pass_number"] == 0)
        self.decided = self.first_pass.where(self.first_pass["last"])
        self.complete = self.first_pass.having("outcome", *COMPLETE)
        self.uncached = self.complete.where(~self.complete["cached"] & ~self.complete["folded"])
        self.headline = self.uncached.having("outcome", "compliant")

    def population(self, name: str) -> Table:
        return self.uncached if name == "all" else self.uncached.having("outcome", name)

    def interrupted(self) -> int:
        pending = decision_keys(self.first_pass.where(~self.first_pass["last"]))
        return len(np.setdiff1d(pending, decision_keys(self.decided))) if len(pending) else 0

    def to_verdict_ns(self) -> Array:
        rows = self.decided.where(~(self.decided["cached"] & self.decided.equals("outcome", "compliant")))
        began = np.fmin(rows["scheduled_ns"], np.fmin(rows["began_ns"], rows["start_ns"]))
        waited = np.nan_to_num(rows["start_ns"] - began)
        return np.where(rows.equals("outcome", "compliant"), waited + rows["interval_ns"], math.inf)

    def latencies(self) -> dict[str, Latency]:
        found = {name: latency(decision_ns(self.population(name))) for name in (*COMPLETE, "all")}
        repeats = self.rows.having("outcome", "compliant")
        repeats = repeats.where(((repeats["pass_number"] > 0) | repeats["cached"]) & ~repeats["folded"])
        headline = self.headline
        return found | {
            "repeat": latency(decision_ns(repeats)),
            "to_verdict": latency(self.to_verdict_ns()),
            "from_schedule": latency(headline["start_ns"] + headline["interval_ns"] - headline["scheduled_ns"]),
            "first_token": latency(headline["first_token_ns"] + headline["earlier_ns"]),
            "first_answer": latency(headline["first_answer_ns"] + headline["earlier_ns"]),
        }

    def first_sends(self) -> Table:
        rows = self.first_pass.where(np.isnan(self.first_pass["began_ns"]))
        return rows.where(~rows.equals("outcome", "cancelled"))


def figures(run: RunData, scored: Scored, turns: Spans) -> Figures:
    decided, attempts, interrupted = scored.decided, scored.first_pass, scored.interrupted()
    outcomes = dict.fromkeys(OUTCOMES, 0) | decided.counts("outcome")
    outcomes["cancelled"] += interrupted
    answered = attempts.having("outcome", "compliant")
    known = attempts.known("cost")
    cost = float(known.sum()) if len(known) and not np.isnan(answered["cost"]).any() else None
    return Figures(
        assigned=len(decided) + interrupted,
        coverage=ratio(outcomes["compliant"], len(decided)),
        outcomes=outcomes,
        reasons=decided.counts("reason") | ({"interrupted": interrupted} if interrupted else {}),
        attempts=dict.fromkeys(OUTCOMES, 0) | attempts.counts("outcome"),
        attempt_reasons=attempts.counts("reason"),
        failed_s=float(attempts.having("outcome", "failed").known("interval_ns").sum()) / 1e9,
        latency_ms=scored.latencies(),
        throughput=_throughput(run, scored, turns),
        client=_client(scored, turns),
        cost_usd=cost,
        cost_per_1000=ratio(cost and cost * 1000, len(decided) + interrupted),
    )


def _throughput(run: RunData, scored: Scored, turns: Spans) -> Throughput:
    loads = {span.load for _, span in turns}
    load = next(iter(loads)) if len(loads) == 1 else None
    window_s = elapsed_s(run, turns, windows=True) or None
    rows = scored.complete
    inside = np.ones(len(rows), bool)
    for number in {number for number, span in turns if span.window_end_ns}:
        own = sorted((span.start_ns, span.window_end_ns or math.inf) for segment, span in turns if segment == number)
        starts, ends = np.array(own).T
        turn = np.searchsorted(starts, rows["start_ns"], side="right") - 1
        inside &= (rows["segment"] != number) | (rows["start_ns"] + rows["interval_ns"] <= ends[turn])
    answered, judged, busy_s = inside & ~rows["cached"], ~rows["cached"], window_s
    if window_s and not judged.all() and not (load and load.rate):  # a closed loop spent the rest on the cache
        busy_s = window_s * float(rows["interval_ns"][judged].sum() / rows["interval_ns"].sum())
    verdicts = answered & rows["last"] & rows.equals("outcome", "compliant")
    return Throughput(
        load=str(load) if load else "several levels" if len(loads) > 1 else None,
        requests_per_s=ratio(int(answered.sum()), busy_s),
        compliant_per_s=ratio(int(verdicts.sum()), busy_s),
        window_s=window_s,
        after_window=int((~inside).sum()),
        requested_rate=load.rate if load else None,
        achieved_rate=ratio(len(scored.first_sends()), window_s) if load and load.rate else None,
    )


def _client(scored: Scored, turns: Spans) -> Client:
    workers: defaultdict[int, list[Span]] = defaultdict(list)
    for number, span in turns:
        workers[number] += [span] if span.cpu_ns else []
    shares = [
        sum(span.cpu_ns for span in spans) / sum((span.end_ns or 0) - span.start_ns for span in spans)
        for spans in workers.values()
        if spans
    ]
    sends, bounded = scored.first_sends(), scored.complete.where(scored.complete["slack_ns"] >= 0)
    slack = np.minimum(bounded["slack_ns"], bounded["interval_ns"])
    return Client(
        cpu_share=max(shares, default=None),
        max_lag_ms=max(span.max_lag_ns for _, span in turns) / 1e6 if shares else None,
        late_p99_ms=latency(sends["start_ns"] - sends["scheduled_ns"]).p99,
        queued=sum(span.queued for _, span in turns),
        upper_bounds=len(bounded),
        doubtful=int((slack > np.maximum(1e6, 0.05 * bounded["interval_ns"])).sum()),
        max_slack_ms=float(slack.max()) / 1e6 if len(slack) else None,
    )
