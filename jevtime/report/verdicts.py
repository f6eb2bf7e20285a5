"""Each arm's first decision on each case, as arrays. Quality, agreement and cascades all start here."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from jevtime.model.pairwise import verdicts
from jevtime.model.question import Answer
from jevtime.model.table import Array, RunData, Table
from jevtime.report.figures import Scored, decision_keys, decision_ns


class Marks(Struct, frozen=True):
    """One question over some cases. A label is the number of its option, or -1; a missing number is NaN."""

    cases: Array
    clusters: Array
    gold: Array
    said: Array
    probabilities: Array
    certainty: Array
    score: Array

    @property
    def right(self) -> Array:
        return np.asarray((self.said == self.gold) & (self.gold >= 0))

    def where(self, chosen: Array) -> "Marks":
        return Marks(*(getattr(self, name)[chosen] for name in self.__struct_fields__))

    def labelled(self) -> "Marks":
        return self.where(self.gold >= 0)


class CaseIndex:
    """What the arms share about the cases."""

    def __init__(self, run: RunData) -> None:
        self.run, self.questions = run, run.manifest.scenario.questions
        numbers: dict[tuple[bool, str], int] = {}
        keys = ((case.cluster is None, case.cluster or case.id) for case in run.cases)
        self.clusters = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
        self.numbers = [{option: n for n, option in enumerate(asked.options)} for asked in self.questions.values()]
        self.gold = [
            np.array([numbers.get(case.labels[index] or "", -1) for case in run.cases], np.int64)
            for index, numbers in enumerate(self.numbers)
        ]

    def first_graded(self) -> int | None:
        """The first question that has a gold label."""
        return next((number for number, gold in enumerate(self.gold) if (gold >= 0).any()), None)

    def marks(self, question: int, cases: Array, answers: Sequence[tuple[Answer, ...]]) -> Marks:
        numbers, nothing = self.numbers[question], Answer("")
        given = [each[question] if each else nothing for each in answers]
        probabilities = np.full((len(given), len(numbers)), np.nan)
        if known := [index for index, answer in enumerate(given) if answer.probabilities]:
            padding = (0.0,) * len(numbers)  # an imported run may have gained options since
            probabilities[known] = [((given[index].probabilities or ()) + padding)[: len(numbers)] for index in known]
        return Marks(
            cases,
            self.clusters[cases],
            self.gold[question][cases],
            np.array([numbers.get(answer.label, -1) for answer in given], np.int64),
            probabilities,
            np.array([answer.certainty for answer in given], float),
            np.array([answer.score for answer in given], float),
        )

    def answers(self, rows: Table) -> list[tuple[Answer, ...]]:
        kept = (self.run.kept[row] for row in rows.rows.tolist())
        return [verdicts(self.questions.values(), item.answers, item.original) for item in kept]


class FirstDecisions:
    def __init__(self, index: CaseIndex, scored: Scored) -> None:
        self.index, self._scored = index, scored
        rows = scored.decided.where(scored.decided["decision"] < len(index.run.cases))
        if index.run.manifest.imported:  # a log of timings alone says nothing about quality
            answered = np.array([bool(index.run.kept[row].answers) for row in rows.rows.tolist()], bool)
            rows = rows.where(answered | ~rows.equals("outcome", "compliant"))
        order = np.argsort(decision_keys(rows))
        first = np.zeros(len(rows), bool)
        first[order[np.unique(rows["case"][order], return_index=True)[1]]] = True
        self.rows = rows.where(first)
        self.cases = self.rows["case"]

    @cached_property
    def marks(self) -> list[Marks]:
        """One for each question."""
        answers = self.index.answers(self.rows)
        return [self.index.marks(number, self.cases, answers) for number in range(len(self.index.questions))]

    def orders(self, question: int) -> tuple[Marks, Marks]:
        """The answers to the original and the swapped pair, both in the original's terms."""
        kept = [self.index.run.kept[row] for row in self.rows.rows.tolist()]
        original, swapped = [item.original for item in kept], [item.answers for item in kept]
        return self.index.marks(question, self.cases, original), self.index.marks(question, self.cases, swapped)

    def repeats(self, question: int) -> Marks:
        rows = self._scored.rows.where((self._scored.rows["pass_number"] > 0) & self._scored.rows["last"])
        return self.index.marks(question, rows["case"], self.index.answers(rows))

    def time_ns(self) -> Array:
        return decision_ns(self.rows)

    def cost(self) -> Array:
        """Of all the decision's attempts. NaN where a compliant one has no cost."""
        attempts, keys = self._scored.first_pass, decision_keys(self.rows)
        attempts = attempts.where(np.isin(decision_keys(attempts), keys))
        costs = np.where(attempts.equals("outcome", "compliant"), attempts["cost"], np.nan_to_num(attempts["cost"]))
        order = np.argsort(keys)
        return np.bincount(order[np.searchsorted(keys[order], decision_keys(attempts))], costs, len(keys))


def common(first: Array, second: Array) -> tuple[Array, Array]:
    """Where the cases that both have stand in each."""
    _, one, other = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    return one, other
