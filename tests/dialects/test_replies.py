"""Replies in the shapes of real providers', each sent over a socket. replies.jsonl names their right values."""

import json
import time
from pathlib import Path

import pytest
from pytest import approx

from jevtime.dialects import dialect_of
from jevtime.dialects.bodies import download_ns
from jevtime.scenario.file import build_scenario
from tests.support.fake import chunk
from tests.support.replies import ONE, reading_of
from tests.wire.test_pool import exchanges

LINES = Path(__file__).with_name("replies.jsonl").read_text(encoding="utf-8").splitlines()
REPLIES = {reply["name"]: reply for reply in map(json.loads, LINES)}
PADDED = "headers and white space long before the body (OpenRouter)"
THINKING = "thinking as a list of parts (Mistral)"

MORE_KEYS = {
    "cache writes cost 1.25 times the input price (OpenAI)": {
        "price": {"input": 1, "output": 10, "cached": 0.1, "cache_write": 1.25}
    },
    "strong preference": {"label_map": {"A>>B": "A>B", "B>>A": "B>A"}},
}
RIGHT = {
    "thinking left out of completion_tokens (Gemini, compatible endpoint)": {"cost": approx(4.938e-3)},
    "cache writes cost 1.25 times the input price (OpenAI)": {"cost": approx(5.063e-3)},
    "cached tokens under another name (Mistral)": {"cached_tokens": 96, "input_tokens": 100},
    "the final input count comes in message_delta (Z.ai)": {"cost": approx(2.06e-3)},
    "cost 0 beside an upstream cost (OpenRouter, own key)": {"cost": approx(0.3253e-3)},
    "cost as a string in gateway metadata (Vercel)": {"cost": approx(0.01554e-3)},
    "another word for a natural stop (Together)": {"label": "allow"},
    THINKING: {"label": "allow"},
    "commentary before the final answer (Responses)": {"label": "allow"},
    "a timing header written before generation ended": {"label": "allow", "server_ms": None},
    "two Server-Timing lines": {"server_ms": 40},
    "server time in usage (Groq)": {"server_ms": approx(125)},
    PADDED: {"label": "allow"},
    "Gemini Decisions, at /v1beta/decisions": {"label": "allow", "input_tokens": 370},
    "JSON inside a string, through the http dialect": {"label": "allow"},
    "10 as two tokens": {"label": "9", "score": approx(8.9)},
    "9, with a rival 1 that may begin 10": {"label": "8", "probabilities": None},
    "bold after a draft": {"label": "C"},
    "bold alone": {"label": "C"},
    "marker in another case": {"label": "C"},
    "Score: 7,5": {"outcome": "invalid"},
    "example + [[8/10]]": {"outcome": "invalid"},
    "tag inside a string, verdict last": {"label": "deny"},
    "chat tool call": {"label": "deny"},
    "messages tool_use": {"label": "deny"},
    "broken outer, nested draft": {"label": "deny"},
    "strong preference": {"label": "A>B"},
}


def sending(reply):
    def behave(request):
        lines = ["HTTP/1.1 200 OK", "Transfer-Encoding: chunked", *reply.get("headers", [])]
        unsent = "\r\n".join([*lines, "", ""]).encode()
        for wait_ms, text in reply["pieces"]:
            time.sleep(wait_ms / 1000)
            request.socket.sendall(unsent + chunk(text.encode()))
            unsent = b""
        return chunk(b"")

    return behave


@pytest.fixture
def received(judge):
    def receive(name):
        reply = REPLIES[name]
        url = judge(sending(reply)).base + reply["path"]
        tables = {"arms": {"a": {"url": url} | reply["arm"] | MORE_KEYS.get(name, {})}}
        question = reply.get("question", {"type": "choice", "criteria": list(ONE["verdict"].options)})
        scenario = build_scenario(tables | {"questions": {"verdict": question}})
        [exchange] = exchanges(url)
        reading = reading_of(dialect_of(scenario.arms["a"], scenario.questions), 200, exchange.headers, exchange.chunks)
        return reading, exchange

    return receive


@pytest.mark.parametrize("name", REPLIES)
def test_each_reply_gives_its_right_value(received, name):
    reading, exchange = received(name)
    right = {"outcome": "compliant"} | RIGHT[name]
    holders = [reading, *reading.answers]
    assert {key: getattr(each, key) for each in holders for key in right if hasattr(each, key)} == right


def test_thinking_in_parts_is_the_first_token_and_not_the_first_answer(received):
    reading, exchange = received(THINKING)
    thought_ns = next(stamp for stamp, _, data in exchange.chunks if b"Okay" in data)
    answer_ns = next(stamp for stamp, _, data in exchange.chunks if b"verdict" in data)
    assert (reading.first_token_ns, reading.first_answer_ns) == (thought_ns, answer_ns)


def test_white_space_before_the_body_is_waiting_and_not_download(received):
    _, exchange = received(PADDED)
    interval_ns = exchange.stop_ns - exchange.start_ns
    assert interval_ns - download_ns(exchange.chunks, interval_ns) >= 100e6
