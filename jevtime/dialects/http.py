"""Any JSON service: a body template, and paths into the reply."""

from typing import Any, Literal

from jevtime.dialects.answers import AnswerRules, Invalid
from jevtime.dialects.dialect import Dialect, refuse_error
from jevtime.dialects.metadata import count, read_usage
from jevtime.dialects.template import BodyTemplate, Value
from jevtime.model.arms import ServerArm
from jevtime.model.bounds import Section
from jevtime.model.errors import InputError, hint
from jevtime.model.paths import lookup
from jevtime.model.question import Answer, Question, from_probabilities
from jevtime.model.records import Reading


class AnswerPaths(Section, frozen=True):
    """Where an `http` arm's reply holds the answer to one question."""

    label: str | None = None
    probabilities: str | None = None
    score: str | None = None
    threshold: float | None = None
    label_map: dict[str, str | int | bool] = {}


class HttpArm(ServerArm, frozen=True):
    answers: dict[str, AnswerPaths] = {}
    usage: dict[Literal["input", "output"], str] = {}


def _with_holes(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_holes(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_holes, value))
    return Value(value) if isinstance(value, str) else value


class Http(Dialect):
    arm_type = HttpArm
    arm: HttpArm

    def __init__(self, arm: HttpArm, questions: dict[str, Question]) -> None:
        super().__init__(arm, questions)
        self.template = BodyTemplate(_with_holes(arm.body))
        for name in arm.answers.keys() - questions.keys():
            raise InputError(f"answers.{name} is not a question; {hint(name, questions)}")
        for name, question in questions.items():
            paths = arm.answers.get(name, AnswerPaths())
            if paths.label is None and paths.probabilities is None and paths.score is None:
                raise InputError(f"answers.{name} needs a path into the reply: label, probabilities or score")
            if paths.score is not None and question.type == "choice":
                raise InputError(f"answers.{name}.score needs a noul or score question")
            self.rules[name] = AnswerRules(question, paths.label_map)

    def read_document(self, document: Any, reading: Reading) -> None:
        if isinstance(document, dict):
            read_usage(document, reading)
            refuse_error(document)
        for side, path in self.arm.usage.items():
            try:
                setattr(reading, f"{side}_tokens", count(lookup(document, path)))
            except LookupError:
                continue
        reading.answers = tuple(_answer(document, self.arm.answers[name], rules) for name, rules in self.rules.items())


def _answer(document: Any, paths: AnswerPaths, rules: AnswerRules) -> Answer:
    given = None if paths.probabilities is None else lookup(document, paths.probabilities)
    if isinstance(given, list):
        labelled = given and isinstance(given[0], dict)
        given = dict(
            [(item["label"], item["score"]) for item in given] if labelled else zip(rules.options, given, strict=True)
        )
    if paths.label is not None:
        return rules.choice(lookup(document, paths.label), given)
    if paths.score is None:
        return from_probabilities(rules.question, rules.distribution(given or {}))
    value = lookup(document, paths.score)
    if rules.type == "score":
        return rules.score(value, given)
    if paths.threshold is None:
        return rules.noul(value)
    if type(value) not in (int, float):
        raise Invalid("schema")
    return Answer("yes" if value >= paths.threshold else "no")  # a reranker's score is no probability
