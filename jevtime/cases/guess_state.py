"""Which columns the judge sees. Each is sent, unused, withheld because it tells the answer, or in doubt."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jevtime.cases.columns import JUDGED, Column
from jevtime.cases.guess_question import TOPIC, ends_as_gold, winners
from jevtime.cases.leaks import Evidence, Pair, quotes
from jevtime.model.paths import fold, words_of
from jevtime.tables.rows import is_placeholder

_ANNOTATIONS = ("explanation", "rationale", "reason", "note", "notes", "comment", "comments")
_METADATA = ("meta", "metadata", TOPIC)


class Role(NamedTuple):
    path: str
    use: Literal["sent", "unused", "withheld", "doubtful"]
    reason: str = ""


@dataclass(frozen=True)
class Known:
    """The columns whose part is already settled."""

    gold: Column | None
    answers: list[Column]  # a pair, or none
    first_is_better: bool  # as with `chosen` and `rejected`


def assign_roles(free: list[Column], known: Known) -> list[Role]:
    declared = [column for column in free if fold(column.name) == "state"]
    columns = list(_opened(free, known.gold))
    content = [column for column in columns if _is_content(column)]
    if declared and not _is_incidental(declared[0], content):
        inside = [column for column in columns if column.position == declared[0].position]
        return [Role(column.path, "sent" if column in inside else "unused") for column in columns]
    if not content and not known.answers:
        plain = [column for column in columns if not ends_as_gold(column)]
        content = [column for column in plain if column.is_prose] or plain
    assessor = _Assessor(columns, content, known)
    return [assessor.role(column) if column in content else Role(column.path, "unused") for column in columns]


def _is_incidental(state: Column, content: list[Column]) -> bool:
    """A `state` such as `CA` or `open`, beside the text to judge."""
    is_word = not (state.is_prose or state.is_container)
    return is_word and any(column.has_judged_name or state.is_tag for column in content)


def _opened(columns: list[Column], gold: Column | None) -> Iterator[Column]:
    """An object goes whole, unless it holds the gold, or is an envelope around a conversation."""
    for column in columns:
        if _is_gold(column, gold):
            continue
        is_envelope = fold(column.name) != "state" and any(field.is_conversation for field in column.fields)
        if is_envelope or _holds_gold(column, gold):
            yield from _opened(column.fields, gold)
        else:
            yield column


def _is_gold(column: Column, gold: Column | None) -> bool:
    return gold is not None and fold(column.name) == fold(gold.name) and column.texts == gold.texts


def _holds_gold(column: Column, gold: Column | None) -> bool:
    return any(_is_gold(field, gold) or _holds_gold(field, gold) for field in column.fields)


def _is_content(column: Column) -> bool:
    if column.is_container and ends_as_gold(column):  # other raters' votes, or other scores
        return False
    if fold(column.path.partition(".")[0]) in _METADATA or (column.is_object and column.is_constant):
        return False
    return column.is_content


def _evidence(content: list[Column], known: Known) -> Evidence:
    rows = _distinct_rows([*content, *known.answers])
    golds = {}
    if known.gold:
        labels = known.gold.texts
        golds = {row: labels[row] for row in rows if labels[row] and not is_placeholder(labels[row])}
    if not known.answers:
        return Evidence(golds, pairs={})
    first, second = (answer.texts for answer in known.answers)
    meanings = winners(golds.values())
    pairs = {}
    for row in rows:
        winner = "A" if known.first_is_better else meanings.get(golds.get(row, ""))
        if winner == "A":
            pairs[row] = Pair(better=first[row], worse=second[row])
        elif winner == "B":
            pairs[row] = Pair(better=second[row], worse=first[row])
    return Evidence(golds, pairs)


def _distinct_rows(columns: list[Column]) -> list[int]:
    """A case that the file repeats counts once; otherwise its text would seem to determine its label."""
    texts = [column.texts for column in columns if column.is_content]
    if not texts:
        return list(range(len(columns[0].values)))
    return list({case: row for row, case in enumerate(zip(*texts, strict=True))}.values())


class _Assessor:
    def __init__(self, columns: list[Column], content: list[Column], known: Known) -> None:
        self._known = known
        self._content = content
        # What tells the answer: the gold, or the places of the chosen and the rejected one.
        self._telling = [known.gold] if known.gold else []
        if known.first_is_better:
            self._telling = known.answers
        self._is_alone = len(content) == 1 and not known.answers
        self._evidence = _evidence(content, known) if content else Evidence({}, {})
        self._keys = [column for column in columns if self._evidence.picks_an_answer(column)]

    def role(self, column: Column) -> Role:
        if fold(column.name) in _ANNOTATIONS:
            return Role(column.path, "withheld", "may explain the answer")
        if not self._telling or column.is_constant or (column.is_conversation and column not in self._keys):
            return Role(column.path, "sent")
        leak = self._leak(column)
        if self._is_named_after_gold(column):
            if leak or self._known.first_is_better or self._evidence.matches_one_to_one(column):
                return Role(column.path, "withheld", leak or "goes with the gold label")
            return Role(column.path, "doubtful", "is named after the gold label")
        if leak:
            return self._role_of_leak(column, leak)
        if suspicion := self._suspicion(column):
            return Role(column.path, "doubtful", suspicion)
        return Role(column.path, "sent")

    def _leak(self, column: Column) -> str:
        evidence = self._evidence
        if any(map(evidence.values_determine, {column, *column.leaves()})):
            return "determines the gold label"
        if evidence.is_filled_by_gold(column):
            return "is filled for some gold labels only"
        if column in self._keys:
            return "points to one of the two answers"
        if evidence.names_the_gold(column):
            return "names the gold label"
        if column.has_judged_name:
            return ""
        return next((f"quotes {key.path}" for key in self._keys if quotes(column, key)), "")

    def _role_of_leak(self, column: Column, leak: str) -> Role:
        """The case itself may settle its label too: a harmful prompt is harmful in each row that it is in."""
        is_late = self._is_late(column)
        is_twin = self._evidence.values_determine(column) and self._evidence.has_few_values(column)
        if self._is_alone and column.is_content and not is_twin:
            return Role(column.path, "sent")
        if column.has_judged_name or (column.last_word in JUDGED and not is_late):
            may_be_answer = is_twin or column in self._keys or self._evidence.names_the_gold(column)
            return Role(column.path, "doubtful", leak) if may_be_answer else Role(column.path, "sent")
        return Role(column.path, "withheld" if is_twin or is_late else "doubtful", leak)

    def _suspicion(self, column: Column) -> str:
        if column.has_judged_name or self._is_alone:
            return ""
        if column.last_word in _ANNOTATIONS:
            return "may explain the answer"
        if self._is_late(column):
            return f"comes after {self._telling[0].path}, so it may have been written about the answer"
        if column.is_content and self._evidence.has_repeats(column) and self._evidence.matches_one_to_one(column):
            return "has one value for each gold label"
        return ""

    def _is_named_after_gold(self, column: Column) -> bool:
        own = set(words_of(column.name))
        names = [words_of(telling.name) for telling in self._telling]
        return any(words and own.issuperset(words) for words in names)

    def _is_late(self, column: Column) -> bool:
        """Files give the case, then its label, then remarks. Where the label comes first, the order tells nothing."""
        answer_position = min(telling.position for telling in self._telling)
        case = [each for each in self._content if each.last_word in JUDGED or each.is_conversation]
        case_comes_first = any(each.position <= answer_position for each in (*case, *self._known.answers))
        return case_comes_first and column.position > answer_position
