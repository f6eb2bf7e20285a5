"""What every dialect shares. Any bytes give an outcome: lenient about packaging, strict about meaning."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar
from urllib.parse import urlsplit

import orjson

from jevtime.dialects.answers import AnswerRules, Invalid
from jevtime.dialects.bodies import WRONG_SHAPE, Chunks, parse_json
from jevtime.dialects.metadata import read_closing_headers, read_request_id
from jevtime.dialects.preset import Preset
from jevtime.dialects.stream import Stream
from jevtime.dialects.template import BodyTemplate
from jevtime.model.arms import ServerArm
from jevtime.model.endpoint import Endpoint, address_of
from jevtime.model.errors import InputError
from jevtime.model.question import Question
from jevtime.model.records import Reading
from jevtime.model.vocabulary import status_reason

_BYTES_PER_TOKEN = 4
_MOST_ADDED_TOKENS = 1000  # by a provider to one prompt: its chat template, and its words on schemas and tools
_MOST_ANSWER_BYTES = 200  # of a decision API's answer, apart from its options
_MOST_OPTION_BYTES = 80  # of one option in it, apart from the option's own text


class Dialect(ABC):
    """The class attributes are all that the rest of jevtime knows about a dialect."""

    arm_type: ClassVar[type[ServerArm]] = ServerArm  # its keys in a scenario
    presets: ClassVar[dict[str, Preset]] = {}
    route: ClassVar[str] = ""  # how its URLs end
    version: ClassVar[str] = "/v1"  # what goes between a bare host and the route
    special_paths: ClassVar[tuple[str, ...]] = ()  # its own, although they end in another dialect's route
    special_bases: ClassVar[dict[str, str]] = {}  # expressions for how a base ends, and what goes before the route
    discoverable: ClassVar[bool] = False  # tried on a server that was given by its base alone
    default_model: ClassVar[str | None] = None
    key_header: ClassVar[str] = "Authorization"
    usual_added_tokens: ClassVar[int] = 0  # by the provider to a request's input
    headers: Mapping[str, str] = {}
    streams = False  # whether its requests ask for a stream
    marker_alters_case = True  # False where a text that holds none of the case comes first
    template: BodyTemplate

    def __init__(self, arm: ServerArm, questions: dict[str, Question]) -> None:
        self.arm = arm
        self.rules = {name: AnswerRules(question) for name, question in questions.items()}
        # A decision API generates nothing, so its output is no longer than its answers. It may read the input once
        # for each question.
        self._most_readings = len(questions)
        self._most_output_tokens: int | None = sum(map(_most_answer_bytes, questions.items()))
        self._usual_output_tokens = 50

    @classmethod
    def endpoint(cls, arm: ServerArm) -> Endpoint:
        path = urlsplit(arm.url).path.rstrip("/")
        return Endpoint(address=address_of(arm.url), path=path, model=arm.model or cls.default_model)

    @classmethod
    def problems(cls, arm: Any) -> Iterator[str]:
        """The values of the arm's keys that this dialect cannot take."""
        return iter(())

    @classmethod
    def why_no_confidence(cls, arm: Any) -> str | None:
        """What the arm must set for its answers to have a certainty. None if they have one."""
        return None

    def _cap_output(self, tokens: int | None, remedy: str) -> None:
        """For a dialect whose output is as long as the request allows. None: nothing caps it."""
        self._most_output_tokens = tokens
        self._usual_output_tokens = tokens or self._usual_output_tokens
        if tokens is None and self.arm.max_cost is not None and self.arm.price and self.arm.price.output:
            raise InputError(f"max_cost cannot hold while output has a price and no cap; {remedy}")

    def likely_cost(self, body: bytes) -> float | None:
        """Of one request, for a dry run. None without a price."""
        if self.arm.price is None:
            return None
        return self.arm.price.of(len(body) // _BYTES_PER_TOKEN + self.usual_added_tokens, self._usual_output_tokens)

    def worst_cost(self, body: bytes) -> float | None:
        """The most that one request can be billed at its price, since no tokenizer makes more tokens than bytes.

        None without a price, or where output has a price and no cap.
        """
        price = self.arm.price
        if price is None or (price.output and self._most_output_tokens is None):
            return None
        most_input_tokens = (len(body) + _MOST_ADDED_TOKENS) * self._most_readings
        return price.at_most(most_input_tokens, self._most_output_tokens or 0)

    def request(self, state: bytes, marker: str = "") -> bytes:
        return self.template.fill(state, marker)

    def new_stream(self) -> Stream | None:
        """For a reply to be parsed while it comes. `read_into` then takes it."""
        return None

    def read_into(
        self, reading: Reading, status: int, headers: Mapping[str, str], chunks: Chunks, stream: Stream | None = None
    ) -> None:
        """`reading` starts as compliant, and holds nothing else."""
        read_request_id(headers, reading)
        if not 200 <= status < 300:
            read_closing_headers(headers, reading)
            reading.outcome, reading.reason = "error", status_reason(status)
            return
        try:
            self.read_chunks(headers, chunks, reading, stream)
        except Invalid as invalid:
            reading.outcome, reading.reason = "invalid", invalid.args[0]
        except WRONG_SHAPE:
            reading.outcome, reading.reason = "invalid", "schema"
        if price := self.arm.price:
            cost = price.of(
                reading.input_tokens, reading.output_tokens, reading.cached_tokens, reading.cache_write_tokens
            )
            if cost is not None and (reading.cost is None or price.is_by_use):
                reading.cost = cost
                if reading.cache_write_tokens and (surcharge := price.most_surcharge(reading.cache_write_tokens)):
                    reading.cost_ceiling = cost + surcharge

    def read_chunks(self, headers: Mapping[str, str], chunks: Chunks, reading: Reading, stream: Stream | None) -> None:
        if len(chunks) == 1:
            body, padded = chunks[0][2], False
        else:
            body = b"".join([chunk[2] for chunk in chunks])
            padded = bool(chunks) and chunks[0][2].isspace()
        if not padded:  # or else the headers left before the work was done
            read_closing_headers(headers, reading)
        self.read_document(parse_json(body), reading)

    @abstractmethod
    def read_document(self, document: Any, reading: Reading) -> None:
        """Fill in usage first, since an invalid reply costs money too; then the answers, or raise Invalid."""


def _most_answer_bytes(named_question: tuple[str, Question]) -> int:
    name, question = named_question
    own_text = orjson.dumps([name, question.options, question.options, question.descriptions])
    return len(own_text) + _MOST_ANSWER_BYTES + _MOST_OPTION_BYTES * len(question.options)
