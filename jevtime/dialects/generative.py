"""What chat, Responses and Messages share: a prompt goes in, and text that holds the verdict comes out."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import orjson
from msgspec import Struct
from msgspec.structs import replace

from jevtime.dialects.answers import AnswerRules, Invalid, share
from jevtime.dialects.dialect import Chunks, Dialect, parse_json
from jevtime.dialects.events import parse_events
from jevtime.dialects.logprobs import label_probabilities
from jevtime.dialects.prompt import CONFIDENCE, describe, schema_of
from jevtime.dialects.template import STATE, BodyTemplate, Text, with_extras
from jevtime.model.arms import GenerativeArm, ServerArm
from jevtime.model.endpoint import Endpoint
from jevtime.model.errors import InputError
from jevtime.model.question import Answer, Question, from_probabilities
from jevtime.model.records import Reading

_MOST_BRACES = 200  # bounds the search for JSON in prose
_SHORT_REPLY = 200
_PATTERN_WINDOW = 65536


class Generation(Struct):
    """A reply as it builds up, from one document or from a stream."""

    text: list[str] = []
    tokens: list[Any] = []  # with their logprobs
    stop: str | None = None
    reasoned: bool = False
    refused: bool = False


class Generative(Dialect):
    arm_type = GenerativeArm
    arm: GenerativeArm
    stops: ClassVar[dict[str, str]]  # each known stop reason, and why it is invalid; "" where it is not

    def __init__(self, arm: GenerativeArm, questions: dict[str, Question]) -> None:
        super().__init__(arm, questions)
        self.rules = {name: AnswerRules(question, question.by_name) for name, question in questions.items()}
        stated = arm.probabilities == "stated"
        self._pattern = _compile(arm.pattern, questions) if arm.pattern else None
        if arm.pattern and not (arm.prompt or arm.system):
            raise InputError("pattern needs a prompt or system text that asks for it")
        system = arm.system if arm.system is not None else None if arm.pattern else describe(questions, stated)
        self._remembered = lru_cache(maxsize=256)(self._answers)  # under a schema, a judge says the same few things
        self.output = arm.output or ("text" if arm.pattern else "json_schema")
        self.schema = arm.schema or schema_of(questions, stated)
        body = self.body(Text(system) if arm.system else system or None, Text(arm.prompt or STATE))
        self.template = BodyTemplate(with_extras({"model": arm.model, **body, "stream": arm.stream or None}, arm.body))

    @classmethod
    def endpoint(cls, arm: ServerArm) -> Endpoint:
        """A server's generative routes lead to one model, and so to one cache."""
        endpoint = super().endpoint(arm)
        return replace(endpoint, path=endpoint.path.removesuffix(cls.route))

    def _reply_tokens(self) -> int:
        return self.arm.max_tokens

    @abstractmethod
    def body(self, system: str | None, user: str) -> dict[str, Any]: ...

    @abstractmethod
    def take(self, document: Any, generation: Generation, reading: Reading) -> None:
        """Add a whole reply, or one event of a stream."""

    def read_chunks(self, chunks: Chunks, reading: Reading) -> None:
        if not chunks or chunks[0][2].startswith(b"{") or not any(parse_events(chunks)):  # some servers ignore `stream`
            super().read_chunks(chunks, reading)
            return
        generation, stamps = Generation(), list[tuple[int, int]]()
        for stamp, slack, data in parse_events(chunks):
            if data.strip() in (b"[DONE]", b""):
                continue
            known = len(generation.text)
            self.take(parse_json(data), generation, reading)
            stamps += [(stamp, len(piece)) for piece in generation.text[known:]]
            if reading.first_token_ns is None and (generation.reasoned or any(generation.text[known:])):
                reading.first_token_ns, reading.token_slack_ns = stamp, slack
        text = "".join(generation.text)
        before_answer = len(text) - len(_after_thinking(text).lstrip())
        for stamp, length in stamps:
            before_answer -= length
            if before_answer < 0:
                reading.first_answer_ns = stamp
                break
        if generation.stop is None:
            raise Invalid("incomplete")
        self._conclude(generation, reading)

    def read_document(self, document: Any, reading: Reading) -> None:
        generation = Generation()
        self.take(document, generation, reading)
        self._conclude(generation, reading)

    def _conclude(self, generation: Generation, reading: Reading) -> None:
        if generation.refused:
            raise Invalid("refusal")
        if reason := self.stops.get(generation.stop or "", "incomplete"):
            raise Invalid(reason)
        text = "".join(generation.text)
        short = len(text) <= _SHORT_REPLY and not generation.tokens
        reading.answers = self._remembered(text) if short else self._answers(text, generation.tokens)

    def _answers(self, reply: str, tokens: Sequence[Any] = ()) -> tuple[Answer, ...]:
        if not (text := _after_thinking(reply).strip()):
            raise Invalid("empty")
        values = self._matched(self._pattern, text) if self._pattern else self._parsed(text)
        confidence = None
        if self.arm.probabilities == "stated":
            stated = values[CONFIDENCE]
            confidence = share(float(stated) if isinstance(stated, str) else stated)
        answers = []
        for name, rules in self.rules.items():
            label, shares = rules.label(values[name]), None
            if tokens:
                shares = label_probabilities(tokens, name, rules, self._pattern)
            score = None
            if rules.type == "score":
                score = from_probabilities(rules.question, shares).score if shares else float(label)
            answers.append(Answer(label, shares, confidence, score))
        return tuple(answers)

    def _matched(self, pattern: re.Pattern[str], text: str) -> dict[str, Any]:
        """The last match, since a model may quote the format before it decides."""
        matches = list(pattern.finditer(text[-_PATTERN_WINDOW:]))
        if not matches:
            raise Invalid("malformed")
        return {next(iter(self.rules)): matches[-1][1], **matches[-1].groupdict()}

    def _parsed(self, text: str) -> dict[str, Any]:
        try:
            whole = orjson.loads(text)
        except orjson.JSONDecodeError:
            objects = list(_objects_in(text))
        else:
            if type(whole) is not dict:
                raise Invalid("schema")
            return whole
        verdicts = [found for found in objects if self.rules.keys() <= found.keys()]
        if not verdicts:
            raise Invalid("schema" if objects else "malformed")
        if any(other[name] != verdicts[0][name] for other in verdicts for name in self.rules):
            raise Invalid("malformed")  # two verdicts are none
        return verdicts[0]


