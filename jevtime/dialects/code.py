"""A user's own function or command, which a child process serves. The request holds the state, and the reply is
what the function returned or the command printed.
"""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, ClassVar

import msgspec

from jevtime.dialects.answers import AnswerRules, Invalid
from jevtime.dialects.bodies import WRONG_SHAPE, Chunks, refuse_error
from jevtime.dialects.dialect import Dialect
from jevtime.dialects.metadata import UsageNames, read_closing_headers, read_metadata, read_usage
from jevtime.dialects.stream import Stream
from jevtime.dialects.template import STATE, BodyTemplate, Value, places_for_marker, strings_in
from jevtime.model.arms import ServerArm
from jevtime.model.bounds import Count
from jevtime.model.errors import InputError
from jevtime.model.marker import text_prefix
from jevtime.model.question import Answer, Question, from_probabilities
from jevtime.model.records import Reading

CODE = "code"
FUNCTION_NAME = re.compile(r"(?P<place>.+\.py|[^\W\d]\w*(\.[^\W\d]\w*)*):[^\W\d]\w*(\.[^\W\d]\w*)*")
LIVE_FUNCTION = re.compile(r"<.+>")  # stands for one that was handed to `jevtime.run`
_CHAT_USAGE = UsageNames(
    input="prompt_tokens",
    output="completion_tokens",
    input_details="prompt_tokens_details",
    output_details="completion_tokens_details",
)
_OWN_USAGE = ("input_tokens", "output_tokens", "cached_tokens", "cost")


class CodeArm(ServerArm, frozen=True):
    """It gets a URL and a token for each sitting. Only the workers are told them, so they are in no stored run."""

    is_code: ClassVar[bool] = True
    command_keys: ClassVar[tuple[str, ...]] = ("command",)
    unused_keys: ClassVar[tuple[str, ...]] = (
        "url",
        "model",
        "key_header",
        "headers",
        "body",
        "ca",
        "proxy",
        "connections",
        "start",
    )

    python: str | None = None
    command: list[str] = []
    interpreter: str | None = None
    most_input_tokens: Count | None = None  # that one call can be billed for
    most_output_tokens: Count | None = None


