"""A simulated judge. It waits for real, but its latency, faults and verdicts are drawn at random.

It knows the labels of the built-in cases. On other states its verdicts are steady but mean nothing.
"""

import asyncio
import heapq
import math
import random
import re
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any

import orjson
from aiohttp import web

from jevtime.judges.serving import Handler, Rejected, json_response, questions_of, system_one_answer
from jevtime.model.errors import InputError, hint
from jevtime.model.marker import unmarked
from jevtime.model.records import SIMULATED
from jevtime.model.units import NUMBER, parse_seconds
from jevtime.scenario.builtin import builtin_rows

FAULTS = ("truncated", "malformed", "refusal", "unknown_label", "empty", "error_body", "disconnect", "hang")
Draw = Callable[[random.Random], float]
_HANG_S = 3600
_SPOILT: dict[str, dict[str, Any]] = {
    "refusal": {"type": "refusal"},
    "unknown_label": {"choice": "?", "noul": 2, "score": -1},
}


def parse_latency(text: str) -> Draw:
    kind, *parts = re.split(r"[:,]", text.lower())
    if not parts:
        fixed = parse_seconds(kind)
        return lambda _: fixed
    first = parse_seconds(parts[0])
    if kind in ("exp", "exponential") and len(parts) == 1:
        return lambda rng: first * rng.expovariate(1)
    if kind == "uniform" and len(parts) == 2:
        last = parse_seconds(parts[1])
        return lambda rng: rng.uniform(first, last)
    if kind == "lognormal" and len(parts) == 2 and re.fullmatch(NUMBER, parts[1]) and float(parts[1]) <= 10:
        return lambda rng: first * math.exp(rng.gauss(0, float(parts[1])))
    raise InputError(f"--latency {text!r}: write 100ms, exp:MEAN, uniform:LOW:HIGH or lognormal:MEDIAN:SIGMA")


def parse_faults(texts: list[str]) -> dict[str, float]:
    faults = {}
    for text in texts:
        if not (match := re.fullmatch(rf"(\w+)(?:=({NUMBER})(%?))?", text)):
            raise InputError(f"--fault {text!r}: write it as in truncated=0.1 or http_429=5%")
        if match[1] not in FAULTS and not re.fullmatch(r"http_[345]\d\d", match[1]):
            raise InputError(f"--fault: unknown fault {match[1]!r}; {hint(match[1], (*FAULTS, 'http_429'))}")
        faults[match[1]] = float(match[2] or 1) / (100 if match[3] else 1)
    if sum(faults.values()) > 1 + 1e-9:
        raise InputError("--fault: the shares add up to more than 1")
    return faults


