"""A run sorted by arm. Every figure, chart and comparison starts from these objects, so none is built twice."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from jevtime.analysis.graded import CaseIndex, FirstDecisions
from jevtime.model.errors import InputError, hint
from jevtime.model.populations import Scored, Waits
from jevtime.model.records import SIMULATED, Event
from jevtime.model.run import RunData, Spans
from jevtime.model.table import Array, Attempts
from jevtime.model.vocabulary import SpanKind
from jevtime.stats.basics import union_length
from jevtime.stats.bootstrap import Resamples


class ArmData:
    """One arm's attempts and spans: all of them, or those of a level, a host or a group of cases."""

    def __init__(self, name: str, index: CaseIndex, rows: Attempts, spans: Spans) -> None:
        self.name = name
        self.index = index
        self.run = index.run
        self.settings = index.run.manifest.scenario.arms[name]
        self.rows = rows
        self.spans = spans
        self.turns = self.spans_of("turn")
        self.scored = Scored(rows)

    @cached_property
    def first_decisions(self) -> FirstDecisions:
        return FirstDecisions(self.index, self.scored)

    @cached_property
    def waits(self) -> Waits:
        """For a verdict."""
        return self.scored.waits("to_verdict", self.run)

    @property
    def is_simulated(self) -> bool:
        return any(model.startswith(SIMULATED) for model in self.rows.model.counts())

    def spans_of(self, kind: SpanKind) -> Spans:
        return [(segment, span) for segment, span in self.spans if span.kind == kind]

    def part(self, chosen: Array, spans: Spans) -> "ArmData":
        return ArmData(self.name, self.index, self.rows.where(chosen), spans)

    def level(self, number: int) -> "ArmData":
        turns = [(segment, span) for segment, span in self.turns if span.level == number]
        return self.part(self.rows.level == number, turns)


class RunArms:
    """The arms of a run, or of a group of its cases, with the resamples that their intervals share."""

    def __init__(self, index: CaseIndex, arms: dict[str, ArmData]) -> None:
        self.index = index
        self.run = index.run
        self.arms = arms

    @cached_property
    def sent_cases(self) -> Array:
        """A timed or interrupted run may not reach all the cases of its file."""
        return np.unique(np.concatenate([np.unique(arm.scored.rows.case) for arm in self.arms.values()]))

    @cached_property
    def resamples(self) -> Resamples:
        return Resamples(self.index.clusters[self.sent_cases])

    def named(self, name: str) -> ArmData:
        if name not in self.arms:
            raise InputError(f"the run has no arm {name!r}; {hint(name, self.arms)}")
        return self.arms[name]


def sort_by_arm(run: RunData) -> RunArms:
    index = CaseIndex(run)
    spans: defaultdict[str, Spans] = defaultdict(list)
    for segment, span in run.spans:
        spans[span.arm].append((segment, span))
    arms = {name: ArmData(name, index, run.attempts.arm.only(name), spans[name]) for name in run.manifest.arms}
    return RunArms(index, arms)


def elapsed_s(run: RunData, spans: Spans) -> float:
    """Spans on one clock are united. Hosts start together, so the longest stands for all. Sittings add up."""
    clocks: defaultdict[int, defaultdict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for number, span in spans:
        segment = run.segments[number]
        clocks[segment.sitting][segment.host].append((span.start_ns, span.end_ns or 0))
    return sum(max(map(union_length, hosts.values())) for hosts in clocks.values()) / 1e9


def last_events(run: RunData) -> list[Event]:
    """Of a run that did not finish: those of its latest sitting, which say why."""
    latest = max((segment.sitting for segment in run.segments), default=0)
    return [event for segment, event in run.events if run.segments[segment].sitting == latest and not run.finished]
