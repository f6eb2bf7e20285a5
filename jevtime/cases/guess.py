"""A scenario's [cases] and [questions] from a case file alone, for `init` and `time --cases`.

Sending the answer, or leaving out part of the case, makes every figure wrong. Where either may happen, this stops.
"""

import csv
import io
import random
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jevtime.cases import guess_question
from jevtime.cases.columns import JUDGED, Column, column_at, columns_of
from jevtime.cases.guess_question import GOLD_NAMES, TOPIC, QuestionTable, can_be_gold
from jevtime.cases.guess_state import Known, Role, assign_roles
from jevtime.cases.loading import GoldGuard
from jevtime.model.errors import InputError, hint
from jevtime.model.paths import fold, has_path, locate
from jevtime.tables.header import Wanted
from jevtime.tables.rows import Row, optional, read_rows

NO_LABEL = "none"
_IDS = ("id", "case_id", "pair_id", "uid", "uuid")
_CLUSTERS = ("cluster", "question_id", "source_id")
_PAIRS = (
    ("output_1", "output_2"),
    ("response_a", "response_b"),
    ("answer_a", "answer_b"),
    ("response_1", "response_2"),
)
_PREFERENCES = (("chosen", "rejected"), ("right_answer", "hallucinated_answer"))
_USUAL_NAMES = (
    *("state", TOPIC, *_IDS, *_CLUSTERS, *GOLD_NAMES, *JUDGED),
    *(name for pair in (*_PAIRS, *_PREFERENCES) for name in pair),
)
_SAMPLE_ROWS = 1000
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
    """As a row of CSV, so that a name with a comma can be given in double quotes."""
    names = [name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]
    if not any(names):
        raise InputError("--state names no column")
    return [name for name in names if name]


def _options(state: Sequence[str], label: str | None) -> str:
    names = io.StringIO()
    csv.writer(names, lineterminator="").writerow(state or ["COLUMN"])
    return shlex.join(["--state", names.getvalue(), "--label", label or NO_LABEL])


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")