class Simulator:
    def __init__(
        self, name: str, latency: Draw, capacity: int | None, faults: dict[str, float], accuracy: float, seed: int
    ) -> None:
        self.model = SIMULATED + name
        self.routes: dict[str, Handler] = {"/v1/systemone": self._system_one, "/v1/chat/completions": self._chat}
        self._latency, self._accuracy, self._random = latency, accuracy, random.Random(seed)
        self._faults = {**faults, "": max(0, 1 - sum(faults.values()))}
        self._free_at = [0.0] * (capacity or 0)
        self._gold = {row["state"]: row["label"] for row in builtin_rows()}

    def _admit(self) -> tuple[str, float, float]:
        """The request's fault, and when its service begins and ends. The queue runs on exact times, not on timers."""
        [fault] = self._random.choices(list(self._faults), list(self._faults.values()))
        now = perf_counter()
        if fault.startswith("http_") or fault == "hang":
            return fault, now, now + _HANG_S * (fault == "hang")
        begin = max(now, self._free_at[0]) if self._free_at else now
        end = begin + self._latency(self._random) * (2 if fault == "truncated" else 1)  # running to the cap is slow
        if self._free_at:
            heapq.heapreplace(self._free_at, end)
        return fault, begin, end

    def _probabilities(self, state: Any, question: str, options: tuple[Any, ...]) -> tuple[float, ...]:
        """Calibrated: the top option is the true one as often as its probability says."""
        text = str(unmarked(state))
        count, truth = len(options), self._gold.get(text)
        true = options.index(truth) if truth in options else random.Random(question + text).randrange(count)
        if count == 1:
            return (1.0,)
        rng, floor = random.Random(self.model + question + text), 1 / count + 0.02
        doubt = min(1 - self._accuracy, 0.99 * (1 - floor)) / (1 - floor)
        top = 1 - (1 - floor) * rng.random() ** (1 / doubt - 1) if doubt else 1.0
        said = true if rng.random() < top else (true + rng.randrange(1, count)) % count
        return tuple(top if index == said else (1 - top) / (count - 1) for index in range(count))

    async def _system_one(self, request: web.BaseRequest, body: dict[str, Any]) -> web.StreamResponse:
        questions, (fault, _, end) = questions_of(body), self._admit()
        answers = {}
        for name, question in questions.items():
            answers[name] = system_one_answer(question, self._probabilities(body["state"], name, question.options))
            answers[name] |= _SPOILT.get(fault, {})
        usage = {"input_tokens": 270 + (request.content_length or 0) // 4, "output_tokens": 22 * len(answers)}
        await _sleep_until(end)
        document = {"model": self.model, "answers": answers, "usage": usage}
        return _response(request, "malformed" if fault == "truncated" else fault, document)

    async def _chat(self, request: web.BaseRequest, body: dict[str, Any]) -> web.StreamResponse:
        try:
            text = self._chat_verdict(body)
            cap = int(body.get("max_tokens") or body.get("max_completion_tokens") or 1024)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise Rejected(
                422, "the simulator needs messages, and a json_schema of enums, booleans and numbers"
            ) from None
        fault, begin, end = self._admit()
        text = {"truncated": text[: len(text) // 2], "unknown_label": re.sub(r":[^,}]+", ':"?"', text)}.get(fault, text)
        stop = {"truncated": "length", "refusal": "content_filter"}.get(fault, "stop")
        written = cap if fault == "truncated" else len(text) // 3
        usage = {"prompt_tokens": (request.content_length or 0) // 4, "completion_tokens": written}
        if body.get("stream") and fault in ("", "truncated", "refusal", "unknown_label"):
            return await self._stream(request, text, stop, usage, begin, end)
        await _sleep_until(end)
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": stop}
        document = {"object": "chat.completion", "model": self.model, "choices": [choice], "usage": usage}
        return _response(request, fault, document)

    def _chat_verdict(self, body: dict[str, Any]) -> str:
        state, verdict, top = body["messages"][-1]["content"], dict[str, Any](), 1.0
        for name, field in body["response_format"]["json_schema"]["schema"]["properties"].items():
            if options := tuple(field.get("enum") or ((False, True) if field["type"] == "boolean" else ())):
                shares = self._probabilities(state, name, options)
                verdict[name], top = options[shares.index(max(shares))], max(shares)
            else:
                verdict[name] = round(top, 2) if field["type"] == "number" else "simulated"
        return orjson.dumps(verdict).decode()

    async def _stream(
        self, request: web.BaseRequest, text: str, stop: str, usage: dict[str, int], begin: float, end: float
    ) -> web.StreamResponse:
        """The tokens are spread over the second half of the service time."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})

        async def emit(choices: list[dict[str, Any]], **more: Any) -> None:
            await response.write(b"data: %b\n\n" % orjson.dumps({"model": self.model, "choices": choices, **more}))

        with suppress(ConnectionError):
            await response.prepare(request)
            await emit([{"index": 0, "delta": {"role": "assistant"}}])
            for start in range(0, len(text), 4):
                await _sleep_until(begin + (end - begin) * (1 + start / len(text)) / 2)
                await emit([{"index": 0, "delta": {"content": text[start : start + 4]}}])
            await _sleep_until(end)
            await emit([{"index": 0, "delta": {}, "finish_reason": stop}])
            await emit([], usage=usage)
            await response.write_eof(b"data: [DONE]\n\n")
        return response


async def _sleep_until(moment: float) -> None:
    if (wait := moment - perf_counter()) > 0:
        await asyncio.sleep(wait)


def _response(request: web.BaseRequest, fault: str, document: dict[str, Any]) -> web.Response:
    error = {"error": {"message": f"simulated {fault}"}}
    if fault.startswith("http_"):
        return json_response(error, int(fault[5:]), **{"Retry-After": "1"})
    if fault == "disconnect" and request.transport:
        request.transport.abort()
    bodies = {"malformed": b'{"answers": {', "empty": b"", "error_body": orjson.dumps(error), "disconnect": b""}
    return web.Response(body=bodies.get(fault, orjson.dumps(document)), content_type="application/json")
