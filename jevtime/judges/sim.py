"""A simulated judge's two routes. It waits for real, but its latency, faults and verdicts are drawn at random."""

from contextlib import suppress
from random import Random
from time import perf_counter
from typing import Any

import orjson
from aiohttp import web

from jevtime.judges.alarm import Alarm
from jevtime.judges.faults import CONTENT_FAULTS, NO_FAULT, draw_fault, respond, spoil_answer, spoil_text
from jevtime.judges.serving import Handler, Rejected, questions_of, system_one_answer
from jevtime.judges.timing import Service, Timing, Tokens
from jevtime.judges.verdicts import Verdicts

_HANG_S = 3600
_TRUNCATED_STRETCH = 2  # running to the cap is slow
_CHARACTERS_PER_TOKEN = 4
_SYSTEM_ONE_OVERHEAD_TOKENS = 270
_TOKENS_PER_ANSWER = 22
_DEFAULT_TOKEN_CAP = 1024


class Simulator:
    def __init__(
        self,
        verdicts: Verdicts,
        timing: Timing,
        faults: dict[str, float],
        reports_cache: bool,
        seed: int,
        most_reasoning_tokens: int = 0,
    ) -> None:
        self.model = verdicts.model
        self.routes: dict[str, Handler] = {"/v1/systemone": self._system_one, "/v1/chat/completions": self._chat}
        self._verdicts = verdicts
        self._timing = timing
        self._faults = faults
        self._reports_cache = reports_cache
        self._fault_rng = Random(seed)
        self._most_reasoning_tokens = most_reasoning_tokens
        self._reasoning_rng = Random(f"reasoning {seed}")
        self._alarm = Alarm()

    def _reasoning_tokens(self) -> int:
        return self._reasoning_rng.randint(0, self._most_reasoning_tokens)

    def _admit(self, prompt: str, fault: str, tokens: Tokens) -> tuple[str, Service]:
        """The fault, which a rate limit may replace, and the service. The queue runs on exact times, not on timers."""
        now_s = perf_counter()
        if fault == "hang":
            return fault, Service(begin_s=now_s, end_s=now_s + _HANG_S)
        if fault.startswith("http_"):
            return fault, Service(begin_s=now_s, end_s=now_s)
        stretch = _TRUNCATED_STRETCH if fault == "truncated" else 1
        service = self._timing.serve(now_s, prompt, stretch=stretch, tokens=tokens)
        return ("http_429" if service.refused else fault), service

    async def _system_one(self, request: web.BaseRequest, body: dict[str, Any]) -> web.StreamResponse:
        questions = questions_of(body)
        prompt = _as_text(body["state"]) + _as_text(body["questions"])
        tokens = Tokens(
            input=_SYSTEM_ONE_OVERHEAD_TOKENS + _request_tokens(request),
            output=_TOKENS_PER_ANSWER * len(questions) + self._reasoning_tokens(),
        )
        fault, service = self._admit(prompt, draw_fault(self._faults, self._fault_rng), tokens)
        answers = {}
        for name, question in questions.items():
            probabilities = self._verdicts.probabilities(body["state"], name, question.options)
            answers[name] = spoil_answer(system_one_answer(question, probabilities), fault)
        usage = {"input_tokens": tokens.input, "output_tokens": tokens.output}
        document: dict[str, Any] = {"model": self.model, "answers": answers, "usage": usage}
        if self._reports_cache:  # as Ollama does
            document["prompt_eval_cached_count"] = tokens.input * service.cached_characters // len(prompt)
        await self._alarm.sleep_until(service.end_s)
        return respond(request, document, "malformed" if fault == "truncated" else fault)

    async def _chat(self, request: web.BaseRequest, body: dict[str, Any]) -> web.StreamResponse:
        try:
            prompt = _chat_prompt(body["messages"])
            schema = body["response_format"]["json_schema"]["schema"]
            verdict = self._verdicts.as_json(body["messages"][-1]["content"], schema)
            token_cap = int(body.get("max_tokens") or body.get("max_completion_tokens") or _DEFAULT_TOKEN_CAP)
        except (LookupError, TypeError, AttributeError, ValueError):
            needs = "the simulator needs messages, and a json_schema of enums, booleans and numbers"
            raise Rejected(422, needs) from None
        fault = draw_fault(self._faults, self._fault_rng)
        text, finish_reason = spoil_text(verdict, fault)
        input_tokens = _request_tokens(request)
        output_tokens = token_cap if fault == "truncated" else len(text) // 3 + self._reasoning_tokens()
        fault, service = self._admit(prompt, fault, Tokens(input=input_tokens, output=output_tokens))
        usage: dict[str, Any] = {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        }
        if self._reports_cache:
            usage["prompt_tokens_details"] = {"cached_tokens": input_tokens * service.cached_characters // len(prompt)}
        if body.get("stream") and fault in (NO_FAULT, *CONTENT_FAULTS):
            return await self._stream(request, text, finish_reason, usage, service)
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
        document = {"object": "chat.completion", "model": self.model, "choices": [choice], "usage": usage}
        await self._alarm.sleep_until(service.end_s)
        return respond(request, document, fault)

    async def _stream(
        self, request: web.BaseRequest, text: str, finish_reason: str, usage: dict[str, Any], service: Service
    ) -> web.StreamResponse:
        """The tokens are spread over the second half of the service time."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        half_s = (service.end_s - service.begin_s) / 2

        async def emit(**chunk: Any) -> None:
            await response.write(b"data: %b\n\n" % orjson.dumps({"model": self.model, **chunk}))

        with suppress(ConnectionError):
            await response.prepare(request)
            await emit(choices=[{"index": 0, "delta": {"role": "assistant"}}])
            for start in range(0, len(text), _CHARACTERS_PER_TOKEN):
                await self._alarm.sleep_until(service.begin_s + half_s * (1 + start / len(text)))
                await emit(choices=[{"index": 0, "delta": {"content": text[start : start + _CHARACTERS_PER_TOKEN]}}])
            await self._alarm.sleep_until(service.end_s)
            await emit(choices=[{"index": 0, "delta": {}, "finish_reason": finish_reason}])
            await emit(choices=[], usage=usage)
            await response.write_eof(b"data: [DONE]\n\n")
        return response


def _chat_prompt(messages: list[dict[str, Any]]) -> str:
    """The text in the order that a model reads it: system text first."""
    in_order = sorted(messages, key=lambda message: message.get("role") not in ("system", "developer"))
    return "".join(_as_text(message.get("content")) + "\n" for message in in_order)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _request_tokens(request: web.BaseRequest) -> int:
    return (request.content_length or 0) // _CHARACTERS_PER_TOKEN
