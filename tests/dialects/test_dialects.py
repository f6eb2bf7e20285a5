import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevtime import InputError
from jevtime.dialects.events import END_OF_BODY, EventParser
from jevtime.dialects.http import AnswerPaths
from jevtime.model.question import Answer, Question
from tests.support.arms import arm_of
from tests.support.fake import completion, verdict
from tests.support.replies import THREE, delta, events, read, request

TEXT = '{"verdict": "hold"}'


@pytest.mark.parametrize(
    ("content", "finish", "reason"),
    [
        (f"```json\n{TEXT}\n```", "stop", ""),
        (f'<think>{{"verdict": "deny"}}?</think>\n{TEXT}', "stop", ""),
        (f"no opening tag</think>Here {{it}} is: {TEXT} Done.", "stop", ""),
        ('{"why": "x", "verdict": "HOLD"}', "stop", ""),
        (TEXT, "length", "truncated"),
        (None, "length", "truncated"),
        (TEXT, "content_filter", "refusal"),
        (TEXT, "tool_calls", "incomplete"),
        (f"<think>{TEXT}", "stop", "empty"),
        (None, "stop", "empty"),
        ("hold", "stop", "malformed"),
        (f'{TEXT} or {{"verdict": "deny"}}', "stop", "malformed"),
        ('{"decision": "hold"}', "stop", "schema"),
        ('{"verdict": "wait"}', "stop", "unknown_label"),
    ],
)
def test_chat_replies(content, finish, reason):
    reading = read(arm_of("chat"), b"\n\n", completion(content, finish))
    assert (reading.reason, reading.answers, reading.input_tokens) == (reason, () if reason else (Answer("hold"),), 100)


def test_chat_asks_and_reads_all_three_question_types():
    schema = request(arm_of("chat"), "x", questions=THREE)["response_format"]["json_schema"]["schema"]
    assert [field["type"] for field in schema["properties"].values()] == ["string", "boolean", "integer"]
    reading = read(arm_of("chat"), completion('{"verdict": "deny", "ok": false, "risk": 2}'), questions=THREE)
    assert reading.answers == (Answer("deny"), Answer("no"), Answer("2", score=2))


def test_levels_that_are_numbers_keep_their_numbers_in_chat():
    stars = {"stars": Question("score", "How good?", ["1", "2", "3"])}
    assert request(arm_of("chat"), "x", questions=stars)["messages"][0]["content"].endswith("- 1\n- 2\n- 3")
    assert read(arm_of("chat"), completion('{"stars": 3}'), questions=stars).answers == (Answer("2", score=2),)
    assert read(arm_of("chat"), completion('{"stars": 0}'), questions=stars).reason == "unknown_label"


def test_the_token_cap_goes_in_the_field_that_the_server_reads_and_no_temperature_is_sent():
    local, hosted = (
        request(arm_of("chat", url, max_tokens=9), "x") for url in ("http://a", "https://api.openai.com/v1")
    )
    assert (local["max_tokens"], hosted["max_completion_tokens"]) == (9, 9)
    assert "max_tokens" not in hosted and "temperature" not in local


@pytest.mark.parametrize("pattern", ["[[A]]", r"\[\[(\w)\]\]"])
def test_a_pattern_takes_the_last_verdict(pattern):
    arm, pair = arm_of("chat", prompt="{{state}}", pattern=pattern), {"better": Question("choice", criteria=["A", "B"])}
    replies = ("Say [[A]] or [[B]]. So: [[b]]", "[[C]]", "B")
    first, *others = (read(arm, completion(text), questions=pair) for text in replies)
    assert (first.answers[0].label, [each.reason for each in others]) == ("B", ["unknown_label", "malformed"])
    assert "response_format" not in request(arm, "x", questions=pair)


def test_probabilities_from_logprobs_or_a_stated_confidence():
    rivals = [
        {"token": text, "logprob": math.log(share)} for text, share in (("allow", 0.1), ("den", 0.1), ("The", 0.5))
    ]
    tokens = [{"token": '{"verdict": "'}, {"token": "hold", "logprob": math.log(0.3), "top_logprobs": rivals}]
    reply = completion(TEXT)
    reply["choices"][0]["logprobs"] = {"content": [*tokens, {"token": '"}'}]}
    assert read(arm_of("chat", probabilities="logprobs"), reply).answers[0].probabilities == pytest.approx(
        (0.2, 0.6, 0.2)
    )
    stated = arm_of("chat", probabilities="stated")
    assert read(stated, completion('{"verdict": "hold", "confidence": 0.7}')).answers[0].certainty == 0.7
    assert read(stated, completion('{"verdict": "hold", "confidence": 70}')).reason == "probabilities"


