"""The prompt and JSON schema that ask a generative model the questions."""

from collections.abc import Iterable
from typing import Any

import orjson

from jevtime.dialects.template import plain_text
from jevtime.model.errors import InputError
from jevtime.model.question import Question

CONFIDENCE = "confidence"


def _values(question: Question) -> tuple[str, list[Any]]:
    """The JSON type of an answer, and each option in that type."""
    if question.type == "noul":
        return "boolean", [False, True]
    if question.type == "score":
        return "integer", list(map(int, question.names))
    return "string", list(question.options)


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()


def describe(questions: dict[str, Question], stated: bool) -> str:
    lines = ["Judge the user's text. Reply with one JSON object and nothing else. Its keys:"]
    for name, question in questions.items():
        lines += ["", f"{_json(name)}: {plain_text(question.instructions or '')}", "One of:"]
        _, values = _values(question)
        for value, meaning in zip(values, question.descriptions, strict=True):
            if meaning and meaning != str(value):
                lines.append(f"- {_json(value)}: {plain_text(meaning)}")
            else:
                lines.append(f"- {_json(value)}")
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


def check_schema(schema: dict[str, Any], keys: Iterable[str]) -> None:
    """A reply that kept to a schema without these keys would be paid for, and hold no verdict."""
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:  # its properties may be anywhere
        return
    properties = schema.get("properties")
    names = list(properties) if isinstance(properties, dict) else []
    for key in keys:
        if key not in names:
            raise InputError(
                f"schema has no property {key!r}, where the answer is read; it has: {', '.join(names) or 'none'}. "
                "Give the question and the property one name"
            )
