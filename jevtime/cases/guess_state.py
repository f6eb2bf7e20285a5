"""Which columns the judge sees, where the user has not said.

A column is sent only if its name, and each name within it, is a usual one for a part of a case. No other is ever sent.
A text under another name may be a part of the case or may tell the answer, so it is in doubt, and the user must say.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from jevtime.cases.columns import Column, first_named
from jevtime.model.paths import fold, words_of
from jevtime.model.question import Labels, Question, label_text
from jevtime.tables.json_rows import is_conversation


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ANSWER_WORDS = _words("answer completion output reply response")
CASE_WORDS = ANSWER_WORDS | _words(
    "action article candidate choice claim command content context conversation dialog dialogue doc document "
    "hypothesis input instance instruction knowledge message option passage policy post premise prompt query question "
    "rubric sentence statement summary text transcript turn tweet utterance"
)
# These say whose a part is, as in `user_query`, or wrap the parts, as in `data.text`.
_NEUTRAL_WORDS = _words(
    "a actual agent assistant b body bot chat chatgpt data example generated item llm model payload request retrieval "
    "retrieved sample source system task user var"
)
# A column with one of these in its name is about the case, so leaving it out needs no question.
_REMARK_WORDS = _words(
    "annotation category error explanation id justification label meta metadata note rationale reason span url verdict"
)
_OTHER_JUDGES = _words("results predictions")  # As lists, these are remarks too. As texts, they may be what is judged.
_MESSAGE_KEYS = _words("role content name from value tool_calls tool_call_id function_call refusal")
_NEARLY_ALL = 0.8
_YES_OR_NO = Labels(Question("noul"))


class Role(NamedTuple):
    column: Column
    use: Literal["sent", "unsent", "doubtful"]
    doubt: str = ""


def assign_roles(free: list[Column], gold: Column | None, has_pair: bool, row_count: int) -> list[Role]:
    """A role for each free column, or for its fields. Ids, the gold and a pair of answers are not free."""
    chooser = _Chooser(free, gold, has_pair, row_count)
    state = first_named(free, ["state"])
    if state and (state.has_sentences or state.is_container or not any(map(_is_named_as_case, free))):
        return [*chooser.of_whole_case(state), *(Role(column, "unsent") for column in free if column is not state)]
    if len(free) == 1 and not free[0].is_container and not has_pair:
        return list(chooser.of_whole_case(free[0]))
    return [role for column in free for role in chooser.roles(column)]


def holds_only_case(value: Any) -> bool:
    """Whether each name within this value is a usual one for a part of a case."""
    if is_conversation(value):
        return all(message.keys() <= _MESSAGE_KEYS for message in value)
    if isinstance(value, dict):
        return all(_is_case_name(name) and holds_only_case(inner) for name, inner in value.items())
    return not isinstance(value, list) or all(map(holds_only_case, value))


def _singular_words(name: str) -> list[str]:
    return [word if word in CASE_WORDS else word.removesuffix("s") for word in words_of(name)]


def _has_usual_words(name: str) -> bool:
    words = set(_singular_words(name))
    return bool(words) and words - CASE_WORDS <= _NEUTRAL_WORDS


def _is_case_name(name: str) -> bool:
    """The last word says what a column is: a `model_response` is a part of a case, and a `response_model` is not."""
    return _has_usual_words(name) and _singular_words(name)[-1] in CASE_WORDS


def _is_named_as_case(column: Column) -> bool:
    """A name may need more: `source` may be a passage or the name of a data set, and `turn` may be only its number."""
    if _is_case_name(column.name):
        return not column.is_numeric or _is_answer(column)
    return _has_usual_words(column.name) and column.has_sentences


def _is_answer(column: Column) -> bool:
    """Whether it is named as an answer, or is a conversation that ends in one."""
    if column.words and column.words[-1] in ANSWER_WORDS:
        return True
    return bool(_final_replies(column).values)


def _final_replies(column: Column) -> Column:
    """The last message of each conversation in which the assistant has the last word."""
    replies = {}
    for row, value in column.sample.items():
        if is_conversation(value) and value[-1].get("role", value[-1].get("from")) in ("assistant", "gpt"):
            replies[row] = value[-1].get("content", value[-1].get("value"))
    return Column(column.path, "reply", replies)


def _is_remark(column: Column) -> bool:
    if column.is_container and fold(column.name) in _OTHER_JUDGES:
        return True
    return not _REMARK_WORDS.isdisjoint(_singular_words(column.name))


def _looks_like_labels(column: Column) -> bool:
    if column.is_container or not column.values:
        return False
    return column.is_tag or all(map(_YES_OR_NO.find, column.texts.values()))


class _Chooser:
    def __init__(self, free: list[Column], gold: Column | None, has_pair: bool, row_count: int) -> None:
        self._gold = gold
        self._has_pair = has_pair
        self._row_count = row_count
        parts = [part for column in free for part in column.walk()]
        self._holders = {part for part in parts if gold is not None and gold in part.walk()}
        self._distinct_cases = max((part.distinct for part in parts if part.has_sentences), default=0)

    def of_whole_case(self, column: Column) -> Iterator[Role]:
        """The column is the case whatever names it holds, since it is called `state` or there is no other."""
        if column is self._gold:
            return
        if column in self._holders:
            for field in column.fields:
                yield from self.of_whole_case(field)
        else:
            yield self._unless_it_tells(column)

    def roles(self, column: Column, is_in_usual_place: bool = True) -> Iterator[Role]:
        if column is self._gold:
            return
        holds_gold = column in self._holders
        is_usual = is_in_usual_place and _is_named_as_case(column)
        if not column.values or _is_remark(column):
            yield from [] if holds_gold else [Role(column, "unsent")]
        elif is_usual and not holds_gold and all(map(holds_only_case, column.values.values())):
            yield self._of_usual(column)
        elif holds_gold or (column.is_object and _has_usual_words(column.name)):
            for field in column.fields:
                yield from self.roles(field, is_in_usual_place and _has_usual_words(column.name))
        elif is_usual:
            yield Role(column, "doubtful", "holds more than the usual parts of a case")
        elif self._may_be_part_of_case(column):
            yield Role(column, "doubtful", "has a name that does not say what it is")
        else:
            yield Role(column, "unsent")

    def _may_be_part_of_case(self, column: Column) -> bool:
        is_constant = column.distinct == 1 and self._row_count > 1
        is_in_most_rows = 2 * len(column.values) > self._row_count
        return (column.is_text or column.is_object) and is_in_most_rows and not is_constant

    def _of_usual(self, column: Column) -> Role:
        if self._has_pair and _is_answer(column):
            return Role(column, "doubtful", "holds an answer besides the pair")
        if any(map(_looks_like_labels, column.walk())):
            return Role(column, "doubtful", "has only a few values, as a label does")
        if _looks_like_labels(_final_replies(column)):
            settled = f"--state '$.{column.path}[:-1]' --label '$.{column.path}[-1].content'"
            return Role(column, "doubtful", f"ends in a reply that looks like a label (if it is, add {settled})")
        return self._unless_it_tells(column)

    def _unless_it_tells(self, column: Column) -> Role:
        gold = self._gold
        if gold and not gold.is_container and any(self._tells(part, gold) for part in column.walk()):
            return Role(column, "doubtful", f"goes with the gold label, {gold.path}")
        return Role(column, "sent")

    def _tells(self, column: Column, gold: Column) -> bool:
        """Whether the column has a value or two for each gold label, or nearly always names the row's label alone."""
        if column.is_container:
            return False
        rows = [
            (text, label_text(gold.values[row]).casefold()) for row, text in column.texts.items() if row in gold.values
        ]
        labels = {label for _, label in rows}
        if len(labels) < 2:
            return False
        # In a file that repeats a few cases, each case has one label too. So the column must repeat more than they do.
        if len(set(rows)) == column.distinct <= min(2 * len(labels), self._distinct_cases / 2):
            return True
        any_label = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
        mentions = re.compile(rf"(?<!\w)(?:{any_label})(?!\w)")
        named = [label for text, label in rows if set(mentions.findall(text[-500:])) == {label}]
        return len(set(named)) > 1 and len(named) >= _NEARLY_ALL * len(rows)
