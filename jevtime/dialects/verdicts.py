"""From a model's text to its answers, whether it writes JSON or follows the arm's `pattern`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from jevtime.dialects.answers import AnswerRules, Invalid, share
from jevtime.dialects.bodies import WRONG_SHAPE
from jevtime.dialects.logprobs import label_probabilities
from jevtime.dialects.prompt import CONFIDENCE, check_schema
from jevtime.dialects.verdict_json import after_thinking, value_end, value_offset, verdict_object
from jevtime.dialects.verdict_pattern import VerdictPattern
from jevtime.model.arms import GenerativeArm
from jevtime.model.errors import InputError
from jevtime.model.question import Answer, from_probabilities


class VerdictReader:
    def __init__(self, arm: GenerativeArm, rules: dict[str, AnswerRules]) -> None:
        self._rules = rules
        self._is_stated = arm.probabilities == "stated"
        self._keys = [*rules, CONFIDENCE] if self._is_stated else list(rules)
        self._pattern = VerdictPattern(arm.pattern, rules) if arm.pattern else None
        if self._is_stated and CONFIDENCE in rules:
            raise InputError(f"a stated confidence needs the key {CONFIDENCE!r}; give that question another name")
        if self._pattern and self._is_stated and CONFIDENCE not in self._pattern.names:
            raise InputError(f"a stated confidence needs a group (?P<{CONFIDENCE}>...) in pattern")
        if arm.schema and not self._pattern:
            check_schema(arm.schema, self._keys)

    def answers(self, reply: str, tokens: Sequence[Any]) -> tuple[Answer, ...]:
        """`tokens` are the reply's, with their logprobs, or none."""
        if not (text := after_thinking(reply).strip()):
            raise Invalid("empty")
        values = self._pattern.values(text) if self._pattern else verdict_object(text, self._rules).fields
        confidence = None
        if self._is_stated:
            stated = values[CONFIDENCE]
            confidence = share(float(stated) if isinstance(stated, str) else stated)
        places = self._places(text) if tokens else {}
        answers = []
        for name, rules in self._rules.items():
            label, shares = rules.label(values[name]), None
            if name in places:
                with suppress(*WRONG_SHAPE):  # odd logprobs leave the verdict usable
                    shares = label_probabilities(tokens, text, places[name].start, label, rules)
            is_bare = shares is None and confidence is None
            answers.append(rules.bare_answers[label] if is_bare else _answer(label, shares, confidence, rules))
        return tuple(answers)

    def end_offset(self, reply: str) -> int:
        """In a reply that has a verdict: the character that follows its last value, and so shows it to be whole."""
        places = self._places(after_thinking(reply).strip())
        if not places.keys() >= set(self._keys):
            return len(reply)
        return answer_offset(reply) + max(places[key].stop for key in self._keys)

    def _places(self, text: str) -> dict[str, range]:
        if self._pattern:
            return self._pattern.places(text)
        verdict = verdict_object(text, self._rules)
        starts = {key: value_offset(text, verdict, key) for key in self._keys}
        return {key: range(start, value_end(text, start)) for key, start in starts.items() if start is not None}


def answer_offset(reply: str) -> int:
    """Where the text after any thinking begins."""
    return len(reply) - len(after_thinking(reply).lstrip())


def _answer(label: str, shares: tuple[float, ...] | None, confidence: float | None, rules: AnswerRules) -> Answer:
    if shares is None:
        return replace(rules.bare_answers[label], confidence=confidence)
    own_share = shares[rules.options.index(label)]
    return Answer(
        label,
        probabilities=shares,
        confidence=confidence,
        score=from_probabilities(rules.question, shares).score,
        label_probability=own_share if own_share < max(shares) else None,
    )
