"""A stream's milestones. `read` stamps each chunk with its number."""

import json

import pytest

from jevtime.dialects import dialect_of
from tests.support.arms import arm_of
from tests.support.replies import ONE, RATING, delta, events, read, reading_of

CHAT = arm_of("chat", stream=True)


def said(*pieces):
    return events(*(delta(content=piece) for piece in pieces), delta("stop"))


@pytest.mark.parametrize(
    ("keys", "pieces", "expected"),
    [
        ({}, ['{"verdict":', '"allow', '",', '"reason":"it', ' is fine"}'], (0, 0, 2)),
        ({}, ["", '{"reason":"the verdict: \\"allow\\"",', '"verdict":"al', 'low"}'], (1, 1, 3)),
        ({}, ["<think>", '{"verdict":"deny"}', "</think>\n", '{"verdict":"allow"}', " Done."], (0, 3, 3)),
        ({"probabilities": "stated"}, ['{"verdict":"allow"', ',"confidence":0.', "9", "}", "\n"], (0, 0, 3)),
        ({"pattern": "[[allow]]", "prompt": "{{state}}"}, ["**So** [[", "allow", "]]", " since"], (0, 0, 2)),
        ({"pattern": "[[allow]]", "prompt": "{{state}}"}, ["[[deny]]", " or rather ", "[[allow]]", "."], (0, 0, 2)),
    ],
)
def test_a_verdict_is_complete_once_its_last_value_is_closed(keys, pieces, expected):
    reading = read(arm_of("chat", stream=True, **keys), *said(*pieces))
    assert reading.answers[0].label == "allow"
    assert (reading.first_token_ns, reading.first_answer_ns, reading.verdict_ns) == expected


def test_a_number_that_ends_the_text_is_complete_only_when_the_stream_is():
    arm = arm_of("chat", stream=True, pattern="Score: 1", prompt="{{state}}")
    assert read(arm, *said("Score: ", "1", "0"), questions=RATING).verdict_ns == 3


def test_a_verdict_in_a_tool_call_is_timed_by_its_arguments():
    calls = [delta(tool_calls=[{"function": {"arguments": part}}]) for part in ('{"verdict":"allow"', ',"why":"x"}')]
    reading = read(CHAT, *events(delta(content="Calling."), *calls, delta("tool_calls")))
    assert (reading.first_token_ns, reading.first_answer_ns, reading.verdict_ns) == (0, 1, 1)


def gap_ms(reads, usage):
    """Each read is a time in ms and its events."""
    last = (reads[-1][0] + 500, [delta("stop") | {"usage": usage}])
    chunks = [(ms * 1_000_000, None, b"".join(events(*documents))) for ms, documents in [*reads, last]]
    reading = reading_of(dialect_of(CHAT, ONE), 200, {}, chunks)
    assert reading.outcome == "compliant"
    return reading.token_gap_ns and reading.token_gap_ns / 1e6


ANSWER = [delta(content=piece) for piece in ('{"', "verdict", '":"', "allow", '"}')]
ONE_BY_ONE = [(100 + 10 * number, [document]) for number, document in enumerate(ANSWER)]


def test_the_gap_between_tokens_is_the_same_however_the_reads_fell():
    assert gap_ms(ONE_BY_ONE, {"completion_tokens": 5}) == 10
    assert gap_ms([(120, ANSWER[:3]), (140, ANSWER[3:])], {"completion_tokens": 5}) == 10
    assert gap_ms(ONE_BY_ONE, {"completion_tokens": 20}) == 2.5  # four tokens in each event
    assert gap_ms([(140, ANSWER)], {"completion_tokens": 5}) == 0
    assert gap_ms(ONE_BY_ONE, {}) is None


@pytest.mark.parametrize(("pieces", "tokens", "gap"), [(11, 12, 10), (12, 17, 10), (100, 125, 8)])
def test_a_few_tokens_that_are_counted_but_not_sent_do_not_speed_the_others_up(pieces, tokens, gap):
    """llama-server counts the end token, and a code fence that it strips."""
    documents = [*ANSWER, *[delta(content=" ")] * (pieces - len(ANSWER))]
    reads = [(10 * number, [document]) for number, document in enumerate(documents)]
    assert gap_ms(reads, {"completion_tokens": tokens}) == gap


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 9, "completion_tokens": 505, "completion_tokens_details": {"reasoning_tokens": 500}},
        {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 514},
        {"prompt_tokens": 9, "completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 500}},
    ],
)
def test_reasoning_that_is_hidden_or_summed_up_does_not_speed_the_tokens_up(usage):
    assert gap_ms(ONE_BY_ONE, usage) == 10
    assert gap_ms([(1, [delta(reasoning="In short.")]), *ONE_BY_ONE], usage) == 10


def test_reasoning_that_is_streamed_and_not_counted_apart_is_timed_with_the_answer():
    assert gap_ms([(90, [delta(reasoning_content="Hm")]), *ONE_BY_ONE], {"completion_tokens": 6}) == 10


def test_a_stream_that_is_heard_as_it_comes_reads_like_one_that_is_read_at_its_end():
    dialect = dialect_of(CHAT, ONE)
    body = b": ping\n\n" + b"".join(said("", '{"verdict"', ':"allow"}'))
    chunks = [(start, start % 3 or None, body[start : start + 7]) for start in range(0, len(body), 7)]
    stream = dialect.new_stream()
    has_token = [stream.hear(*chunk) for chunk in chunks]
    reading = reading_of(dialect, 200, {}, chunks, stream)
    assert reading == reading_of(dialect, 200, {}, chunks)
    assert chunks[has_token.index(True)][0] == reading.first_token_ns > body.index(json.dumps('{"verdict"').encode())
