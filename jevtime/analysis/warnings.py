"""The closed set of warnings. Each says what was seen and what to do next. A clean run has none.

A new warning is a code, a function in `run_warnings.py` or `arm_warnings.py`, and a line in a table at the end.
"""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from jevtime.analysis import arm_warnings, run_warnings
from jevtime.analysis.arm_warnings import ArmFacts
from jevtime.analysis.run_warnings import RunFacts, Seen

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
    "cache_unchecked",
    "truncated",
    "model_alias",
    "rate_capped",
    "model_changed",
    "input_cut",
    "rate_limited",
    "short_window",
    "client_limited",
    "learnt_cases",
    "one_answer",
    "no_verdict",
]


class Notice(Struct, frozen=True):
    code: Code
    message: str  # whole: the arm, what was seen, any reply, and the advice
    arm: str | None
    seen: str
    quoted: str | None  # a reply that shows it


def warnings(run: RunFacts, arms: list[ArmFacts]) -> list[Notice]:
    notices = []
    for code, (find_in_run, _) in _RUN_WARNINGS.items():
        notices += [_notice(code, seen) for seen in find_in_run(run)]
    for arm in arms:
        for code, (find_in_arm, _) in _ARM_WARNINGS.items():
            quoted = arm_warnings.first_reply(arm) if code == "no_verdict" else None
            notices += [_notice(code, Seen(text, arm.data.name, quoted)) for text in find_in_arm(arm)]
    return notices


def _notice(code: Code, seen: Seen) -> Notice:
    text = f"{seen.arm}: {seen.text}" if seen.arm else seen.text
    text += f". One was: {seen.quoted}" if seen.quoted else ""
    return Notice(code=code, message=with_ending(text) + ADVICE[code], arm=seen.arm, seen=seen.text, quoted=seen.quoted)


def with_ending(text: str) -> str:
    """So that a sentence can follow it."""
    return text + "\n" if "\n" in text else text.rstrip(".") + ". "


# Each code's function, and its advice.
_RUN_WARNINGS: dict[Code, tuple[Callable[[RunFacts], Iterator[Seen]], str]] = {
    "arm_stopped": (
        run_warnings.arm_stopped,
        "Once that is mended, --resume continues the run; after a change of URL or model, start anew.",
    ),
    "worker_lost": (run_warnings.worker_lost, "Its records are kept; --resume does the rest."),
    "busy_machine": (run_warnings.busy_machine, "Local judges and rates suffer; run again on a quiet machine."),
    "imprecise": (run_warnings.imprecise, "Allow a longer --duration or a higher max_cost, or bring more cases."),
    "partial": (run_warnings.partial, "Continue it with --resume."),
    "read_stamps": (
        run_warnings.read_stamps,
        "Those intervals end when jevtime read the reply, so they run long under load. Prefer Linux.",
    ),
}
_ARM_WARNINGS: dict[Code, tuple[Callable[[ArmFacts], Iterator[str]], str]] = {
    "few_samples": (arm_warnings.few_samples, "Time more cases, or for longer."),
    "overloaded": (arm_warnings.overloaded, "Lower the rate; `sweep --slo` finds the one that it holds."),
    "drift": (
        arm_warnings.drift,
        "If that is a cold start, raise warmup; if the cases are sorted, shuffle them. The HTML report shows when.",
    ),
    "cache_hits": (
        arm_warnings.cache_hits,
        "They are in the repeat row, not the headline; --fresh marks every request.",
    ),
    "cache_unchecked": (
        arm_warnings.cache_unchecked,
        "If it calls a server, let it take any text, or use --fresh; if not, set markers = false.",
    ),
    "truncated": (arm_warnings.truncated, "Raise max_tokens, or ask for less reasoning."),
    "model_alias": (arm_warnings.model_alias, "Pin a version, so that runs stay comparable."),
    "rate_capped": (
        arm_warnings.rate_capped,
        "Its latency is the judge's, but its rate is the cap's; raise max_rpm to measure that.",
    ),
    "model_changed": (arm_warnings.model_changed, "Pin a version and run again."),
    "input_cut": (arm_warnings.input_cut, "Shorten the states, or raise the server's limit."),
    "rate_limited": (arm_warnings.rate_limited, "Lower the load, or set max_rpm."),
    "short_window": (arm_warnings.short_window, "Set --duration to that, or more."),
    "client_limited": (
        arm_warnings.client_limited,
        "That describes the client, not the judge: add --workers, raise max_in_flight or lower the load.",
    ),
    "learnt_cases": (arm_warnings.learnt_cases, "Time it on other cases for a surer figure."),
    "one_answer": (
        arm_warnings.one_answer,
        "Check the question and the prompt, since a judge that always says the same tells you nothing.",
    ),
    "no_verdict": (
        arm_warnings.no_verdict,
        "Check the server's log, the model, the dialect and the prompt.",
    ),
}
ADVICE: dict[Code, str] = {code: advice for code, (_, advice) in [*_RUN_WARNINGS.items(), *_ARM_WARNINGS.items()]}
