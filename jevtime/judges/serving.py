"""What the served judges share: the server, and the System One shapes."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

import msgspec
import orjson
from aiohttp import web

from jevtime.model.errors import InputError
from jevtime.model.question import Question, from_probabilities

Handler = Callable[[web.BaseRequest, dict[str, Any]], Awaitable[web.StreamResponse]]
_MAX_REQUEST_BYTES = 32 * 2**20


class Rejected(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def json_response(document: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=orjson.dumps(document), status=status, content_type="application/json", headers=headers)


def questions_of(body: dict[str, Any]) -> dict[str, Question]:
    try:
        questions = msgspec.convert(body.get("questions"), dict[str, Question])
    except msgspec.ValidationError as error:
        raise Rejected(422, f"questions: {error}") from None
    if not isinstance(body.get("state"), str | dict | list) or not questions:
        raise Rejected(422, "a request needs a state and at least one question")
    if not all(question.options for question in questions.values()):
        raise Rejected(422, "a choice or score question needs criteria")
    return questions


def system_one_answer(question: Question, probabilities: tuple[float, ...]) -> dict[str, Any]:
    shares = tuple(round(share, 4) for share in probabilities)
    if question.type == "noul":
        return {"type": "noul", "noul": shares[1]}
    answer = from_probabilities(question, shares)
    common = {"type": question.type, "probabilities": dict(zip(question.options, shares, strict=True))}
    if question.type == "choice":
        return common | {"choice": answer.label, "confidence": _choice_confidence(shares)}
    return common | {
        "score": min(len(shares) - 1, round(answer.score or 0, 4)),
        "confidence": _score_confidence(shares, chosen_level=int(answer.label)),
        "legend": dict(zip(question.options, question.descriptions, strict=True)),
    }


def _choice_confidence(shares: tuple[float, ...]) -> float:
    """0 for equal shares, and 1 for certainty."""
    count = len(shares)
    if count == 1:
        return 1
    return round(max(0, (max(shares) * count - 1) / (count - 1)), 4)


def _score_confidence(shares: tuple[float, ...], chosen_level: int) -> float:
    """0 where the shares lie as far from the chosen level as equal shares do from the middle one."""
    count = len(shares)
    if count == 1:
        return 1
    distance = sum(share * abs(level - chosen_level) for level, share in enumerate(shares))
    even_distance = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
    return round(max(0, 1 - distance / even_distance), 4)


def serve(
    routes: dict[str, Handler],
    model: str,
    host: str,
    port: int,
    announce: Callable[[str], None],
    key: str | None = None,
) -> None:
    """Until interrupted or terminated. `announce` gets the base URL once the server listens."""
    listening = _listen(partial(_handle, routes=routes, model=model, key=key), host, port, announce)
    try:
        import uvloop
    except ImportError:  # Windows
        asyncio.run(listening)
    else:
        uvloop.run(listening)


async def _listen(
    handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
    host: str,
    port: int,
    announce: Callable[[str], None],
) -> None:
    loop = asyncio.get_running_loop()
    try:
        server = await loop.create_server(web.Server(handle, access_log=None), host, port, backlog=4096)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    terminated = asyncio.Event()
    with suppress(NotImplementedError):
        loop.add_signal_handler(signal.SIGTERM, terminated.set)
    url_host = f"[{host}]" if ":" in host else host
    bound_port = server.sockets[0].getsockname()[1]
    announce(f"http://{url_host}:{bound_port}")
    await terminated.wait()


async def _handle(
    request: web.BaseRequest, routes: dict[str, Handler], model: str, key: str | None
) -> web.StreamResponse:
    began_s = perf_counter()
    try:
        if key and request.headers.get("Authorization") != f"Bearer {key}":
            raise Rejected(401, "the key is missing or wrong")
        if request.method == "GET" and request.path in ("/v1/models", "/health"):
            return json_response(_model_list(model))
        if request.method != "POST" or request.path not in routes:
            raise Rejected(404, f"POST to {' or '.join(routes)}")
        response = await routes[request.path](request, await _read_body(request))
    except Rejected as rejected:
        kind = "authentication_error" if rejected.status == 401 else "api_usage_error"
        return json_response({"detail": {"error_type": kind, "message": str(rejected)}}, rejected.status)
    if not response.prepared:
        response.headers["Server-Timing"] = f"app;dur={(perf_counter() - began_s) * 1000:.3f}"
    return response


def _model_list(model: str) -> dict[str, Any]:
    """In System One's shape and in OpenAI's."""
    return {
        "models": [{"name": model, "description": "Served by jevtime", "release_date": "2027-01-02"}],
        "data": [{"id": model, "object": "model"}],
    }


async def _read_body(request: web.BaseRequest) -> dict[str, Any]:
    if (request.content_length or 0) > _MAX_REQUEST_BYTES:
        raise Rejected(413, f"the request is over {_MAX_REQUEST_BYTES // 2**20} MiB")
    try:
        body = orjson.loads(await request.clone(client_max_size=_MAX_REQUEST_BYTES).read())
    except orjson.JSONDecodeError as error:
        raise Rejected(400, f"the body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise Rejected(422, "the body must be a JSON object")
    return body
