"""Asking a server that was given by address alone which dialect and model it serves."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import orjson
from msgspec.structs import replace

from jevtime.dialects import DIALECTS, ROUTES, dialect_of
from jevtime.dialects.dialect import Dialect
from jevtime.model.arms import ServerArm
from jevtime.model.errors import InputError
from jevtime.model.marker import make_marker
from jevtime.model.question import Question
from jevtime.runner.keys import headers_of
from jevtime.scenario.presets import with_route
from jevtime.wire.exchange import Exchange
from jevtime.wire.loop import MeasuringLoop
from jevtime.wire.pool import Pool

_TIMEOUT_S = 10
_NO_SUCH_ROUTE = (404, 405, 501)


def discover(arm: ServerArm) -> ServerArm:
    """`arm.url` is a base URL, unless the arm has a dialect. A failure is left for the warm-up to report."""

    def ask() -> ServerArm:
        with asyncio.Runner(loop_factory=MeasuringLoop) as runner:
            return runner.run(_discover(arm))

    with ThreadPoolExecutor(1) as thread:  # the caller may be inside a running loop
        return thread.submit(ask).result()


async def _call(arm: ServerArm, url: str, method: str, body: bytes) -> Exchange:
    pool = Pool(url, headers_of(arm, Dialect), None, _TIMEOUT_S, ca_file=arm.ca, method=method)
    try:
        return await pool.exchange(body)
    finally:
        await pool.close()


async def _discover(arm: ServerArm) -> ServerArm:
    base = arm.url.removesuffix(ROUTES[arm.dialect]) if arm.dialect else arm.url
    if arm.model is None:
        arm = replace(
            arm, model=_only_model(await _call(arm, with_route(base, "/models"), "GET", b""), urlsplit(base).netloc)
        )
    if arm.dialect:
        return arm
    for name in ("systemone", "chat"):
        candidate = replace(arm, dialect=name, url=with_route(base, ROUTES[name]))
        dialect = dialect_of(
            DIALECTS[name].arm_type(dialect=name, model=arm.model, url=candidate.url),
            {"ready": Question("noul", "Is this a greeting?")},
        )
        exchange = await _call(arm, candidate.url, "POST", dialect.request(b'"Hello."', make_marker(os.urandom(8))))
        if exchange.status not in _NO_SUCH_ROUTE:
            break
    return candidate


def _only_model(listing: Exchange, host: str) -> str | None:
    """Decision servers take `jev-latest` or list their own name; a chat server with many needs --model."""
    names: list[Any] = []
    with suppress(orjson.JSONDecodeError, LookupError, TypeError, AttributeError):
        document = orjson.loads(listing.body)
        names = [entry.get("id") or entry["name"] for entry in document.get("data") or document["models"]]
    if len(names) > 1 and "jev-latest" not in names:
        raise InputError(f"{host} serves several models; choose one with --model: {', '.join(map(str, names[:10]))}")
    return str(names[0]) if len(names) == 1 else None
