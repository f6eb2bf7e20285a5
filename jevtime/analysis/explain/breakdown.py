"""Where an arm's time went: within its session, and within a request."""

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.sample import Sample, elapsed_s
from jevtime.model.records import STILL_LOADING
from jevtime.model.table import Array, known
from jevtime.model.vocabulary import COMPLETE, Reason, SpanKind
from jevtime.stats.basics import mean, median, ratio


class Scopes(Struct, frozen=True):
    """In seconds."""

    summed: float | None
    loop: float | None
    session: float | None = None
    startup: float | None = None
    warmup: float | None = None
    cooldown: float | None = None
    shutdown: float | None = None
    repeat: float | None = None


class Phases(Struct, frozen=True):
    """Means over compliant requests, so that they add up to the mean interval of one request."""

    dns: float | None = None
    connect: float | None = None
    tls: float | None = None
    wait: float | None = None
    download: float | None = None


class Split(Struct, frozen=True):
    """Medians over compliant requests, so they need not add up. Servers round, so the rest stops at 0."""

    network: float | None
    network_source: str | None
    server: float | None
    server_source: str | None
    rest: float | None


class FirstCall(Struct, frozen=True):
    ms: float | None = None
    reason: Reason | None = None


class Tokens(Struct, frozen=True):
    input: int | None
    output: int | None
    cached: int | None
    mean_input: float | None  # of the requests that report it
    mean_output: float | None


def scopes(arm: Sample) -> Scopes:
    def seconds_in(kind: SpanKind) -> float:
        return elapsed_s(arm.run, arm.spans_of(kind))

    attempts = arm.scored.first_pass
    intervals_ns = known(attempts.where(~attempts.outcome.among("cancelled")).interval_ns)
    summed = float(intervals_ns.sum()) / 1e9 if len(intervals_ns) else None
    loop = seconds_in("turn")
    if arm.run.manifest.imported:
        return Scopes(summed=summed, loop=loop or None)
    before = seconds_in("startup") + seconds_in("warmup")
    after = seconds_in("cooldown") + seconds_in("shutdown")
    return Scopes(
        summed=summed,
        loop=loop,
        session=before + loop + after,
        startup=seconds_in("startup"),
        warmup=seconds_in("warmup"),
        cooldown=seconds_in("cooldown"),
        shutdown=seconds_in("shutdown"),
        repeat=seconds_in("repeat"),
    )


def phases(arm: Sample) -> Phases:
    if arm.run.manifest.imported:
        return Phases()
    rows = arm.scored.complete.outcome.only("compliant")
    rows = rows.where(~arm.scored.from_cache(rows))
    dns = np.nan_to_num(rows.dns_ns) / 1e6
    connect = np.nan_to_num(rows.connect_ns) / 1e6
    tls = np.nan_to_num(rows.tls_ns) / 1e6
    download = rows.download_ns / 1e6
    wait = rows.interval_ns / 1e6 - dns - connect - tls - download
    return Phases(dns=mean(dns), connect=mean(connect), tls=mean(tls), wait=mean(wait), download=mean(download))


def split(arm: Sample) -> Split:
    rows = arm.scored.headline
    network = median(known(rows.rtt_ns) / 1e6)
    server = median(known(rows.server_ms))
    rest_ms = (rows.interval_ns - rows.rtt_ns) / 1e6
    if server is not None:
        rest_ms = rest_ms - rows.server_ms
    return Split(
        network=network,
        network_source=None if network is None else _network_source(arm),
        server=server,
        server_source=", ".join(list(rows.server_source.counts())[:3]) or None,
        rest=median(known(np.maximum(rest_ms, 0))),
    )


def _network_source(arm: Sample) -> str:
    manifest = arm.run.manifest
    source = "kernel TCP round trip" if manifest.stamp_source == "kernel" else "TCP connect time"
    judges = manifest.scenario.judges_of(arm.name)
    proxied = any(judge in segment.proxies for segment in arm.run.segments for judge in judges)
    return f"{source} to the proxy" if proxied else source


def first_call(arm: Sample) -> FirstCall:
    """The arm's first request to a running server. The time of an error says nothing about a cold start."""
    calls = arm.rows.phase.only("startup", "warmup").outcome.only(*COMPLETE, "failed")
    is_not_up = calls.outcome.among("failed") | np.isin(calls.status, STILL_LOADING)
    calls = calls.where(~(calls.phase.among("startup") & is_not_up))
    if not len(calls):
        return FirstCall()
    if calls.outcome.at(0) in ("compliant", "invalid"):
        return FirstCall(ms=float(calls.interval_ns[0]) / 1e6)
    return FirstCall(reason=calls.reason.at(0))


def connected_share(arm: Sample) -> float | None:
    return None if arm.run.manifest.imported else mean(arm.scored.complete.dns_ns >= 0)


def tokens(arm: Sample) -> Tokens:
    def total(column: Array) -> int | None:
        counts = known(column)
        return int(counts.sum()) if len(counts) else None

    rows = arm.scored.first_pass
    return Tokens(
        input=total(rows.input_tokens),
        output=total(rows.output_tokens),
        cached=total(rows.cached_tokens),
        mean_input=mean(known(rows.input_tokens)),
        mean_output=mean(known(rows.output_tokens)),
    )


def unaltered_calls(arm: Sample) -> int:
    """Calls that gave only a verdict, since the judge caches and its timed calls had to be marked."""
    return int((arm.rows.phase.only("probe").case >= 0).sum())


def marked_share(arm: Sample) -> float | None:
    """Of the scored requests."""
    sent = arm.scored.first_pass.where(arm.scored.first_pass.interval_ns >= 0)
    return None if arm.run.manifest.imported else mean(sent.marker)


def cached_share(arm: Sample) -> float | None:
    """Of the input tokens, where the server says how many it had cached."""
    rows = arm.scored.first_pass
    if not len(known(rows.cached_tokens)):
        return None
    return ratio(known(rows.cached_tokens).sum(), known(rows.input_tokens).sum())
