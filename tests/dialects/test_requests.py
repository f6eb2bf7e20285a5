"""Where the marker goes, and what each provider needs in a request."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevtime.dialects import dialect_of
from jevtime.dialects.http import AnswerPaths
from jevtime.model.marker import make_marker, unmarked
from jevtime.model.question import Question
from tests.support.arms import arm_of
from tests.support.replies import ONE, THREE, read, request

MARKER = make_marker("a test")
NAMES = st.sampled_from(["ref", "_ref", "__ref", "text"])
TEXTS = st.text(max_size=5) | st.sampled_from(["123456789012", '"ref"'])
STATES = st.recursive(TEXTS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=5)


def texts_of(body):
    """What the model reads, in order."""
    texts = [body[field] for field in ("instructions", "system") if field in body]
    turns = body.get("messages") or body["input"]
    return texts + ([turns] if isinstance(turns, str) else [turn["content"] for turn in turns])


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"output": "json_object"},
        {"system": "Judge {{ref}}.", "prompt": "{{text}}"},
        {"system": "", "prompt": "Judge this: {{state}}"},
        {"system": ""},
    ],
)
def test_a_generative_marker_precedes_all_other_text_and_changes_nothing_else(dialect, keys):
    state = {"ref": "a", "text": "b"}
    first, *others = texts_of(request(arm_of(dialect, **keys), state))
    assert texts_of(request(arm_of(dialect, **keys), state, "m")) == [f"[m] {first}", *others]
    assert dialect_of(arm_of(dialect, **keys), ONE).marker_alters_case == ("system" in keys)


def test_the_marker_starts_a_system_text_that_body_brings():
    blocks = [{"type": "text", "text": "Rules", "cache_control": {"type": "ephemeral"}}]
    arm = arm_of("messages", body={"system": blocks})
    assert request(arm, "x", "m")["system"] == [blocks[0] | {"text": "[m] Rules"}]
    assert arm.body["system"][0]["text"] == "Rules"


@given(STATES)
def test_a_marker_comes_first_in_any_state_and_comes_off_exactly(state):
    sent = request(arm_of("systemone"), state, MARKER)["state"]
    first = sent if isinstance(sent, str) else next(iter(sent.values() if isinstance(sent, dict) else sent))
    assert first.startswith(f"[{MARKER}]")
    assert repr(unmarked(sent)) == repr(unmarked(state)) == repr(state)


@pytest.mark.parametrize(
    ("body", "state", "expected"),
    [
        ({"prompt": "Judge: {{state}}"}, "x", {"prompt": "[m] Judge: x"}),
        ({"id": "{{id}}", "text": "{{text}}"}, {"id": "c-1", "text": "a b"}, {"id": "c-1", "text": "[m] a b"}),
        ({"inputs": "{{state}}"}, ["a b", "c d"], {"inputs": ["[m] a b", "c d"]}),
        ({"doc": "{{state}}"}, {"n": 1, "ref": "a b"}, {"doc": {"n": 1, "ref": "[m] a b"}}),
        (
            {"task": "be fair", "turns": "{{state}}"},
            [{"role": "user", "content": "a b"}],
            {"task": "be fair", "turns": [{"role": "user", "content": "[m] a b"}]},
        ),
    ],
)
def test_an_http_marker_starts_the_cases_first_prose_and_keeps_the_requests_shape(body, state, expected):
    assert request(arm_of("http", body=body, answers={"verdict": AnswerPaths(label="x")}), state, "m") == expected


def test_anthropic_is_asked_in_the_version_that_takes_a_temperature():
    dialects = [dialect_of(arm_of("messages", body=body), ONE) for body in ({}, {"temperature": 0})]
    assert [each.headers["anthropic-version"] for each in dialects] == ["2026-10-21", "2023-06-01"]


def test_responses_has_the_word_json_in_its_input():
    assert "JSON" in request(arm_of("responses", output="json_object"), "x")["input"][0]["content"]


@pytest.mark.parametrize(
    ("host", "model", "field"),
    [
        ("a.cognitiveservices.azure.com", "gpt-5", "max_completion_tokens"),
        ("a.services.ai.azure.com", "gpt-5", "max_completion_tokens"),
        ("a.services.ai.azure.com", "Mistral-Large-3", "max_tokens"),
    ],
)
def test_azure_gets_the_cap_that_its_model_takes(host, model, field):
    body = request(arm_of("chat", f"https://{host}/openai/v1/chat/completions", model=model), "x")
    assert [name for name in body if name.startswith("max_")] == [field]


def test_deepseek_is_not_sent_a_schema():
    body = request(arm_of("chat", "https://api.deepseek.com/chat/completions"), "x")
    assert body["response_format"] == {"type": "json_object"}


def test_gemini_decisions():
    arm = arm_of("gemini-decisions")
    questions = THREE | {"ok": Question("noul", criteria={"true": "It ended"})}
    assert request(arm, {"a": 1}, "m", questions) == {
        "model": "gemini-decision-1",
        "input": '[m] {"a":1}',
        "questions": {
            "verdict": {
                "type": "choice",
                "instructions": "Next?",
                "criteria": {"allow": "go", "hold": "", "deny": "stop"},
            },
            "ok": {"type": "noul", "instructions": "ok", "criteria": {"true_description": "It ended"}},
            "risk": {"type": "score", "instructions": "Risk?", "criteria": ["none", "some", "grave"]},
        },
    }
    assert read(arm, {"prompt_feedback": {"block_reason": "safety"}}).reason == "refusal"
