"""The closed set of warnings. Each says what was seen and what to do next. A clean run has none."""

import math
import re
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from jevtime.model.arms import ServerArm
from jevtime.model.table import RunData
from jevtime.report.figures import Figures, Scored, decision_ns
from jevtime.report.levels import LevelFigures, client_limits
from jevtime.report.quality import Quality
from jevtime.stats.basics import mean
from jevtime.stats.confidence import auroc

ADVICE = {
    "partial": "Continue it with --resume.",
    "arm_stopped": "Once that is mended, --resume continues the run; after a change of URL or model, start anew.",
    "worker_lost": "Its records are kept; --resume does the rest.",
    "few_samples": "Time more requests.",
    "drift": "Warm up for longer, or interleave the arms; the HTML report shows latency over time.",
    "overloaded": "Lower the rate; `sweep --slo` finds the one that it holds.",
    "no_verdict": "Check the dialect and the prompt; a chat judge that answers in prose needs a `pattern`.",
    "cache_hits": "They are in the repeat row, not the headline; --fresh marks every request.",
    "uneven_markers": "A marker adds tokens and so time; --fresh marks all requests alike.",
    "truncated": "Raise max_tokens, or ask for less reasoning.",
    "input_cut": "Shorten the states, or raise the server's limit.",
    "rate_limited": "Lower the load, or set max_rpm.",
    "rate_capped": "Its latency is the judge's, but its rate is the cap's; raise max_rpm to measure that.",
    "short_window": "Its rates read low; use a longer --duration.",
    "model_alias": "Pin a version, so that runs stay comparable.",
    "model_changed": "Pin a version and run again.",
    "busy_machine": "Local judges and rates suffer; run again on a quiet machine.",
    "client_limited": "That describes the client, not the judge: add --workers, raise max_in_flight or lower the load.",
    "read_stamps": "Those intervals end when jevtime read the reply, so they run long under load. Prefer Linux.",
    "one_answer": "Check the question and the prompt, and compare its accuracy with the constant-answer baseline.",
}
FEWEST_FOR_P95 = 59  # with fewer, more than one sample in twenty lies wholly below the true p95


class Notice(Struct, frozen=True):
    code: str
    message: str
    arm: str | None = None


def notice(code: str, seen: str, arm: str | None = None) -> Notice:
    lead = seen + "\n" if "\n" in seen else seen.rstrip(".") + ". "
    return Notice(code, lead + ADVICE[code], arm)


def run_warnings(run: RunData, partial: bool, aggregate_only: bool) -> Iterator[Notice]:
    latest = max((segment.sitting for segment in run.segments), default=0)
    explained = False
    for number, event in sorted(run.events, key=lambda entry: entry[1].code == "busy_machine"):  # causes first
        current = partial and run.segments[number].sitting == latest
        if event.code == "arm_stopped" and current:
            yield notice(
                "arm_stopped", f"{event.arm} stopped" + ("" if aggregate_only else f": {event.message}"), event.arm
            )
        elif event.code == "worker_lost":
            yield notice("worker_lost", event.message.capitalize())
        elif event.code == "busy_machine":
            yield notice("busy_machine", f"Other programs used {event.message} of this machine's CPU as the run began")
        explained |= current and event.code in ("arm_stopped", "worker_lost")
    if partial and not explained:
        yield notice("partial", "This run is partial: it was interrupted, or is still going")
    if unstamped := int((~run.attempts.having("phase", "scored")["kernel_stamp"]).sum()):
        cause = (
            "the wall clock stepped, or stamps were missing" if run.manifest.stamp_source == "kernel" else "none here"
        )
        yield notice("read_stamps", f"{unstamped:,} responses have no kernel receive stamp ({cause})")


def reply_warnings(run: RunData, scored: dict[str, Scored], aggregate_only: bool) -> Iterator[Notice]:
    for arm, rows in scored.items():
        invalid = next((each for each in run.examples if (each.arm, each.outcome) == (arm, "invalid")), None)
        if invalid and not len(rows.complete.having("outcome", "compliant")):
            example = (
                "" if aggregate_only or not invalid.reply else f". One was: {' '.join(invalid.reply.split())[:300]}"
            )
            yield notice("no_verdict", f"{arm}: no reply held a verdict{example}", arm)


def marker_warnings(run: RunData, scored: dict[str, Scored]) -> Iterator[Notice]:
    """Of two arms on one endpoint, the later block is all marked."""
    least: dict[tuple[str, str | None], tuple[str, float]] = {}
    shares = {arm: share for arm, rows in scored.items() if (share := mean(rows.headline["marker"])) is not None}
    for name in sorted(shares, key=shares.__getitem__):
        arm = run.manifest.scenario.servers.get(name, ServerArm())
        other, share = least.setdefault((arm.url, arm.model), (name, shares[name]))
        if arm.url and shares[name] - share > 0.5:
            seen = f"{name}: {shares[name]:.0%} of its states were marked as reused, against {share:.0%} of {other}'s"
            yield notice("uneven_markers", seen, name)


