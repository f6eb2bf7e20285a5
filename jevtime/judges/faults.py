"""The simulated judge's faults: which call gets one, and what it does to the reply."""

import re
from random import Random
from typing import Any

import orjson
from aiohttp import web

from jevtime.judges.serving import json_response
from jevtime.model.errors import InputError, hint
from jevtime.model.units import NUMBER

FAULTS = ("truncated", "malformed", "refusal", "unknown_label", "empty", "error_body", "disconnect", "hang")
NO_FAULT = ""
CONTENT_FAULTS = ("truncated", "refusal", "unknown_label")  # a chat reply with one of these is still well formed


def parse_faults(texts: list[str]) -> dict[str, float]:
    shares = {}
    for text in texts:
        if not (match := re.fullmatch(rf"(\w+)(?:=({NUMBER})(%?))?", text)):
            raise InputError(f"--fault {text!r}: write it as in truncated=0.1 or http_429=5%")
        name, share, percent_sign = match.groups()
        if name not in FAULTS and not re.fullmatch(r"http_[345]\d\d", name):
            raise InputError(f"--fault: unknown fault {name!r}; {hint(name, (*FAULTS, 'http_429'))}")
        shares[name] = float(share or 1) / (100 if percent_sign else 1)
    if sum(shares.values()) > 1 + 1e-9:
        raise InputError("--fault: the shares add up to more than 1")
    return shares


def draw_fault(shares: dict[str, float], rng: Random) -> str:
    left = rng.random()
    for fault, share in shares.items():
        left -= share
        if left < 0:
            return fault
    return NO_FAULT


def spoil_answer(answer: dict[str, Any], fault: str) -> dict[str, Any]:
    """A System One answer."""
    if fault == "refusal":
        return answer | {"type": "refusal"}
    if fault == "unknown_label":
        return answer | {"choice": "?", "noul": 2, "score": -1}
    return answer


def spoil_text(text: str, fault: str) -> tuple[str, str]:
    """A chat reply's text, and its finish reason."""
    if fault == "truncated":
        return text[: len(text) // 2], "length"
    if fault == "refusal":
        return text, "content_filter"
    if fault == "unknown_label":
        return re.sub(r":[^,}]+", ':"?"', text), "stop"
    return text, "stop"


def respond(request: web.BaseRequest, document: dict[str, Any], fault: str) -> web.Response:
    """The document as a response, or what the fault puts in its place."""
    error = {"error": {"message": f"simulated {fault}"}}
    if fault.startswith("http_"):
        return json_response(error, status=int(fault.removeprefix("http_")), headers={"Retry-After": "1"})
    if fault == "disconnect" and request.transport:
        request.transport.abort()
    bodies = {"malformed": b'{"answers": {', "empty": b"", "error_body": orjson.dumps(error), "disconnect": b""}
    return web.Response(body=bodies.get(fault, orjson.dumps(document)), content_type="application/json")
