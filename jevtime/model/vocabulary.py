"""The closed sets of words that records and summaries use. mypy checks each use against them."""

from typing import TYPE_CHECKING, Literal, cast, get_args

Outcome = Literal["compliant", "invalid", "error", "failed", "cancelled"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
COMPLETE: tuple[Outcome, ...] = ("compliant", "invalid", "error")  # a whole response came

InvalidReason = Literal[
    "truncated",
    "malformed",
    "schema",
    "unknown_label",
    "probabilities",
    "refusal",
    "empty",
    "error_body",
    "incomplete",
]
FailedReason = Literal["timeout", "connect", "dns", "tls", "proxy", "protocol", "disconnected", "too_large"]
CancelledReason = Literal["interrupted", "client_limit", "stale_connection"]
if TYPE_CHECKING:
    # `http_NNN` stands for an error's reason, which has its status in it. `reported` is an imported log's own error.
    Reason = Literal["", "http_NNN", "reported", InvalidReason, FailedReason, CancelledReason]
else:
    Reason = str

Phase = Literal["scored", "startup", "warmup", "probe"]
SpanKind = Literal["startup", "warmup", "turn", "repeat", "cooldown", "shutdown"]
StampSource = Literal["kernel", "read"]
Verdict = Literal["holds", "fails", "unsure"]  # on a limit
ArmOrder = Literal["interleaved", "block"]

Population = Literal[
    "compliant",
    "invalid",
    "error",
    "all",
    "repeat",
    "to_verdict",
    "from_schedule",
    "first_token",
    "first_answer",
    "complete_verdict",
]
POPULATIONS: tuple[Population, ...] = get_args(Population)
STREAM_POPULATIONS: tuple[Population, ...] = ("first_token", "first_answer", "complete_verdict")


def status_reason(status: int) -> Reason:
    return cast(Reason, f"http_{status}")


# The server may have worked on such a request, so it may bill it, and its cache may know it.
MAY_HAVE_BEEN_READ: tuple[Reason, ...] = (
    "timeout",
    "disconnected",
    "protocol",
    "too_large",
    status_reason(500),
    status_reason(502),
    status_reason(504),
)
