"""Gemini Decisions: System One's map of questions, about an `input` that is text."""

from typing import Any

from jevtime.dialects.answers import Invalid, answers_by_name
from jevtime.dialects.bodies import refuse_error
from jevtime.dialects.dialect import Dialect
from jevtime.dialects.metadata import UsageNames, read_metadata
from jevtime.dialects.preset import Preset
from jevtime.dialects.template import STATE, BodyTemplate, MarkedText, Text, plain_text, with_extras
from jevtime.model.arms import ServerArm
from jevtime.model.question import Question
from jevtime.model.records import Reading

_USAGE = UsageNames(input="total_input_tokens", output="total_output_tokens")
_NOUL_CRITERIA = ("false_description", "true_description")


def _asked(name: str, question: Question) -> dict[str, Any]:
    asked: dict[str, Any] = {"type": question.type, "instructions": plain_text(question.instructions or name)}
    meanings = [plain_text(meaning or "") for meaning in question.descriptions]
    if question.type == "choice":
        asked["criteria"] = dict(zip(question.options, meanings, strict=True))
    elif question.type == "score":
        asked["criteria"] = meanings
    elif any(meanings):
        asked["criteria"] = {side: meaning for side, meaning in zip(_NOUL_CRITERIA, meanings, strict=True) if meaning}
    return asked


class GeminiDecisions(Dialect):
    route = "/decisions"
    version = "/v1beta"
    special_paths = ("/v1beta/decisions",)
    default_model = "gemini-decision-1"
    key_header = "x-goog-api-key"
    presets = {
        "gemini-decisions": Preset(
            url="https://generativelanguage.googleapis.com/v1beta/decisions",
            key_env="GEMINI_API_KEY",
            model=default_model,
        ),
    }

    def __init__(self, arm: ServerArm, questions: dict[str, Question]) -> None:
        super().__init__(arm, questions)
        body = {
            "model": arm.model or self.default_model,
            "input": MarkedText(Text(STATE)),
            "questions": {name: _asked(name, question) for name, question in questions.items()},
        }
        self.template = BodyTemplate(with_extras(body, arm.body))

    def read_document(self, document: Any, reading: Reading) -> None:
        read_metadata(document, reading, _USAGE)
        if reading.input_tokens is not None and reading.output_tokens is None:  # Google leaves out a count of 0
            reading.output_tokens = 0
        refuse_error(document)
        if (document.get("prompt_feedback") or {}).get("block_reason"):
            raise Invalid("refusal")
        reading.answers = answers_by_name(document["answers"], self.rules)