class Code(Dialect):
    arm_type = CodeArm
    arm: CodeArm

    def __init__(self, arm: CodeArm, questions: dict[str, Question]) -> None:
        super().__init__(arm, questions)
        self.template = BodyTemplate({"state": Value(STATE)})
        self.rules = {name: AnswerRules(question, question.by_name) for name, question in questions.items()}
        if arm.max_cost is not None and arm.price is not None and self.worst_cost(b"") is None:
            raise InputError(
                "max_cost cannot hold, since the code may use any number of tokens; "
                "give its caps for one call as most_input_tokens and most_output_tokens"
            )

    @classmethod
    def problems(cls, arm: CodeArm) -> Iterator[str]:
        if bool(arm.python) == bool(arm.command):
            yield 'give one of python = "judge.py:judge" and command = ["./judge"]'
        if arm.python and not (FUNCTION_NAME.fullmatch(arm.python) or LIVE_FUNCTION.fullmatch(arm.python)):
            yield "python names a function, as in judge.py:judge or package.module:judge"
        if arm.max_cost is not None and arm.price is not None and not arm.price.is_by_use:
            yield "max_cost needs a price for tokens or requests, since a cost that the code reports has no bound"
        if arm.interpreter and arm.command:
            yield "interpreter goes with python; a command's first word is its program"
        for key in arm.unused_keys:
            if getattr(arm, key):
                yield f"{key} is for a judge behind a URL, not for python or command"

    def request(self, state: bytes, marker: str = "") -> bytes:
        """The marker starts all prose, since the code may hand any one field to a cache, and would skip a new one."""
        if not marker:
            return self.template.fill(state, "")
        body = {"state": msgspec.json.decode(state)}
        if not (strings := list(strings_in(body))):
            return self.template.fill(state, marker)
        for holder, key in places_for_marker(strings):
            holder[key] = text_prefix(marker) + holder[key]
        return msgspec.json.encode(body)

    def likely_cost(self, body: bytes) -> float | None:
        """Unknown where tokens have a price, since the code writes the prompts."""
        return None if self.arm.price is None else self.arm.price.of(None, None)

    def worst_cost(self, body: bytes) -> float | None:
        price, most_input, most_output = self.arm.price, self.arm.most_input_tokens, self.arm.most_output_tokens
        if price is None or price.of(most_input, most_output) is None:
            return None
        return price.at_most(most_input or 0, most_output or 0)

    def read_chunks(self, headers: Mapping[str, str], chunks: Chunks, reading: Reading, stream: Stream | None) -> None:
        read_closing_headers(headers, reading)
        text = b"".join([chunk[2] for chunk in chunks]).decode("utf-8-sig", errors="replace").strip()
        try:
            document = json.loads(text)  # unlike orjson, it reads the Infinity and NaN that Python writes
        except ValueError:
            if not self.arm.command or not text or text.startswith(("{", "[")):
                raise Invalid("malformed" if text else "empty") from None
            document = text  # a command may print a bare label
        self.read_document(document, reading)

    def read_document(self, document: Any, reading: Reading) -> None:
        """Further keys are ignored. Only where there is no verdict does an `error` say why."""
        if document is None:
            raise Invalid("empty")
        if isinstance(document, dict):
            self._read_usage(document, reading)
        try:
            reading.answers = self._answers(document)
        except (Invalid, *WRONG_SHAPE):
            if isinstance(document, dict):
                refuse_error({key: value for key, value in document.items() if key not in self.rules})
            raise

    def _answers(self, document: Any) -> tuple[Answer, ...]:
        if len(self.rules) > 1:
            return tuple(_answer(document[name], rules) for name, rules in self.rules.items())
        [(name, rules)] = self.rules.items()
        if isinstance(document, dict) and name in document:
            given = document[name]
            document = given if isinstance(given, dict) else _beside(document, name, given)
        return (_answer(document, rules),)

    def _read_usage(self, document: dict[str, Any], reading: Reading) -> None:
        """Beside the answers, or as a provider's `usage`."""
        extras = {key: value for key, value in document.items() if key not in self.rules}
        usage = extras.get("usage")
        names = _CHAT_USAGE if isinstance(usage, dict) and "prompt_tokens" in usage else UsageNames()
        read_metadata(extras, reading, names)
        reading.model = reading.model.encode(errors="replace").decode()  # the log cannot hold a lone surrogate
        reading.request_id = reading.request_id.encode(errors="replace").decode()
        if own := {key: extras[key] for key in _OWN_USAGE if key in extras}:
            counted = {"input_tokens": reading.input_tokens, "output_tokens": reading.output_tokens}
            read_usage(counted | own, reading, UsageNames())


def _beside(document: dict[str, Any], name: str, given: Any) -> dict[str, Any]:
    """The only question's answer, with what stands beside it."""
    return {key: value for key, value in document.items() if key != name} | {"label": given}


def _answer(given: Any, rules: AnswerRules) -> Answer:
    if not isinstance(given, dict):
        given = {"label": given}
    elif len(given) == len(rules.options) and all(map(rules.labels.find, given)):
        given = {"probabilities": given}
    value = given.get("label", given.get("score"))
    shares = given.get("probabilities")
    confidence = given.get("confidence")
    if isinstance(shares, list):
        shares = dict(zip(rules.question.names, shares, strict=True))
    if value is None and shares is not None:
        return from_probabilities(rules.question, rules.distribution(shares))
    if type(value) is float and rules.type == "noul":
        return rules.noul(value)
    if type(value) is float and rules.type == "score":
        return rules.score(_position(value, rules.question), shares, confidence)
    return rules.choice(value, shares, confidence)


def _position(score: float, question: Question) -> float:
    """Among the levels, from 0. Where they are called 1 to 5, 3.5 is halfway from the third to the fourth."""
    levels = list(map(int, question.names))
    for position, (lower, upper) in enumerate(pairwise(levels)):
        if min(lower, upper) <= score <= max(lower, upper):
            return position + (score - lower) / (upper - lower)
    raise Invalid("schema")
