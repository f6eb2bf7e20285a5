"""What the served judges share: the server, and the System One shapes."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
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
    """The arguments are the status and the message."""


def json_response(document: Any, status: int = 200, **headers: str) -> web.Response:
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
    shares, options = tuple(round(share, 4) for share in probabilities), question.options
    if question.type == "noul":
        return {"type": "noul", "noul": shares[1]}
    answer, count = from_probabilities(question, shares), len(options)
    found: dict[str, Any] = {"type": question.type, "probabilities": dict(zip(options, shares, strict=True))}
    if question.type == "choice":
        confidence = (max(shares) * count - 1) / (count - 1) if count > 1 else 1
        return found | {"choice": answer.label, "confidence": round(max(0, confidence), 4)}
    distance = sum(share * abs(level - int(answer.label)) for level, share in enumerate(shares))
    usual = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
    return found | {
        "score": min(count - 1, round(answer.score or 0, 4)),
        "confidence": round(max(0, 1 - distance / usual), 4) if usual else 1,
        "legend": dict(zip(options, question.descriptions, strict=True)),
    }


def serve(
    routes: dict[str, Handler],
    model: str,
    host: str,
    port: int,
    announce: Callable[[str], None],
    key: str | None = None,
) -> None:
    listing = {
        "models": [{"name": model, "description": "Served by jevtime", "release_date": "2027-01-02"}],
        "data": [{"id": model, "object": "model"}],
    }

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        began = perf_counter()
        try:
            if key and request.headers.get("Authorization") != f"Bearer {key}":
                raise Rejected(401, "the key is missing or wrong")
            if request.method == "GET" and request.path in ("/v1/models", "/health"):
                return json_response(listing)
            if request.method != "POST" or request.path not in routes:
                raise Rejected(404, f"POST to {' or '.join(routes)}")
            response = await routes[request.path](request, await _read_body(request))
        except Rejected as rejected:
            status, message = rejected.args
            kind = "authentication_error" if status == 401 else "api_usage_error"
            return json_response({"detail": {"error_type": kind, "message": message}}, status)
        if not response.prepared:
            response.headers["Server-Timing"] = f"app;dur={(perf_counter() - began) * 1000:.3f}"
        return response

    async def listen() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        try:
            server = await loop.create_server(web.Server(handle, access_log=None), host, port, backlog=4096)
        except OSError as error:
            raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        with suppress(NotImplementedError):
            loop.add_signal_handler(signal.SIGTERM, stop.set)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{server.sockets[0].getsockname()[1]}")
        await stop.wait()

    try:
        from uvloop import run
    except ImportError:  # Windows
        asyncio.run(listen())
    else:
        run(listen())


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
