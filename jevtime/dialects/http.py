"""Any JSON service: a body template, and paths into the reply."""

from contextlib import suppress
from typing import Any, ClassVar, Literal

import orjson

from jevtime.dialects.answers import AnswerRules, Invalid
from jevtime.dialects.bodies import refuse_error
from jevtime.dialects.dialect import Dialect
from jevtime.dialects.metadata import count, read_metadata, written_amount
from jevtime.dialects.template import PLACEHOLDER, BodyTemplate, Value, keys_of, places_for_marker, strings_in
from jevtime.dialects.verdict_json import after_thinking, verdict_object
from jevtime.model.arms import ServerArm
from jevtime.model.bounds import Count, Section
from jevtime.model.errors import InputError, hint
from jevtime.model.marker import text_prefix
from jevtime.model.paths import lookup
from jevtime.model.question import Answer, Question, from_probabilities
from jevtime.model.records import Reading


class AnswerPaths(Section, frozen=True):
    """Where an `http` arm's reply holds the answer to one question."""

    shorthand: ClassVar[str] = "label"  # the key that a plain string stands for

    label: str | None = None
    probabilities: str | None = None
    score: str | None = None
    threshold: float | None = None
    label_map: dict[str, str | int | bool] = {}


class HttpArm(ServerArm, frozen=True):
    answers: dict[str, AnswerPaths] = {}
    usage: dict[Literal["input", "output", "reasoning", "cached", "cost"], str] = {}
    most_output_tokens: Count | None = None  # that the service bills for one request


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
        self._cap_output(arm.most_output_tokens, "cap it in body, and give that cap as most_output_tokens")
        for name in arm.answers.keys() - questions.keys():
            raise InputError(f"answers.{name} is not a question; {hint(name, questions)}")
        for name, question in questions.items():
            paths = arm.answers.get(name, AnswerPaths())
            if paths.label is None and paths.probabilities is None and paths.score is None:
                raise InputError(f"answers.{name} needs a path into the reply: label, probabilities or score")
            if paths.score is not None and question.type == "choice":
                raise InputError(f"answers.{name}.score needs a noul or score question")
            self.rules[name] = AnswerRules(question, paths.label_map)

    @classmethod
    def why_no_confidence(cls, arm: HttpArm) -> str | None:
        for name, paths in arm.answers.items():
            is_bare = paths.label is not None or paths.threshold is not None
            if paths.probabilities is None and is_bare:
                return f"give answers.{name} the path of its probabilities"
        return None

    def request(self, state: bytes, marker: str = "") -> bytes:
        """The marker starts the first prose that holds the case. A new field or item could be refused or unread."""
        request = self.template.fill(state, "")
        if not marker:
            return request
        body = orjson.loads(request)
        places = _places_of_case(self.arm.body, body)
        if not places:  # the case is all numbers, which a marker would change
            return request
        holder, key = places_for_marker(places)[0]
        holder[key] = text_prefix(marker) + holder[key]
        return orjson.dumps(body)

    def read_document(self, document: Any, reading: Reading) -> None:
        if isinstance(document, dict):
            read_metadata(document, reading)
        if self.arm.usage:
            self._read_usage(document, reading)
        if isinstance(document, dict):
            refuse_error(document)
        reading.answers = tuple(
            _answer(document, name, self.arm.answers[name], rules) for name, rules in self.rules.items()
        )

    def _read_usage(self, document: Any, reading: Reading) -> None:
        given = {}
        for name, path in self.arm.usage.items():
            with suppress(LookupError):
                given[name] = lookup(document, path)
        reading.input_tokens = count(given.get("input", reading.input_tokens))
        reading.output_tokens = count(given.get("output", reading.output_tokens))
        reading.cached_tokens = count(given.get("cached", reading.cached_tokens))
        reading.cost = written_amount(given.get("cost", reading.cost))
        if reasoning_tokens := count(given.get("reasoning")):
            reading.output_tokens = (reading.output_tokens or 0) + reasoning_tokens


def _places_of_case(template: Any, filled: Any) -> list[tuple[Any, Any]]:
    """The strings of a request that came, wholly or partly, from the case: each one's holder and key."""
    places: list[tuple[Any, Any]] = []
    for key in keys_of(template):
        if isinstance(template[key], dict | list):
            places += _places_of_case(template[key], filled[key])
        elif isinstance(template[key], str) and PLACEHOLDER.search(template[key]):
            if isinstance(filled[key], str):
                places.append((filled, key))
            elif isinstance(filled[key], dict | list):
                places += strings_in(filled[key])
    return places


def _value_at(document: Any, path: str, rules: AnswerRules) -> Any:
    """A path may go on into a string that holds JSON, as a generative model's text does."""
    with suppress(LookupError):
        return lookup(document, path)
    steps = path.split(".")
    for length in range(1, len(steps)):
        try:
            text = lookup(document, ".".join(steps[:length]))
        except LookupError:
            continue
        if isinstance(text, str):
            key = steps[length].partition("[")[0]
            return lookup(_object_in(text, key, rules), ".".join(steps[length:]))
    raise Invalid("schema")


def _object_in(text: str, key: str, rules: AnswerRules) -> dict[str, Any]:
    return verdict_object(after_thinking(text).strip(), {key: rules}).fields


def _label_at(document: Any, name: str, path: str, rules: AnswerRules) -> Any:
    label = _value_at(document, path, rules)
    if isinstance(label, str) and "{" in label and rules.labels.find(label) is None:
        return _object_in(label, name, rules)[name]
    return label


def _answer(document: Any, name: str, paths: AnswerPaths, rules: AnswerRules) -> Answer:
    given = None if paths.probabilities is None else _value_at(document, paths.probabilities, rules)
    if isinstance(given, list):
        if given and isinstance(given[0], dict):
            given = {item["label"]: item["score"] for item in given}
        else:
            given = dict(zip(rules.options, given, strict=True))
    if paths.label is not None:
        return rules.choice(_label_at(document, name, paths.label, rules), given)
    if paths.score is None:
        return from_probabilities(rules.question, rules.distribution(given or {}))
    value = _value_at(document, paths.score, rules)
    if rules.type == "score":
        return rules.score(value, given)
    if paths.threshold is None:
        return rules.noul(value)
    if type(value) not in (int, float):
        raise Invalid("schema")
    return Answer("yes" if value >= paths.threshold else "no")  # a reranker's score is no probability
