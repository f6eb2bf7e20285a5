"""What is worth a warning in a run as a whole. Each function says what it saw; `warnings.py` has the advice."""

import math
from collections.abc import Iterator

from msgspec import Struct

from jevtime.analysis.arms import RunArms, last_events
from jevtime.model.run import RunData
from jevtime.stats.speeds import widest_margin


class RunFacts(Struct, frozen=True):
    data: RunArms
    may_quote: bool  # servers' words, which an aggregate report leaves out

    @property
    def run(self) -> RunData:
        return self.data.run


class Seen(Struct, frozen=True):
    text: str
    arm: str | None = None
    quoted: str | None = None


def arm_stopped(facts: RunFacts) -> Iterator[Seen]:
    for event in last_events(facts.run):
        if event.code == "arm_stopped":
            yield Seen(f"stopped: {event.message}" if facts.may_quote else "stopped", event.arm)


def worker_lost(facts: RunFacts) -> Iterator[Seen]:
    for _, event in facts.run.events:
        if event.code == "worker_lost":
            yield Seen(event.message[:1].upper() + event.message[1:])


def busy_machine(facts: RunFacts) -> Iterator[Seen]:
    for _, event in facts.run.events:
        if event.code == "busy_machine":
            yield Seen(f"Other programs used {event.message} of this machine's CPU as the run began")


def partial(facts: RunFacts) -> Iterator[Seen]:
    has_cause = any(event.code in ("arm_stopped", "worker_lost") for event in last_events(facts.run))
    if not facts.run.finished and not has_cause:
        yield Seen("This run is partial: it was interrupted, or is still going")


def read_stamps(facts: RunFacts) -> Iterator[Seen]:
    if unstamped := int((~facts.run.attempts.phase.only("scored").kernel_stamp).sum()):
        had_stamps = facts.run.manifest.stamp_source == "kernel"
        cause = "the wall clock stepped, or stamps were missing" if had_stamps else "none here"
        yield Seen(f"{unstamped:,} responses have no kernel receive stamp ({cause})")


def imprecise(facts: RunFacts) -> Iterator[Seen]:
    scenario = facts.run.manifest.scenario
    if scenario.load.precision and facts.run.finished:
        margin = widest_margin(facts.run, scenario, {name: arm.scored for name, arm in facts.data.arms.items()})
        if margin > scenario.load.precision:
            reached = f"±{margin:.1%}" if math.isfinite(margin) else "no interval"
            yield Seen(f"The run reached its cap with {reached}, not the ±{scenario.load.precision:.1%} asked for")
