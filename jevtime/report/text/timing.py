"""The rest of the timing report. Detail appears only where there is something to show."""

import math
from collections.abc import Iterator

from msgspec.structs import astuple

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.figures import Latency
from jevtime.analysis.summary import Summary
from jevtime.analysis.warnings import ADVICE, Code
from jevtime.model.vocabulary import POPULATIONS, Population
from jevtime.report import words
from jevtime.report.text.answer import accuracy
from jevtime.report.text.arrivals import replayed_arrivals
from jevtime.report.text.blocks import Block, Paragraph, section
from jevtime.report.text.deadline import other_deadlines
from jevtime.report.text.latency_model import tokens_and_time

_SCOPES = ("summed", "loop", "session", "startup", "warmup", "cooldown", "shutdown")
# These populations are shown only where they differ from the one beside them.
_USUALLY_ALIKE: dict[Population, Population] = {
    "compliant": "compliant",
    "all": "compliant",
    "to_verdict": "compliant",
    "first_answer": "first_token",
}


def _percentile(value: float | None, latency: Latency) -> str:
    return "never" if value is None and latency.n else words.ms(value)


def _cells(latency: Latency) -> list[str]:
    return [f"{latency.n:,}", _percentile(latency.median, latency), _percentile(latency.p95, latency)]


def timing(summary: Summary, detail: bool) -> Iterator[Block]:
    yield from replayed_arrivals(summary)
    arms = summary.arms.items()
    rows = ([name, *(words.seconds(getattr(arm.scopes_s, scope) or None) for scope in _SCOPES)] for name, arm in arms)
    yield from section("Time, in seconds", ("arm", *_SCOPES), rows)
    rows = (row for name, arm in arms for row in _populations(name, arm, detail))
    yield from section("Latency by population, in ms", ("arm", "population", "n", "median", "p95", "p99"), rows, 1)
    for name, arm in arms:
        if sentences := list(_troubles(name, arm)):
            yield Paragraph("\n".join(sentences))
    if detail and len(summary.pairs) > 1:
        yield from _ratios(summary)
    for name, arm in arms:
        yield from _cascade(name, arm)
    direct = {name: arm for name, arm in arms if arm.cascade is None and not arm.levels}
    yield from _within_requests(direct)
    yield from tokens_and_time(summary, detail)
    yield from _caches(summary)
    if detail:
        yield from other_deadlines(summary)
        yield from _request_detail(direct)
        yield from _client(summary)
    yield from _groups(summary)


def _are_alike(one: Latency, other: Latency) -> bool:
    pairs = zip((one.median, one.p95, one.p99), (other.median, other.p95, other.p99), strict=True)
    return one.n == other.n and all(math.isclose(a or math.inf, b or math.inf, rel_tol=0.01) for a, b in pairs)


def _populations(name: str, arm: ArmSummary, detail: bool) -> Iterator[list[str]]:
    shown: list[Population] = []
    for population in POPULATIONS:
        latency = arm.latency_ms.of(population)
        usual = _USUALLY_ALIKE.get(population)
        if latency.n and not (usual and _are_alike(latency, arm.latency_ms.of(usual))):
            shown.append(population)
    if arm.levels or not (shown or (detail and arm.latency_ms.compliant.n)):
        return
    shown.insert(0, "compliant")
    for population in shown:
        latency = arm.latency_ms.of(population)
        first_cell = name if population == "compliant" else ""
        yield [first_cell, population.replace("_", " "), *_cells(latency), _percentile(latency.p99, latency)]


def _troubles(name: str, arm: ArmSummary) -> Iterator[str]:
    if arm.reasons:
        yield f"{name}: no verdict for {words.counts(arm.reasons)}, of {arm.assigned:,} assigned."
    retried = {
        why: count - arm.reasons.get(why, 0) for why, count in arm.attempt_reasons.items() if why != "interrupted"
    }
    if any(retried.values()):
        yield f"{name}: retried or escalated after {words.counts(retried)}."
    if failed := arm.attempts["failed"]:
        yield f"{name}: {words.counted(failed, 'failed attempt')} took {words.seconds(arm.failed_s)} s."
    rates = arm.throughput
    if rates.requested_rate and not arm.levels:
        late = f"sends were {words.ms(arm.client.late_p99_ms)} ms late at p99"
        yield f"{name}: requested {rates.requested_rate:g}/s, achieved {words.rate(rates.achieved_rate)}/s; {late}."


