"""Where one service or gateway differs from the others in its dialect."""

import json
from datetime import UTC, datetime

import pytest

from jevtime.dialects.refusals import Refusal, read_refusal
from jevtime.scenario.presets import complete_arm
from tests.support.arms import arm_of
from tests.support.fake import completion, http
from tests.support.replies import delta, events, read

CHAT = arm_of("chat", max_tokens=50)
DRAFT = '<reasoning>Perhaps {"verdict": "deny"}</reasoning>'
OUT_OF_CREDIT = Refusal(is_out_of_credit=True)
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (DRAFT + '{"verdict": "allow"}', "allow"),
        (DRAFT + "<reasoning>.</reasoning>\nI cannot say.", None),
        (DRAFT, None),
        (DRAFT.removesuffix("</reasoning>"), None),
        ('{"verdict": "allow"} <reasoning>It is fine.</reasoning>', "allow"),
    ],
)
def test_a_draft_in_bedrock_s_reasoning_tags_is_no_verdict(text, label):
    assert [answer.label for answer in read(CHAT, completion(text)).answers] == ([label] if label else [])


def test_bedrock_s_first_answer_follows_the_last_tagged_delta():
    pieces = ["<reasoning>{", '</reasoning><reasoning>"verdict": "deny"}</reasoning>', '{"verdict": "allow"}']
    reading = read(CHAT, *events(*(delta(content=piece) for piece in pieces), delta("stop")))
    assert (reading.answers[0].label, reading.first_token_ns, reading.first_answer_ns) == ("allow", 0, 2)


@pytest.mark.parametrize(
    ("finish", "tokens", "reason"),
    [("content_filter: PROHIBITED_CONTENT", 0, "refusal"), ("", 10, ""), ("", 50, "truncated")],
)
def test_finish_reasons_of_gemini_and_gateways(finish, tokens, reason):
    assert read(CHAT, completion(finish=finish, usage={"completion_tokens": tokens})).reason == reason


def test_a_stream_whose_reasons_are_all_blank_is_still_incomplete():
    assert read(CHAT, *events(delta("", content='{"verdict": "allow"}'))).reason == "incomplete"


def message_stream(*last):
    def block(kind, *pieces):
        deltas = [{"type": "content_block_delta", "delta": {"type": f"{kind}_delta", kind: each}} for each in pieces]
        return [{"type": "content_block_start", "content_block": {"type": kind}}, *deltas]

    start = {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}
    return events(start, *block("thinking", "Hm."), *block("text", '{"verdict"', ':"allow"', "}"), *last)


ENDED = {
    "type": "message_delta",
    "delta": {"stop_reason": "end_turn"},
    "usage": {"output_tokens": 103, "output_tokens_details": {"thinking_tokens": 100}},
}


def test_anthropic_s_count_of_thinking_gives_the_answer_a_token_rate():
    reading = read(arm_of("messages", stream=True), *message_stream(ENDED))
    assert (reading.output_tokens, reading.reasoning_tokens, reading.token_gap_ns) == (103, 100, 1)


def test_an_overload_inside_a_stream_is_retried(judge, run):
    endings = iter((OVERLOADED, ENDED))
    server = judge(lambda _: http(b"".join(message_stream(next(endings)))))
    arm = {"dialect": "messages", "url": server.base, "model": "m", "stream": True}
    made = run(arm, limit=1, warmup=0, retries=1, backoff=0)
    assert [attempt["reason"] for attempt in made.attempts()] == ["error_body", ""]


@pytest.mark.parametrize(
    ("status", "headers", "error", "refusal"),
    [
        (402, {}, "Insufficient Balance", OUT_OF_CREDIT),
        (429, {}, {"type": "insufficient_quota", "code": None}, OUT_OF_CREDIT),
        (429, {}, {"code": "project_spend_limit_exceeded"}, OUT_OF_CREDIT),
        (429, {}, {"details": {"error_code": "enforced_spend_limit_reached"}}, OUT_OF_CREDIT),
        (429, {"x-should-retry": "false"}, "No.", OUT_OF_CREDIT),
        (400, {}, {"message": "Your credit balance is too low to access the Anthropic API."}, OUT_OF_CREDIT),
        (200, {}, {"code": 402}, OUT_OF_CREDIT),
        (500, {}, "openai.RateLimitError: {'error': {'code': 'insufficient_quota'}}", OUT_OF_CREDIT),
        (429, {"retry-after": "2"}, {"message": "Check your billing.", "code": "rate_limit"}, Refusal(wait_s=2)),
        (400, {}, {"message": 'Cannot judge {"code": "insufficient_quota"}'}, Refusal()),
        (503, {"x-should-retry": "false"}, "No.", Refusal(should_retry=False)),
        (200, {}, {"code": 502}, Refusal(should_retry=True)),
        (200, {}, {"type": "invalid_request_error"}, Refusal()),
    ],
)
def test_what_an_error_says_about_asking_again(status, headers, error, refusal):
    assert read_refusal(status, headers, json.dumps({"error": error}).encode(), datetime.now(UTC)) == refusal


def test_vertex_s_base_gets_the_chat_route():
    base = "https://aiplatform.googleapis.com/v1/projects/p/locations/global/endpoints/openapi"
    assert complete_arm({"url": base}) == {"url": f"{base}/chat/completions", "dialect": "chat"}
