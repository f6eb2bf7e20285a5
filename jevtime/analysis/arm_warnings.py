"""What is worth a warning in one arm. Each function says what it saw; `warnings.py` has the advice."""

import math
import re
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.arms import ArmData
from jevtime.analysis.figures import Figures
from jevtime.analysis.levels import client_limits
from jevtime.dialects.own_words import said_in
from jevtime.model.arms import GenerativeArm, ServerArm
from jevtime.model.records import STUDENT_ON_A_LEARNT_CASE
from jevtime.model.table import Attempts
from jevtime.model.vocabulary import COMPLETE, status_reason
from jevtime.stats.confidence import auroc

_ALIAS = re.compile(r"[-:](latest|preview)$")
_NO_CALL_MS = 2  # code that is quicker asks no server
_WITHOUT_GOLD = 0.83  # the share that one answer is taken to deserve, so that 98% are a warning
FEWEST_FOR_P95 = 59  # with fewer, more than one sample in twenty lies wholly below the true p95


class ArmFacts(Struct, frozen=True):
    data: ArmData
    figures: ArmSummary
    may_quote: bool

    @property
    def loads(self) -> list[Figures]:
        """The figures of each load, since a sweep's own figures pool them."""
        return [*self.figures.levels] or [self.figures]

    @property
    def chosen_loads(self) -> list[Figures]:
        """Those that the user set. A search sets its own, mostly short on purpose, and only its result counts."""
        sweep = self.data.run.manifest.sweep
        if sweep is None or sweep.levels:
            return self.loads
        return [held] if (held := self.figures.held_level()) else []

    def servers(self) -> Iterator[tuple[ServerArm, Attempts]]:
        """Each server that the arm calls, with the scored calls that it got."""
        scenario = self.data.run.manifest.scenario
        for judge in scenario.judges_of(self.data.name):
            yield scenario.servers.get(judge, ServerArm()), self.data.scored.first_pass.calls_to(judge)


def few_samples(arm: ArmFacts) -> Iterator[str]:
    if any(0 < load.latency_ms.compliant.n < FEWEST_FOR_P95 for load in arm.chosen_loads):
        where = "at some loads, " if len(arm.chosen_loads) > 1 else ""
        yield f"{where}the p95 rests on fewer than {FEWEST_FOR_P95} verdicts, too few to trust"


def _is_overloaded(arm: ArmFacts) -> bool:
    return arm.figures.throughput.backlog == "growing"


def overloaded(arm: ArmFacts) -> Iterator[str]:
    if _is_overloaded(arm):
        yield f"the wait kept growing at {arm.figures.throughput.requested_rate:g}/s, which is more than it can serve"


def drift(arm: ArmFacts) -> Iterator[str]:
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
    if arm.figures.levels or third < 12:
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


def cache_hits(arm: ArmFacts) -> Iterator[str]:
    if hits := int(arm.data.scored.first_pass.cached.sum()):
        yield f"{hits:,} replies say that their whole input was cached"


def cache_unchecked(arm: ArmFacts) -> Iterator[str]:
    scenario = arm.data.run.manifest.scenario
    for judge in scenario.judges_of(arm.data.name):
        if not (scenario.load.markers and scenario.servers.get(judge, ServerArm()).is_code):
            continue
        warm_up = arm.data.rows.phase.only("warmup").calls_to(judge)
        verdicts = arm.data.scored.first_pass.calls_to(judge).outcome.only("compliant")
        unmarked_ns = verdicts.interval_ns[~verdicts.marker]
        raised = len(warm_up) and not warm_up.outcome.among("compliant", "invalid").any()
        if raised and len(unmarked_ns) and np.median(unmarked_ns) > _NO_CALL_MS * 1e6:
            yield "it raised on the warm-up's filler, so a cache behind it would go unnoticed"


def truncated(arm: ArmFacts) -> Iterator[str]:
    for server, calls in arm.servers():
        if cut := len(calls.reason.only("truncated")):
            cap = f"the cap of {server.max_tokens:,} tokens" if isinstance(server, GenerativeArm) else "a token cap"
            yield f"{cut:,} of {len(calls):,} replies stopped at {cap}"


