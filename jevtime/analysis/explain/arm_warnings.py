"""What is worth a warning in one arm. Each function says what it saw; `warnings.py` has the advice."""

import math
import re
from collections.abc import Iterator

import numpy as np

from jevtime.analysis.decide.capacity import capacity, levels
from jevtime.analysis.samples.client import client_limits
from jevtime.analysis.samples.rates import throughput
from jevtime.analysis.samples.sample import Sample
from jevtime.dialects.own_words import said_in
from jevtime.model.arms import GenerativeArm, ServerArm
from jevtime.model.records import STUDENT_ON_A_LEARNT_CASE
from jevtime.model.table import Attempts, known
from jevtime.model.vocabulary import COMPLETE, status_reason
from jevtime.stats.confidence import pooled_auroc
from jevtime.stats.estimators import fewest_for_a_bound

_ALIAS = re.compile(r"[-:](latest|preview)$")
_NO_CALL_MS = 2  # code that is quicker asks no server
_WITHOUT_GOLD = 0.83  # the share that one answer is taken to deserve, so that 98% are a warning
_FEWEST_FOR_P95 = fewest_for_a_bound(0.95)


def _loads(arm: Sample) -> list[Sample]:
    return [level.sample for level in levels(arm)] or [arm]


def _chosen_loads(arm: Sample) -> list[Sample]:
    """Those that the user set. A search sets its own, mostly short on purpose, and only its result counts."""
    sweep, judged = arm.run.manifest.sweep, capacity(arm).judged
    if sweep is None or sweep.levels:
        return _loads(arm)
    return [] if judged.holds_no_load else [judged]


def _servers(arm: Sample) -> Iterator[tuple[ServerArm, Attempts]]:
    """Each server that the arm calls, with the scored calls that it got."""
    for judge in arm.scenario.judges_of(arm.name):
        yield arm.scenario.servers.get(judge, ServerArm()), arm.scored.first_pass.calls_to(judge)


def few_samples(arm: Sample) -> Iterator[str]:
    if arm.scenario.load.race and len(arm.scored.decided) < min(_FEWEST_FOR_P95, len(arm.run.cases)):
        return  # It was dropped early, which the report says.
    if any(0 < len(known(load.latency_ms("compliant"))) < _FEWEST_FOR_P95 for load in _chosen_loads(arm)):
        where = "at some loads, " if len(_chosen_loads(arm)) > 1 else ""
        yield f"{where}the p95 rests on fewer than {_FEWEST_FOR_P95} verdicts, too few to trust"


def _is_overloaded(arm: Sample) -> bool:
    return throughput(arm).backlog == "growing"


def overloaded(arm: Sample) -> Iterator[str]:
    if _is_overloaded(arm):
        yield f"the wait kept growing at {throughput(arm).requested_rate:g}/s, which is more than it can serve"


def drift(arm: Sample) -> Iterator[str]:
    if arm.run.manifest.replayed:  # the load itself changes over the run
        return
    if not _is_overloaded(arm) and (change := _change_of_median(arm)):
        before, after = change
        yield f"the median moved from {before:,.1f} ms in the first third to {after:,.1f} ms in the last"


def _change_of_median(arm: Sample) -> tuple[float, float] | None:
    """A quarter and a millisecond between the medians, and four standard errors on a rank test."""
    rows = arm.scored.headline
    rows = rows.where(rows.end_ns >= 0)
    third = len(rows) // 3
    if levels(arm) or third < 12:
        return None
    in_order_ms = rows.decision_ns[np.argsort(arm.run.seconds_into(rows), kind="stable")] / 1e6
    stride = third // 2000 + 1
    early = in_order_ms[:third:stride]
    late = in_order_ms[-third::stride]
    before, after = float(np.median(early)), float(np.median(late))
    if abs(after - before) < max(1, 0.25 * min(before, after)):
        return None
    ranked = pooled_auroc(np.concatenate([early, late]), np.arange(2 * len(early)) >= len(early)) or 0
    return (before, after) if abs(ranked - 0.5) * math.sqrt(6 * len(early)) > 4 else None


def cache_hits(arm: Sample) -> Iterator[str]:
    if hits := int(arm.scored.first_pass.cached.sum()):
        yield f"{hits:,} replies came from a cache"


def cache_unchecked(arm: Sample) -> Iterator[str]:
    scenario = arm.scenario
    for judge in scenario.judges_of(arm.name):
        if not (scenario.load.markers and scenario.servers.get(judge, ServerArm()).is_code):
            continue
        warm_up = arm.rows.phase.only("warmup").calls_to(judge)
        verdicts = arm.scored.first_pass.calls_to(judge).outcome.only("compliant")
        unmarked_ns = verdicts.interval_ns[~verdicts.marker]
        raised = len(warm_up) and not warm_up.outcome.among("compliant", "invalid").any()
        if raised and len(unmarked_ns) and np.median(unmarked_ns) > _NO_CALL_MS * 1e6:
            yield "it raised on the warm-up's filler, so a cache behind it would go unnoticed"


