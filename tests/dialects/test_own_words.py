import json

import pytest

from jevtime.dialects import dialect_of
from jevtime.dialects.own_words import OwnWords, own_words
from tests.support.arms import arm_of
from tests.support.replies import ONE, delta, events


def stream(*documents):
    return b"".join(events(*documents)).decode()


def block(**fields):
    return {"type": "content_block_delta", "delta": fields}


REFUSED = [
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Risky. "}]},
    {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]},
]
REPLIES = {
    "reasoning that used up the tokens": (
        "chat",
        stream(delta(reasoning_content="Let me "), delta("length", reasoning_content="think")),
        OwnWords(aside="Let me think", stop="length"),
    ),
    "a stream that broke off": ("chat", "timed out\n" + stream(delta(content="I sa")) + 'data: {"ch', OwnWords("I sa")),
    "thinking in parts": (
        "chat",
        json.dumps(delta(content=[{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "a"}])),
        OwnWords("a", aside="Hm"),
    ),
    "a refusal": ("chat", json.dumps(delta("stop", refusal="No.")), OwnWords(aside="No.", stop="stop")),
    "messages": (
        "messages",
        stream(block(type="thinking_delta", thinking="Hm"), block(type="text_delta", text="Maybe")),
        OwnWords("Maybe", aside="Hm"),
    ),
    "responses": (
        "responses",
        json.dumps({"status": "completed", "output": REFUSED}),
        OwnWords(aside="Risky. No.", stop="completed"),
    ),
    "a gateway's page": ("chat", "<html>502</html>", OwnWords()),
    "no envelope": ("systemone", '{"answers": {}}', OwnWords()),
}


@pytest.mark.parametrize(("dialect", "reply", "expected"), REPLIES.values(), ids=REPLIES)
def test_the_words_are_taken_out_of_the_envelope(dialect, reply, expected):
    assert own_words(dialect_of(arm_of(dialect, model="m"), ONE), reply) == expected