def model_alias(arm: ArmFacts) -> Iterator[str]:
    settings = arm.data.settings
    names_a_version = any(not _ALIAS.search(model) for model in arm.figures.served_models)
    if isinstance(settings, ServerArm) and _ALIAS.search(settings.model or "") and not names_a_version:
        yield f"{settings.model} is an alias, which moves, and the server did not say which version it served"


def rate_capped(arm: ArmFacts) -> Iterator[str]:
    per_minute = (arm.figures.throughput.requests_per_s or 0) * 60
    for server, _ in arm.servers():
        if server.max_rpm and not arm.figures.levels and per_minute > 0.8 * server.max_rpm:
            yield f"it ran at the max_rpm of {server.max_rpm:g}"


def model_changed(arm: ArmFacts) -> Iterator[str]:
    for _, calls in arm.servers():
        served = [model for model in calls.model.counts() if model != STUDENT_ON_A_LEARNT_CASE]
        if len(served) > 1:
            yield f"the served model changed: {', '.join(served[:5])}"


def input_cut(arm: ArmFacts) -> Iterator[str]:
    if cut := int(arm.data.scored.first_pass.input_cut.sum()):
        yield f"the server says that it cut the input of {cut:,} requests"


def rate_limited(arm: ArmFacts) -> Iterator[str]:
    load = arm.figures.held_level() or arm.figures  # past the load that holds, refusals are what a sweep looks for
    if refused := load.attempt_reasons.get(status_reason(429)):
        yield f"{refused:,} requests were refused with HTTP 429"


def short_window(arm: ArmFacts) -> Iterator[str]:
    if short := [
        load.throughput for load in arm.chosen_loads if load.throughput.needs_s and load.outcomes["compliant"]
    ]:
        loads = ", ".join(rates.load or "" for rates in short[:5])
        yield f"too short for a steady rate at {loads}, which needs {max(rates.needs_s or 0 for rates in short):g} s"


def client_limited(arm: ArmFacts) -> Iterator[str]:
    strains = [
        f"at {load.throughput.load}, {' and '.join(limits)}" for load in arm.loads if (limits := client_limits(load))
    ]
    if strains:
        yield "; ".join(strains[:3])


def learnt_cases(arm: ArmFacts) -> Iterator[str]:
    if learnt := len(arm.data.scored.learnt_cases):
        yield f"the student was trained on {learnt:,} of these cases, so they are left out of its accuracy"


def one_answer(arm: ArmFacts) -> Iterator[str]:
    for question, quality in arm.figures.quality.items():
        total = sum(quality.answers.values())
        if total < 20:
            continue
        answer, times = max(quality.answers.items(), key=lambda item: item[1])
        gold_share = sum(quality.confusion[quality.options.index(answer)]) / quality.n if quality.n else _WITHOUT_GOLD
        if times / total >= max(0.9, gold_share + 0.15):
            yield f"{times:,} of {total:,} answers to {question!r} are {answer!r}"


def no_verdict(arm: ArmFacts) -> Iterator[str]:
    if len(arm.data.scored.complete) and not arm.figures.attempts["compliant"]:
        yield "no reply held a verdict" + (" (one in prose needs a `pattern`)" if _may_be_prose(arm) else "")


def _may_be_prose(arm: ArmFacts) -> bool:
    return any(
        isinstance(server, GenerativeArm) and len(calls.reason.only("malformed")) for server, calls in arm.servers()
    )


def first_reply(arm: ArmFacts) -> str | None:
    """With its end, since that is where a traceback names the cause."""
    examples = (each for each in arm.data.run.examples if each.arm == arm.data.name and each.outcome in COMPLETE)
    example = next((each for each in examples if each.reply), None)
    if example is None or not arm.may_quote:
        return None
    said = said_in(arm.data.run.manifest.scenario, example)
    own_words = "" if example.reason == "error_body" else said.answer or said.aside  # the error is not among them
    text = " ".join((own_words or example.reply or "").split())
    return text if len(text) <= 300 else f"{text[:150]} ... {text[-150:]}"
