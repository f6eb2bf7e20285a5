"""A run in memory."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from jevtime.model.case import Case
from jevtime.model.pairwise import verdicts
from jevtime.model.question import Answer, Question
from jevtime.model.records import Attempt, Event, Manifest, Record, Segment, Span
from jevtime.model.table import Array, Attempts, TableBuilder

Pacing = Literal["closed", "constant", "poisson", "replayed"]
Spans = list[tuple[int, Span]]  # each with the number of its segment
_EXAMPLES = 5


class KeptAnswers(Struct, frozen=True, gc=False):
    """What the columns leave out of an attempt, kept for the first round of the cases in each level and pass."""

    answers: tuple[Answer, ...]
    original: tuple[Answer, ...]


class RunData(Struct, dict=True):
    manifest: Manifest
    cases: list[Case]
    segments: list[Segment]
    attempts: Attempts
    spans: Spans  # all have ends
    kept: dict[int, KeptAnswers]  # by row number
    examples: list[Attempt]  # the first few of each arm and reason that were not compliant
    events: list[tuple[int, Event]]

    @cached_property
    def clusters(self) -> Array:
        """A number for each case. One that names no cluster is its own."""
        numbers: dict[tuple[bool, str], int] = {}
        keys = ((case.cluster is None, case.cluster or case.id) for case in self.cases)
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)

    @cached_property
    def _segment_origins_ns(self) -> Array:
        """Sittings follow one another without the pause between them."""
        sitting_of = np.array([segment.sitting for segment in self.segments], np.int32)
        lengths_ns = np.zeros(sitting_of.max(initial=0) + 2)
        for segment, span in self.spans:
            if self.segments[segment].stamps:  # the logs of an import each have a clock of their own
                following = sitting_of[segment] + 1
                lengths_ns[following] = max(lengths_ns[following], span.end_ns or 0)
        return np.asarray(lengths_ns.cumsum()[sitting_of])

    def seconds_into(self, rows: Attempts) -> Array:
        """When each row's decision was due."""
        return np.asarray((rows.due_ns + self._segment_origins_ns[rows.segment]) / 1e9)

    @property
    def finished(self) -> bool:
        return any(event.code == "finished" for _, event in self.events)

    @property
    def finished_levels(self) -> set[tuple[str, int]]:
        return {(event.arm, event.level) for _, event in self.events if event.code == "level_done"}

    @property
    def arrivals(self) -> Pacing:
        if not any(span.load and span.load.rate for _, span in self.spans):
            return "closed"
        if self.manifest.replayed:
            return "replayed"
        return "poisson" if self.manifest.scenario.load.arrivals == "poisson" else "constant"


def first_graded(cases: list[Case]) -> int | None:
    """The number of the first question that has a gold label."""
    numbers = range(len(cases[0].labels) if cases else 0)
    return next((number for number in numbers if any(case.labels[number] for case in cases)), None)


class RunBuilder:
    def __init__(self, cases: list[Case], questions: dict[str, Question], keeps_answers: bool = True) -> None:
        self._cases = cases
        self._questions = list(questions.values())
        self._graded = first_graded(cases) or 0
        self._gold = [case.labels[self._graded] if case.labels else None for case in cases] + [None]  # and for filler
        self._has_gold = any(label is not None for label in self._gold)
        self._kept_cases = len(cases) if keeps_answers else 0
        self._example_counts = Counter[tuple[str, str]]()
        self.table = TableBuilder()
        self.segments: list[Segment] = []
        self.kept: dict[int, KeptAnswers] = {}
        self.examples: list[Attempt] = []
        self.spans: Spans = []
        self.events: list[tuple[int, Event]] = []

    def add(self, segment: int, records: Sequence[Record]) -> None:
        attempts = [record for record in records if type(record) is Attempt]
        self._keep(attempts)
        right = [self._right(attempt) for attempt in attempts] if self._has_gold else [None] * len(attempts)
        self.table.add(attempts, segment, right)
        if len(attempts) == len(records):
            return
        for record in records:
            if type(record) is Span and record.end_ns is not None:
                self.spans.append((segment, record))
            elif type(record) is Event:
                self.events.append((segment, record))
            elif type(record) is Segment:
                self.segments.append(record)

    def _right(self, attempt: Attempt) -> float | None:
        is_only_timed = attempt.marker and attempt.outcome == "compliant" and not attempt.answers
        if (gold := self._gold[attempt.case]) is None or is_only_timed:
            return None
        answers = verdicts(self._questions, attempt.answers, attempt.original) if attempt.original else attempt.answers
        return 1.0 if answers and answers[self._graded].label == gold else 0.0

    def _keep(self, attempts: list[Attempt]) -> None:
        for row, attempt in enumerate(attempts, self.table.length):
            if 0 <= attempt.decision < self._kept_cases:
                self.kept[row] = KeptAnswers(attempt.answers, attempt.original)
            if attempt.reason and attempt.phase == "scored":
                self._example_counts[attempt.arm, attempt.reason] += 1
                if self._example_counts[attempt.arm, attempt.reason] <= _EXAMPLES:
                    self.examples.append(attempt)

    def build_run(self, manifest: Manifest) -> RunData:
        return RunData(
            manifest=manifest,
            cases=self._cases,
            segments=self.segments,
            attempts=self.table.build(),
            spans=self.spans,
            kept=self.kept,
            examples=self.examples,
            events=self.events,
        )
