"""TypeSafe's System One, also behind gateways that wrap the request or the reply."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from jevtime.dialects.dialect import Dialect, refuse_error
from jevtime.dialects.metadata import amount, count, read_usage
from jevtime.dialects.template import STATE, BodyTemplate, Value, with_extras
from jevtime.model.arms import ServerArm
from jevtime.model.endpoint import Endpoint
from jevtime.model.question import Question
from jevtime.model.records import Reading

DEFAULT_MODEL = "jev-latest"
_OVERHEAD_TOKENS = 270  # what hosted Jev adds to each request


class SystemOneArm(ServerArm, frozen=True):
    wrap: str | None = None


def _asked(question: Question) -> dict[str, Any]:
    criteria = question.criteria
    if question.type == "choice":
        criteria = {
            option: meaning or None for option, meaning in zip(question.options, question.descriptions, strict=True)
        }
    return with_extras({"type": question.type, "instructions": question.instructions, "criteria": criteria}, {})


class SystemOne(Dialect):
    arm_type = SystemOneArm
    route = "/systemone"

    def __init__(self, arm: SystemOneArm, questions: dict[str, Question]) -> None:
        super().__init__(arm, questions)
        asked = {"state": Value(STATE), "questions": {name: _asked(item) for name, item in questions.items()}}
        body = {"model": arm.model or DEFAULT_MODEL, **({arm.wrap: asked} if arm.wrap else asked)}
        self.template = BodyTemplate(with_extras(body, arm.body))

    @classmethod
    def endpoint(cls, arm: ServerArm) -> Endpoint:
        return replace(super().endpoint(arm), model=arm.model or DEFAULT_MODEL)

    def likely_cost(self, body: bytes) -> float | None:
        if self.arm.price is None:
            return None
        return self.arm.price.of(len(body) // 4 + _OVERHEAD_TOKENS, self._reply_tokens(), None)

    def read_document(self, document: Any, reading: Reading) -> None:
        while "answers" not in document:  # Cloudflare wraps the reply once or twice
            refuse_error(document)
            document = document["result"]
        read_usage(document, reading)
        if len(document) > 3:
            _read_extensions(document, reading)
        answers = document["answers"]
        found = []
        for name, rules in self.rules.items():
            answer = answers[name]
            found.append(rules.typed(answer, "noul", "noul", answer.get("probabilities")))
        reading.answers = tuple(found)


def _read_extensions(document: dict[str, Any], reading: Reading) -> None:
    reading.input_cut |= document.get("truncated") is True
    if "prompt_eval_cached_count" in document:  # Ollama
        reading.cached_tokens = count(document["prompt_eval_cached_count"])
    if "provider_metadata" in document:  # Vercel
        with suppress(LookupError, TypeError):
            call = document["provider_metadata"]["gateway"]["routing"]["modelAttempts"][-1]["providerAttempts"][-1]
            if (upstream := amount(call["endTime"] - call["startTime"])) is not None:
                reading.server_ms, reading.server_source = upstream, "body provider_metadata"
    refuse_error(document)
