"""The contract for one question's answer.

Hosted Jev rounds to two decimals, so good replies have sums of 0.99 and, rarely, a choice 0.01 below the top.
"""

import unicodedata
from collections.abc import Iterable
from typing import Any

from jevtime.model.question import Answer, Labels, Question, from_probabilities

_ROUNDING = 0.005
_BELOW_TOP = 0.011
_NUMBERS = (float, int)  # by exact type, since a boolean is an int


class Invalid(Exception):
    """The reply breaks the contract. The argument is the reason."""


def share(value: Any) -> float:
    if type(value) not in _NUMBERS:
        raise Invalid("schema")
    if not 0 <= value <= 1:
        raise Invalid("probabilities")
    return float(value)


class AnswerRules:
    def __init__(self, question: Question, renamed: dict[str, str | int | bool] | None = None) -> None:
        self.question, self.type = question, question.type
        self.labels = Labels(question, renamed)
        self.options = question.options
        self._position = {option: index for index, option in enumerate(self.options)}
        self.bare_answers = {
            option: Answer(option, score=float(option) if self.type == "score" else None) for option in self.options
        }
        self._renamed = bool(renamed)
        count = len(self.options)
        self._sum_slack = max(0.05, count * _ROUNDING) + 1e-9
        self._score_slack = 0.02 + _ROUNDING * (1 + count * (count - 1) / 2) + 1e-9

    def label(self, value: Any) -> str:
        if (option := self.labels.find(value)) is not None:
            return option
        if value is None or isinstance(value, dict | list):
            raise Invalid("schema")
        if isinstance(value, str) and (option := self.labels.find(unicodedata.normalize("NFC", value))) is not None:
            return option
        raise Invalid("unknown_label")

    def distribution(self, given: dict[Any, Any]) -> tuple[float, ...]:
        """One probability for each option, in their order."""
        if given.keys() != self._position.keys() or self._renamed:
            given = self._by_option(given.items())
        shares = tuple(map(given.__getitem__, self.options))
        for value in shares:
            if type(value) not in _NUMBERS or not 0 <= value <= 1:
                raise Invalid("probabilities")
        total = sum(shares)
        if not total or not -self._sum_slack <= total - 1 <= self._sum_slack:
            raise Invalid("probabilities")
        return shares

    def _by_option(self, pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
        try:
            named = [(self.label(name), value) for name, value in pairs]
        except Invalid:
            raise Invalid("probabilities") from None
        if sorted(name for name, _ in named) != sorted(self.options):
            raise Invalid("probabilities")
        return dict(named)

    def noul(self, probability: Any) -> Answer:
        yes = share(probability)
        return from_probabilities(self.question, (round(1 - yes, 12), yes))

    def choice(self, chosen: Any, given: dict[Any, Any] | None, confidence: Any = None) -> Answer:
        label, shares = self.label(chosen), None
        if given is not None:
            shares = self.distribution(given)
            if shares[self._position[label]] < max(shares) - _BELOW_TOP:
                raise Invalid("probabilities")
        return Answer(label, shares, None if confidence is None else share(confidence))

    def score(self, value: Any, given: dict[Any, Any] | None, confidence: Any = None) -> Answer:
        if type(value) not in _NUMBERS or not -1e-6 <= value <= len(self.options) - 1 + 1e-6:
            raise Invalid("schema")
        stated = None if confidence is None else share(confidence)
        if given is None:
            return Answer(str(int(value + 0.5)), None, stated, value)
        implied = from_probabilities(self.question, self.distribution(given))
        if abs((implied.score or 0) - value) > self._score_slack:
            raise Invalid("probabilities")
        return Answer(implied.label, implied.probabilities, stated, value)

    def typed(self, answer: dict[str, Any], yes_type: str, yes_field: str, given: dict[Any, Any] | None) -> Answer:
        """An answer object of a decision API. They differ in what they call a yes/no question."""
        kind = answer.get("type")
        if kind is not None and kind != (yes_type if self.type == "noul" else self.type):
            raise Invalid("refusal" if kind == "refusal" else "schema")
        if self.type == "choice":
            return self.choice(answer["choice"], given, answer.get("confidence"))
        if self.type == "score":
            return self.score(answer["score"], given, answer.get("confidence"))
        return self.noul(answer[yes_field])


def answers_by_name(answers: dict[str, Any], rules: dict[str, AnswerRules]) -> tuple[Answer, ...]:
    """From System One's map of typed answers, which other decision APIs share."""
    checked = []
    for name, question_rules in rules.items():
        answer = answers[name]
        checked.append(question_rules.typed(answer, "noul", "noul", answer.get("probabilities")))
    return tuple(checked)