@pytest.mark.parametrize(
    "thought", [{"reasoning_content": "hm"}, {"reasoning": "hm"}, {"content": "<think>hm</think>\n"}]
)
def test_the_role_is_no_token_and_reasoning_is_not_the_answer(thought):
    parts = (
        delta(role="assistant", content=""),
        delta(**thought),
        delta(content=TEXT[:3]),
        delta("stop", content=TEXT[3:]),
    )
    reading = read(arm_of("chat"), b": waiting\n\n", *events(*parts), b"data: [DONE]\n\n")
    assert (reading.outcome, reading.first_token_ns, reading.first_answer_ns) == ("compliant", 2, 3)


def test_a_stream_that_errs_or_just_stops_is_not_compliant():
    assert read(arm_of("chat"), *events(delta(content=TEXT), {"error": {"message": "x"}})).reason == "error_body"
    assert read(arm_of("chat"), *events(delta(content=TEXT))).reason == "incomplete"
    assert read(arm_of("chat"), {"error": {"message": "x"}}).reason == "error_body"


RESPONSE = {
    "status": "completed",
    "error": None,
    "output": [{"type": "reasoning"}, {"type": "message", "content": [{"type": "output_text", "text": TEXT}]}],
    "usage": {"input_tokens": 9, "output_tokens": 4, "input_tokens_details": {"cached_tokens": 2}},
}
MESSAGE = {
    "type": "message",
    "content": [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": TEXT}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 6, "output_tokens": 4, "cache_read_input_tokens": 2, "cache_creation_input_tokens": 1},
}
RESPONSE_EVENTS = (
    {"type": "response.created", "response": {"status": "in_progress"}},
    {"type": "response.output_text.delta", "delta": TEXT},
    {"type": "response.completed", "response": RESPONSE},
)
MESSAGE_EVENTS = (
    {"type": "message_start", "message": MESSAGE | {"content": [], "stop_reason": None}},
    {"type": "content_block_delta", "delta": {"type": "text_delta", "text": TEXT}},
    {"type": "ping"},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 4}},
)


