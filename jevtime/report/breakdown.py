"""Where an arm's time went: within its session, and within a request."""

import numpy as np
from msgspec import Struct

from jevtime.model.records import STILL_LOADING
from jevtime.model.table import RunData, Table
from jevtime.report.figures import COMPLETE, Scored, Spans, elapsed_s, latency
from jevtime.stats.basics import mean

AROUND_THE_LOOP = ("startup", "warmup", "cooldown", "shutdown")


class Split(Struct, frozen=True):
    """Medians over compliant requests, so they need not add up. Servers round, so the rest stops at 0."""

    network: float | None
    network_source: str | None
    server: float | None
    server_source: str | None
    rest: float | None


def scopes(run: RunData, scored: Scored, spans: Spans) -> dict[str, float | None]:
    def of(kind: str) -> float:
        return elapsed_s(run, [(number, span) for number, span in spans if span.kind == kind])

    intervals = scored.first_pass.where(~scored.first_pass.equals("outcome", "cancelled")).known("interval_ns")
    summed = float(intervals.sum()) / 1e9 if len(intervals) else None
    if run.manifest.imported:
        return {"summed": summed, "loop": of("turn") or None} | dict.fromkeys(("session", *AROUND_THE_LOOP, "repeat"))
    around = {kind: of(kind) for kind in AROUND_THE_LOOP}
    session = of("turn") + sum(around.values())
    return {"summed": summed, "loop": of("turn"), "session": session, **around, "repeat": of("repeat")}


def phases(run: RunData, scored: Scored) -> dict[str, float | None]:
    """Means over compliant requests, so that they add up to the mean interval of one request."""
    rows = scored.complete.having("outcome", "compliant")
    rows = rows.where(~rows["cached"] & (not run.manifest.imported))
    parts = {name: np.nan_to_num(rows[f"{name}_ns"]) for name in ("dns", "connect", "tls", "download")}
    parts["wait"] = rows["interval_ns"] - sum(parts.values())
    return {name: mean(parts[name] / 1e6) for name in ("dns", "connect", "tls", "wait", "download")}


def split(run: RunData, arm: str, scored: Scored) -> Split:
    rows = scored.headline
    network, server = latency(rows["rtt_ns"]).median, latency(rows["server_ms"] * 1e6).median
    source = "kernel TCP round trip" if run.manifest.stamp_source == "kernel" else "TCP connect time"
    if any(judge in segment.proxies for segment in run.segments for judge in run.manifest.scenario.judges_of(arm)):
        source += " to the proxy"
    rest = rows["interval_ns"] - rows["rtt_ns"] - (0 if server is None else rows["server_ms"] * 1e6)
    servers = ", ".join(list(rows.counts("server_source"))[:3]) or None
    return Split(network, None if network is None else source, server, servers, latency(np.maximum(rest, 0)).median)


def first_call_ms(rows: Table) -> float | None:
    """The arm's first request that a running server answered."""
    calls = rows.having("phase", "startup", "warmup").having("outcome", *COMPLETE)
    calls = calls.where(~(calls.equals("phase", "startup") & np.isin(calls["status"], STILL_LOADING)))
    return float(calls["interval_ns"][0]) / 1e6 if len(calls) else None


def connected_share(run: RunData, scored: Scored) -> float | None:
    return None if run.manifest.imported else mean(scored.complete["dns_ns"] >= 0)


def tokens(scored: Scored) -> dict[str, int | None]:
    known = {side: scored.first_pass.known(f"{side}_tokens") for side in ("input", "output", "cached")}
    return {side: int(counts.sum()) if len(counts) else None for side, counts in known.items()}
