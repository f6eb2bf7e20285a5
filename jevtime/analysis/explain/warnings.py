"""The closed set of warnings. Each says what was seen and what to do next. A clean run has none.

A warning's code is the name of its function, here or in `arm_warnings.py`. A table at the end has its advice.
"""

import math
from collections.abc import Callable, Iterator

from msgspec import Struct

from jevtime.analysis.decide.pairs import Contest
from jevtime.analysis.explain import arm_warnings
from jevtime.analysis.samples.sample import RunSamples, Sample, last_events


class Notice(Struct, frozen=True):
    code: str
    message: str  # The whole of it: the arm, what was seen, any reply, and the advice.
    arm: str | None
    seen: str
    quoted: str | None  # A reply that shows it.


def warnings(whole: RunSamples, may_quote: bool) -> Iterator[Notice]:
    """An aggregate report may not quote servers, whose words may hold a case."""
    for event in last_events(whole.run):
        if event.code == "arm_stopped":
            yield _notice(event.code, f"stopped: {event.message}" if may_quote else "stopped", event.arm)
    for find_in_run in _OF_A_RUN:
        yield from (_notice(find_in_run.__name__, seen) for seen in find_in_run(whole))
    for name, arm in whole.arms.items():
        for find in _OF_AN_ARM:
            quotes = may_quote and find is arm_warnings.no_verdict
            for seen in find(arm):
                yield _notice(find.__name__, seen, name, arm_warnings.first_reply(arm) if quotes else None)


def _notice(code: str, seen: str, arm: str | None = None, quoted: str | None = None) -> Notice:
    text = (f"{arm}: {seen}" if arm else seen) + (f". One was: {quoted}" if quoted else "")
    return Notice(code=code, message=with_ending(text) + ADVICE[code], arm=arm, seen=seen, quoted=quoted)


def with_ending(text: str) -> str:
    """So that a sentence can follow it."""
    return text + "\n" if "\n" in text else text.rstrip(".") + ". "


def worker_lost(whole: RunSamples) -> Iterator[str]:
    for _, event in whole.run.events:
        if event.code == "worker_lost":
            yield event.message[:1].upper() + event.message[1:]


def busy_machine(whole: RunSamples) -> Iterator[str]:
    for _, event in whole.run.events:
        if event.code == "busy_machine":
            yield f"Other programs used {event.message} of this machine's CPU as the run began"


def partial(whole: RunSamples) -> Iterator[str]:
    has_cause = any(event.code in ("arm_stopped", "worker_lost") for event in last_events(whole.run))
    if not whole.run.finished and not has_cause:
        yield "This run is partial: it was interrupted, or is still going"


def read_stamps(whole: RunSamples) -> Iterator[str]:
    if unstamped := int((~whole.run.attempts.phase.only("scored").kernel_stamp).sum()):
        had_stamps = whole.run.manifest.stamp_source == "kernel"
        cause = "the wall clock stepped, or stamps were missing" if had_stamps else "none here"
        yield f"{unstamped:,} responses have no kernel receive stamp ({cause})"


def imprecise(whole: RunSamples) -> Iterator[str]:
    wanted = whole.run.manifest.scenario.load.precision
    if wanted and whole.run.finished and (margin := Contest(whole).widest_margin()) > wanted:
        reached = f"±{margin:.1%}" if math.isfinite(margin) else "no interval"
        yield f"The run reached its cap with {reached}, not the ±{wanted:.1%} asked for"


_OF_A_RUN: dict[Callable[[RunSamples], Iterator[str]], str] = {
    worker_lost: "Its records are kept; --resume does the rest.",
    busy_machine: "Local judges and rates suffer; run again on a quiet machine.",
    imprecise: "Allow a longer --duration or a higher --max-cost, or bring more cases.",
    partial: "Continue it with --resume.",
    read_stamps: "Those intervals end when jevtime read the reply, so they run long under load. Prefer Linux.",
}
_OF_AN_ARM: dict[Callable[[Sample], Iterator[str]], str] = {
    arm_warnings.few_samples: "Time more cases, or for longer.",
    arm_warnings.overloaded: "Lower the rate; `sweep --slo` finds the one that it holds.",
    arm_warnings.drift: "If that is a cold start, raise warmup; if the cases are sorted, shuffle them.",
    arm_warnings.cache_hits: "They are in the repeat row, not the headline; --fresh marks every request.",
    arm_warnings.cache_unchecked: "If it calls a caching server, let it take any text.",
    arm_warnings.marker_failed: "Turn the judge's cache off, or drop --fresh.",
    arm_warnings.truncated: "Raise max_tokens, or ask for less reasoning.",
    arm_warnings.model_alias: "Pin a version, so that runs stay comparable.",
    arm_warnings.rate_capped: "Its latency is the judge's, but its rate is the cap's; raise max_rpm to measure that.",
    arm_warnings.model_changed: "Pin a version and run again.",
    arm_warnings.input_cut: "Shorten the states, or raise the server's limit.",
    arm_warnings.rate_limited: "Lower the load, or set max_rpm.",
    arm_warnings.short_window: "Set --duration to that, or more.",
    arm_warnings.client_limited: "That is the client's limit: add --workers, raise max_in_flight or lower the load.",
    arm_warnings.learnt_cases: "Time it on other cases for a surer figure.",
    arm_warnings.one_answer: "Check the question and the prompt, since a constant answer tells you nothing.",
    arm_warnings.no_verdict: "Check the server's log, the model, the dialect and the prompt.",
}
ADVICE = {
    "arm_stopped": "Once that is mended, --resume continues the run; after a change of URL or model, start anew.",
    **{find.__name__: advice for find, advice in [*_OF_A_RUN.items(), *_OF_AN_ARM.items()]},
}
