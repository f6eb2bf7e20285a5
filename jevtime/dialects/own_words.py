"""What a generative judge said, taken from a stored reply by the code that read it during the run."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from jevtime.dialects import dialect_of
from jevtime.dialects.answers import Invalid
from jevtime.dialects.bodies import WRONG_SHAPE, parse_json
from jevtime.dialects.dialect import Dialect
from jevtime.dialects.events import END_OF_BODY, EventParser
from jevtime.dialects.generation import Generation
from jevtime.dialects.generative import Generative
from jevtime.model.errors import InputError
from jevtime.model.records import Attempt, Reading
from jevtime.model.scenario import Scenario


class OwnWords(Struct, frozen=True):
    answer: str = ""
    aside: str = ""  # reasoning, or a refusal
    stop: str = ""  # the server's reason for ending


def said_in(scenario: Scenario, record: Attempt) -> OwnWords:
    judge = scenario.servers.get(record.judge or record.arm)
    if judge and record.reply:
        with suppress(InputError):  # settings that an earlier version took, or that masking has changed
            return own_words(dialect_of(judge, scenario.questions), record.reply)
    return OwnWords()


def own_words(dialect: Dialect, reply: str) -> OwnWords:
    """A stream that broke off gives what had come. Empty where there is no envelope to take the words from."""
    if not isinstance(dialect, Generative):
        return OwnWords()
    body = reply.encode(errors="replace")
    documents = EventParser().feed(body + END_OF_BODY) or [body]
    generation = Generation()
    for document in documents:
        with suppress(Invalid, *WRONG_SHAPE):
            dialect.take(parse_json(document), generation, Reading("compliant"))
    return words_of(generation)


def words_of(generation: Generation) -> OwnWords:
    return OwnWords(
        answer=generation.final_text or _text_in([generation.text, generation.arguments]),
        aside=_text_in(generation.asides),
        stop=_text_in(generation.stop),
    )


def _text_in(value: Any) -> str:
    """Servers give text as a string, or as a list of parts that each have a `text`."""
    if isinstance(value, list):
        return "".join(map(_text_in, value))
    if isinstance(value, dict):
        return _text_in(value.get("text"))
    return value if isinstance(value, str) else ""
