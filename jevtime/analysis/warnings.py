"""The closed set of warnings. Each says what was seen and what to do next. A clean run has none.

A new warning is a code, a function that says what it saw, and a line in one of the two tables at the end.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from msgspec import Struct

from jevtime.analysis.arms import ArmData, RunArms, last_events
from jevtime.analysis.figures import Figures
from jevtime.analysis.levels import LevelFigures, client_limits
from jevtime.analysis.quality import Quality
from jevtime.model.arms import GenerativeArm, ServerArm
from jevtime.model.run import RunData
from jevtime.model.table import Attempts
from jevtime.model.vocabulary import COMPLETE, status_reason
from jevtime.stats.confidence import auroc
from jevtime.stats.speeds import widest_margin

Code = Literal[
    "arm_stopped",
    "worker_lost",
    "busy_machine",
    "partial",
    "read_stamps",
    "imprecise",
    "few_samples",
    "overloaded",
    "drift",
    "cache_hits",
    "truncated",
    "model_alias",
    "rate_capped",
    "model_changed",
    "input_cut",
    "rate_limited",
    "short_window",
    "client_limited",
    "one_answer",
    "no_verdict",
]
_WITHOUT_GOLD = 0.83  # the share that one answer is taken to deserve, so that 98% are a warning
FEWEST_FOR_P95 = 59  # with fewer, more than one sample in twenty lies wholly below the true p95


class Notice(Struct, frozen=True):
    code: Code
    message: str  # whole: the arm, what was seen, any reply, and the advice
    arm: str | None
    seen: str
    quoted: str | None  # a reply that shows it


class RunFacts(Struct, frozen=True):
    data: RunArms
    may_quote: bool  # servers' words, which an aggregate report leaves out

    @property
    def run(self) -> RunData:
        return self.data.run


class ArmFacts(Struct, frozen=True):
    data: ArmData
    figures: Figures
    levels: list[LevelFigures]
    quality: dict[str, Quality]
    may_quote: bool

    @property
    def loads(self) -> list[Figures]:
        """The figures of each load, since a sweep's own figures pool them."""
        return [*self.levels] or [self.figures]

    def servers(self) -> Iterator[tuple[ServerArm, Attempts]]:
        """Each server that the arm calls, with the scored calls that it got."""
        scenario = self.data.run.manifest.scenario
        for judge in scenario.judges_of(self.data.name):
            yield scenario.servers.get(judge, ServerArm()), self.data.scored.first_pass.calls_to(judge)


class Seen(Struct, frozen=True):
    text: str
    arm: str | None = None
    quoted: str | None = None


def warnings(run: RunFacts, arms: list[ArmFacts]) -> list[Notice]:
    notices = []
    for code, (find_in_run, _) in _RUN_WARNINGS.items():
        notices += [_notice(code, seen) for seen in find_in_run(run)]
    for arm in arms:
        for code, (find_in_arm, _) in _ARM_WARNINGS.items():
            quoted = _first_reply(arm) if code == "no_verdict" else None
            notices += [_notice(code, Seen(text, arm.data.name, quoted)) for text in find_in_arm(arm)]
    return notices


def _notice(code: Code, seen: Seen) -> Notice:
    text = f"{seen.arm}: {seen.text}" if seen.arm else seen.text
    text += f". One was: {seen.quoted}" if seen.quoted else ""
    return Notice(code=code, message=with_ending(text) + ADVICE[code], arm=seen.arm, seen=seen.text, quoted=seen.quoted)


def with_ending(text: str) -> str:
    """So that a sentence can follow it."""
    return text + "\n" if "\n" in text else text.rstrip(".") + ". "


def _arm_stopped(facts: RunFacts) -> Iterator[Seen]:
    for event in last_events(facts.run):
        if event.code == "arm_stopped":
            yield Seen(f"stopped: {event.message}" if facts.may_quote else "stopped", event.arm)


def _worker_lost(facts: RunFacts) -> Iterator[Seen]:
    for _, event in facts.run.events:
        if event.code == "worker_lost":
            yield Seen(event.message[:1].upper() + event.message[1:])


def _busy_machine(facts: RunFacts) -> Iterator[Seen]:
    for _, event in facts.run.events:
        if event.code == "busy_machine":
            yield Seen(f"Other programs used {event.message} of this machine's CPU as the run began")


def _partial(facts: RunFacts) -> Iterator[Seen]:
    has_cause = any(event.code in ("arm_stopped", "worker_lost") for event in last_events(facts.run))
    if not facts.run.finished and not has_cause:
        yield Seen("This run is partial: it was interrupted, or is still going")