class _Guess:
    def __init__(self, rows: list[Row], state_names: list[str], label: str | None) -> None:
        self._rows = rows
        # From all over the file, which may be sorted by its label.
        positions = random.Random(0).sample(range(len(rows)), min(len(rows), _SAMPLE_ROWS))
        self._sample = [rows[position] for position in sorted(positions)]
        self._columns = columns_of(self._sample)
        self._by_name = {fold(column.name): column for column in self._columns}
        self._asked_state = [self._asked("--state", name) for name in state_names]
        self._answers, self._first_is_better = self._find_answers()
        self._id, self._cluster = self._find_id_and_cluster()
        self._gold = self._find_gold(label)
        self._roles = self._assign_roles(self._gold)
        self._state = [role.path for role in self._roles if role.use == "sent"]
        self._refuse_doubts()
        self._refuse_gold_in_state()
        self.question = self._question(is_asked=label is not None)

    def _asked(self, option: str, path: str) -> Column:
        row = next((row for row in self._rows if has_path(row, path)), None)
        keys = locate(row, path)[0] if row else ()
        if not keys:
            raise InputError(f"{option}: no column {path!r}; {hint(path, (each.name for each in self._columns))}")
        outer = self._by_name.get(fold(str(keys[0])))
        if outer and len(keys) == 1 and outer.name == keys[0]:
            return outer
        return column_at(self._sample, path, outer.position if outer else len(self._columns))

    def _first_named(self, names: Sequence[str]) -> Column | None:
        return next((self._by_name[name] for name in names if name in self._by_name), None)

    def _all_values(self, column: Column) -> list[Any]:
        return [optional(row, column.path) for row in self._rows]

    def _find_answers(self) -> tuple[list[Column], bool]:
        """A pair, and whether its first is the better. A --state with only one of the two asks about that one."""
        asked = {column.position for column in self._asked_state}
        for names in (*_PAIRS, *_PREFERENCES):
            answers = [self._by_name[name] for name in names if name in self._by_name]
            if len(answers) == 2 and sum(answer.position in asked for answer in answers) != 1:
                return answers, names in _PREFERENCES
        return [], False

    def _find_id_and_cluster(self) -> tuple[Column | None, Column | None]:
        cluster = self._first_named(_CLUSTERS)
        if named := self._first_named(_IDS):
            return (named, cluster) if self._is_unique(named) else (None, cluster or named)
        for column in self._columns:
            is_worded = column.last_word == "id" and not (column.is_prose or column.is_container)
            if is_worded and column is not cluster and column.filled and self._is_unique(column):
                return column, cluster
        return None, cluster

    def _is_unique(self, column: Column) -> bool:
        ids = [str(value) for value in self._all_values(column) if value is not None]
        return len(set(ids)) == len(ids)

    def _find_gold(self, label: str | None) -> Column | None:
        if label == NO_LABEL and NO_LABEL not in self._by_name:
            return None
        if label is not None:
            if self._first_is_better:
                raise InputError(f"--label is not needed: {self._answers[0].path} is the better answer")
            return self._asked("--label", label)
        if self._first_is_better:
            return None
        free = [column for column in self._columns if column not in (*self._asked_state, *self._answers)]
        named = [column for column in guess_question.named_as_gold(free) if column.filled]
        if usable := list(filter(can_be_gold, named)):
            return usable[0]
        worded = list(guess_question.worded_as_gold([column for column in free if fold(column.name) != "state"]))
        if len(worded) > 1:
            choices = "".join(f"\n  {self._options_with(column)}" for column in worded[:_MOST_LISTED])
            raise InputError(f"several columns could be the gold label. Say which:{choices}")
        return next(iter([*worded, *named, *self._topic_as_gold(free)]), None)

    def _topic_as_gold(self, free: list[Column]) -> list[Column]:
        def is_judged(column: Column) -> bool:
            return column.last_word in ("answer", "response", "output") or (column.is_container and column.is_content)

        if self._answers or any(map(is_judged, self._columns)):
            return []
        return [column for column in free if fold(column.name) == TOPIC and can_be_gold(column)]

    def _assign_roles(self, gold: Column | None) -> list[Role]:
        if self._asked_state:
            paired = {answer.position for answer in self._answers}
            return [Role(column.path, "sent") for column in self._asked_state if column.position not in paired]
        settled = (self._id, self._cluster, gold, *self._answers)
        free = [column for column in self._columns if column not in settled]
        return assign_roles(free, Known(gold, self._answers, self._first_is_better))

    def _options_with(self, gold: Column | None, uses: Sequence[str] = ("sent",)) -> str:
        state = [role.path for role in self._assign_roles(gold) if role.use in uses]
        return _options([*state, *(answer.path for answer in self._answers)], gold.path if gold else None)

    def _refuse_doubts(self) -> None:
        doubts = [f"{role.path} {role.reason}" for role in self._roles if role.use == "doubtful"]
        if doubts:
            raise InputError(
                f"it is not safe to guess what the judge should see: {'; '.join(doubts)}.\n"
                f"To keep that from the judge, add: {self._options_with(self._gold)}\n"
                f"If it is part of the case, add:   {self._options_with(self._gold, ('sent', 'doubtful'))}"
            )
        if not self._state and not self._answers:
            names = _listed([column.path for column in self._columns])
            raise InputError(f"no column is left to judge; add {self._options_with(self._gold)} with one of {names}")

    def _refuse_gold_in_state(self) -> None:
        if self._gold:
            guard = GoldGuard([*self._state, *self._answer_paths()], [self._gold.path])
            for row in self._sample:
                guard.check(row)

    def _question(self, is_asked: bool) -> QuestionTable:
        gold = self._gold
        if gold is None:
            return guess_question.pairwise_question(None, {}) if self._answers else guess_question.unlabelled_question()
        values = list({repr(value): value for value in self._all_values(gold)}.values())
        if self._answers:
            label_map = guess_question.winners(values)
            if is_asked and not label_map:
                raise InputError(
                    f"the values of {gold.path!r} do not say which answer won; "
                    "run `jevtime init` without --label, then give the question its label and a label_map"
                )
            return guess_question.pairwise_question(gold.path, label_map)
        question = guess_question.plain_question(gold.path, values)
        if question is None or not (is_asked or can_be_gold(gold)):
            raise InputError(
                f"the values of {gold.path!r} make neither a list of options nor a scale. Name the gold column with "
                f"--label, or go without one: {_options(self._state, None)}"
            )
        return question

    def _answer_paths(self) -> list[str]:
        """Where an answer is a list of wordings, its first."""
        paths = []
        for answer in self._answers:
            is_wordings = all(isinstance(value, list) and isinstance(value[0], str) for value in answer.filled)
            paths.append(f"{answer.path}.0" if is_wordings and self._first_is_better else answer.path)
        return paths

    def cases(self) -> dict[str, Any]:
        table: dict[str, Any] = {}
        if self._id:
            table["id"] = self._id.path
        if self._cluster:
            table["cluster"] = self._cluster.path
        if self._state:
            table["state"] = self._state[0] if len(self._state) == 1 else self._state
        if self._first_is_better:
            table["chosen"], table["rejected"] = self._answer_paths()
        elif self._answers:
            table["pair"] = self._answer_paths()
        return table

    def in_words(self) -> str:
        lines = [
            f"Question: {self.question['instructions']}",
            f"The judge sees: {', '.join([*self._state, *self._answer_paths()])}",
            f"Gold label: {self._gold_in_words()}",
        ]
        if self._cluster and fold(self._cluster.name) in _IDS:
            lines.append(f"Cluster: {self._cluster.path}, which repeats; the cases are numbered")
        if withheld := [f"{role.path} ({role.reason})" for role in self._roles if role.use == "withheld"]:
            lines.append(f"Kept from the judge: {_listed(withheld)}")
        if unused := self._unused():
            lines.append(f"Not used: {_listed(unused)}")
        return "\n".join(lines)

    def _gold_in_words(self) -> str:
        if self._first_is_better:
            return f"{self._answers[0].path} is the better answer"
        if self._gold is None:
            return "none, so there is no accuracy; --label COLUMN names one"
        if "label" not in self.question:
            return f"none, since {self._gold.path} does not say which answer won; a scenario's label_map can"
        return self._gold.path

    def _unused(self) -> list[str]:
        if not self._asked_state:
            return [role.path for role in self._roles if role.use == "unused"]
        used = (self._id, self._cluster, self._gold, *self._answers, *self._asked_state)
        positions = {column.position for column in used if column}
        return [column.path for column in self._columns if column.position not in positions]