def arm_warnings(
    run: RunData, arm: str, scored: Scored, found: Figures, levels: list[LevelFigures], qualities: dict[str, Quality]
) -> Iterator[Notice]:
    for code, seen in _arm_findings(run, arm, scored, found, levels, qualities):
        yield notice(code, f"{arm}: {seen}", arm)


def _arm_findings(
    run: RunData, arm: str, scored: Scored, found: Figures, levels: list[LevelFigures], qualities: dict[str, Quality]
) -> Iterator[tuple[str, str]]:
    scenario, rows = run.manifest.scenario, scored.first_pass
    parts: list[Figures] = [*levels] or [found]
    if 0 < (fewest := min(part.latency_ms["compliant"].n or math.inf for part in parts)) < FEWEST_FOR_P95:
        yield "few_samples", f"a p95 needs {FEWEST_FOR_P95} compliant responses, and rests on {fewest}"
    change, rates = None if levels else _drift(scored), found.throughput
    overloaded = change and rates.requested_rate and change[1] > 2 * change[0] and rates.after_window
    if overloaded:
        yield "overloaded", f"it does not keep up with {rates.requested_rate:g}/s, so its latency kept growing"
    elif change:
        yield "drift", "the median moved from {:,.1f} ms in the first third to {:,.1f} ms in the last".format(*change)
    if hits := int(rows["cached"].sum()):
        yield "cache_hits", f"{hits:,} replies say that their whole input was cached"
    for judge in scenario.judges_of(arm):
        own, asked = rows.calls_to(judge), scenario.servers.get(judge, ServerArm())
        if cut := len(own.having("reason", "truncated")):
            yield (
                "truncated",
                f"{cut:,} of {len(own):,} replies stopped at the cap of {getattr(asked, 'max_tokens', 0):,} tokens",
            )
        if judge == arm and re.search(r"[-:](latest|preview)$", asked.model or ""):
            yield "model_alias", f"{asked.model} is an alias, which moves"
        if asked.max_rpm and not levels and (found.throughput.requests_per_s or 0) * 60 > 0.8 * asked.max_rpm:
            yield "rate_capped", f"it ran at the max_rpm of {asked.max_rpm:g}"
        if len(served := own.counts("model")) > 1:
            yield "model_changed", f"the served model changed: {', '.join(list(served)[:5])}"
    if cut := int(rows["input_cut"].sum()):
        yield "input_cut", f"the server says that it cut the input of {cut:,} requests"
    if limited := found.attempt_reasons.get("http_429"):
        yield "rate_limited", f"{limited:,} requests were refused with HTTP 429"
    if (late := max(part.throughput.after_window / (part.assigned or 1) for part in parts)) > 0.1 and not overloaded:
        yield "short_window", f"{late:.0%} of the responses came after the sending window"
    if strained := [(part, reasons) for part in parts if (reasons := client_limits(part))]:
        yield (
            "client_limited",
            "; ".join(f"at {part.throughput.load}, {' and '.join(why)}" for part, why in strained[:3]),
        )
    for name, quality in qualities.items():
        answer, times = max(quality.answers.items(), key=lambda item: item[1], default=("", 0))
        if (total := sum(quality.answers.values())) >= 20:
            due = sum(quality.confusion[quality.options.index(answer)]) / quality.n if quality.n else 0.83
            if times / total >= max(0.9, due + 0.15):
                yield "one_answer", f"{times:,} of its {total:,} answers to {name!r} are {answer!r}"


def _drift(scored: Scored) -> tuple[float, float] | None:
    """A quarter and a millisecond between the medians, and four standard errors on a rank test."""
    rows = scored.headline.where(scored.headline["interval_ns"] >= 0)
    third = len(rows) // 3
    if third < 12:
        return None
    ordered, stride = decision_ns(rows)[np.argsort(rows["decision"], kind="stable")] / 1e6, third // 2000 + 1
    early, late = ordered[:third:stride], ordered[-third::stride]
    before, after = float(np.median(early)), float(np.median(late))
    if abs(after - before) < max(1, 0.25 * min(before, after)):
        return None
    ranked = auroc(np.concatenate([early, late]), np.arange(2 * len(early)) >= len(early)) or 0
    return (before, after) if abs(ranked - 0.5) * math.sqrt(6 * len(early)) > 4 else None
