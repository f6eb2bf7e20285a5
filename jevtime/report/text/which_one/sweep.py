"""A sweep: what each arm holds, and a row for each of its levels."""

import math
from collections.abc import Iterator

from jevtime.analysis.arm_summary import ArmSummary, LevelSummary
from jevtime.analysis.decide.capacity import Slo
from jevtime.analysis.decide.limits import parse_slo
from jevtime.analysis.figures.figure import Figure
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import Block, Grid, Heading, Paragraph, paragraphs, table
from jevtime.report.text.figures import bare, heading
from jevtime.report.text.which_one import money
from jevtime.report.text.which_one.advice import limit_in_words
from jevtime.report.text.which_one.leads import leads
from jevtime.report.text.why.failures import reason_words

_VERDICTS = {"holds": "holds", "fails": "misses", "unsure": "unsure", None: ""}
_DOUBTS = {
    "limit": "too few cases were timed to tell",
    "backlog": "it is not clear whether a backlog grew",
    "failures": "too many cases may get no verdict",
}
_WAIT = "wait ms"


def sweep(summary: Summary) -> Iterator[Block]:
    arms = {name: arm for name, arm in summary.in_order() if arm.levels}
    if limit := next((arm.slo.limit for arm in arms.values() if arm.slo), None):
        wanted = "; ".join(limit_in_words(text, summary.run.deadline_ms) for text in limit.split(","))
        yield Paragraph(f"A judge holds a load if {wanted} ({limit}), and it keeps up.")
    yield from paragraphs(leads(summary))
    yield from paragraphs(
        filter(None, (_slo(name, arm, arm.slo) if arm.slo else _knee(name, arm) for name, arm in arms.items()))
    )
    yield from paragraphs(money.sizings(summary), money.break_evens(summary))
    tables = {name: _levels(arm) for name, arm in arms.items()}
    for name, levels in tables.items():
        yield Heading(name)
        yield levels
    if any(header.endswith(_WAIT) for levels in tables.values() for header in levels.headers):
        yield Paragraph("A wait runs from when a case was due until its verdict, with any retries.", "quiet")


def _levels(arm: ArmSummary) -> Grid:
    limits = parse_slo(arm.slo.limit) if arm.slo else []
    figure = next((limit.figure for limit in limits if limit.figure.name != "coverage"), FIGURES["p95"])
    levels = sorted(arm.levels, key=lambda level: level.load)
    columns = {
        "load": [_load(level) for level in levels],
        "sent a second": [words.rate(level.throughput.achieved_rate) for level in levels],
        "verdicts a second": [words.rate(level.throughput.compliant_per_s) for level in levels],
        "answered": [words.share(level.coverage) for level in levels],
        "median ms": [words.ms(level.latency_ms["compliant"].median) for level in levels],
        "p95 ms": [words.ms(level.latency_ms["compliant"].p95) for level in levels],
    }
    limited = [_limited(level, figure) for level in levels]
    if figure.name == "p95" and all(map(_waits_as_long_as_replies_take, levels)):
        columns["p95 ms"] = limited
    elif limited not in columns.values():
        columns[f"{figure.name} {_WAIT}" if figure.unit == "ms" and "." not in figure.name else heading(figure)] = (
            limited
        )
    columns["cost per 1,000 cases"] = [words.dollars(each.cost_per_1000, each.cost_is_lower_bound) for each in levels]
    columns[""] = [_notes(level, arm) for level in levels]
    return table(list(columns), list(zip(*columns.values(), strict=True)), len(columns) - 1)


def _load(level: LevelSummary) -> str:
    return f"{float(f'{level.rate:.4g}'):g}/s" if level.rate else f"{level.concurrency} in flight"


def _waits_as_long_as_replies_take(level: LevelSummary) -> bool:
    wait_ms, reply_ms = level.latency_ms["to_verdict"].p95, level.latency_ms["compliant"].p95
    return wait_ms is not None and not is_materially_longer(wait_ms, reply_ms)


def is_materially_longer(wait_ms: float | None, reply_ms: float | None) -> bool:
    return bool(wait_ms and reply_ms and wait_ms > reply_ms * 1.1 + 1)


