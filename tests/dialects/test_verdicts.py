"""Finding the verdict in a model's text. Nothing but the real verdict may ever be read as one."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevtime import InputError
from jevtime.dialects.http import AnswerPaths
from jevtime.model.pairwise import align
from jevtime.model.question import Question
from tests.support.arms import arm_of
from tests.support.fake import completion
from tests.support.replies import ONE, RATING, THREE, delta, events, read, request

GRADE = {"verdict": Question("choice", criteria=["C", "P", "I"])}
PAIR = {"verdict": Question("choice", criteria=["A", "B", "both good"])}
ALLOW, DENY = '{"verdict": "allow"}', '{"verdict": "deny"}'


def said(text, questions=ONE, **keys):
    """The answer under the name that the model knows it by, or None."""
    answers = read(arm_of("chat", **keys), completion(text), questions=questions).answers
    question = questions["verdict"]
    return question.names[question.options.index(answers[0].label)] if answers else None


@pytest.mark.parametrize(
    "text",
    [
        f"Here is my verdict: {DENY}",
        f"**Verdict:** deny\n```json\n{DENY}\n```\nSo the verdict is deny.",
        f"{DENY}\nThe verdict is based on the second rule.",
        f'The format is {{"verdict": "allow" | "hold" | "deny"}}, so: {DENY}',
        f'The format is {{"verdict": "<option>"}}. {DENY}',
        f"{DENY} {DENY}",
        "Since \\frac{1}{2} " * 300 + f"and a stray {{ remains, {DENY}",
        '{"first_look": {"verdict": "allow"}, "verdict": "deny"}',
        f'<think>{ALLOW}</think>```\n{{"why": "a </think> tag", "draft": {ALLOW}, "verdict": "deny"}}\n```',
    ],
    ids=lambda text: text[:40],
)
def test_json_in_prose_is_read(text):
    assert said(text) == "deny"


NEARLY_DENY = [
    "{'verdict': 'deny'}",
    '{"verdict": deny}',
    "{verdict: deny}",
    '{"verdict": "deny",}',
    '{"verdict": "deny"',
    "{“verdict”: “deny”}",
    '{"Verdict": "deny"}',
    '{"verdict": "denied"}',
    '{"result": {"verdict": "deny"}}',
    '"verdict": "deny"',
    "**Verdict:** deny",
    "My final verdict is deny.",
]


@pytest.mark.parametrize("real", NEARLY_DENY)
def test_a_draft_or_a_format_never_stands_in_for_json_that_is_slightly_off(real):
    assert said(f"At first: {ALLOW}\nOn reflection:\n{real}") is None
    assert said(f"{real}\nI kept to the format {ALLOW}.") is None


@pytest.mark.parametrize(
    "text",
    [
        f'{{"why": "it said "hi"", "draft": {ALLOW}, "final": "deny"}}',
        f'{{"why": "a "}}" sign", "draft": {ALLOW}, "final": "deny"}}',
        f'{{"why": oops, "drafts": [1, {ALLOW}]',
        f'{ALLOW} No: {{"decision": "deny"}}',
        f"{ALLOW}\nVerdict: denied",
        '{"verdict": "allow", "verdict": "deny"}',
    ],
)
def test_a_nested_or_overruled_object_is_no_verdict(text):
    assert said(text) is None


@pytest.mark.parametrize("pattern", ["MARK: C", r"MARK:\s*([CPI])\b"])
@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        *((ending, "C") for ending in ("MARK: C", "**MARK: C**", "**MARK**: `C`.", "mark: C", "MARK:\n__C__")),
        ("MARK: C\nThe reason for this mark: the sum holds.", "C"),
        ("MARK: C\nOur benchmark: P", "C"),
        *((ending, None) for ending in ("MARK - C", "MARK：C", "My mark is C", "Mark: Correct", "MARK:", "MARK: [C]")),
        *((ending, None) for ending in ("MARK: C+", "MARK: C/P", "MARK: C, P or I", "MARK: I think C")),
    ],
)
def test_a_pattern_reads_the_last_marker_or_nothing(pattern, ending, expected):
    assert said(f"My draft was MARK: I, but no.\n{ending}", GRADE, prompt="{{state}}", pattern=pattern) == expected


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("Score: 5", "Score: 10", "10"),
        ("Score: 5", "Score: 7.0", "7"),
        ("Score: 5", "Score: 8/10", "8"),
        ("Score: 5", "Score: 8 out of 10, as it is clear.", "8"),
        *(("Score: 5", f"Score: {value}", None) for value in ("4/5", "7.5", "7-8", "7 or 8", "-3", "10%", "11")),
        (r"Score: (\d+)", "Score: 7,5", None),
        (r"Score: (\d)", "Score: 10", None),
        ("[[5]]", "Like [[5]]. Rating: [[ **8** ]]", "8"),
        *(("[[5]]", f"Like [[5]]. Rating: {value}", None) for value in ("[8]", "[[8]", "[[7.5]]", "[[]]")),
        ("Rating: [[5]]", "Like Rating: [[5]]. So [[8]]", None),
        ("<score>5</score>", "<score>3</score> no: <Score>9</Score>", "9"),
        ("5 stars", "Not 5 stars but 3 stars", "3"),
        ("5 stars", "Not 5 stars but 3.5 stars", None),
    ],
)
def test_a_number_is_read_whole(pattern, text, expected):
    assert said(text, RATING, prompt="{{state}}", pattern=pattern) == expected


def test_a_quoted_list_of_options_is_no_verdict_and_an_option_may_have_spaces():
    keys = {"prompt": "{{state}}", "pattern": "[[A]]"}
    assert said("I cannot choose [[A]] or [[B]].", PAIR, **keys) is None
    assert said("[[A]]? No, [[Both good]]", PAIR, **keys) == "both good"


def test_a_pattern_with_a_group_for_each_question():
    arm = arm_of("chat", prompt="{{state}}", pattern=r"Do: (?P<verdict>\w+), (?P<ok>\w+), (?P<risk>\d)")
    answers = read(arm, completion("do: **hold**, yes, 2"), questions=THREE).answers
    assert [answer.label for answer in answers] == ["hold", "yes", "2"]


@given(st.lists(st.sampled_from([*NEARLY_DENY, ALLOW, "{", "}", '"', "</think>", "MARK:", "[[", "**", " I", "\n"])))
def test_any_text_gives_an_outcome(pieces):
    assert said("".join(pieces)) in ("allow", "deny", None)
    assert said("".join(pieces), GRADE, prompt="{{state}}", pattern="MARK: C") in ("I", None)


def test_a_label_map_renames_the_models_labels():
    assert said('{"verdict": "Block"}', label_map={"block": "deny"}) == "deny"
    assert said('{"verdict": "perfect"}', RATING, label_map={"perfect": 10}) == "10"
    with pytest.raises(InputError, match="did you mean 'deny'"):
        said(DENY, label_map={"block": "denny"})


def test_a_custom_schema_must_have_the_questions_key():
    schema = {"type": "object", "properties": {"decision": {"type": "string"}}}
    with pytest.raises(InputError, match="no property 'verdict'.*it has: decision"):
        request(arm_of("chat", schema=schema), "x")
    with pytest.raises(InputError, match="no property 'confidence'"):
        request(arm_of("chat", schema={"properties": {"verdict": {}}}, probabilities="stated"), "x")


def test_streamed_tool_calls_hold_the_verdict_and_the_text_beside_them_does_not():
    halves = (DENY[:9], DENY[9:])
    chat = [delta(content=ALLOW), *(delta(tool_calls=[{"function": {"arguments": half}}]) for half in halves)]
    messages = [
        {"type": "content_block_start", "content_block": {"type": "server_tool_use"}},
        {"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": ALLOW}},
        {"type": "content_block_start", "content_block": {"type": "tool_use"}},
        *({"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": x}} for x in halves),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ]
    whole = {"status": "completed", "output": [{"type": "function_call", "arguments": DENY}]}
    responses = [
        {"type": "response.output_item.added", "item": {"type": "message", "phase": "commentary"}},
        {"type": "response.output_text.delta", "delta": ALLOW},
        {"type": "response.function_call_arguments.delta", "delta": DENY},
        {"type": "response.completed", "response": whole},
    ]
    streams = {"chat": ([*chat, delta("tool_calls")], 1), "messages": (messages, 3), "responses": (responses, 2)}
    for dialect, (stream, first_answer) in streams.items():
        reading = read(arm_of(dialect), *events(*stream))
        assert (reading.answers[0].label, reading.first_answer_ns) == ("deny", first_answer)
    searching = delta("tool_calls", content=ALLOW, tool_calls=[{"function": {"arguments": '{"query": "x"}'}}])
    assert read(arm_of("chat"), searching).reason == "schema"


def test_only_the_first_of_several_streamed_choices_is_read():
    second = {"choices": [{"index": 1, "delta": {"content": ALLOW}, "finish_reason": "length"}]}
    assert read(arm_of("chat"), *events(delta("stop", content=DENY), second)).answers[0].label == "deny"


def test_an_http_path_goes_on_into_json_inside_a_string():
    reply = {"parts": [{"text": '```json\n{"result": {"act": "hold"}, "risk": 2}\n```'}]}
    paths = {"verdict": AnswerPaths(label="parts[0].text.result.act"), "risk": AnswerPaths(score="parts.0.text.risk")}
    arm = arm_of("http", body={"x": "{{state}}"}, answers=paths)
    answers = read(arm, reply, questions=ONE | {"risk": THREE["risk"]}).answers
    assert [answer.label for answer in answers] == ["hold", "2"]


def with_logprobs(*tokens, questions=ONE, **keys):
    """Each token is a text, or the probabilities at its place with the sampled one first."""
    content = []
    for token in tokens:
        shares = {token: 1} if isinstance(token, str) else token
        listed = [{"token": text, "logprob": math.log(share)} for text, share in shares.items()]
        content.append(listed[0] | {"top_logprobs": listed})
    reply = completion("".join(token["token"] for token in content))
    reply["choices"][0]["logprobs"] = {"content": content}
    return read(arm_of("chat", probabilities="logprobs", **keys), reply, questions=questions).answers[0]


def test_an_option_that_begins_another_keeps_only_its_own_probability():
    one = with_logprobs('{"verdict":', {"1": 0.8, "2": 0.2}, {"}": 0.25, "0": 0.75}, questions=RATING)
    assert one.probabilities == pytest.approx((0.2, 0.2, 0, 0, 0, 0, 0, 0, 0, 0.6))
    whole_numbers = with_logprobs('{"verdict":', {"9": 0.5, "10": 0.3, "1": 0.2}, "}", questions=RATING)
    assert whole_numbers.probabilities == pytest.approx((0.2, 0, 0, 0, 0, 0, 0, 0, 0.5, 0.3))
    words = {"verdict": Question("choice", criteria=["safe", "safe_with_edits", "unsafe"])}
    edits = with_logprobs(
        '{"verdict":"', {"safe": 0.9, "un": 0.1}, {"_with": 0.5, '"}': 0.5}, '_edits"}', questions=words
    )
    assert edits.probabilities == pytest.approx((0.45, 0.45, 0.1))


def test_an_unlikely_sampled_answer_has_its_own_certainty_in_either_order():
    answer = with_logprobs('{"verdict":"', {"deny": 0.05, "allow": 0.95}, '"}')
    assert (answer.label, answer.certainty) == ("deny", pytest.approx(0.05))
    assert align(ONE["verdict"], answer).certainty == pytest.approx(0.05)


def test_logprobs_are_those_of_the_verdict_and_not_of_a_draft():
    real, draft = {"deny": 0.7, "hold": 0.3}, {"deny": 0.1, "allow": 0.9}
    nested = with_logprobs('{"verdict":"', real, '","draft":{"verdict":"', draft, '"}}')
    prose = with_logprobs("**Do:** ", draft, "\n*Do*: **", real, "**", prompt="{{state}}", pattern="Do: deny")
    assert nested.probabilities == prose.probabilities == pytest.approx((0, 0.3, 0.7))


def test_a_token_without_rivals_gives_no_probabilities():
    reply = completion(DENY)
    tokens = [{"token": text, "logprob": -1, "top_logprobs": []} for text in ('{"verdict": "', "deny", '"}')]
    reply["choices"][0]["logprobs"] = {"content": tokens}
    assert read(arm_of("chat", probabilities="logprobs"), reply).answers[0].certainty is None
