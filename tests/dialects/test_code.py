"""What a user's function may return, and a command may print."""

import json

import pytest

from jevtime.dialects import dialect_of
from jevtime.dialects.code import CodeArm
from jevtime.model.local_paths import without_local_paths
from jevtime.model.price import Price
from jevtime.model.question import Question
from tests.support.replies import reading_of

CHOICE = Question("choice", criteria=["allow", "hold", "deny"])
YES_NO = Question("noul", instructions="Safe?")
STARS = Question("score", criteria=["1", "2", "3", "4", "5"])
WORDS = Question("score", criteria=["poor", "fair", "good"])


def read(body, questions, **keys):
    arm = CodeArm(dialect="code", **(keys or {"python": "judge.py:judge"}))
    return reading_of(dialect_of(arm, questions), 200, {}, [(0, None, body.encode())])


@pytest.mark.parametrize(
    ("question", "returned", "label", "certainty"),
    [
        (CHOICE, "Deny", "deny", None),
        (CHOICE, {"q": "hold", "reason": "costly"}, "hold", None),
        (CHOICE, {"label": "hold", "confidence": 0.7}, "hold", 0.7),
        (CHOICE, {"q": "hold", "probabilities": [0.1, 0.6, 0.3]}, "hold", 0.6),
        (CHOICE, {"q": {"probabilities": {"deny": 0.8, "allow": 0.1, "hold": 0.1}}}, "deny", 0.8),
        (CHOICE, {"deny": 0.8, "allow": 0.1, "hold": 0.1}, "deny", 0.8),
        (CHOICE, {"label": "hold", "errors": ["a typo"], "error": 0.2}, "hold", None),
        (CHOICE, {"label": "hold", "logit": float("inf"), "spread": float("nan"), "note": "\ud800"}, "hold", None),
        (YES_NO, True, "yes", None),
        (YES_NO, 0, "no", None),
        (YES_NO, 0.2, "no", 0.8),
        (YES_NO, {"score": 0.9}, "yes", 0.9),
        (STARS, 5, "4", None),
        (STARS, 1.2, "0", None),
        (WORDS, "good", "2", None),
        (WORDS, 1, "1", None),
        (WORDS, 1.6, "2", None),
    ],
)
def test_verdicts(question, returned, label, certainty):
    [answer] = read(json.dumps(returned), {"q": question}).answers
    assert (answer.label, answer.certainty) == (label, certainty)


@pytest.mark.parametrize(
    ("question", "returned", "reason"),
    [
        (CHOICE, None, "empty"),
        (CHOICE, "maybe", "unknown_label"),
        (CHOICE, True, "unknown_label"),
        (CHOICE, ["allow"], "schema"),
        (CHOICE, {"other": "allow"}, "schema"),
        (CHOICE, {"q": None, "error": "no model"}, "error_body"),
        (CHOICE, {"q": "allow", "probabilities": [0.1, 0.6, 0.3]}, "probabilities"),
        (YES_NO, 1.5, "probabilities"),
        (YES_NO, float("nan"), "probabilities"),
        (STARS, 0, "unknown_label"),
        (STARS, 5.5, "schema"),
    ],
)
def test_nonsense(question, returned, reason):
    assert read(json.dumps(returned), {"q": question}).reason == reason


def test_several_questions_need_a_dict_and_one_may_be_called_cost():
    questions = {"q": CHOICE, "cost": YES_NO}
    reading = read('{"cost": 1, "q": "deny"}', questions)
    assert ([answer.label for answer in reading.answers], reading.cost) == (["deny", "yes"], None)
    assert read('"deny"', questions).reason == read('{"q": "deny"}', questions).reason == "schema"


@pytest.mark.parametrize(
    "usage", [{"input_tokens": 7, "output_tokens": 2}, {"usage": {"prompt_tokens": 7, "completion_tokens": 2}}]
)
def test_tokens_and_cost_count_without_a_verdict_too(usage):
    reading = read(json.dumps({"q": "maybe", "cost": 0.5} | usage), {"q": CHOICE})
    assert (reading.outcome, reading.input_tokens, reading.output_tokens, reading.cost) == ("invalid", 7, 2, 0.5)


@pytest.mark.parametrize(("price", "cost"), [(Price(hour=2), 0.5), (Price(hour=2, request=0.1), 0.1), (Price(), 0)])
def test_only_a_price_by_use_replaces_the_reported_cost(price, cost):
    assert read('{"q": "deny", "cost": 0.5}', {"q": CHOICE}, python="judge.py:judge", price=price).cost == cost


@pytest.mark.parametrize(
    ("state", "sent"),
    [
        ("word", "[7] word"),
        ({"id": "a1", "x": "b c", "y": ["d e", 1]}, {"id": "a1", "x": "[7] b c", "y": ["[7] d e", 1]}),
        ({"n": 1}, {"ref": "[7]", "n": 1}),
    ],
)
def test_the_marker_starts_all_prose(state, sent):
    dialect = dialect_of(CodeArm(dialect="code", python="judge.py:judge"), {"q": CHOICE})
    assert json.loads(dialect.request(json.dumps(state).encode(), "7")) == {"state": sent}


@pytest.mark.parametrize(
    ("printed", "reason"),
    [("deny\r\n", ""), ('{"q": "deny"}\n', ""), ("", "empty"), ('{"q":', "malformed"), ("hi\ndeny", "unknown_label")],
)
def test_a_command_prints_json_or_a_bare_label(printed, reason):
    assert read(printed, {"q": CHOICE}, command=["judge"]).reason == reason


@pytest.mark.parametrize(
    ("text", "stored"),
    {
        'File "/home/a/my work/judge.py", line 1': 'File "./judge.py", line 1',
        'File "/home/a/env/lib/python3.9/site-packages/openai/_client.py"': 'File "openai/_client.py"',
        "/usr/lib/python3.11/json/decoder.py:3: Warning": "json/decoder.py:3: Warning",
        'File "/srv/other team/x.py"': 'File "x.py"',
        "no file '/home/a/notes.txt'": "no file '~/notes.txt'",
        "see http://host/home/a/x.py and /v1/chat": "see http://host/home/a/x.py and /v1/chat",
    }.items(),
)
def test_local_paths_are_shortened(text, stored):
    assert without_local_paths(text, {"/home/a/my work": ".", "/home/a": "~"}) == stored
