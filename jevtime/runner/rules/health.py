"""Whether a judge's server is worth going on with.

| What an attempt shows                       | Failures in a row | Behind    |
|---------------------------------------------|-------------------|-----------|
| alive: any answer that is not listed below  | 0                 | as before |
| slow: a timeout                             | one more          | yes       |
| gone: no connection, cut off, 401-4, 502-4  | one more          | as before |
| nothing: the client cancelled it            | as before         | as before |

A server that is behind may still be working on what was abandoned; an answered probe shows that it has caught up.
After ten failures in a row it is examined with probes. They wait longer than the arm's timeout, so a short timeout
that is being measured does not make a slow server look dead.

A judge with a fallback behind it is never examined, since its failures are what that arm is there to show. Once it has
left a probe unanswered it is down, and that arm sends it no more probes until it answers again.

Nor is one in a run at a rate, once it has answered. The run keeps its schedule, and so records the outage.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jevtime.model.records import STILL_LOADING, Attempt
from jevtime.model.vocabulary import Reason

Sign = Literal["alive", "slow", "gone", "nothing"]
EXAMINATION_PAUSES_S = (0, 0.25, 0.5, 1, 2)  # before each probe: long enough for a restart
PROBES_AFTER_A_LEVEL = 5  # In a sweep, a server may be far behind.
_SUSPECT_AFTER = 10
_UNREACHABLE: tuple[Reason, ...] = ("connect", "dns", "tls", "proxy")
_GONE_STATUSES = (401, 403, 404, 502, 503, 504)
_TRANSIENT_STATUSES = (408, 409, 425, 429)  # they say nothing against the key, URL or model


class Health(Struct, frozen=True):
    failures_in_a_row: int = 0
    is_behind: bool = False
    is_down: bool = False

    @property
    def is_suspect(self) -> bool:
        return self.failures_in_a_row >= _SUSPECT_AFTER

    def after(self, attempt: Attempt) -> "Health":
        match sign_of(attempt):
            case "alive":
                return Health(failures_in_a_row=0, is_behind=self.is_behind and attempt.phase == "scored")
            case "slow":
                return replace(self, failures_in_a_row=self.failures_in_a_row + 1, is_behind=True)
            case "gone":
                return replace(self, failures_in_a_row=self.failures_in_a_row + 1)
            case "nothing":
                return self

    def has_answered(self, finished_decisions: int) -> bool:
        """Whether some of them came before these failures."""
        return finished_decisions > self.failures_in_a_row

    def is_worth_waiting_for(self, has_fallback: bool) -> bool:
        """Whether a probe should let the server catch up."""
        return self.is_behind and not (has_fallback and self.is_down)

    def interrupts(self, is_serial: bool, has_fallback: bool) -> bool:
        """Whether a closed loop must pause for a probe. Under load, other requests are queueing anyway."""
        return (self.is_suspect and not has_fallback) or (is_serial and self.is_worth_waiting_for(has_fallback))


HEALTHY = Health()


def sign_of(attempt: Attempt) -> Sign:
    if attempt.outcome == "cancelled":
        return "nothing"
    if attempt.reason == "timeout":
        return "slow"
    if attempt.reason in _UNREACHABLE or attempt.reason == "disconnected":
        return "gone"
    return "gone" if attempt.outcome == "error" and attempt.status in _GONE_STATUSES else "alive"


def probe_timeout_s(timeout_s: float) -> float:
    return max(timeout_s, min(60, max(10, 10 * timeout_s)))


def most_probes(decisions: int, calls: int, is_sweep: bool) -> int:
    """A server may have to catch up after the warm-up and each decision, and is examined whenever it is suspect."""
    to_catch_up = (1 + decisions) * (PROBES_AFTER_A_LEVEL if is_sweep else 1)
    return to_catch_up + calls // _SUSPECT_AFTER * len(EXAMINATION_PAUSES_S)


def is_dead(probes: list[Attempt]) -> bool:
    """Of an examination so far, in which no probe has shown life."""
    timeouts = sum(sign_of(probe) == "slow" for probe in probes)
    return timeouts == 2 or len(probes) == len(EXAMINATION_PAUSES_S)


def is_misconfigured(attempt: Attempt) -> bool:
    """It says that the key, URL or model is wrong."""
    refused = attempt.outcome == "error" and (attempt.status < 500 or attempt.status == 501)
    return attempt.reason in _UNREACHABLE or (refused and attempt.status not in _TRANSIENT_STATUSES)


def depends_on_the_case(attempt: Attempt) -> bool:
    """Whether what was sent can explain the outcome, as it cannot explain a 429, a 503 or a lost connection."""
    if attempt.outcome == "error":
        return attempt.status <= 500 and attempt.status not in _TRANSIENT_STATUSES
    return attempt.outcome in ("compliant", "invalid")


def is_outage(warm_up_calls: list[Attempt]) -> bool:
    """Nothing takes a connection. A wrong key, name or certificate is a mistake instead."""
    return all(call.reason == "connect" for call in warm_up_calls)


def is_still_starting(attempt: Attempt) -> bool:
    return attempt.status in STILL_LOADING or (attempt.outcome == "failed" and attempt.reason != "tls")
