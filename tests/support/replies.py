"""Replies and requests of a dialect, without a socket."""

import json

from jevtime.dialects import dialect_of
from jevtime.model.question import Question
from jevtime.model.records import Reading

ONE = {"verdict": Question("choice", "Next?", {"allow": "go", "hold": None, "deny": "stop"})}
THREE = ONE | {"ok": Question("noul", "Fine?"), "risk": Question("score", "Risk?", ["none", "some", "grave"])}
RATING = {"verdict": Question("score", "Rate it.", [str(level) for level in range(1, 11)])}


def reading_of(dialect, *response):
    reading = Reading("compliant")
    dialect.read_into(reading, *response)
    return reading


def read(arm, *chunks, questions=ONE, headers=None):
    stamped = [
        (n, None, part if isinstance(part, bytes) else json.dumps(part).encode()) for n, part in enumerate(chunks)
    ]
    return reading_of(dialect_of(arm, questions), 200, headers or {}, stamped)


def events(*documents):
    return [b"data: %b\n\n" % json.dumps(document).encode() for document in documents]


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def request(arm, state, marker="", questions=ONE):
    return json.loads(dialect_of(arm, questions).request(json.dumps(state, separators=(",", ":")).encode(), marker))
