"""OpenAI Decisions: System One's ideas, with lists in place of maps."""

from typing import Any

from jevtime.dialects.answers import Invalid
from jevtime.dialects.bodies import refuse_error
from jevtime.dialects.dialect import Dialect
from jevtime.dialects.metadata import read_metadata
from jevtime.dialects.preset import Preset
from jevtime.dialects.template import STATE, BodyTemplate, MarkedText, Text, plain_text, with_extras
from jevtime.model.arms import ServerArm
from jevtime.model.question import Question
from jevtime.model.records import Reading


def _asked(name: str, question: Question) -> dict[str, Any]:
    asked: dict[str, Any] = {"type": question.type, "name": name}
    asked["instructions"] = plain_text(question.instructions or name)
    meanings = dict(zip(question.options, question.descriptions, strict=True))
    if question.type == "noul":
        asked["type"] = "predicate"
        for option, meaning in meanings.items():
            if meaning:
                asked["instructions"] += f"\n{option}: {plain_text(meaning)}"
    elif question.type == "choice":
        asked["choices"] = [
            {"value": option, **({"description": plain_text(meaning)} if meaning else {})}
            for option, meaning in meanings.items()
        ]
    else:
        asked["levels"] = [{"label": plain_text(meaning)} for meaning in meanings.values()]
    return asked


class Decisions(Dialect):
    route = "/decisions"
    presets = {
        "openai-decisions": Preset(
            url="https://api.openai.com/v1/decisions", key_env="OPENAI_API_KEY", model="gpt-6-luna"
        ),
    }

    def __init__(self, arm: ServerArm, questions: dict[str, Question]) -> None:
        super().__init__(arm, questions)
        body = {
            "model": arm.model,
            "input": MarkedText(Text(STATE)),
            "questions": [_asked(name, question) for name, question in questions.items()],
        }
        self.template = BodyTemplate(with_extras(body, arm.body))

    def read_document(self, document: Any, reading: Reading) -> None:
        read_metadata(document, reading)
        refuse_error(document)
        # Answers come in the order of the questions, and their names may be null.
        named = {item.get("name") or name: item for name, item in zip(self.rules, document["answers"], strict=False)}
        answers = []
        for name, rules in self.rules.items():
            listed = named[name].get("probabilities")
            given = None if listed is None else {entry["value"]: entry["probability"] for entry in listed}
            if given is not None and len(given) != len(listed):
                raise Invalid("probabilities")
            answers.append(rules.typed(named[name], "predicate", "probability", given))
        reading.answers = tuple(answers)