def _limited(level: LevelSummary, figure: Figure) -> str:
    value = level.figures[figure.name]
    return "never" if value is None and figure.unit == "ms" and level.assigned else bare(figure.unit, value)


def _notes(level: LevelSummary, arm: ArmSummary) -> str:
    was_replaced = arm.slo and level.finished and level.level in arm.slo.replaced_levels
    notes = [
        "knee" if level.level == arm.knee and not arm.slo else "",
        "too short" if was_replaced else _VERDICTS[level.verdict],
        "client limit" if level.client_limited else "",
        "" if level.finished else "partial",
    ]
    return ", ".join(filter(None, notes))


def _slo(name: str, arm: ArmSummary, slo: Slo) -> str:
    held, missed = arm.level(slo.held_level), arm.level(slo.missed_level)
    unsure = [_load(level) for number in slo.unsure_levels if (level := arm.level(number))]
    miss = f"{_load(missed)}{_cause(missed, arm)}" if missed else ""
    contrary = _higher_that_did_not_miss(missed, arm) if missed and not slo.was_searched else []
    sentences = []
    if held and missed:
        sentences.append(f"{name} holds {slo.limit} at {_load(held)} and misses it at {miss}.")
    elif held:
        ending = "" if unsure else ", the highest load tried"
        sentences.append(f"{name} holds {slo.limit} at {_load(held)}{ending}.")
    elif missed:
        sentences.append(f"{name} misses {slo.limit}{' at' if unsure or contrary else ', even at'} {miss}.")
    if held and not slo.was_searched:
        sentences += _doubts_below(held, arm)
    if contrary:
        sentences.append(f"But it did not miss at {words.some(contrary)}, so repeat the sweep to be sure.")
    sentences += _ceiling(slo)
    if held and held.cost_per_1000 is not None and not arm.sizing:
        cost = words.dollars(held.cost_per_1000, held.cost_is_lower_bound)
        sentences.append(f"At {_load(held)}, 1,000 cases cost {cost}.")
    if missed and missed.client_limited:
        sentences.append("The client was a limit at that load, so the judge may hold more.")
    if unsure and not (held and missed and slo.was_searched):
        limit, loads = "it" if sentences else slo.limit, words.some(unsure, most=4)
        sentences.append(f"Unsure whether {name} meets {limit} at {loads}; a longer --duration would tell.")
    return " ".join(sentences)


def _ceiling(slo: Slo) -> Iterator[str]:
    if slo.quota and slo.quota < (slo.saturation or math.inf):
        yield f"Its quota lets about {words.times(slo.quota)}/s through."
    elif slo.saturation and slo.missed:
        yield f"It is saturated at about {words.times(slo.saturation)}/s."


def _doubts_below(held: LevelSummary, arm: ArmSummary) -> Iterator[str]:
    unsure = [level for level in arm.latest_levels() if level.verdict == "unsure" and level.load < held.load]
    for cause, doubt in _DOUBTS.items():
        if loads := [_load(level) for level in unsure if level.cause == cause]:
            yield f"At {words.some(loads, most=4)}, {doubt}."


def _higher_that_did_not_miss(missed: LevelSummary, arm: ArmSummary) -> list[str]:
    later = [level for level in arm.levels if level.level > missed.level and level.finished]
    return [_load(level) for level in later if level.load > missed.load and level.verdict != "fails"]


def _cause(missed: LevelSummary, arm: ArmSummary) -> str:
    if missed.cause == "backlog":
        return ", where its backlog grows"
    if missed.cause == "failures" and missed.reasons:
        return f", where too many cases get no verdict ({reason_words(next(iter(missed.reasons)), arm)})"
    return ""


def _knee(name: str, arm: ArmSummary) -> str:
    if arm.knee_place == "within":
        level = next(level for level in arm.levels if level.level == arm.knee)
        knee = f"{_load(level)}, with {words.rate(level.throughput.compliant_per_s)} verdicts a second"
        return f"{name}: the knee is at {knee}. Past it, waits or failures grow faster than verdicts."
    if arm.knee_place == "below":
        return f"{name}: the knee is below this sweep, or at its edge. Sweep lower loads to find it."
    if arm.knee_place == "above" and len(arm.levels) > 1:
        return f"{name}: no knee yet. Sweep higher loads to find it."
    return ""
