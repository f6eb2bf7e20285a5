"""A scenario's [cases] and [questions] from a case file alone, for `init` and `time --cases`.

Sending the answer, or leaving out part of the case, makes every figure wrong. Where either may happen, this stops and
shows the `--state` and `--label` that settle it.
"""

import csv
import io
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jevtime.cases import guess_question
from jevtime.cases.columns import Column, columns_of, first_named
from jevtime.cases.guess_question import GOLD_NAMES, QuestionTable, can_be_gold, gold_candidates
from jevtime.cases.guess_state import ANSWER_WORDS, CASE_WORDS, Role, assign_roles, holds_only_case
from jevtime.cases.loading import GoldGuard
from jevtime.model.errors import InputError, hint
from jevtime.model.paths import fold, select
from jevtime.tables.header import Wanted
from jevtime.tables.rows import Row, optional, read_rows

NO_LABEL = "none"
_IDS = ("id", "case_id", "pair_id", "uid", "uuid")
_CLUSTERS = ("cluster", "question_id", "source_id")
_PAIRS = [
    (f"{stem}_{first}", f"{stem}_{second}")
    for stem in (*sorted(ANSWER_WORDS), "conversation")
    for first, second in ("ab", "12")
]
_PREFERENCES = (("chosen", "rejected"), ("right_answer", "hallucinated_answer"))
_PAIR_NAMES = [name for pair in (*_PAIRS, *_PREFERENCES) for name in pair]
_USUAL_NAMES = ("state", "category", *_IDS, *_CLUSTERS, *GOLD_NAMES, *CASE_WORDS, *_PAIR_NAMES)
_MOST_LISTED = 20


def guess_tables(path: Path, state: str | None = None, label: str | None = None) -> tuple[dict[str, Any], str]:
    """The tables, and what was guessed in words. `state` and `label` are the options as the user typed them."""
    state_names = _split_names(state) if state is not None else []
    named = state_names if label in (None, NO_LABEL) else [*state_names, str(label)]
    rows = [row for _, row in read_rows(path, Wanted(named, likely=_USUAL_NAMES))]
    try:
        guess = _Guess(rows, state_names, label)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return {"cases": {"file": str(path)} | guess.cases(), "questions": {"verdict": guess.question}}, guess.in_words()


def _split_names(text: str) -> list[str]:
    """The names in a row of CSV, so that one with a comma can be given in double quotes."""
    names = [name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]
    if not any(names):
        raise InputError("--state names no column")
    return [name for name in names if name]


def _options(state: Sequence[Column], gold: Column | None) -> str:
    names = io.StringIO()
    csv.writer(names, lineterminator="").writerow(_paths(state) or ["COLUMN"])
    return shlex.join(["--state", names.getvalue(), "--label", gold.path if gold else NO_LABEL])


def _paths(columns: Sequence[Column]) -> list[str]:
    return [column.path for column in columns]


def _listed(columns: Sequence[Column]) -> str:
    return ", ".join(_paths(columns[:_MOST_LISTED])) + (", ..." if len(columns) > _MOST_LISTED else "")


def _having(use: str, roles: list[Role]) -> list[Column]:
    return [role.column for role in roles if role.use == use]


def _is_unique(column: Column) -> bool:
    return len(set(map(str, column.values.values()))) == len(column.values) > 0


