"""Rows into cases. Everything that can be wrong with one is found here, before anything is sent."""

import random
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from jevtime.cases import builtin
from jevtime.cases.gold import NO_GOLD, Gold, GoldReader
from jevtime.model.case import NO_COLUMNS, Case
from jevtime.model.errors import InputError
from jevtime.model.pairwise import PAIR_FIELDS
from jevtime.model.paths import has_path, lookup, may_overlap, select
from jevtime.model.question import Question, label_text
from jevtime.model.scenario import CaseSource, Scenario
from jevtime.tables.header import Wanted
from jevtime.tables.limits import MAX_STATE_BYTES
from jevtime.tables.rows import Row, column, is_blank, optional, read_rows


def load_cases(scenario: Scenario, folder: Path) -> list[Case]:
    source = scenario.cases
    maker = _CaseMaker(source, scenario.questions)
    path = folder / Path(source.file or "built-in cases").expanduser()
    rows = _builtin_rows(source) if source.file is None else read_rows(path, Wanted(maker.columns))
    cases: list[Case] = []
    places: dict[str, str] = {}
    for number, (place, row) in enumerate(rows, 1):
        try:
            made = maker.cases(row, number)
        except InputError as error:
            raise InputError(f"{path}, {place}: {error}") from None
        except UnicodeEncodeError:
            raise InputError(f"{path}, {place}: the text holds half of a Unicode surrogate pair") from None
        first_id = made[0].id
        if first_id in places:
            raise InputError(f"{path}, {place}: the id {first_id!r} is repeated from {places[first_id]}")
        places[first_id] = place
        cases += made
    try:
        maker.check_whole_file(last_row=row)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if source.sample is not None and source.sample < len(cases):
        chosen = random.Random(source.seed).sample(range(len(cases)), source.sample)
        cases = [cases[index] for index in sorted(chosen)]
    return cases[: source.limit]


def _builtin_rows(source: CaseSource) -> Iterator[tuple[str, Row]]:
    count = builtin.COUNT if source.sample else source.limit or builtin.DEFAULT_COUNT
    return ((row["id"], row) for row in islice(builtin.builtin_rows(), count))


def _state_columns(source: CaseSource) -> list[str]:
    if source.state is None:
        return [] if source.pair or source.chosen or source.each else ["state"]
    return [source.state] if isinstance(source.state, str) else source.state


def _is_empty(value: Any) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else is_blank(value)


def _holds(row: Row, outer: str, inner: str) -> bool:
    """Whether, in this row, the path `inner` leads to or into what `outer` leads to."""
    outer_places = [keys for keys, _ in select(row, outer)]
    return any(keys[: len(place)] == place for keys, _ in select(row, inner) for place in outer_places)


class GoldGuard:
    """Keeps the gold from the judge, however its column is spelled and whatever object holds it."""

    def __init__(self, sent: list[str], gold_columns: list[str]) -> None:
        self._suspects = [(name, gold) for name in sent for gold in gold_columns if may_overlap(name, gold)]

    def check(self, row: Row) -> None:
        for name, gold in self._suspects:
            if _holds(row, name, gold) or _holds(row, gold, name):
                raise InputError(
                    f"the gold column {gold!r} is also in the state, as {name!r}, so the judge would see the answer"
                )


def _reader_of_implied_gold(source: CaseSource, readers: list[GoldReader]) -> GoldReader | None:
    """`each` and `chosen` give the gold of one question: the first that has no gold column, and can take it."""
    free = [reader for reader in readers if not reader.question.label]
    if source.chosen:
        return next((reader for reader in free if reader.question.type == "choice"), None)
    fitting = [reader for reader in free if all(map(reader.knows, source.each.values()))]
    return next(iter(fitting or free), None)  # Where none fits, the first one says why.


