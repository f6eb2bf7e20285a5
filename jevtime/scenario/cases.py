"""Rows into cases. Everything that can be wrong with one is found here, before anything is sent."""

import random
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from jevtime.model.case import NO_COLUMNS, Case
from jevtime.model.errors import InputError
from jevtime.model.pairwise import PAIR_FIELDS
from jevtime.model.question import Labels, Question, label_text
from jevtime.model.scenario import CaseSource, Scenario
from jevtime.scenario import builtin
from jevtime.scenario.rows import Row, column, optional, read_rows

MAX_STATE_BYTES = 8 * 2**20


def load_cases(scenario: Scenario, folder: Path) -> list[Case]:
    source = scenario.cases
    maker = _CaseMaker(source, scenario.questions)
    path = folder / Path(source.file or "built-in cases").expanduser()
    rows: Iterator[tuple[str, Row]]
    if source.file is None:
        wanted = builtin.COUNT if source.sample else source.limit or builtin.DEFAULT_COUNT
        rows = ((row["id"], row) for row in islice(builtin.builtin_rows(), wanted))
    else:
        rows = read_rows(path, [*maker.sent, *maker.expected])
    cases: list[Case] = []
    places: dict[str, str] = {}
    for number, (place, row) in enumerate(rows, 1):
        try:
            made = maker.cases(row, number)
        except InputError as error:
            raise InputError(f"{path}, {place}: {error}") from None
        except UnicodeEncodeError:
            raise InputError(f"{path}, {place}: the text holds half of a Unicode surrogate pair") from None
        if made[0].id in places:
            raise InputError(f"{path}, {place}: the id {made[0].id!r} is repeated from {places[made[0].id]}")
        places[made[0].id] = place
        cases += made
    try:
        for name in maker.expected:
            column(row, name)
        for _, gold in maker.questions:
            gold.check_counting()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if source.sample is not None and source.sample < len(cases):
        cases = [cases[index] for index in sorted(random.Random(source.seed).sample(range(len(cases)), source.sample))]
    return cases[: source.limit]


class GoldLabels:
    def __init__(self, name: str, question: Question) -> None:
        self._name, self._question = name, question
        self._labels = Labels(question, question.label_map or question.by_name)
        self._by_position = (
            question.type == "score" and not question.label_map and question.names != question.descriptions
        )
        self._numbered = Counter[str]()  # score levels that were given by a number that could count from 1

    def check_counting(self) -> None:
        if self._numbered.total() >= 20 and len(self._numbered) > 2 and "0" not in self._numbered:
            raise InputError(f"no gold label of {self._name!r} is 0, and levels count from 0. {self._advice()}")

    def _advice(self) -> str:
        if not self._by_position:
            return "Correct it, or give the question a label_map"
        return "Say how the file counts, as in label_map = { 1 = 0, 2 = 1, ... }"

    def __call__(self, value: Any) -> str | None:
        if value is None:
            return None
        if (found := self._labels.find(value)) is None:
            raise InputError(
                f"the gold label {label_text(value)[:60]!r} is not an option of the question {self._name!r} "
                f"({', '.join(self._question.names[:20])}). {self._advice()}"
            )
        if self._by_position and found == label_text(value):
            self._numbered[found] += 1
        return found


class _CaseMaker:
    def __init__(self, source: CaseSource, questions: dict[str, Question]) -> None:
        self._source = source
        self.questions = [(question, GoldLabels(name, question)) for name, question in questions.items()]
        self._answers = list(source.pair or filter(None, (source.chosen, source.rejected)))
        state = source.state if source.state is not None else [] if self._answers or source.each else "state"
        self._whole = state if isinstance(state, str) and not (self._answers or source.each) else None
        self._fields = [state] if isinstance(state, str) else state
        self.sent = [*self._fields, *self._answers, *source.each]
        # Columns that a row may leave out, until some row is seen to have them.
        self.expected = list(filter(None, (source.id, source.cluster, *(q.label for q in questions.values()))))
        self._random = random.Random(source.seed)
        self._chosen_second = False
        self._encoder, self._buffer = msgspec.json.Encoder(enc_hook=str), bytearray()

    def _encode(self, value: Any) -> bytes:
        self._encoder.encode_into(value, self._buffer)  # `encode` keeps half as much again as spare room
        return bytes(self._buffer)

    def cases(self, row: Row, number: int) -> list[Case]:
        source = self._source
        if self.expected:
            self.expected = [name for name in self.expected if optional(row, name) is None]
        values = {name: column(row, name) for name in self.sent}
        if all(value is None or (isinstance(value, str) and not value.strip()) for value in values.values()):
            raise InputError(f"the column {self.sent[0]!r} is empty, so there is nothing to judge")
        identity = optional(row, source.id)
        identity = (f"row-{number}" if source.id else str(number)) if identity is None else label_text(identity)
        cluster = None if (value := optional(row, source.cluster)) is None else label_text(value)
        state = values[self._whole] if self._whole else {name: values[name] for name in self._fields}
        rest = {name: value for name, value in row.items() if name not in self._fields}
        if source.each:
            variants = [
                (f"{identity}:{name}", state | {"answer": values[name]}, gold) for name, gold in source.each.items()
            ]
            return [self._case(name, body, row, rest, cluster or identity, gold) for name, body, gold in variants]
        gold = None
        if self._answers:
            answers = [values[name] for name in self._answers]
            if source.chosen:  # of every two rows, one at random has the chosen answer second
                self._chosen_second = self._random.random() < 0.5 if number % 2 else not self._chosen_second
                answers, gold = answers[::-1] if self._chosen_second else answers, self._chosen_second
            state |= dict(zip(PAIR_FIELDS, answers, strict=True))
        return [self._case(identity, state, row, rest, cluster, gold)]

    def _case(self, identity: str, state: Any, row: Row, rest: Row, cluster: str | None, implied: Any) -> Case:
        labels = []
        for question, gold in self.questions:
            if question.label or implied is None or (self._source.chosen and question.type != "choice"):
                labels.append(gold(optional(row, question.label)))
            else:
                labels.append(question.options[implied] if self._source.chosen else gold(implied))
        encoded = self._encode(state if isinstance(state, str | dict | list) else label_text(state))
        if len(encoded) > MAX_STATE_BYTES:
            raise InputError(f"the state is over the limit of {MAX_STATE_BYTES // 2**20} MiB")
        return Case(identity, Raw(encoded), tuple(labels), cluster, Raw(self._encode(rest)) if rest else NO_COLUMNS)