class _Guess:
    def __init__(self, rows: list[Row], state_names: list[str], label: str | None) -> None:
        self._rows = rows
        self._columns = columns_of(dict(enumerate(rows)))
        self._asked_state = [self._asked("--state", name) for name in state_names]
        self._answers, self._first_is_better = self._find_answers()
        self._id, self._cluster = self._find_id_and_cluster()
        self._gold = self._find_gold(label)
        self._roles = self._assign_roles(self._gold)
        self._state = _having("sent", self._roles)
        self._refuse_doubts()
        guard = GoldGuard(_paths([*self._state, *self._answers]), [self._gold.path] if self._gold else [])
        for row in rows:
            guard.check(row)
        self.question = self._question(is_asked=label is not None)

    def _asked(self, option: str, path: str) -> Column:
        found = next(filter(None, (select(row, path) for row in self._rows)), None)
        if not found or not found[0][0]:
            raise InputError(f"{option}: no column {path!r}; {hint(path, _paths(self._columns))}")
        keys, _ = found[0]
        outer = next((column for column in self._columns if fold(column.name) == fold(str(keys[0]))), None)
        for column in outer.walk() if outer and not path.startswith("$") else ():
            if column.path == ".".join(map(str, keys)):
                return column
        values = {number: optional(row, path) for number, row in enumerate(self._rows)}
        return Column(path, str(keys[-1]), {number: value for number, value in values.items() if value is not None})

    def _find_answers(self) -> tuple[list[Column], bool]:
        """A pair, and whether its first is the better. A --state with only one of the two asks about that one."""
        for names in (*_PAIRS, *_PREFERENCES):
            pair = [column for name in names if (column := first_named(self._columns, [name]))]
            asked = [part for answer in pair for part in self._asked_state if part in answer.walk()]
            if len(pair) == 2 and len(asked) != 1:
                return (asked if len(asked) == 2 else pair), names in _PREFERENCES
        return [], False

    def _find_id_and_cluster(self) -> tuple[Column | None, Column | None]:
        cluster = first_named(self._columns, _CLUSTERS)
        if named := first_named(self._columns, _IDS):
            return (named, cluster) if _is_unique(named) else (None, cluster or named)
        for column in self._columns:
            is_worded = column.words[-1:] == ("id",) and not (column.has_sentences or column.is_container)
            if is_worded and column is not cluster and _is_unique(column):
                return column, cluster
        return None, cluster

    def _find_gold(self, label: str | None) -> Column | None:
        if label == NO_LABEL and not first_named(self._columns, [NO_LABEL]):
            return None
        if label is not None:
            if self._first_is_better:
                raise InputError(f"--label is not needed: {self._answers[0].path} is the better answer")
            return self._asked("--label", label)
        if self._first_is_better:
            return None
        free = [column for column in self._columns if column not in (*self._asked_state, *self._answers)]
        candidates = gold_candidates(free)
        if len(candidates) > 1:
            choices = "".join(f"\n  {self._options_with(column)}" for column in candidates[:_MOST_LISTED])
            raise InputError(f"several columns could be the gold label. Say which:{choices}")
        return candidates[0] if candidates else self._category_as_gold(free)

    def _category_as_gold(self, free: list[Column]) -> Column | None:
        """`category` is the gold of texts to classify, but only a grouping of answers or conversations to judge."""
        category = first_named(free, ["category"])
        is_judging = any(each.is_container or not ANSWER_WORDS.isdisjoint(each.words) for each in self._columns)
        return category if category and can_be_gold(category) and not (is_judging or self._answers) else None

    def _assign_roles(self, gold: Column | None) -> list[Role]:
        free = [column for column in self._columns if column not in (self._id, self._cluster, gold, *self._answers)]
        if not self._asked_state:
            return assign_roles(free, gold, has_pair=bool(self._answers), row_count=len(self._rows))
        named = {gold, *self._asked_state}
        unsent = [Role(column, "unsent") for column in free if named.isdisjoint(column.walk())]
        return [Role(column, "sent") for column in self._asked_state if column not in self._answers] + unsent

    def _options_with(self, gold: Column | None) -> str:
        return _options([*_having("sent", self._assign_roles(gold)), *self._answers], gold)

    def _refuse_doubts(self) -> None:
        doubts = [f"{role.column.path} {role.doubt}" for role in self._roles if role.use == "doubtful"]
        if doubts:
            with_doubtful = [role.column for role in self._roles if role.use != "unsent"]
            lines = [
                f"it is not plain what the judge should see: {'; '.join(doubts[:_MOST_LISTED])}.",
                f"To keep that from the judge, add: {self._options_with(self._gold)}",
                f"If it is part of the case, add:   {_options([*with_doubtful, *self._answers], self._gold)}",
            ]
            for column in _having("doubtful", self._roles)[:_MOST_LISTED]:
                if not (self._gold or self._answers) and can_be_gold(column):
                    lines.append(f"If it is the gold label, add:     {self._options_with(column)}")
            raise InputError("\n".join(lines))
        if not self._state and not self._answers:
            raise InputError(
                "no column is plainly the case. Add these options, without the columns that the judge should not see: "
                + _options(_having("unsent", self._roles)[:_MOST_LISTED], self._gold)
            )
        for answer in self._answers:
            if answer not in self._asked_state and not all(map(holds_only_case, answer.values.values())):
                raise InputError(
                    f"{answer.path} holds more than an answer. Name the field of each answer that the judge should "
                    f"see, or, to send both whole, add: {self._options_with(self._gold)}"
                )

    def _question(self, is_asked: bool) -> QuestionTable:
        gold = self._gold
        if gold is None:
            return guess_question.pairwise_question(None, {}) if self._answers else guess_question.unlabelled_question()
        if self._answers:
            label_map = guess_question.winners(gold.each_value)
            if is_asked and not label_map:
                raise InputError(
                    f"the values of {gold.path!r} do not say which answer won; "
                    "run `jevtime init` without --label, then give the question its label and a label_map"
                )
            return guess_question.pairwise_question(gold.path, label_map)
        question = guess_question.plain_question(gold.path, gold.each_value)
        if question is None or not (is_asked or can_be_gold(gold)):
            raise InputError(
                f"the values of {gold.path!r} make neither a list of options nor a scale. Name the gold column with "
                f"--label, or go without one: {_options(self._state, None)}"
            )
        return question

    def _answer_paths(self) -> list[str]:
        """Where the better and the worse answer are lists of wordings, the first of each is taken."""
        paths = []
        for answer in self._answers:
            firsts = [value[0] if isinstance(value, list) and value else None for value in answer.values.values()]
            is_wordings = self._first_is_better and all(isinstance(first, str) for first in firsts)
            paths.append(f"{answer.path}.0" if is_wordings else answer.path)
        return paths

    def cases(self) -> dict[str, Any]:
        table: dict[str, Any] = {}
        if self._id:
            table["id"] = self._id.path
        if self._cluster:
            table["cluster"] = self._cluster.path
        if self._state:
            table["state"] = self._state[0].path if len(self._state) == 1 else _paths(self._state)
        if self._first_is_better:
            table["chosen"], table["rejected"] = self._answer_paths()
        elif self._answers:
            table["pair"] = self._answer_paths()
        return table

    def in_words(self) -> str:
        lines = [
            f"Question: {self.question['instructions']}",
            f"The judge sees: {', '.join([*_paths(self._state), *self._answer_paths()])}",
            f"Gold label: {self._gold_in_words()}",
        ]
        if self._cluster and fold(self._cluster.name) in _IDS:
            lines.append(f"Cluster: {self._cluster.path}, which repeats; the cases are numbered")
        if unsent := _having("unsent", self._roles):
            lines.append(f"Not sent: {_listed(unsent)}")
        return "\n".join(lines)

    def _gold_in_words(self) -> str:
        if self._first_is_better:
            return f"{self._answers[0].path} is the better answer"
        if self._gold is None:
            return "none, so there is no accuracy; --label COLUMN names one"
        if "label" not in self.question:
            return f"none, since {self._gold.path} does not say which answer won; a scenario's label_map can"
        return self._gold.path