class _CaseMaker:
    def __init__(self, source: CaseSource, questions: dict[str, Question]) -> None:
        self._source = source
        self._readers = [GoldReader(name, question) for name, question in questions.items()]
        self._implied = _reader_of_implied_gold(source, self._readers)
        self._fields = _state_columns(source)
        self._pair = [name for name in source.pair or (source.chosen, source.rejected) if name]
        self._answers = [*self._pair, *source.each]
        self._state_is_one_value = not self._answers and not isinstance(source.state, list)
        gold_columns = [question.label for question in questions.values() if question.label]
        self._guard = GoldGuard([*self._fields, *self._answers], gold_columns)
        # Columns that a row may leave out, until some row is seen to have them.
        self._unseen = [name for name in (*self._fields, source.id, source.cluster, *gold_columns) if name]
        self.columns = list(dict.fromkeys([*self._answers, *self._unseen]))
        self._random = random.Random(source.seed)
        self._chosen_is_second = False
        self._encoder = msgspec.json.Encoder(enc_hook=str)
        self._buffer = bytearray()

    def cases(self, row: Row, number: int) -> list[Case]:
        source = self._source
        self._guard.check(row)
        if source.chosen:
            self._refuse_answers_in_state(row)
        if self._unseen:
            self._unseen = [name for name in self._unseen if not has_path(row, name)]
        fields, answers = self._sent_values(row)
        case_id = self._id(row, number)
        cluster = optional(row, source.cluster)
        if cluster is not None:
            cluster = label_text(cluster)
        if source.each:
            return [
                self._case(
                    row,
                    case_id=f"{case_id}:{name}",
                    state=fields | {"answer": answer},
                    golds=self._golds(row, implied=source.each[name]),
                    cluster=cluster or case_id,
                )
                for name, answer in zip(source.each, answers, strict=True)
            ]
        if source.chosen and self._puts_chosen_second(number):
            answers.reverse()
        if self._pair:
            fields.update(zip(PAIR_FIELDS, answers, strict=True))
        state = fields[self._fields[0]] if self._state_is_one_value else fields
        return [self._case(row, case_id=case_id, state=state, golds=self._golds(row), cluster=cluster)]

    def check_whole_file(self, last_row: Row) -> None:
        for name in self._unseen:
            column(last_row, name)
        for reader in self._readers:
            reader.check_whole_column()

    def _refuse_answers_in_state(self, row: Row) -> None:
        for name, answer in product(self._fields, self._pair):
            if may_overlap(name, answer) and _holds(row, name, answer):
                raise InputError(f"{answer!r} is also in the state, as {name!r}, so the judge would see the answer")

    def _sent_values(self, row: Row) -> tuple[dict[str, Any], list[Any]]:
        """The state's fields, of which a row may lack some, and the answers, of which it may not."""
        fields = {}
        for name in self._fields:
            try:
                fields[name] = lookup(row, name)
            except LookupError:
                fields[name] = None
        answers = [column(row, name) for name in self._answers]
        if _is_empty(fields) and all(map(_is_empty, answers)):
            first = [*self._fields, *self._answers][0]
            column(row, first)
            raise InputError(f"the column {first!r} is empty, so there is nothing to judge")
        return fields, answers

    def _id(self, row: Row, number: int) -> str:
        if not self._source.id:
            return str(number)
        given = optional(row, self._source.id)
        return f"row-{number}" if given is None else label_text(given)

    def _puts_chosen_second(self, number: int) -> bool:
        """Of every two rows, one at random."""
        if number % 2:
            self._chosen_is_second = self._random.random() < 0.5
        else:
            self._chosen_is_second = not self._chosen_is_second
        return self._chosen_is_second

    def _golds(self, row: Row, implied: Any = None) -> list[Gold]:
        golds = []
        for reader in self._readers:
            question = reader.question
            if question.label:
                golds.append(reader.read(optional(row, question.label)))
            elif reader is not self._implied:
                golds.append(NO_GOLD)
            elif self._source.chosen:
                golds.append(Gold(question.options[self._chosen_is_second]))
            else:
                golds.append(reader.read(implied))
        return golds

    def _scores(self, golds: list[Gold]) -> tuple[float | None, ...]:
        scores: list[float | None] = []
        for reader, gold in zip(self._readers, golds, strict=True):
            if reader.question.type != "score" or gold.label is None:
                scores.append(None)
            else:
                scores.append(gold.between_levels or float(gold.label))
        return tuple(scores)

    def _case(self, row: Row, case_id: str, state: Any, golds: list[Gold], cluster: str | None) -> Case:
        encoded = self._encode(state if isinstance(state, str | dict | list) else label_text(state))
        if len(encoded) > MAX_STATE_BYTES:
            raise InputError(f"the state is over the limit of {MAX_STATE_BYTES // 2**20} MiB")
        rest = {name: value for name, value in row.items() if name not in self._fields}
        labels, between_levels = zip(*golds, strict=True)
        return Case(
            id=case_id,
            state=Raw(encoded),
            labels=labels,
            cluster=cluster,
            columns=Raw(self._encode(rest)) if rest else NO_COLUMNS,
            scores=self._scores(golds) if any(between_levels) else (),
        )

    def _encode(self, value: Any) -> bytes:
        self._encoder.encode_into(value, self._buffer)  # `encode` keeps half as much again as spare room
        return bytes(self._buffer)
