"""The rest of the timing report. Detail appears only where there is something to show."""

import math
from collections.abc import Iterator

from jevtime.report import words
from jevtime.report.figures import Latency
from jevtime.report.summary import Summary
from jevtime.report.text.answer import accuracy
from jevtime.report.text.blocks import Block, Paragraph, section
from jevtime.report.warnings import ADVICE

_SCOPES = ("summed", "loop", "session", "startup", "warmup", "cooldown", "shutdown")
_LATENCY = ("n", "median", "p95", "p99")


def _cells(latency: Latency) -> list[str]:
    figures = (latency.median, latency.p95, latency.p99)
    return [f"{latency.n:,}", *("never" if value is None and latency.n else words.ms(value) for value in figures)]


def timing(summary: Summary, detail: bool) -> Iterator[Block]:
    arms = summary.arms.items()
    rows = ([name, *(words.seconds(arm.scopes_s[scope] or None) for scope in _SCOPES)] for name, arm in arms)
    yield from section("Time, in seconds", ("arm", *_SCOPES), rows)
    yield from section(
        "Latency by population, in ms", ("arm", "population", *_LATENCY), _populations(summary, detail), 1
    )
    for name, arm in arms:
        said = [f"{name}: no verdict for {words.counts(arm.reasons)}, of {arm.assigned:,} assigned."] * bool(
            arm.reasons
        )
        if retried := {why: times - arm.reasons.get(why, 0) for why, times in arm.attempt_reasons.items()}:
            retried.pop("interrupted", None)
            said += [f"{name}: retried or escalated after {words.counts(retried)}."] * any(retried.values())
        if failed := arm.attempts["failed"]:
            said.append(f"{name}: {failed:,} failed attempts took {words.seconds(arm.failed_s)} s.")
        if (rates := arm.throughput).requested_rate and not arm.levels:
            late = f"sends were {words.ms(arm.client.late_p99_ms)} ms late at p99"
            said.append(
                f"{name}: requested {rates.requested_rate:g}/s, achieved {words.rate(rates.achieved_rate)}/s; {late}."
            )
        if said:
            yield Paragraph("\n".join(said))
    if detail and len(summary.pairs) > 1:
        ratios = (
            [f"{p.a} / {p.b}", words.number(p.median_ratio), words.between(p.median_ratio_ci)] for p in summary.pairs
        )
        yield from section("Ratios of medians", ("arms", "ratio", "95% interval"), ratios)
    yield from _cascades(summary)
    yield from _requests(summary, detail)
    yield from _groups(summary)


def _alike(one: Latency, other: Latency) -> bool:
    pairs = zip((one.median, one.p95, one.p99), (other.median, other.p95, other.p99), strict=True)
    return one.n == other.n and all(math.isclose(a or math.inf, b or math.inf, rel_tol=0.01) for a, b in pairs)


def _populations(summary: Summary, detail: bool) -> Iterator[list[str]]:
    for name, arm in summary.arms.items():
        headline = arm.latency_ms["compliant"]
        others: dict[str, Latency] = {}
        for key, found in arm.latency_ms.items():
            usual = arm.latency_ms["first_token"] if key == "first_answer" else headline
            if found.n and (key not in ("compliant", "all", "to_verdict", "first_answer") or not _alike(found, usual)):
                others[key] = found
        if not arm.levels and (others or (detail and headline.n)):
            for population, found in {"compliant": headline, **others}.items():
                yield [name if population == "compliant" else "", population.replace("_", " "), *_cells(found)]


def _cascades(summary: Summary) -> Iterator[Block]:
    for name, arm in summary.arms.items():
        if (cascade := arm.cascade) is None:
            continue
        parts = {
            "measured": arm.latency_ms["compliant"],
            "accepted": cascade.accepted_ms,
            "escalated": cascade.escalated_ms,
        }
        rows = [[part, *_cells(found)[:3], words.ms(found.mean), "", ""] for part, found in parts.items()]
        rows[0][-2:] = words.share(cascade.escalated_share), accuracy(arm)
        if (point := cascade.predicted) and point.n:
            times = map(words.ms, (point.median_ms, point.p95_ms, point.mean_ms))
            rows.insert(
                1, ["predicted", f"{point.n:,}", *times, *map(words.share, (point.escalated / point.n, point.accuracy))]
            )
        title = f"{name}: {cascade.first}, then {cascade.fallback} below {cascade.threshold:g}, in ms"
        yield from section(title, ("decisions", "n", "median", "p95", "mean", "escalated", "accuracy"), rows)


def _requests(summary: Summary, detail: bool) -> Iterator[Block]:
    arms = {name: arm for name, arm in summary.arms.items() if arm.dialect != "cascade" and not arm.levels}
    rows = (
        [
            *(name, *map(words.ms, (arm.first_call_ms, arm.split_ms.network, arm.split_ms.server, arm.split_ms.rest))),
            words.share(arm.connected_share or None),
        ]
        for name, arm in arms.items()
    )
    headers = ("arm", "first call", "network", "server", "rest", "had to connect")
    yield from section("First call, and medians within a request, in ms", headers, rows)
    if not detail:
        return
    rows = ([name, arm.split_ms.network_source or "", arm.split_ms.server_source or ""] for name, arm in arms.items())
    yield from section("Where those figures come from", ("arm", "network", "server"), rows, 1, 2)
    rows = ([name, *(words.ms(value or None) for value in arm.phases_ms.values())] for name, arm in arms.items())
    title = "Mean phases, in ms (DNS, connect and TLS include the client's own time)"
    yield from section(title, ("arm", "DNS", "connect", "TLS", "wait", "download"), rows)
    rows = (
        [
            *(name, words.share(arm.client.cpu_share), words.ms(arm.client.max_lag_ms)),
            *(f"{arm.client.upper_bounds:,}" if arm.client.cpu_share else "", words.ms(arm.client.max_slack_ms)),
        ]
        for name, arm in summary.arms.items()
    )
    yield from section("The client", ("arm", "CPU", "longest lag ms", "upper bounds", "most slack ms"), rows)


def _groups(summary: Summary) -> Iterator[Block]:
    rows = (
        [
            *(
                value[:60],
                name,
                f"{arm.assigned:,}",
                words.share(arm.coverage),
                *_cells(arm.latency_ms["compliant"])[1:3],
            ),
            *(words.rate(arm.throughput.compliant_per_s), accuracy(arm)),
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
    by_code: dict[str, list[str]] = {}
    for notice in summary.warnings:
        by_code.setdefault(notice.code, []).append(notice.message.removesuffix(ADVICE[notice.code]))
    for code, seen in by_code.items():
        yield Paragraph("".join(seen) + ADVICE[code], "warning")
