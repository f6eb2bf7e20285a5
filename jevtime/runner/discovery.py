"""Asking a server that was given by address alone which dialect and model it serves."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import Enum, auto
from typing import Any
from urllib.parse import urlsplit

import orjson
from msgspec.structs import replace

from jevtime.dialects import DIALECTS, dialect_of
from jevtime.model.arms import GenerativeArm, ServerArm
from jevtime.model.errors import InputError
from jevtime.model.marker import make_marker
from jevtime.model.question import Question
from jevtime.model.records import Reading
from jevtime.runner.keys import headers_of
from jevtime.scenario.presets import beside_route
from jevtime.wire.exchange import Exchange
from jevtime.wire.loop import MeasuringLoop
from jevtime.wire.pool import Pool

_TIMEOUT_S = 10
_NO_SUCH_ROUTE = (404, 405, 501)
_BAD_REQUEST = (400, 422)
_PROBE = {"ready": Question("noul", "Is this a greeting?")}
_PROBE_TOKENS = 16


class _Sign(Enum):
    """What a probe's reply says of its dialect."""

    ABSENT = auto()
    REFUSED = auto()  # as Ollama refuses System One to a chat model, or LM Studio a route that it lacks
    SERVED = auto()  # or it failed in a way that says nothing of the dialect


def discover(candidates: Sequence[ServerArm]) -> ServerArm:
    """Of one server in several dialects, the first that it serves, with its model.

    A failure is left for the warm-up to report.
    """

    def ask() -> ServerArm:
        with asyncio.Runner(loop_factory=MeasuringLoop) as runner:
            return runner.run(_discover(candidates))

    with ThreadPoolExecutor(1) as thread:  # the caller may be inside a running loop
        return thread.submit(ask).result()


async def _discover(candidates: Sequence[ServerArm]) -> ServerArm:
    model = candidates[0].model or await _only_model(candidates)
    *earlier, last = [replace(arm, model=model) for arm in candidates]
    refused = None
    for arm in earlier:
        if (sign := await _probe(arm)) is _Sign.SERVED:
            return arm
        refused = arm if sign is _Sign.REFUSED else refused
    return refused if refused and await _probe(last) is _Sign.ABSENT else last


async def _call(arm: ServerArm, url: str, method: str, body: bytes) -> Exchange:
    ca_file = arm.ca and os.path.expanduser(arm.ca)
    headers = headers_of(arm, DIALECTS[arm.dialect])
    pool = Pool(url, headers, None, _TIMEOUT_S, proxy=arm.proxy, ca_file=ca_file, method=method)
    try:
        return await pool.exchange(body)
    finally:
        await pool.close()


async def _probe(arm: ServerArm) -> _Sign:
    """The probe has none of the arm's prompts or patterns, which suit the run's questions only."""
    bare = type(arm)(dialect=arm.dialect, url=arm.url, model=arm.model)
    if isinstance(bare, GenerativeArm):
        bare = replace(bare, max_tokens=_PROBE_TOKENS)
    dialect = dialect_of(bare, _PROBE)
    exchange = await _call(arm, arm.url, "POST", dialect.request(b'"Hello."', make_marker(os.urandom(8))))
    if exchange.status in _NO_SUCH_ROUTE:
        return _Sign.ABSENT
    reading = Reading("compliant")
    dialect.read_into(reading, exchange.status, exchange.headers, exchange.chunks)
    return _Sign.REFUSED if exchange.status in _BAD_REQUEST or reading.reason == "error_body" else _Sign.SERVED


async def _only_model(candidates: Sequence[ServerArm]) -> str | None:
    """A server with many needs --model, unless a dialect's default is among them."""
    arm = candidates[0]
    url = beside_route(arm.url, DIALECTS[arm.dialect], "/models")
    if url is None:
        return None
    listing = await _call(arm, url, "GET", b"")
    names: list[Any] = []
    with suppress(orjson.JSONDecodeError, LookupError, TypeError, AttributeError):
        document = orjson.loads(listing.body)
        names = [entry.get("id") or entry["name"] for entry in document.get("data") or document["models"]]
    has_default = any(DIALECTS[each.dialect].default_model in names for each in candidates)
    if len(names) > 1 and not has_default:
        listed = ", ".join(map(str, names[:10]))
        raise InputError(f"{urlsplit(url).netloc} serves several models; choose one with --model: {listed}")
    return str(names[0]) if len(names) == 1 else None