def marker_failed(arm: Sample) -> Iterator[str]:
    if failed := int(arm.scored.first_pass.marker_failure.sum()):
        yield f"{failed:,} calls failed only when marked, so they have a verdict and no time"


def truncated(arm: Sample) -> Iterator[str]:
    for server, calls in _servers(arm):
        if cut := len(calls.reason.only("truncated")):
            cap = f"the cap of {server.max_tokens:,} tokens" if isinstance(server, GenerativeArm) else "a token cap"
            yield f"{cut:,} of {len(calls):,} replies stopped at {cap}"


def model_alias(arm: Sample) -> Iterator[str]:
    settings = arm.settings
    names_a_version = any(not _ALIAS.search(model) for model in arm.rows.model.counts())
    if isinstance(settings, ServerArm) and _ALIAS.search(settings.model or "") and not names_a_version:
        yield f"{settings.model} is an alias, which moves, and the server did not say which version it served"


def rate_capped(arm: Sample) -> Iterator[str]:
    per_minute = (throughput(arm).requests_per_s or 0) * 60
    for server, _ in _servers(arm):
        if server.max_rpm and not levels(arm) and per_minute > 0.8 * server.max_rpm:
            yield f"it ran at the max_rpm of {server.max_rpm:g}"


def model_changed(arm: Sample) -> Iterator[str]:
    for _, calls in _servers(arm):
        served = [model for model in calls.model.counts() if model != STUDENT_ON_A_LEARNT_CASE]
        if len(served) > 1:
            yield f"the served model changed: {', '.join(served[:5])}"


def input_cut(arm: Sample) -> Iterator[str]:
    if cut := int(arm.scored.first_pass.input_cut.sum()):
        yield f"the server says that it cut the input of {cut:,} requests"


def rate_limited(arm: Sample) -> Iterator[str]:
    judged = capacity(arm).judged  # Past the load that holds, refusals are what a sweep looks for.
    load = judged if judged.rates_held and not judged.holds_no_load else arm
    if refused := len(load.scored.first_pass.reason.only(status_reason(429))):
        yield f"{refused:,} requests were refused with HTTP 429"


def short_window(arm: Sample) -> Iterator[str]:
    if short := [throughput(load) for load in _chosen_loads(arm) if throughput(load).needs_s and load.has_verdicts]:
        loads = ", ".join(rates.load or "" for rates in short[:5])
        yield f"too short for a steady rate at {loads}, which needs {max(rates.needs_s or 0 for rates in short):g} s"


def client_limited(arm: Sample) -> Iterator[str]:
    strains = [
        f"at {throughput(load).load}, {' and '.join(limits)}" for load in _loads(arm) if (limits := client_limits(load))
    ]
    if strains:
        yield "; ".join(strains[:3])


def learnt_cases(arm: Sample) -> Iterator[str]:
    if learnt := len(arm.scored.learnt_cases):
        yield f"the student was trained on {learnt:,} of these cases, so they are left out of its accuracy"


def one_answer(arm: Sample) -> Iterator[str]:
    for (name, question), answers in zip(arm.index.questions.items(), arm.first_decisions.graded, strict=True):
        said, gold = answers.valid().said, answers.labelled().gold
        if len(said) >= 20:
            commonest, times = np.bincount(said).argmax(), np.bincount(said).max()
            if times / len(said) >= max(0.9, ((gold == commonest).mean() if len(gold) else _WITHOUT_GOLD) + 0.15):
                yield f"{times:,} of {len(said):,} answers to {name!r} are {question.names[commonest]!r}"


def no_verdict(arm: Sample) -> Iterator[str]:
    if len(arm.scored.complete) and not arm.scored.complete.outcome.among("compliant").any():
        yield "no reply held a verdict" + (" (one in prose needs a `pattern`)" if _may_be_prose(arm) else "")


def _may_be_prose(arm: Sample) -> bool:
    return any(
        isinstance(server, GenerativeArm) and len(calls.reason.only("malformed")) for server, calls in _servers(arm)
    )


def first_reply(arm: Sample) -> str | None:
    """With its end, since that is where a traceback names the cause."""
    examples = (each for each in arm.run.examples if each.arm == arm.name and each.outcome in COMPLETE)
    example = next((each for each in examples if each.reply), None)
    if example is None:
        return None
    said = said_in(arm.scenario, example)
    own_words = "" if example.reason == "error_body" else said.answer or said.aside  # the error is not among them
    text = " ".join((own_words or example.reply or "").split())
    return text if len(text) <= 300 else f"{text[:150]} ... {text[-150:]}"
