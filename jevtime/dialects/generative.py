"""What chat, Responses and Messages share: a prompt goes in, and text that holds the verdict comes out."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from jevtime.dialects.answers import AnswerRules, Invalid, share
from jevtime.dialects.dialect import WRONG_SHAPE, Chunks, Dialect, parse_json
from jevtime.dialects.events import parse_events
from jevtime.dialects.logprobs import label_probabilities
from jevtime.dialects.prompt import CONFIDENCE, check_schema, describe, schema_of
from jevtime.dialects.template import STATE, BodyTemplate, MarkedText, Text, strings_in, with_extras
from jevtime.dialects.verdict_json import after_thinking, value_offset, verdict_object
from jevtime.dialects.verdict_pattern import VerdictPattern
from jevtime.model.arms import GenerativeArm, ServerArm
from jevtime.model.endpoint import Endpoint
from jevtime.model.errors import InputError, hint
from jevtime.model.question import Answer, Question, from_probabilities
from jevtime.model.records import Reading
from jevtime.model.vocabulary import Reason

_SHORT_REPLY = 200
_CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict")
_COPIES_FIELDS = ("n", "best_of")


class Generation(Struct):
    """A reply as it builds up, from one document or from a stream."""

    text: list[str] = []
    arguments: list[str] = []  # of tool calls. Where there are any, they hold the verdict
    asides: list[Any] = []  # the text of reasoning or of a refusal, unchecked, since it is only ever shown
    tokens: list[Any] = []  # with their logprobs
    stop: str | None = None
    reasoned: bool = False
    refused: bool = False
    in_aside: bool = False  # the block that is being streamed is no part of the answer
    final_text: str | None = None  # where the whole answer comes at the end, whatever was streamed
    usage: dict[str, Any] | None = None  # where a stream gives it in parts


class Generative(Dialect):
    arm_type = GenerativeArm
    arm: GenerativeArm
    always_marked = True
    stops: ClassVar[dict[str, Reason]]  # each known stop reason, and why it is invalid; "" where it is not
    tool_stops: ClassVar[tuple[str, ...]] = ()  # natural only where a tool was called
    prompt_fields: ClassVar[tuple[str, ...]]  # of the request, in the order in which the model reads them
    gives_logprobs: ClassVar[bool] = False

    def __init__(self, arm: GenerativeArm, questions: dict[str, Question]) -> None:
        super().__init__(arm, questions)
        self.rules = _rules_of(arm, questions)
        stated = arm.probabilities == "stated"
        self._pattern = VerdictPattern(arm.pattern, self.rules) if arm.pattern else None
        self._check_reply_keys(stated)
        self._remembered = lru_cache(maxsize=256)(self._answers)  # under a schema, a judge says the same few things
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

    def _check_reply_keys(self, stated: bool) -> None:
        if stated and CONFIDENCE in self.rules:
            raise InputError(f"a stated confidence needs the key {CONFIDENCE!r}; give that question another name")
        if self._pattern and stated and CONFIDENCE not in self._pattern.names:
            raise InputError(f"a stated confidence needs a group (?P<{CONFIDENCE}>...) in pattern")
        if self.arm.schema and not self._pattern:
            check_schema(self.arm.schema, [*self.rules, CONFIDENCE] if stated else self.rules)

    def _mark_first_text(self, body: dict[str, Any]) -> None:
        """After the arm's `body` is laid over, since that may bring a system text of its own."""
        prompt = {field: body[field] for field in self.prompt_fields if field in body}
        for holder, key in strings_in(prompt):
            if holder is prompt or key in ("content", "text"):
                holder[key] = MarkedText(holder[key])
                break
        body |= prompt

    def read_chunks(self, headers: Mapping[str, str], chunks: Chunks, reading: Reading) -> None:
        if not chunks or chunks[0][2].startswith(b"{") or not any(parse_events(chunks)):  # some servers ignore `stream`
            super().read_chunks(headers, chunks, reading)
        else:
            self._read_stream(chunks, reading)

    def read_document(self, document: Any, reading: Reading) -> None:
        generation = Generation()
        self.take(document, generation, reading)
        self._conclude(generation, reading)

    def _read_stream(self, chunks: Chunks, reading: Reading) -> None:
        """It goes on after a bad event, since the usage comes last."""
        generation = Generation()
        problems: list[Exception] = []
        text_stamps: list[int] = []  # one for each piece of text
        call_stamp: int | None = None
        for stamp, slack, data in parse_events(chunks):
            if data.strip() in (b"[DONE]", b""):
                continue
            try:
                self.take(parse_json(data), generation, reading)
            except (Invalid, *WRONG_SHAPE) as problem:
                problems = problems or [problem]
            new_text = generation.text[len(text_stamps) :]
            text_stamps += [stamp for _ in new_text]
            if call_stamp is None and generation.arguments:
                call_stamp = stamp
            if reading.first_token_ns is None and (generation.reasoned or generation.arguments or any(new_text)):
                reading.first_token_ns, reading.token_slack_ns = stamp, slack
        if problems:
            raise problems[0]
        reading.first_answer_ns = _answer_stamp(generation.text, text_stamps) if call_stamp is None else call_stamp
        self._conclude(generation, reading)

    def _conclude(self, generation: Generation, reading: Reading) -> None:
        if generation.refused:
            raise Invalid("refusal")
        stop = (generation.stop or "").lower()
        called_tool = generation.arguments and stop in self.tool_stops
        if not called_tool and (reason := self.stops.get(stop, "incomplete")):
            raise Invalid(reason)
        text = generation.final_text
        if text is None:
            text = "".join(generation.arguments or generation.text)
        short = len(text) <= _SHORT_REPLY and not generation.tokens
        reading.answers = self._remembered(text) if short else self._answers(text, generation.tokens)

    def _answers(self, reply: str, tokens: Sequence[Any] = ()) -> tuple[Answer, ...]:
        if not (text := after_thinking(reply).strip()):
            raise Invalid("empty")
        offsets: dict[str, int | None] = {}
        if self._pattern:
            matched = self._pattern.find(text)
            values: dict[str, Any] = {name: each.text for name, each in matched.items()}
            offsets |= {name: each.offset for name, each in matched.items()}
        else:
            verdict = verdict_object(text, self.rules)
            values = verdict.fields
            if tokens:
                offsets = {name: value_offset(text, verdict, name) for name in self.rules}
        confidence = None
        if self.arm.probabilities == "stated":
            stated = values[CONFIDENCE]
            confidence = share(float(stated) if isinstance(stated, str) else stated)
        answers = []
        for name, rules in self.rules.items():
            label, shares = rules.label(values[name]), None
            if tokens and (offset := offsets[name]) is not None:
                with suppress(*WRONG_SHAPE):  # odd logprobs leave the verdict usable
                    shares = label_probabilities(tokens, text, offset, label, rules)
            answers.append(_answer(label, shares, confidence, rules))
        return tuple(answers)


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


def _answer_stamp(pieces: list[str], stamps: list[int]) -> int | None:
    """When the first text after any thinking came."""
    text = "".join(pieces)
    before_answer = len(text) - len(after_thinking(text).lstrip())
    for piece, stamp in zip(pieces, stamps, strict=True):
        before_answer -= len(piece)
        if before_answer < 0:
            return stamp
    return None


def _answer(label: str, shares: tuple[float, ...] | None, confidence: float | None, rules: AnswerRules) -> Answer:
    if shares is None:
        return Answer(label, confidence=confidence, score=float(label) if rules.type == "score" else None)
    own_share = shares[rules.options.index(label)]
    return Answer(
        label,
        probabilities=shares,
        confidence=confidence,
        score=from_probabilities(rules.question, shares).score,
        label_probability=own_share if own_share < max(shares) else None,
    )