def _ratios(summary: Summary) -> Iterator[Block]:
    rows = (
        [
            f"{pair.a} / {pair.b}",
            words.times(pair.median_ratio),
            words.between(pair.median_ratio_ci, words.times),
            pair.speed,
        ]
        for pair in summary.pairs
        if pair.median_ratio
    )
    yield from section("Ratios of medians", ("arms", "ratio", "95% interval", ""), rows, 3)


def _cascade(name: str, arm: ArmSummary) -> Iterator[Block]:
    if (cascade := arm.cascade) is None:
        return

    def row(label: str, latency: Latency, escalated: str = "", right: str = "") -> list[str]:
        return [label, *_cells(latency), words.ms(latency.mean), escalated, right]

    rows = [row("measured", cascade.measured_ms, words.share(cascade.escalated_share), accuracy(arm))]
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
            words.ms(arm.first_call_ms),
            words.ms(arm.split_ms.network),
            words.ms(arm.split_ms.server),
            words.ms(arm.split_ms.rest),
            words.share(arm.connected_share or None),
        ]
        for name, arm in arms.items()
    )
    headers = ("arm", "first call", "network", "server", "rest", "had to connect")
    yield from section("First call, and medians within a request, in ms", headers, rows)


def _caches(summary: Summary) -> Iterator[Block]:
    rows = (
        [name, words.share(arm.marked_share), words.share(arm.cached_share)]
        for name, arm in summary.arms.items()
        if arm.marked_share or arm.cached_share
    )
    yield from section("Caches", ("arm", "requests marked", "input tokens cached"), rows)


def _request_detail(arms: dict[str, ArmSummary]) -> Iterator[Block]:
    rows = ([name, arm.split_ms.network_source or "", arm.split_ms.server_source or ""] for name, arm in arms.items())
    yield from section("Where those figures come from", ("arm", "network", "server"), rows, 1, 2)
    rows = ([name, *(words.ms(value or None) for value in astuple(arm.phases_ms))] for name, arm in arms.items())
    title = "Mean phases, in ms (DNS, connect and TLS include the client's own time)"
    yield from section(title, ("arm", "DNS", "connect", "TLS", "wait", "download"), rows)


def _client(summary: Summary) -> Iterator[Block]:
    rows = (
        [
            name,
            words.share(arm.client.cpu_share),
            words.ms(arm.client.max_lag_ms),
            f"{arm.client.upper_bounds:,}" if arm.client.cpu_share else "",
            words.ms(arm.client.max_slack_ms),
        ]
        for name, arm in summary.arms.items()
    )
    yield from section("The client", ("arm", "CPU", "longest lag ms", "upper bounds", "most slack ms"), rows)


def _groups(summary: Summary) -> Iterator[Block]:
    rows = (
        [
            value[:60],
            name,
            f"{arm.assigned:,}",
            words.share(arm.coverage),
            words.ms(arm.latency_ms.compliant.median),
            words.ms(arm.latency_ms.compliant.p95),
            words.rate(arm.throughput.compliant_per_s),
            accuracy(arm),
        ]
        for value, group in summary.groups.items()
        for name, arm in group.arms.items()
        if arm.assigned
    )
    headers = (summary.by or "", "arm", "n", "coverage", "median ms", "p95 ms", "verdicts/s", "accuracy")
    yield from section(f"By {summary.by}", headers, rows, 1)


def environment(summary: Summary) -> Iterator[Block]:
    about = summary.run
    rows = (
        [name, arm.dialect, arm.model or "", ", ".join(arm.served_models), f"{arm.assigned:,}"]
        for name, arm in summary.arms.items()
    )
    yield from section(
        "Method and environment", ("arm", "dialect", "model asked", "model served", "assigned"), rows, 1, 2, 3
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
        f"Run on {about.created}: {machine}; {versions}. Cases: SHA-256 {about.cases_sha256[:12]}.",
        "quiet",
    )


def warnings(summary: Summary) -> Iterator[Block]:
    """The same warning about several arms gives its advice once."""
    by_code: dict[Code, list[str]] = {}
    for notice in summary.warnings:
        by_code.setdefault(notice.code, []).append(notice.message.removesuffix(ADVICE[notice.code]))
    for code, seen in by_code.items():
        yield Paragraph("".join(seen) + ADVICE[code], "warning")