def _read_stamps(facts: RunFacts) -> Iterator[Seen]:
    if unstamped := int((~facts.run.attempts.phase.only("scored").kernel_stamp).sum()):
        had_stamps = facts.run.manifest.stamp_source == "kernel"
        cause = "the wall clock stepped, or stamps were missing" if had_stamps else "none here"
        yield Seen(f"{unstamped:,} responses have no kernel receive stamp ({cause})")


def _imprecise(facts: RunFacts) -> Iterator[Seen]:
    scenario = facts.run.manifest.scenario
    if scenario.load.precision and facts.run.finished:
        margin = widest_margin(facts.run, scenario, {name: arm.scored for name, arm in facts.data.arms.items()})
        if margin > scenario.load.precision:
            reached = f"±{margin:.1%}" if math.isfinite(margin) else "no interval"
            yield Seen(f"The run reached its cap with {reached}, not the ±{scenario.load.precision:.1%} asked for")


def _few_samples(arm: ArmFacts) -> Iterator[str]:
    fewest = min(load.latency_ms.compliant.n or FEWEST_FOR_P95 for load in arm.loads)
    if fewest < FEWEST_FOR_P95:
        yield f"the p95 rests on fewer than {FEWEST_FOR_P95} verdicts, too few to trust"


def _is_overloaded(arm: ArmFacts) -> bool:
    return arm.figures.throughput.backlog == "growing"


def _overloaded(arm: ArmFacts) -> Iterator[str]:
    if _is_overloaded(arm):
        yield f"the wait kept growing at {arm.figures.throughput.requested_rate:g}/s, which is more than it can serve"


def _drift(arm: ArmFacts) -> Iterator[str]:
    if arm.data.run.manifest.replayed:  # the load itself changes over the run
        return
    if not _is_overloaded(arm) and (change := _change_of_median(arm)):
        before, after = change
        yield f"the median moved from {before:,.1f} ms in the first third to {after:,.1f} ms in the last"


def _change_of_median(arm: ArmFacts) -> tuple[float, float] | None:
    """A quarter and a millisecond between the medians, and four standard errors on a rank test."""
    rows = arm.data.scored.headline
    rows = rows.where(rows.interval_ns >= 0)
    third = len(rows) // 3
    if arm.levels or third < 12:
        return None
    in_order_ms = rows.decision_ns[np.argsort(rows.decision, kind="stable")] / 1e6
    stride = third // 2000 + 1
    early = in_order_ms[:third:stride]
    late = in_order_ms[-third::stride]
    before, after = float(np.median(early)), float(np.median(late))
    if abs(after - before) < max(1, 0.25 * min(before, after)):
        return None
    ranked = auroc(np.concatenate([early, late]), np.arange(2 * len(early)) >= len(early)) or 0
    return (before, after) if abs(ranked - 0.5) * math.sqrt(6 * len(early)) > 4 else None


def _cache_hits(arm: ArmFacts) -> Iterator[str]:
    if hits := int(arm.data.scored.first_pass.cached.sum()):
        yield f"{hits:,} replies say that their whole input was cached"


def _truncated(arm: ArmFacts) -> Iterator[str]:
    for server, calls in arm.servers():
        if cut := len(calls.reason.only("truncated")):
            cap = f"the cap of {server.max_tokens:,} tokens" if isinstance(server, GenerativeArm) else "a token cap"
            yield f"{cut:,} of {len(calls):,} replies stopped at {cap}"


def _model_alias(arm: ArmFacts) -> Iterator[str]:
    settings = arm.data.settings
    if isinstance(settings, ServerArm) and re.search(r"[-:](latest|preview)$", settings.model or ""):
        yield f"{settings.model} is an alias, which moves"


def _rate_capped(arm: ArmFacts) -> Iterator[str]:
    per_minute = (arm.figures.throughput.requests_per_s or 0) * 60
    for server, _ in arm.servers():
        if server.max_rpm and not arm.levels and per_minute > 0.8 * server.max_rpm:
            yield f"it ran at the max_rpm of {server.max_rpm:g}"


def _model_changed(arm: ArmFacts) -> Iterator[str]:
    for _, calls in arm.servers():
        if len(served := list(calls.model.counts())) > 1:
            yield f"the served model changed: {', '.join(served[:5])}"


def _input_cut(arm: ArmFacts) -> Iterator[str]:
    if cut := int(arm.data.scored.first_pass.input_cut.sum()):
        yield f"the server says that it cut the input of {cut:,} requests"


def _rate_limited(arm: ArmFacts) -> Iterator[str]:
    if refused := arm.figures.attempt_reasons.get(status_reason(429)):
        yield f"{refused:,} requests were refused with HTTP 429"


