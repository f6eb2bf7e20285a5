"""Each arm's first decision on each case, as arrays. Quality, agreement and cascades all start here."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from jevtime.model.pairwise import verdicts
from jevtime.model.populations import Scored
from jevtime.model.question import Answer
from jevtime.model.run import RunData
from jevtime.model.table import Array, Attempts
from jevtime.stats.estimate import Origin


class Ranked(Struct, frozen=True):
    scores: Array
    positive: Array  # Those that should come first.
    origin: Origin


class GradedAnswers(Struct, frozen=True):
    """One question over some cases. A label is the number of its option, or -1; a missing number is NaN."""

    cases: Array
    clusters: Array
    wait_ms: Array  # NaN where a cache answered, or the log has no time.
    gold: Array
    gold_score: Array  # between two levels where it is a mean of raters
    said: Array
    probabilities: Array
    certainty: Array
    score: Array

    @property
    def right(self) -> Array:
        return np.asarray((self.said == self.gold) & (self.gold >= 0))

    @property
    def has_probabilities(self) -> Array:
        return np.asarray(~np.isnan(self.probabilities).all(axis=1))

    @property
    def origin(self) -> Origin:
        """Whether an answer is right does not depend on when it came."""
        return Origin(self.cases, self.clusters, np.full(len(self.cases), np.nan))

    def where(self, chosen: Array) -> "GradedAnswers":
        if chosen.dtype == bool and chosen.all():
            return self
        return GradedAnswers(**{name: getattr(self, name)[chosen] for name in self.__struct_fields__})

    def labelled(self) -> "GradedAnswers":
        return self.where(self.gold >= 0)

    def valid(self) -> "GradedAnswers":
        return self.where(self.said >= 0)

    def with_certainty(self) -> "GradedAnswers":
        return self.where((self.gold >= 0) & (self.said >= 0) & ~np.isnan(self.certainty))

    def rankings(self) -> dict[str, Ranked]:
        """Confidence against being right, and p(yes) against the label, where there is something to rank."""
        sure = self.with_certainty()
        kinds = {"confidence": Ranked(sure.certainty, sure.right, sure.origin)}
        if self.probabilities.shape[1] == 2:
            full = sure.where(sure.has_probabilities)
            kinds["label"] = Ranked(full.probabilities[:, 1], full.gold == 1, full.origin)
        return {kind: ranked for kind, ranked in kinds.items() if len(ranked.scores)}


class CaseIndex:
    """What the arms share about the cases."""

    def __init__(self, run: RunData) -> None:
        self.run = run
        self.questions = run.manifest.scenario.questions
        self.clusters = run.clusters
        self._option_numbers = [
            {option: number for number, option in enumerate(question.options)} for question in self.questions.values()
        ]
        self._gold = [
            np.array([numbers.get(case.labels[question] or "", -1) for case in run.cases], np.int64)
            for question, numbers in enumerate(self._option_numbers)
        ]
        self._gold_scores = [gold.astype(float) for gold in self._gold]
        for number, case in enumerate(run.cases):
            for question, score in enumerate(case.scores):
                if score is not None:
                    self._gold_scores[question][number] = score
        self.gold_counts = [np.bincount(gold[gold >= 0]) for gold in self._gold]
        self.graded_questions = [name for name, own in zip(self.questions, self.gold_counts, strict=True) if len(own)]

    def grade(self, question: int, rows: Attempts, answers: Sequence[tuple[Answer, ...]]) -> GradedAnswers:
        cases = rows.case
        wait_ns = np.where(rows.cached, np.nan, np.nan_to_num(rows.start_ns - rows.due_ns) + rows.interval_ns)
        numbers = self._option_numbers[question]
        no_answer = Answer("")
        given = [each[question] if each else no_answer for each in answers]
        probabilities = np.full((len(given), len(numbers)), np.nan)
        padding = (0.0,) * len(numbers)  # an imported run may have gained options since
        shares = {row: answer.probabilities + padding for row, answer in enumerate(given) if answer.probabilities}
        if shares:
            probabilities[list(shares)] = [row[: len(numbers)] for row in shares.values()]
        return GradedAnswers(
            cases=cases,
            clusters=self.clusters[cases],
            wait_ms=wait_ns / 1e6,
            gold=self._gold[question][cases],
            gold_score=self._gold_scores[question][cases],
            said=np.array([numbers.get(answer.label, -1) for answer in given], np.int64),
            probabilities=probabilities,
            certainty=np.array([answer.certainty for answer in given], float),
            score=np.array([answer.score for answer in given], float),
        )

    def answers(self, rows: Attempts) -> list[tuple[Answer, ...]]:
        kept = (self.run.kept[row] for row in rows.row_numbers.tolist())
        return [verdicts(self.questions.values(), item.answers, item.original) for item in kept]


class FirstDecisions:
    def __init__(self, index: CaseIndex, scored: Scored) -> None:
        self._index = index
        self._scored = scored
        rows = scored.decided.where(scored.decided.decision < len(index.run.cases))
        if len(scored.learnt_cases):
            rows = rows.where(~np.isin(rows.case, scored.learnt_cases))
        if index.run.manifest.imported:  # a log of timings alone says nothing about quality
            answered = np.array([bool(index.run.kept[row].answers) for row in rows.row_numbers.tolist()], bool)
            rows = rows.where(answered | ~rows.outcome.among("compliant"))
        order = np.argsort(rows.decision_key)
        is_first = np.zeros(len(rows), bool)
        is_first[order[np.unique(rows.case[order], return_index=True)[1]]] = True
        self.rows = rows.where(is_first)
        self.cases = self.rows.case

    @cached_property
    def graded(self) -> list[GradedAnswers]:
        """One for each question."""
        answers = self._index.answers(self.rows)
        return [self._index.grade(number, self.rows, answers) for number in range(len(self._index.questions))]

    def orders(self, question: int) -> tuple[GradedAnswers, GradedAnswers]:
        """The answers to the original and the swapped pair, both in the original's terms."""
        kept = [self._index.run.kept[row] for row in self.rows.row_numbers.tolist()]
        original = self._index.grade(question, self.rows, [item.original for item in kept])
        swapped = self._index.grade(question, self.rows, [item.answers for item in kept])
        return original, swapped

    def repeats(self, question: int) -> GradedAnswers:
        rows = self._scored.rows
        later = rows.where((rows.pass_number > 0) & rows.last)
        return self._index.grade(question, later, self._index.answers(later))


def common(first: Array, second: Array) -> tuple[Array, Array]:
    """Where the cases that both have stand in each."""
    _, in_first, in_second = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    return in_first, in_second
