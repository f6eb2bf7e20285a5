"""What a run stores: its manifest and the records of its log. A change here changes the run format.

Times are nanoseconds since the origin of the record's segment. Fields at their default are not written.
"""

from typing import Any, Literal

from msgspec import Struct

from jevtime.model.arrivals import ArrivalSource
from jevtime.model.question import Answer
from jevtime.model.scenario import Level, Scenario, Sweep
from jevtime.model.vocabulary import ArmOrder, Outcome, Phase, Reason, SpanKind, StampSource

FORMAT_VERSION = 1
STILL_LOADING = (502, 503)  # the statuses with which a started server says "not yet"
LONGEST_REPLY = 2**18  # the characters that an attempt keeps of its reply
SIMULATED = "simulated-"  # how the simulator's model names begin
STUDENT_ON_A_LEARNT_CASE = "jevtime-student (learnt case)"  # the model's name in such a reply


class Reading(Struct, omit_defaults=True, gc=False):
    """What a dialect makes of one complete response."""

    outcome: Outcome
    reason: Reason = ""
    answers: tuple[Answer, ...] = ()  # in the order of the questions
    input_tokens: int | None = None  # the whole input
    output_tokens: int | None = None  # with any unseen reasoning
    cached_tokens: int | None = None  # the part of the input that was read from a cache
    cost: float | None = None
    model: str = ""
    request_id: str = ""
    server_ms: float | None = None
    server_source: str = ""
    first_token_ns: int | None = None  # from the attempt's start
    first_answer_ns: int | None = None
    verdict_ns: int | None = None  # when a stream had brought the whole verdict
    token_slack_ns: int | None = None  # each of these three is set when its time is only an upper bound
    answer_slack_ns: int | None = None
    verdict_slack_ns: int | None = None
    token_gap_ns: int | None = None  # the mean time between a stream's tokens
    reasoning_tokens: int | None = None  # the part of the output that the server counts as reasoning
    input_cut: bool = False
    cache_write_tokens: int | None = None  # the part of the input that was written to a cache
    cost_ceiling: float | None = None  # set when it may have been billed, and `cost` is unknown or a lower bound


class Attempt(Reading, kw_only=True, tag_field="record", tag="attempt"):
    arm: str
    start_ns: int | None = None
    interval_ns: int | None = None  # of a failed attempt: the time spent
    case: int = -1  # line of cases.jsonl, from 0. A probe has one where it sent the case unaltered, for its verdict
    decision: int = -1  # numbered within arm, level and pass
    phase: Phase = "scored"
    level: int = 0
    pass_number: int = 0
    step: int = 0  # the second order, or a cascade's fallback
    try_number: int = 0
    judge: str = ""  # the arm that a cascade called
    last: bool = True  # its outcome is the decision's
    folded: bool = False  # it led on to another step, whose latency includes it
    earlier_ns: int = 0  # the intervals of the decision's earlier steps
    original: tuple[Answer, ...] = ()  # on a swapped pair: the first order's answers, to which `answers` are aligned
    marker: str = ""
    cached: bool = False
    scheduled_ns: int | None = None
    began_ns: int | None = None  # the decision's first start, if it is not this attempt's
    status: int = 200
    slack_ns: int | None = None  # set when the interval is only an upper bound
    kernel_stamp: bool = True
    dns_ns: int | None = None  # these three are set when the attempt had to connect
    connect_ns: int | None = None
    tls_ns: int | None = None
    download_ns: int = 0
    rtt_ns: int | None = None
    reply: str | None = None
    clock_shift_s: int = 0  # how far the time of day has jumped since the origin, as when the machine slept
    marker_failure: Reason = ""  # how it failed only because it was marked; its outcome is then the unaltered call's

    @property
    def wait_ns(self) -> int | None:
        """The part of the interval between connecting and downloading."""
        if self.interval_ns is None:
            return None
        return self.interval_ns - self.download_ns - (self.dns_ns or 0) - (self.connect_ns or 0) - (self.tls_ns or 0)

    @property
    def most_cost(self) -> float:
        return self.cost_ceiling or self.cost or 0


class Usage(Struct, frozen=True):
    """What a server or code that jevtime started has used, in a turn or in a part of a long one."""

    judges: tuple[str, ...]  # Those of the arm's judges that it serves.
    cases: int  # The arm's decisions that ended meanwhile.
    cpu_ns: int
    peak_bytes: int


class Span(Struct, omit_defaults=True, tag_field="record", tag="span"):
    """Written when it begins and again when it ends, so that a kill leaves its beginning."""

    kind: SpanKind
    arm: str
    start_ns: int
    end_ns: int | None = None
    level: int = 0
    load: Level | None = None
    window_end_ns: int | None = None  # when sending ended, if that is not end_ns
    cpu_ns: int = 0
    max_lag_ns: int = 0
    queued: int = 0  # requests that waited for a slot under max_in_flight
    cut: bool = False  # set on reading: a kill left it without an end
    usage: Usage | None = None  # A span that has this is only the moment of that reading, and has no length.

    @property
    def window_ns(self) -> int:
        """How long it was sending."""
        return (self.window_end_ns or self.end_ns or self.start_ns) - self.start_ns


class Event(Struct, frozen=True, omit_defaults=True, tag_field="record", tag="event"):
    code: Literal["level_done", "finished", "arm_stopped", "worker_lost", "busy_machine"]
    arm: str = ""
    level: int = 0
    message: str = ""


LOCAL_HOST = "local"  # runs are shared, so they do not name the machine that started them


class Segment(Struct, frozen=True, tag_field="record", tag="segment"):
    """A segment's first record. Segments of one sitting on one host share a clock."""

    sitting: int  # 0, then one more for each resume
    host: str  # LOCAL_HOST, or the name of another machine of a cluster
    started: str
    stamps: StampSource | None  # None where the segment timed nothing
    proxies: dict[str, str] = {}
    origin_unix_ns: int | None = None  # by its own host's clock


Record = Attempt | Span | Event | Segment


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    created: str
    scenario: Scenario
    arms: list[str]
    cases_sha256: str
    order: ArmOrder | None = None
    sweep: Sweep | None = None
    replayed: ArrivalSource | None = None
    code_sha256: dict[str, dict[str, str]] = {}  # of the user's own code, by arm and file name
    imported: bool = False
    stamp_source: StampSource | None = None
    machine: dict[str, Any] = {}
    versions: dict[str, str] = {}
