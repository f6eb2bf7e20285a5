"""What chat, Responses and Messages share: a prompt goes in, and text that holds the verdict comes out."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, ClassVar

from msgspec.structs import replace

from jevtime.dialects.answers import AnswerRules, Invalid
from jevtime.dialects.bodies import Chunks
from jevtime.dialects.dialect import Dialect
from jevtime.dialects.events import END_OF_BODY
from jevtime.dialects.generation import Generation
from jevtime.dialects.prompt import describe, schema_of
from jevtime.dialects.stream import Stream
from jevtime.dialects.template import PLACEHOLDER, STATE, BodyTemplate, MarkedText, Text, strings_in, with_extras
from jevtime.dialects.verdicts import VerdictReader, answer_offset
from jevtime.model.arms import GenerativeArm, ServerArm
from jevtime.model.endpoint import Endpoint
from jevtime.model.errors import InputError, hint
from jevtime.model.question import Question
from jevtime.model.records import Reading
from jevtime.model.vocabulary import Reason

_CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict")
_COPIES_FIELDS = ("n", "best_of")


class Generative(Dialect):
    arm_type = GenerativeArm
    arm: GenerativeArm
    stops: ClassVar[dict[str, Reason]]  # each known stop reason, and why it is invalid; "" where it is not
    tool_stops: ClassVar[tuple[str, ...]] = ()  # natural only where a tool was called
    prompt_fields: ClassVar[tuple[str, ...]]  # of the request, in the order in which the model reads them
    gives_logprobs: ClassVar[bool] = False

    def __init__(self, arm: GenerativeArm, questions: dict[str, Question]) -> None:
        super().__init__(arm, questions)
        self.rules = _rules_of(arm, questions)
        stated = arm.probabilities == "stated"
        self._verdicts = VerdictReader(arm, self.rules)
        self.output = arm.output or ("text" if arm.pattern else self.usual_output())
        self.schema = arm.schema or schema_of(questions, stated)
        if arm.system is not None:
            system: str = Text(arm.system)
        else:
            system = "" if arm.pattern else describe(questions, stated)
        cap_field = arm.max_tokens_field or self.usual_cap_field()
        own_fields = {
            "model": arm.model,
            **self.body(system or None, Text(arm.prompt or STATE)),
            cap_field: arm.max_tokens,
            "stream": arm.stream or None,
        }
        body = with_extras(own_fields, deepcopy(arm.body))
        self.streams = bool(body.get("stream"))
        self._most_readings = 1
        self._cap_output(_most_output_tokens(body, cap_field), "give the token cap and n in body as numbers above 0")
        self._mark_first_text(body)
        self.template = BodyTemplate(body)

    @classmethod
    def endpoint(cls, arm: ServerArm) -> Endpoint:
        """A server's generative routes lead to one model, and so to one cache."""
        endpoint = super().endpoint(arm)
        return replace(endpoint, path=endpoint.path.removesuffix(cls.route))

    @classmethod
    def problems(cls, arm: GenerativeArm) -> Iterator[str]:
        if arm.pattern and not (arm.prompt or arm.system):
            yield "pattern needs a prompt or system text that asks for it"
        if arm.probabilities == "logprobs" and not cls.gives_logprobs:
            yield f'logprobs are not read in the dialect {arm.dialect!r}; set probabilities to "stated"'

    @classmethod
    def why_no_confidence(cls, arm: GenerativeArm) -> str | None:
        if arm.probabilities:
            return None
        return "set its probabilities to " + ('"logprobs" or "stated"' if cls.gives_logprobs else '"stated"')

    def usual_output(self) -> str:
        return "json_schema"

    def usual_cap_field(self) -> str:
        return "max_tokens"

    @abstractmethod
    def body(self, system: str | None, user: str) -> dict[str, Any]:
        """All but the model, the token cap and `stream`."""

    @abstractmethod
    def take(self, document: Any, generation: Generation, reading: Reading) -> None:
        """Add a whole reply, or one event of a stream. Usage comes first, since an invalid reply costs money too."""

    def _mark_first_text(self, body: dict[str, Any]) -> None:
        """After the arm's `body` is laid over, since that may bring a system text of its own."""
        prompt = {field: body[field] for field in self.prompt_fields if field in body}
        for holder, key in strings_in(prompt):
            if holder is prompt or key in ("content", "text"):
                self.marker_alters_case = isinstance(holder[key], Text) and bool(PLACEHOLDER.search(holder[key]))
                holder[key] = MarkedText(holder[key])
                break
        body |= prompt

    def new_stream(self) -> Stream:
        return Stream(self.take)

    def read_chunks(self, headers: Mapping[str, str], chunks: Chunks, reading: Reading, stream: Stream | None) -> None:
        """A server may ignore `stream`, or stream unasked."""
        if chunks and not chunks[0][2].startswith(b"{"):
            if stream is None:
                stream = self.new_stream()
                for chunk in chunks:
                    stream.hear(*chunk)
            last_stamp_ns, last_slack_ns, _ = chunks[-1]
            stream.hear(last_stamp_ns, last_slack_ns, END_OF_BODY)
            if stream.has_events:
                self._read_stream(stream, reading)
                return
        super().read_chunks(headers, chunks, reading, None)

    def read_document(self, document: Any, reading: Reading) -> None:
        generation = Generation()
        self.take(document, generation, reading)
        self._conclude(generation, reading)

    def _read_stream(self, stream: Stream, reading: Reading) -> None:
        stream.pass_metadata_to(reading)
        reading.first_token_ns, reading.token_slack_ns = stream.first_token()
        if stream.problem:
            raise stream.problem
        streamed = "".join(stream.generation.pieces)
        if (answer_begins := answer_offset(streamed)) < len(streamed):
            reading.first_answer_ns, reading.answer_slack_ns = stream.arrival(answer_begins)
        reading.token_gap_ns = stream.token_gap_ns()
        self._conclude(stream.generation, reading)
        if stream.has_token:
            was_streamed = stream.generation.final_text in (None, streamed)
            verdict_ends = self._verdicts.end_offset(streamed) if was_streamed else len(streamed)
            reading.verdict_ns, reading.verdict_slack_ns = stream.arrival(verdict_ends)

    def _conclude(self, generation: Generation, reading: Reading) -> None:
        if generation.refused:
            raise Invalid("refusal")
        stop = (generation.stop or "").lower().partition(":")[0]  # Gemini adds the cause after a colon
        called_tool = generation.arguments and stop in self.tool_stops
        if not called_tool and (reason := self.stops.get(stop, "incomplete")):
            raise Invalid(reason)
        text = generation.final_text
        if text is None:
            text = "".join(generation.pieces)
        reading.answers = self._verdicts.answers(text, generation.tokens)


def _rules_of(arm: GenerativeArm, questions: dict[str, Question]) -> dict[str, AnswerRules]:
    rules = {name: AnswerRules(question, question.by_name) for name, question in questions.items()}
    for target in arm.label_map.values():
        if all(each.labels.find(target) is None for each in rules.values()):
            options = [name for question in questions.values() for name in question.names]
            raise InputError(f"label_map leads to {target!r}, which is not an option; {hint(str(target), options)}")
    for each in rules.values():
        each.labels.rename(arm.label_map)
    return rules


def _most_output_tokens(body: dict[str, Any], cap_field: str) -> int | None:
    """Of several caps the server may read any. None where one is no limit, as -1 is to llama.cpp."""
    caps = [body[field] for field in (cap_field, *_CAP_FIELDS) if field in body]
    copies = [body[field] for field in _COPIES_FIELDS if field in body]
    if not all(type(number) is int and number > 0 for number in caps + copies):
        return None
    return int(max(caps) * max(copies, default=1))
