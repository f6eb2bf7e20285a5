"""A run sorted by arm. Every figure, chart and comparison starts from these objects, so none is built twice."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np

from jevtime.analysis.samples.answers import CaseIndex, FirstDecisions
from jevtime.model.errors import InputError, hint
from jevtime.model.populations import Scored
from jevtime.model.records import SIMULATED, Event
from jevtime.model.run import RunData, Spans
from jevtime.model.table import Array, Attempts
from jevtime.model.vocabulary import Population, SpanKind
from jevtime.stats.basics import Interval, union_length

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(compute: Function) -> Function:
    """Keeps the results of a function of a sample for as long as the sample lives."""

    @wraps(compute)
    def recall(sample: "Sample", *arguments: Hashable) -> Any:
        key = compute, *arguments
        if key not in sample.results:
            sample.results[key] = compute(sample, *arguments)
        return sample.results[key]

    return cast(Function, recall)


class Sample:
    """One arm's attempts and spans: all of them, or those of a level, a host or a group of cases."""

    def __init__(self, name: str, index: CaseIndex, rows: Attempts, spans: Spans, need: float | None = None) -> None:
        self.name = name
        self.index = index
        self.run = index.run
        self.scenario = index.run.manifest.scenario
        self.settings = self.scenario.arms[name]
        self.rows = rows
        self.spans = spans
        self.turns = self.spans_of("turn")
        self.scored = Scored(rows)
        self.need = need  # The decisions a second at which it is costed.
        self.rates_held: Interval | None = None  # A sweep's limit holds up to the first, and not at the second.
        self.stages_held: dict[str, float] = {}  # Of a cascade: the decisions a second that each judge held.
        loads = {span.load for _, span in self.turns}
        self.load = loads.pop() if len(loads) == 1 else None
        self.results: dict[Hashable, Any] = {}

    @cached_property
    def first_decisions(self) -> FirstDecisions:
        return FirstDecisions(self.index, self.scored)

    @remembered
    def latency_ms(self, population: Population) -> Array:
        """One value for each of the population's members, NaN where the log has none."""
        return self.scored.latency_ns(population) / 1e6

    @cached_property
    def right_of_verdicts(self) -> Array:
        """For each member of `to_verdict`: 1 or 0, or NaN where its case tells nothing of the judge's quality."""
        rows = self.scored.members("to_verdict")
        return np.where(np.isin(rows.case, self.scored.learnt_cases), np.nan, rows.right)

    @cached_property
    def is_simulated(self) -> bool:
        return any(model.startswith(SIMULATED) for model in self.rows.model.counts())

    @cached_property
    def has_stopped(self) -> bool:
        return any(event.code == "arm_stopped" and event.arm == self.name for event in last_events(self.run))

    @cached_property
    def has_verdicts(self) -> bool:
        return bool(self.scored.decided.outcome.among("compliant").any())

    @property
    def holds_no_load(self) -> bool:
        return self.rates_held is not None and not self.rates_held[0]

    def outlasted(self, rival: "Sample") -> bool:
        """Whether it went on in a race after the rival had left."""
        return self.scenario.load.race and len(self.scored.decided) > len(rival.scored.decided)

    def spans_of(self, kind: SpanKind) -> Spans:
        return [(segment, span) for segment, span in self.spans if span.kind == kind]

    def part(self, chosen: Array, spans: Spans) -> "Sample":
        return Sample(self.name, self.index, self.rows.where(chosen), spans, self.need)

    @remembered
    def level(self, number: int) -> "Sample":
        turns = [(segment, span) for segment, span in self.turns if span.level == number]
        return self.part(self.rows.level == number, turns)


class RunSamples:
    """A sample for each arm of a run, or of a group of its cases."""

    def __init__(self, index: CaseIndex, arms: dict[str, Sample]) -> None:
        self.index = index
        self.run = index.run
        self.arms = arms

    @cached_property
    def sent_cases(self) -> Array:
        """A timed or interrupted run may not reach all the cases of its file."""
        return np.unique(np.concatenate([np.unique(arm.scored.rows.case) for arm in self.arms.values()]))

    def named(self, name: str) -> Sample:
        if name not in self.arms:
            raise InputError(f"the run has no arm {name!r}; {hint(name, self.arms)}")
        return self.arms[name]


def sort_by_arm(run: RunData, need: float | None = None) -> RunSamples:
    index = CaseIndex(run)
    need = need or (run.manifest.sweep.need if run.manifest.sweep else None) or run.manifest.scenario.load.need
    spans: defaultdict[str, Spans] = defaultdict(list)
    for segment, span in run.spans:
        spans[span.arm].append((segment, span))
    arms = {name: Sample(name, index, run.attempts.arm.only(name), spans[name], need) for name in run.manifest.arms}
    return RunSamples(index, arms)


def elapsed_s(run: RunData, spans: Spans) -> float:
    """Spans on one clock are united. Hosts start together, so the longest stands for all. Sittings add up."""
    clocks: defaultdict[int, defaultdict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for number, span in spans:
        segment = run.segments[number]
        clocks[segment.sitting][segment.host].append((span.start_ns, span.end_ns or 0))
    return sum(max(map(union_length, hosts.values())) for hosts in clocks.values()) / 1e9


def last_events(run: RunData) -> list[Event]:
    """The events of an unfinished run's latest sitting, which say why it did not finish."""
    latest = max((segment.sitting for segment in run.segments), default=0)
    return [event for segment, event in run.events if run.segments[segment].sitting == latest and not run.finished]
