"""The decisions that got no verdict, and why."""

from collections.abc import Iterator, Mapping

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.summary import Summary
from jevtime.dialects.code import CODE
from jevtime.model.vocabulary import Reason, status_reason
from jevtime.report import words
from jevtime.report.text.blocks import MOST_SENTENCES, Block, first_few, paragraphs, section

_REASONS: dict[Reason, str] = {
    "truncated": "cut off at the token cap",
    "malformed": "a malformed reply",
    "schema": "a reply of the wrong shape",
    "unknown_label": "an answer that is not an option",
    "probabilities": "impossible probabilities",
    "refusal": "a refusal",
    "empty": "an empty reply",
    "error_body": "an error in the reply",
    "incomplete": "an unfinished reply",
    "timeout": "timed out",
    "connect": "could not connect",
    "dns": "host name not found",
    "tls": "TLS failed",
    "proxy": "the proxy failed",
    "protocol": "broken HTTP",
    "disconnected": "the connection closed",
    "too_large": "a reply too large to read",
    "client_limit": "never sent by the client",
    "stale_connection": "a stale connection",
    "reported": "an error in the log",
}


def reason_words(reason: Reason, arm: ArmSummary | None = None) -> str:
    if arm and arm.dialect == CODE and reason == status_reason(500):  # the status is jevtime's own, not the user's
        return "its code failed"
    return _REASONS.get(reason) or reason.replace("http_", "HTTP ")


def _reasons(counts: Mapping[Reason, int], arm: ArmSummary) -> str:
    if len(counts) == 1:
        return reason_words(next(iter(counts)), arm)
    return ", ".join(f"{reason_words(reason, arm)} ({count:,})" for reason, count in counts.items())


def without_verdict(summary: Summary) -> list[str]:
    """The cause, for the arms that gave no verdict at all. Those with one cause share a sentence."""
    said = {notice.arm: notice.quoted for notice in summary.warnings if notice.quoted}
    sentences = [
        f"{words.some(names)} {text}" + (f" One reply was: {said[names[0]]}" if names[0] in said else "")
        for text, names in _alike_in_cause(summary).items()
    ]
    return first_few(sentences, "Others gave none, for {} more reasons.")


def _alike_in_cause(summary: Summary) -> dict[str, list[str]]:
    alike: dict[str, list[str]] = {}
    for name, arm in summary.arms.items():
        if not arm.outcomes["compliant"] and (arm.assigned or arm.stopped):
            outcome = "gave no verdict" if arm.assigned else "could not be timed"
            cause = _reasons(_causes(arm), arm)
            alike.setdefault(f"{outcome}: {cause}." if cause else f"{outcome}.", []).append(name)
    return alike


def _causes(arm: ArmSummary) -> dict[Reason, int]:
    """One that stopped in its warm-up has only that to go by."""
    return arm.reasons or ({arm.first_call_reason: 1} if arm.first_call_reason else {})


def _retried(arm: ArmSummary) -> dict[Reason, int]:
    counts = {why: count - arm.reasons.get(why, 0) for why, count in arm.attempt_reasons.items()}
    return {why: count for why, count in counts.items() if count > 0 and why != "interrupted"}


def failures(summary: Summary) -> Iterator[Block]:
    """The arms that gave no verdict at all open the report, so they are here only if it had no room for them all."""
    were_all_named = len(_alike_in_cause(summary)) <= MOST_SENTENCES
    troubled = {
        name: arm
        for name, arm in summary.in_order()
        if (arm.outcomes["compliant"] or not were_all_named) and (arm.reasons or _retried(arm))
    }
    if len(troubled) <= MOST_SENTENCES:
        yield from paragraphs(" ".join(_sentences(name, arm)) for name, arm in troubled.items())
        return
    rows = (
        [name, f"{sum(arm.reasons.values()):,}", _reasons(arm.reasons, arm), _reasons(_retried(arm), arm)]
        for name, arm in troubled.items()
    )
    yield from section("Cases with no verdict", ("judge", "cases", "why", "tried again after"), rows, 2, 3)


def _sentences(name: str, arm: ArmSummary) -> Iterator[str]:
    subject = name
    if arm.reasons:
        missing = f"{sum(arm.reasons.values()):,} of {words.counted(arm.assigned, 'case')}"
        yield f"{name} gave no verdict for {missing}: {_reasons(arm.reasons, arm)}."
        subject = "It"
    if retried := _retried(arm):
        action = "fell back or tried again" if arm.cascade else "tried again"
        yield f"{subject} {action} {words.counted(sum(retried.values()), 'time')}: {_reasons(retried, arm)}."
    if failed := arm.attempts["failed"]:
        yield f"{words.counted(failed, 'request')} that got no reply took {words.seconds(arm.failed_s)} s."