def _compile(pattern: str, questions: dict[str, Question]) -> re.Pattern[str]:
    """A regular expression with groups, or an example such as `[[A]]` in which one option stands for all."""
    options = next(iter(questions.values())).names
    example = re.fullmatch(rf"([^()\\]*?)(?<!\w)(?:{'|'.join(map(re.escape, options))})(?!\w)([^()\\]*)", pattern)
    if example and (example[1] or example[2]):
        pattern = rf"{re.escape(example[1])}\s*([\w<>=.-]*[\w])\s*{re.escape(example[2])}"
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"pattern is not a regular expression: {error}") from None
    if not compiled.groups or (len(questions) > 1 and not questions.keys() <= compiled.groupindex.keys()):
        raise InputError("pattern needs a group around the verdict; with several questions, a named group for each")
    return compiled


def _after_thinking(text: str) -> str:
    """The opening tag may be missing, where the chat template supplied it; so may the closing one."""
    rest = text.rpartition("</think>")[2]
    return "" if rest.lstrip().startswith("<think>") else rest


def _objects_in(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects in code fences or prose."""
    decoder, position = json.JSONDecoder(), 0
    for _ in range(_MOST_BRACES):
        if (position := text.find("{", position)) < 0:
            return
        try:
            found, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            position = max(position + 1, error.pos)
        else:
            yield found
