"""The rest of the timing report. Detail appears only where there is something to show."""

import math
from collections.abc import Iterator

from msgspec.structs import astuple

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.samples.latency import Latency
from jevtime.analysis.summary import Summary
from jevtime.model.vocabulary import POPULATIONS, STREAM_POPULATIONS, Population
from jevtime.report import words
from jevtime.report.text.blocks import MOST_ARMS_IN_FULL, Block, Paragraph, section
from jevtime.report.text.why.deadline import other_deadlines
from jevtime.report.text.why.failures import failures, reason_words
from jevtime.report.text.why.latency_model import tokens_and_time
from jevtime.report.text.why.streams import streams

_SCOPES = {
    "summed": "requests summed",
    "loop": "sending loop",
    "session": "whole session",
    "startup": "startup",
    "warmup": "warmup",
    "cooldown": "cooldown",
    "shutdown": "shutdown",
}
_POPULATION_WORDS: dict[Population, str] = {
    "compliant": "usable (compliant)",
    "to_verdict": "wait for a verdict",
}
# These populations are shown only where they differ from the one beside them.
_USUALLY_ALIKE: dict[Population, Population] = {
    "compliant": "compliant",
    "all": "compliant",
    "to_verdict": "compliant",
}


def _percentile(value: float | None, latency: Latency) -> str:
    return "never" if value is None and latency.n else words.ms(value)


def _cells(latency: Latency) -> list[str]:
    return [f"{latency.n:,}", _percentile(latency.median, latency), _percentile(latency.p95, latency)]


def timing(summary: Summary, detail: bool) -> Iterator[Block]:
    yield from failures(summary)
    yield from _replayed_arrivals(summary)
    arms = dict(summary.in_order())
    for name, arm in arms.items():
        yield from _cascade(name, arm)
    if detail or len(arms) <= MOST_ARMS_IN_FULL:
        yield from _for_each_arm(summary, detail)
    else:
        yield Paragraph("--detail adds each judge's intervals, and where its time went.", "quiet")


def _for_each_arm(summary: Summary, detail: bool) -> Iterator[Block]:
    arms = dict(summary.in_order())
    rows = (row for name, arm in arms.items() for row in _populations(name, arm, detail))
    yield from section("Time by kind of reply, in ms", ("judge", "replies", "n", "median", "p95", "p99"), rows, 1)
    direct = {name: arm for name, arm in arms.items() if arm.cascade is None and not arm.levels}
    yield from streams(summary)
    yield from _within_requests(direct)
    yield from tokens_and_time(summary, detail)
    rows = (
        [name, *(words.seconds(getattr(arm.scopes_s, scope) or None) for scope in _SCOPES)]
        for name, arm in arms.items()
    )
    yield from section("The whole run, in seconds", ("judge", *_SCOPES.values()), rows)
    yield from _schedules(arms)
    yield from _caches(arms)
    if detail:
        yield from other_deadlines(summary)
        yield from _request_detail(direct)
        yield from _client(summary)


def _are_alike(one: Latency, other: Latency) -> bool:
    pairs = zip((one.median, one.p95, one.p99), (other.median, other.p95, other.p99), strict=True)
    return one.n == other.n and all(math.isclose(a or math.inf, b or math.inf, rel_tol=0.01) for a, b in pairs)


def _populations(name: str, arm: ArmSummary, detail: bool) -> Iterator[list[str]]:
    shown: list[Population] = []
    for population in POPULATIONS:
        latency = arm.latency_ms[population]
        usual = _USUALLY_ALIKE.get(population)
        is_repeat = usual and _are_alike(latency, arm.latency_ms[usual])
        if latency.n and not is_repeat and population not in STREAM_POPULATIONS:
            shown.append(population)
    has_verdicts = arm.outcomes["compliant"] > 0
    is_worth_rows = (shown or has_verdicts) if detail else (shown and has_verdicts)
    if arm.levels or not is_worth_rows:
        return
    shown.insert(0, "compliant")
    for population in shown:
        latency = arm.latency_ms[population]
        first_cell = name if population == "compliant" else ""
        label = _POPULATION_WORDS.get(population, population.replace("_", " "))
        yield [first_cell, label, *_cells(latency), _percentile(latency.p99, latency)]


def _schedules(arms: dict[str, ArmSummary]) -> Iterator[Block]:
    rows = (
        [name, f"{rate:g}", words.rate(arm.throughput.achieved_rate), words.ms(arm.client.late_p99_ms)]
        for name, arm in arms.items()
        if (rate := arm.throughput.requested_rate) and not arm.levels
    )
    yield from section("Requests a second", ("judge", "requested", "achieved", "ms late at p99"), rows)


