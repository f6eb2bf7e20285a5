"""What every dialect shares. Any bytes give an outcome: lenient about packaging, strict about meaning."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

import orjson

from jevtime.dialects.answers import AnswerRules, Invalid
from jevtime.dialects.metadata import read_headers
from jevtime.dialects.template import BodyTemplate
from jevtime.model.arms import ServerArm
from jevtime.model.endpoint import Endpoint, address_of
from jevtime.model.question import Question
from jevtime.model.records import Reading
from jevtime.model.vocabulary import status_reason

Chunks = Sequence[tuple[int, int | None, bytes]]  # nanoseconds since the start, slack, bytes
_BYTES_PER_TOKEN = 4


class Dialect(ABC):
    arm_type: ClassVar[type[ServerArm]] = ServerArm  # its keys in a scenario
    route: ClassVar[str] = ""  # how its URLs end
    always_marked: ClassVar[bool] = False  # whether it has a place for the marker outside the state
    headers: ClassVar[dict[str, str]] = {}
    key_header: ClassVar[str] = "Authorization"
    template: BodyTemplate

    def __init__(self, arm: ServerArm, questions: dict[str, Question]) -> None:
        self.arm = arm
        self.rules = {name: AnswerRules(question) for name, question in questions.items()}

    @classmethod
    def endpoint(cls, arm: ServerArm) -> Endpoint:
        return Endpoint(address=address_of(arm.url), path=urlsplit(arm.url).path.rstrip("/"), model=arm.model)

    def likely_cost(self, body: bytes) -> float | None:
        """Of one request, for a dry run. None without a price."""
        if self.arm.price is None:
            return None
        return self.arm.price.of(len(body) // _BYTES_PER_TOKEN, self._reply_tokens(), None)

    def worst_cost(self, body: bytes) -> float | None:
        """The most that one request can be billed. None without a price."""
        return self.likely_cost(body)

    def _reply_tokens(self) -> int:
        return 50

    def request(self, state: bytes, marker: str = "") -> bytes:
        return self.template.fill(state, marker)

    def read(self, status: int, headers: Mapping[str, str], chunks: Chunks) -> Reading:
        reading = Reading("compliant")
        read_headers(headers, reading)
        if not 200 <= status < 300:
            reading.outcome, reading.reason = "error", status_reason(status)
            return reading
        try:
            self.read_chunks(chunks, reading)
        except Invalid as invalid:
            reading.outcome, reading.reason = "invalid", invalid.args[0]
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
            reading.outcome, reading.reason = "invalid", "schema"  # JSON, but not of this dialect's shape
        self._account(reading)
        return reading

    def _account(self, reading: Reading) -> None:
        if price := self.arm.price:
            priced = price.of(reading.input_tokens, reading.output_tokens, reading.cached_tokens)
            reading.cost = reading.cost if priced is None else priced

    def read_chunks(self, chunks: Chunks, reading: Reading) -> None:
        body = chunks[0][2] if len(chunks) == 1 else b"".join([chunk[2] for chunk in chunks])
        self.read_document(parse_json(body), reading)

    @abstractmethod
    def read_document(self, document: Any, reading: Reading) -> None:
        """Fill in usage first, since an invalid reply costs money too; then the answers, or raise Invalid."""


def parse_json(body: bytes) -> Any:
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError:
        raise Invalid("malformed" if body.strip() else "empty") from None


def refuse_error(document: dict[str, Any]) -> None:
    if document.get("error") or document.get("errors"):
        raise Invalid("error_body")
