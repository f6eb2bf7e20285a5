"""How a report opens: a row for each arm, and the comparison in a sentence."""

from collections.abc import Iterator
from itertools import pairwise

from jevtime.report import words
from jevtime.report.requirements import parse_slo
from jevtime.report.summary import ArmSummary, GroupFigures, Summary
from jevtime.report.text.blocks import Block, Grid, Paragraph


def accuracy(figures: GroupFigures) -> str:
    """Of the first question that has gold labels."""
    return words.share(next((found.accuracy for found in figures.quality.values() if found.n), None))


def answer(summary: Summary) -> Iterator[Block]:
    if simulated := [name for name, arm in summary.arms.items() if arm.simulated]:
        text = f"Simulated: {', '.join(simulated)}. Timed for real, but the latency, accuracy and cost are made up."
        yield Paragraph(text, "strong")
    if summary.partial:
        yield Paragraph("Partial run: not every case was decided.", "strong")
    if any(arm.levels for arm in summary.arms.values()):
        for name, arm in summary.arms.items():
            yield from _sweep(name, arm)
        return
    rows = [
        [
            *(name, words.share(arm.coverage), words.ms(arm.latency_ms["compliant"].median)),
            *(words.ms(arm.latency_ms["compliant"].p95), words.rate(arm.throughput.compliant_per_s)),
            *(accuracy(arm), words.dollars(arm.cost_per_1000)),
        ]
        for name, arm in summary.arms.items()
    ]
    yield Grid(("arm", "coverage", "median ms", "p95 ms", "verdicts/s", "accuracy", "per 1,000"), rows)
    if sentences := list(_comparison(summary)):
        yield Paragraph("\n".join(sentences))
    yield Paragraph(_method(summary), "quiet")


def _comparison(summary: Summary) -> Iterator[str]:
    """Each arm against the next faster one, since neighbours are what people choose between."""
    medians = {name: median for name, arm in summary.arms.items() if (median := arm.latency_ms["compliant"].median)}
    ranked = sorted(medians, key=medians.__getitem__)
    pairs = {(pair.a, pair.b): pair.median_ratio_ci for pair in summary.pairs}
    for faster, other in pairwise(ranked):
        times = medians[other] / medians[faster]
        interval = pairs.get((other, faster))
        if flipped := pairs.get((faster, other)):
            interval = (1 / flipped[1], 1 / flipped[0])
        spread = f"95% interval {words.between(interval, _times)}" if interval else "too few cases for an interval"
        if interval and interval[0] <= 1:
            yield f"{other} and {faster} show no detectable difference ({_times(times)}x; {spread})."
        else:
            yield f"{other} takes {_times(times)}x as long as {faster} ({spread})."


def _times(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _method(summary: Summary) -> str:
    first = next(iter(summary.arms.values()))
    load = next(filter(None, (arm.throughput.load for arm in summary.arms.values())), None)
    parts = [
        f"{summary.run.cases:,} case" + "s" * (summary.run.cases != 1),
        "imported" if summary.run.imported else load and f"load: {load}",
    ]
    if len(summary.arms) > 1 and summary.run.order:
        blocks = "one block per arm, so the 95% intervals exclude drift between blocks"
        parts.append("interleaved" if summary.run.order == "interleaved" else blocks)
    graded = [name for name, found in first.quality.items() if found.n]
    text = ", ".join(filter(None, parts))
    text += f". Latency covers compliant responses; percentiles by {summary.run.percentiles}."
    text += " A serial rate is not capacity." if load == "serial" else ""
    text += f" Accuracy is for {graded[0]!r}." if graded and len(first.quality) > 1 else ""
    return text + "".join(f" {arm} went through the proxy {proxy}." for arm, proxy in summary.run.proxies.items())


def _sweep(name: str, arm: ArmSummary) -> Iterator[Block]:
    rows, knee = [], None
    timed = [limit for limit in parse_slo(arm.slo.limit) if limit.kind == "ms"] if arm.slo else []
    [limit, *_] = timed or parse_slo("p95<1s")
    for level in sorted(arm.levels, key=lambda level: level.rate or level.concurrency or 0):
        headline, rates = level.latency_ms["compliant"], level.throughput
        knee = level if level.level == arm.knee else knee
        marks = {"knee": level is knee, "holds": level.holds, "misses": level.holds is False}
        marks |= {"client": level.client_limited, "partial": not level.finished}
        rows.append(
            [
                *(rates.load or "", words.rate(rates.achieved_rate), words.rate(rates.compliant_per_s)),
                *(words.share(level.coverage), words.ms(headline.median), words.ms(headline.p95)),
                "never" if (limited := limit.value_in(level)) is None and level.assigned else words.ms(limited),
                ", ".join(mark for mark, shown in marks.items() if shown),
            ]
        )
    headers = [
        name,
        "sent/s",
        "verdicts/s",
        "coverage",
        "median ms",
        "p95 ms",
        limit.figure + " to verdict" * ("." not in limit.figure),
        "",
    ]
    shown = [index for index in range(len(headers)) if index != 1 or any(level.rate for level in arm.levels)]
    yield Grid([headers[i] for i in shown], [[row[i] for i in shown] for row in rows], (0, len(shown) - 1))
    if slo := arm.slo:
        if slo.held is None:
            yield Paragraph(f"{name} does not hold {slo.limit}, even at {slo.missed:g}/s.")
        elif slo.missed is None:
            yield Paragraph(f"{name} holds {slo.limit} at {slo.held:g}/s, the highest rate tried.")
        else:
            yield Paragraph(f"{name} holds {slo.limit} at {slo.held:g}/s and misses it at {slo.missed:g}/s.")
        if any(level.rate == slo.missed and limit.value_in(level) is None for level in arm.levels):
            yield Paragraph("That miss comes from decisions with no verdict, which load may not be the cause of.")
    elif knee:
        rate = words.rate(knee.throughput.compliant_per_s)
        yield Paragraph(
            f"{name}: the knee is at {knee.throughput.load}, {rate} verdicts/s. Past it, latency grows faster."
        )
    elif len(arm.levels) > 1 and arm.coverage:
        yield Paragraph(f"{name}: no knee yet. Sweep higher loads to find it.")