def _cascade(name: str, arm: ArmSummary) -> Iterator[Block]:
    if (cascade := arm.cascade) is None:
        return

    def row(label: str, latency: Latency, escalated: str = "", right: str = "") -> list[str]:
        return [label, *_cells(latency), words.ms(latency.mean), escalated, right]

    rows = [
        row(
            "measured",
            cascade.measured_ms,
            words.share(cascade.escalated_share),
            words.share(arm.figures["overall_accuracy"]),
        )
    ]
    if (point := cascade.predicted) and point.n:
        predicted = Latency(n=point.n, median=point.median_ms, p95=point.p95_ms, p99=None, mean=point.mean_ms)
        rows.append(row("predicted", predicted, words.share(point.escalated / point.n), words.share(point.accuracy)))
    rows += [row("accepted", cascade.accepted_ms), row("escalated", cascade.escalated_ms)]
    when = f"below {cascade.threshold:g}" if cascade.threshold else "where it gives no verdict"
    title = f"{name}: {cascade.first}, then {cascade.fallback} {when}, in ms"
    yield from section(title, ("decisions", "n", "median", "p95", "mean", "escalated", "accuracy"), rows)


def _within_requests(arms: dict[str, ArmSummary]) -> Iterator[Block]:
    rows = (
        [
            name,
            reason_words(arm.first_call_reason, arm) if arm.first_call_reason else words.ms(arm.first_call_ms),
            words.ms(arm.split_ms.network),
            words.ms(arm.split_ms.server),
            words.ms(arm.split_ms.rest),
            words.share(arm.connected_share or None),
        ]
        for name, arm in arms.items()
    )
    headers = ("judge", "first call", "network", "server", "rest", "had to connect")
    yield from section("The first call, and the parts of a typical request, in ms", headers, rows)


def _caches(arms: dict[str, ArmSummary]) -> Iterator[Block]:
    rows = (
        [name, words.share(arm.marked_share), str(arm.unaltered_calls or ""), words.share(arm.cached_share)]
        for name, arm in arms.items()
        if arm.marked_share or arm.cached_share
    )
    yield from section(
        "Caches",
        (
            "judge",
            "requests marked to miss a cache",
            "further calls, unaltered, for the verdicts",
            "input tokens cached",
        ),
        rows,
    )
    if any(arm.marked_share and arm.cached_share for arm in arms.values()):
        yield Paragraph(
            "A marker hides what was sent earlier. A prefix that the cases share, such as the system text, may still "
            "be cached. --fresh prevents that.",
            "quiet",
        )


def _request_detail(arms: dict[str, ArmSummary]) -> Iterator[Block]:
    rows = ([name, arm.split_ms.network_source or "", arm.split_ms.server_source or ""] for name, arm in arms.items())
    yield from section("Where those figures come from", ("judge", "network", "server"), rows, 1, 2)
    rows = ([name, *(words.ms(value or None) for value in astuple(arm.phases_ms))] for name, arm in arms.items())
    title = "Mean phases, in ms (DNS, connect and TLS include the client's own time)"
    yield from section(title, ("judge", "DNS", "connect", "TLS", "wait", "download"), rows)


def _client(summary: Summary) -> Iterator[Block]:
    rows = (
        [
            name,
            words.share(arm.client.cpu_share),
            words.ms(arm.client.max_lag_ms),
            f"{arm.client.upper_bounds:,}" if arm.client.cpu_share else "",
            words.ms(arm.client.max_slack_ms),
        ]
        for name, arm in summary.in_order()
    )
    yield from section("The client", ("judge", "CPU", "longest lag ms", "upper bounds", "most slack ms"), rows)


def _replayed_arrivals(summary: Summary) -> Iterator[Block]:
    if source := summary.run.replayed:
        steps = (
            f" Its times are in steps of {source.tick_s:g} s, so shorter bursts are not in it."
            if (source.tick_s or 0) >= 0.01
            else ""
        )
        yield Paragraph(
            f"Arrivals were replayed from a log of {source.requests:,} requests, scaled to the rate.{steps}"
        )


def environment(summary: Summary) -> Iterator[Block]:
    about = summary.run
    rows = (
        [name, arm.dialect, arm.model or "", ", ".join(arm.served_models), f"{arm.assigned:,}"]
        for name, arm in summary.in_order()
    )
    yield from section(
        "Method and environment", ("judge", "dialect", "model asked", "model served", "assigned"), rows, 1, 2, 3
    )
    if about.imported:
        yield Paragraph(f"Imported on {about.created} from another harness's log, whose method is its own.", "quiet")
        return
    stop = "the kernel's receive time" if about.stamp_source == "kernel" else "the reading"
    machine = "{processor}, {cores} cores, {memory_gib} GiB, {system}".format(**about.machine)
    versions = ", ".join(f"{name} {version}" for name, version in about.versions.items())
    yield Paragraph(
        f"An interval runs from the first socket write, or from connecting, to {stop} of the last byte. "
        "Summed time adds the intervals, loop time is the wall time of sending, and session time adds start-up, "
        "warm-up, cooldown and shutdown. A ratio compares two configurations in this run, not two architectures. "
        f"Percentiles are by {about.percentiles}. "
        f"Run on {about.created}: {machine}; {versions}. Cases: SHA-256 {about.cases_sha256[:12]}.",
        "quiet",
    )