def _short_window(arm: ArmFacts) -> Iterator[str]:
    if short := [load.throughput for load in arm.loads if load.throughput.needs_s and load.outcomes["compliant"]]:
        loads = ", ".join(rates.load or "" for rates in short[:5])
        yield f"too short for a steady rate at {loads}, which needs {max(rates.needs_s or 0 for rates in short):g} s"


def _client_limited(arm: ArmFacts) -> Iterator[str]:
    strains = [
        f"at {load.throughput.load}, {' and '.join(limits)}" for load in arm.loads if (limits := client_limits(load))
    ]
    if strains:
        yield "; ".join(strains[:3])


def _one_answer(arm: ArmFacts) -> Iterator[str]:
    for question, quality in arm.quality.items():
        total = sum(quality.answers.values())
        if total < 20:
            continue
        answer, times = max(quality.answers.items(), key=lambda item: item[1])
        gold_share = sum(quality.confusion[quality.options.index(answer)]) / quality.n if quality.n else _WITHOUT_GOLD
        if times / total >= max(0.9, gold_share + 0.15):
            yield f"{times:,} of its {total:,} answers to {question!r} are {answer!r}"


def _no_verdict(arm: ArmFacts) -> Iterator[str]:
    if len(arm.data.scored.complete) and not arm.figures.attempts["compliant"]:
        yield "no reply held a verdict" + (" (one in prose needs a `pattern`)" if _may_be_prose(arm) else "")


def _may_be_prose(arm: ArmFacts) -> bool:
    return any(
        isinstance(server, GenerativeArm) and len(calls.reason.only("malformed")) for server, calls in arm.servers()
    )


def _first_reply(arm: ArmFacts) -> str | None:
    """With its end, since that is where a traceback names the cause."""
    examples = (each for each in arm.data.run.examples if each.arm == arm.data.name and each.outcome in COMPLETE)
    reply = next((each.reply for each in examples if each.reply), None)
    if reply is None or not arm.may_quote:
        return None
    text = " ".join(reply.split())
    return text if len(text) <= 300 else f"{text[:150]} ... {text[-150:]}"


# Each code's function, and its advice.
_RUN_WARNINGS: dict[Code, tuple[Callable[[RunFacts], Iterator[Seen]], str]] = {
    "arm_stopped": (
        _arm_stopped,
        "Once that is mended, --resume continues the run; after a change of URL or model, start anew.",
    ),
    "worker_lost": (_worker_lost, "Its records are kept; --resume does the rest."),
    "busy_machine": (_busy_machine, "Local judges and rates suffer; run again on a quiet machine."),
    "imprecise": (_imprecise, "Allow a longer --duration or a higher max_cost, or bring more cases."),
    "partial": (_partial, "Continue it with --resume."),
    "read_stamps": (
        _read_stamps,
        "Those intervals end when jevtime read the reply, so they run long under load. Prefer Linux.",
    ),
}
_ARM_WARNINGS: dict[Code, tuple[Callable[[ArmFacts], Iterator[str]], str]] = {
    "few_samples": (_few_samples, "Time more cases, or for longer."),
    "overloaded": (_overloaded, "Lower the rate; `sweep --slo` finds the one that it holds."),
    "drift": (
        _drift,
        "If that is a cold start, warm up for longer; the HTML report shows latency over time.",
    ),
    "cache_hits": (_cache_hits, "They are in the repeat row, not the headline; --fresh marks every request."),
    "truncated": (_truncated, "Raise max_tokens, or ask for less reasoning."),
    "model_alias": (_model_alias, "Pin a version, so that runs stay comparable."),
    "rate_capped": (
        _rate_capped,
        "Its latency is the judge's, but its rate is the cap's; raise max_rpm to measure that.",
    ),
    "model_changed": (_model_changed, "Pin a version and run again."),
    "input_cut": (_input_cut, "Shorten the states, or raise the server's limit."),
    "rate_limited": (_rate_limited, "Lower the load, or set max_rpm."),
    "short_window": (_short_window, "Set --duration to that, or more."),
    "client_limited": (
        _client_limited,
        "That describes the client, not the judge: add --workers, raise max_in_flight or lower the load.",
    ),
    "one_answer": (
        _one_answer,
        "Check the question and the prompt, since a judge that always says the same tells you nothing.",
    ),
    "no_verdict": (
        _no_verdict,
        "Check the server's log, the model, the dialect and the prompt.",
    ),
}
ADVICE: dict[Code, str] = {code: advice for code, (_, advice) in [*_RUN_WARNINGS.items(), *_ARM_WARNINGS.items()]}
