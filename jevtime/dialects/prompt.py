"""The prompt and JSON schema that ask a generative model the questions."""

from typing import Any

from jevtime.dialects.template import plain_text
from jevtime.model.question import Question

CONFIDENCE = "confidence"


def _values(question: Question) -> tuple[str, list[Any]]:
    if question.type == "noul":
        return "boolean", [False, True]
    if question.type == "score":
        return "integer", list(map(int, question.names))
    return "string", list(question.options)


def describe(questions: dict[str, Question], stated: bool) -> str:
    lines = ["Judge the user's text. Reply with one JSON object and nothing else. Its keys:"]
    for name, question in questions.items():
        lines += ["", f"{plain_text([name])[1:-1]}: {plain_text(question.instructions or '')}", "One of:"]
        for value, meaning in zip(_values(question)[1], question.descriptions, strict=True):
            lines.append(
                f"- {plain_text([value])[1:-1]}"
                + (f": {plain_text(meaning)}" if meaning and meaning != str(value) else "")
            )
    if stated:
        lines += ["", f'"{CONFIDENCE}": the probability, from 0 to 1, that your answer is right.']
    return "\n".join(lines)


def schema_of(questions: dict[str, Question], stated: bool) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    for name, question in questions.items():
        kind, values = _values(question)
        properties[name] = {"type": kind} if kind == "boolean" else {"type": kind, "enum": values}
    if stated:
        properties[CONFIDENCE] = {"type": "number"}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