@pytest.mark.parametrize(
    ("dialect", "whole", "streamed"), [("responses", RESPONSE, RESPONSE_EVENTS), ("messages", MESSAGE, MESSAGE_EVENTS)]
)
def test_responses_and_messages_plain_and_streamed(dialect, whole, streamed):
    for reading in read(arm_of(dialect), whole), read(arm_of(dialect), *events(*streamed)):
        assert reading.answers == (Answer("hold"),)
        assert (reading.input_tokens, reading.output_tokens, reading.cached_tokens) == (9, 4, 2)
    assert reading.first_token_ns == 1
    assert read(arm_of(dialect), *events(*streamed[:-1])).reason == "incomplete"
    cut = {"stop_reason": "max_tokens", "status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    assert read(arm_of(dialect), whole | cut).reason == "truncated"


def test_responses_and_messages_put_the_schema_in_their_own_places():
    assert request(arm_of("responses"), "x")["text"]["format"]["schema"]["required"] == ["verdict"]
    assert request(arm_of("messages"), "x")["output_config"]["format"]["schema"]["required"] == ["verdict"]


DECIDED = {
    "answers": [
        {"type": "choice", "name": None, "choice": "hold"},
        {"type": "predicate", "name": "ok", "probability": 0.25},
        {"type": "score", "score": 2, "probabilities": [{"value": n, "probability": n // 2} for n in range(3)]},
    ]
}


def test_openai_decisions():
    asked = request(arm_of("decisions"), {"a": 1}, questions=THREE)
    assert [each["type"] for each in asked["questions"]] == ["choice", "predicate", "score"]
    assert asked["questions"][0]["choices"][:2] == [{"value": "allow", "description": "go"}, {"value": "hold"}]
    assert [each.label for each in read(arm_of("decisions"), DECIDED, questions=THREE).answers] == ["hold", "no", "2"]
    assert read(arm_of("decisions"), {"answers": [{"type": "refusal"}]}).reason == "refusal"


def test_http_reads_a_classifier_and_a_reranker():
    renamed = {"L0": "allow", "L1": "hold", "L2": "deny"}
    arm = arm_of(
        "http", body={"inputs": "{{state}}"}, answers={"verdict": AnswerPaths(probabilities="", label_map=renamed)}
    )
    reply = [{"label": "L2", "score": 0.7}, {"label": "L0", "score": 0.2}, {"label": "L1", "score": 0.1}]
    assert read(arm, reply).answers == (Answer("deny", (0.2, 0.1, 0.7)),)
    paths, noul = {"ok": AnswerPaths(score="[0].score", threshold=2)}, {"ok": THREE["ok"]}
    arm = arm_of("http", body={"query": "{{q}}", "texts": ["{{state.a}}"]}, answers=paths)
    assert request(arm, {"q": "Why?", "a": "So."}, "m", noul) == {"query": "[m] Why?", "texts": ["So."]}
    assert [read(arm, [{"score": value}], questions=noul).answers[0].label for value in (7.5, -3)] == ["yes", "no"]


@given(st.text() | st.sampled_from(["{{b}}", "{{state}}", "\0hole\0", "{% if %}", r"\1 $& {0}"]))
def test_case_text_is_never_a_template(text):
    sent = request(arm_of("chat", prompt="<{{a}}|{{ b }}>"), {"a": text, "b": "secret"})
    assert sent["messages"][-1]["content"] == f"<{text}|secret>"


def test_an_unknown_placeholder_names_the_nearest_field():
    with pytest.raises(InputError, match="did you mean 'answer'"):
        request(arm_of("chat", prompt="{{anser}}"), {"answer": "x"})


def test_a_marker_starts_any_state_and_order_is_kept():
    sent = [request(arm_of("systemone"), state, "m")["state"] for state in ("x", {"z": 1, "a": 2}, [1], {}, [])]
    assert json.dumps(sent) == '["[m] x", {"ref": "[m]", "z": 1, "a": 2}, ["[m]", 1], {"ref": "[m]"}, ["[m]"]]'
    assert list(request(arm_of("systemone"), "x")["questions"]["verdict"]["criteria"]) == ["allow", "hold", "deny"]


LINES = [b"data: 1", b"data:2", b"data:  \xc3\xa9", b": note", b"event: x", b"", b"\n", b"\r", b"\r\n", b"\n\n"]


def events_in(*chunks):
    parser = EventParser()
    return [data for chunk in (*chunks, END_OF_BODY) for data in parser.feed(chunk)]


@given(st.lists(st.sampled_from(LINES) | st.binary(max_size=3)), st.lists(st.integers(0, 200)))
def test_any_split_of_a_stream_gives_the_same_events(pieces, cuts):
    stream = b"".join(pieces)
    edges = [0, *sorted(cuts), len(stream) + 200]
    whole = events_in(stream)
    for parts in ([stream[a:b] for a, b in zip(edges, edges[1:], strict=False)], [bytes([byte]) for byte in stream]):
        assert events_in(*parts) == whole


def test_comments_and_data_without_a_space():
    stream = b"\xef\xbb\xbfdata:a\r\n: x\r\ndata: b\r\n\r\nevent: y\rdata:c"
    assert events_in(stream) == [b"a\nb", b"c"]


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
HTTP = arm_of(
    "http", body={"x": "{{state}}"}, answers={"verdict": AnswerPaths(probabilities="answers.verdict.probabilities")}
)
SAMPLES = [
    (arm_of("systemone"), [verdict()]),
    (arm_of("chat", probabilities="logprobs"), [completion()]),
    (arm_of("chat"), [delta(content=TEXT), delta("stop")]),
    *((arm_of("responses"), list(sample)) for sample in ([RESPONSE], RESPONSE_EVENTS)),
    *((arm_of("messages"), list(sample)) for sample in ([MESSAGE], MESSAGE_EVENTS)),
    (arm_of("decisions"), [DECIDED]),
    (arm_of("gemini-decisions"), [verdict()]),
    (HTTP, [verdict()]),
]


def damaged(value, data):
    """`value` with one part, at any depth, replaced."""
    if not value or not isinstance(value, dict | list) or data.draw(st.integers(0, 5)) == 5:
        return data.draw(JSON)
    copy, key = value.copy(), data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = damaged(value[key], data)
    return copy


@pytest.mark.parametrize(("arm", "documents"), SAMPLES, ids=lambda value: getattr(value, "dialect", ""))
@given(data=st.data(), noise=st.binary())
def test_any_bytes_give_an_outcome(arm, documents, data, noise):
    index = data.draw(st.integers(0, len(documents) - 1))
    changed = [*documents[:index], damaged(documents[index], data), *documents[index + 1 :]]
    for chunks in (events(*changed) if len(changed) > 1 else changed, [noise], [b"data:" + noise], [b"[" * 5000], []):
        reading = read(arm, *chunks)
        assert (reading.outcome, bool(reading.reason), len(reading.answers)) in (("compliant", 0, 1), ("invalid", 1, 0))
