"""Which column is the gold label, and which question its values answer."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from jevtime.cases import builtin
from jevtime.cases.columns import MOST_OPTIONS, Column, first_named
from jevtime.cases.gold import are_spans, distinct_labels, is_tie, ratings
from jevtime.model.question import Labels, Question, label_text
from jevtime.tables.rows import is_blank, is_placeholder

# The most usual come first.
GOLD_NAMES = (
    "label",
    "gold",
    "gold_label",
    "expected",
    "ground_truth",
    "ideal",
    "verdict",
    "winner",
    "judgement",
    "judgment",
    "hallucination",
    "target",
    "correct",
    "is_correct",
    "rating",
    "grade",
    "class",
    "sentiment",
)
_SCALES = ("rating", "grade", "score")
_LAST_WORDS = ("label", "gold", "verdict", "winner", "preference", *_SCALES)  # as in `final_label`
_NEVER_GOLD = {"id", "by", "at", "time", "name", "type", "count", "prediction", "predictions", "predicted", "drafts"}
_MOST_LEVELS = 101
_WINNERS = ({"1": "A", "2": "B"}, {"a": "A", "b": "B"}, {"a>b": "A", "b>a": "B"}, {"model_a": "A", "model_b": "B"})

QuestionTable = dict[str, Any]


def gold_candidates(columns: list[Column]) -> list[Column]:
    """The column with the most usual name for gold, or else those like `final_label` and `scores.overall`."""
    named = [column for name in GOLD_NAMES if (column := first_named(columns, [name]))]
    if usable := list(filter(can_be_gold, named)):
        return usable[:1]
    return list(_worded_as_gold(columns)) or named[:1]


def _worded_as_gold(columns: list[Column], inside_gold: bool = False) -> Iterator[Column]:
    for column in columns:
        if not _NEVER_GOLD.isdisjoint(column.words):
            continue
        last_word = "".join(column.words[-1:]).removesuffix("s")
        is_gold = inside_gold or last_word in _LAST_WORDS or (last_word == "annotation" and column.is_container)
        if is_gold and can_be_gold(column) and len(column.each_value) > 1 and not _are_shares(column):
            yield column
        else:
            yield from _worded_as_gold(column.fields, is_gold)


def can_be_gold(column: Column) -> bool:
    values = list(column.sample.values())
    if column.has_sentences and column.distinct * 2 > len(values) and not all(map(are_spans, values)):
        return False
    return plain_question(column.path, column.each_value) is not None


def _are_shares(column: Column) -> bool:
    """A `score` from 0 to 1 is as likely some model's confidence."""
    numbers = [number for value in column.sample.values() for number in ratings(value)]
    return any(0 < number < 1 for number in numbers) and max(numbers) <= 1


def _spellings(values: Iterable[Any]) -> list[str]:
    """`None` stays, since among words it may be one."""
    labels = distinct_labels(label_text(value) for value in values if not is_blank(value) and value != [])
    return [text for text in labels if text == "None" or not is_placeholder(text)]


def unlabelled_question() -> QuestionTable:
    return {"type": "noul", "instructions": "Is this acceptable?"}


def plain_question(label: str, values: list[Any]) -> QuestionTable | None:
    """None where the values make no question."""
    spellings = _spellings(values)
    given = [text for text in spellings if text != "None"]
    known = builtin.QUESTIONS["verdict"]
    if not given:
        return None
    if all(map(Labels(known).find, given)):
        return {"type": "choice", "instructions": known.instructions, "criteria": known.criteria, "label": label}
    if all(map(Labels(Question("noul")).find, given)) or all(map(are_spans, values)):
        return {"type": "noul", "instructions": f"Does {label!r} apply: yes or no?", "label": label}
    if levels := _levels(label, given):
        return {
            "type": "score",
            "instructions": f"Which {label} does this deserve?",
            "criteria": levels,
            "label": label,
        }
    options = given if all(map(ratings, given)) else spellings
    if not 2 <= len(options) <= MOST_OPTIONS or any(isinstance(value, list | dict) for value in values):
        return None
    criteria = dict.fromkeys(sorted(options), "")
    return {"type": "choice", "instructions": f"Which {label} fits best?", "criteria": criteria, "label": label}


def _levels(label: str, spellings: list[str]) -> list[int]:
    """Whole numbers are a scale only under a scale's name. Means and lists of raters always are.

    A stray word among the numbers does not make options of them all. It is refused, with its line, on loading.
    """
    numbers = list(filter(ratings, spellings))
    if len(numbers) * 2 <= len(spellings):
        return []
    rated = list(map(ratings, numbers))
    lowest = math.floor(min(map(min, rated)))
    highest = math.ceil(max(map(max, rated)))
    may_be_classes = all(map(str.isdecimal, numbers)) and not any(word in label.lower() for word in _SCALES)
    if may_be_classes or lowest < 0 or not 0 < highest - lowest < _MOST_LEVELS:
        return []
    return list(range(lowest, highest + 1))


def winners(values: Iterable[Any]) -> dict[str, str]:
    """Each gold value's meaning: A, B or tie. Empty where that is not plain: 0 and 1 could mean either answer."""
    spellings = [text for text in _spellings(values) if text != "None"]
    decided = sorted(text for text in spellings if not is_tie(text))
    ties = dict.fromkeys(filter(is_tie, spellings), "tie")
    for meanings in _WINNERS:
        if all(text.casefold() in meanings for text in decided):
            return {text: meanings[text.casefold()] for text in decided} | ties
    return {}


def pairwise_question(label: str | None, label_map: dict[str, str]) -> QuestionTable:
    criteria = {"A": "answer_a is better", "B": "answer_b is better"}
    if "tie" in label_map.values():
        criteria["tie"] = "Neither is better"
    question: QuestionTable = {"type": "choice", "instructions": "Which answer is better?", "criteria": criteria}
    if label_map:
        question |= {"label": label, "label_map": label_map}
    return question
