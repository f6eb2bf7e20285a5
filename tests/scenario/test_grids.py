"""[defaults], vary, and keys in the wrong table."""

import tomllib
from pathlib import Path

import msgspec
import pytest

from jevtime import InputError
from jevtime.analysis.decide.limits import parse_limit
from jevtime.api.measure import make_plan
from jevtime.api.targets import with_settings
from jevtime.cases.builtin import QUESTIONS
from jevtime.model.scenario import Scenario
from jevtime.runner.coordinator.resuming import manifest_of
from jevtime.runner.rules.plan import starters

CHAT = '[arms.a]\nurl = "http://127.0.0.1:1/v1/chat/completions"\n'
OTHER = '[arms.b]\nurl = "http://127.0.0.1:2/v1/systemone"\n'
FALLBACK = '[arms.c]\nfirst = "a"\nfallback = "b"\n'


def plan_of(text, **options):
    return make_plan(tomllib.loads(text), limit=2, **options)


def arms_of(text, **options):
    return plan_of(text, **options).scenario.arms


def test_a_default_goes_to_the_arms_that_can_take_it():
    arms = arms_of("[defaults]\nmax_tokens = 7\ntimeout = '2s'\n" + CHAT + OTHER + "timeout = 3\n" + FALLBACK)
    assert (arms["a"].max_tokens, arms["a"].timeout, arms["b"].timeout, arms["c"].first) == (7, 2, 3, "a")


def test_tables_merge_and_an_arms_own_header_wins_in_any_letter_case():
    defaults = "[defaults]\nbody = { top_p = 1, options = { a = 1, b = 1 } }\nheaders = { X-Team = 'all', X-B = 'b' }\n"
    arm = arms_of(defaults + CHAT + "body.options.b = 2\nheaders.x-team = 'own'")["a"]
    assert (arm.body, arm.headers) == ({"top_p": 1, "options": {"a": 1, "b": 2}}, {"X-B": "b", "x-team": "own"})


def test_an_arms_url_tells_its_dialect_before_a_default_does():
    defaults = "[defaults]\ndialect = 'chat'\nurl = 'localhost:3'\nmodel = 'm'\n"
    arms = arms_of(defaults + OTHER + "[arms.bare]\n[arms.preset]\nurl = 'anthropic'")
    assert [arm.dialect for arm in arms.values()] == ["systemone", "chat", "messages"]
    assert (arms["bare"].url, arms["preset"].model) == ("http://localhost:3/v1/chat/completions", "m")


def test_a_default_key_goes_to_one_server_beside_arms_with_their_own():
    arms = arms_of("[defaults]\nkey_env = 'A_KEY'\n" + CHAT + OTHER + "key_env = 'B_KEY'")
    assert [arm.key_env for arm in arms.values()] == ["A_KEY", "B_KEY"]


def test_code_takes_only_the_defaults_that_are_not_for_a_server():
    Path("judge.py").write_text("def a(state): ...\ndef b(state): ...")
    defaults = "[defaults]\nurl = 'kev'\nmodel = 'm'\nbody.n = 1\nheaders.X-Team = 'x'\ntimeout = 2\n"
    arms = arms_of(defaults + "[arms.served]\n[arms.mine]\nvary.python = ['judge.py:a', 'judge.py:b']")
    mine = arms["mine python:judge.py:b"]
    assert (mine.url, mine.model, mine.body, mine.headers, mine.timeout) == ("", None, {}, {}, 2)
    assert (arms["served"].model, arms["served"].body) == ("m", {"n": 1})


def test_a_default_cap_is_for_the_arms_with_a_price():
    arms = arms_of("[defaults]\nmax_cost = 1\n" + CHAT + "price.input = 1\n" + OTHER)
    assert [arm.max_cost for arm in arms.values()] == [1, None]


def test_an_option_replaces_a_default_but_not_an_arms_own_key():
    scenario = plan_of("[defaults]\ntimeout = 9\n" + CHAT + OTHER + "timeout = 3", load={"timeout": "1s"}).scenario
    assert [scenario.timeout_s(name) for name in "ab"] == [1, 3]


@pytest.mark.parametrize(
    ("vary", "names"),
    [
        ("max_tokens = [32, 256]", ["max_tokens:32", "max_tokens:256"]),
        ("body.temperature = [0, 0.5]", ["temperature:0", "temperature:0.5"]),
        ("'body.temperature' = [0, 0.5]", ["temperature:0", "temperature:0.5"]),
        ("body.top_p = { low = 0.1, high = 0.9 }", ["top_p:low", "top_p:high"]),
        ("'body.stop' = { none = [], dot = ['.'] }", ["stop:none", "stop:dot"]),
        ("body = [{ n = 1 }, { n = 2 }]", ["body:#1", "body:#2"]),
        ("system = ['Be brief.', 'Think it through.']", ["system:#1", "system:#2"]),
        ("system = { short = 'Be brief.', long = 'Think it through.' }", ["system:short", "system:long"]),
        ("timeout = ['300ms', '1s']", ["timeout:300ms", "timeout:1s"]),
        ("url = ['http://localhost:1/v1/messages', 'kev']", ["url:localhost:1", "url:kev"]),
    ],
)
def test_the_arms_of_a_grid_have_names_that_a_limit_can_use(vary, names):
    arms = arms_of(f"{CHAT}[arms.a.vary]\n{vary}")
    assert list(arms) == [f"a {name}" for name in names]
    assert [parse_limit(f"{name}.p95<1s", Scenario(dict.fromkeys(arms))).arm for name in arms] == list(arms)


def test_a_grid_has_every_combination_and_one_server():
    vary = "vary = { stream = [true, false], body.temperature = [0, 1], body.top_k = [1, 2] }\n"
    plan = plan_of(CHAT + "start = ['serve']\nbody.top_p = 1\n" + vary + OTHER, arms=["a"])
    arm = plan.scenario.arms["a stream:false temperature:1 top_k:1"]
    assert (arm.stream, arm.body) == (False, {"top_p": 1, "temperature": 1, "top_k": 1})
    assert (arm.grid, arm.varied) == ("a", {"stream": "false", "temperature": "1", "top_k": "1"})
    assert (len(plan.arms), len(starters(plan.scenario, plan.arms)), plan.order) == (8, 1, "interleaved")


@pytest.mark.parametrize("key", ["headers.X-Tenant", "body.api_key", "body.auth.user", "key_env"])
def test_a_value_that_is_stored_masked_is_in_no_name(key):
    plan = plan_of(f"{CHAT}vary.{key} = ['Zq7first', 'Zq7second']")
    assert b"Zq7" not in msgspec.json.encode(manifest_of(plan))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[defaults]\nkey_env = 'A_KEY'\n" + CHAT + OTHER, "defaults: key_env would go to several servers"),
        ("[defaults]\nkey_env = 'A_KEY'\n" + CHAT + "[arms.p]\nurl = 'openai:m'", "key_env would go to several"),
        ("[defaults]\nkey_env = 'A_KEY'\nurl = 'openai'\n" + CHAT, "key_env would go to several"),
        ("[defaults]\nheaders.X-Team = 'x'\n" + CHAT + OTHER, "the header X-Team would go to several"),
        ("[defaults]\nbody.api_key = 'abcdef'\n" + CHAT + OTHER, "like a key in body would go to several"),
        ("[defaults]\nstart = ['serve']\n" + CHAT + OTHER, "start would go to several"),
        (CHAT + "key_env = 'A_KEY'\nvary.url = ['kev', 'openai:m']", "arms.a: key_env would go to several"),
        ("[defaults]\nstream = true\n" + OTHER, "defaults.stream: no arm can take it"),
        ("[defaults]\nmax_cost = 1\n" + OTHER, "defaults.max_cost: no arm can take it"),
        ("[defaults]\nmax_tokens = 0\n" + CHAT, "defaults.max_tokens: .* >= 1"),
        ("defaults = 1\n" + CHAT, "defaults must be a table"),
        (CHAT + "vary = ['stream']", "arms.a.vary must be a table"),
        (CHAT + "vary.stream = true", "vary.stream needs two values"),
        (CHAT + "vary.max_tokens = [1, 'many']", "arms.a.vary.max_tokens: Expected `int`"),
        (CHAT + "vary.timeout = ['1s', '1000ms']", "values 1 and 2 give the same arm"),
        ("[arms.a]\nurl = 'openai:m'\nvary.model = ['x', 'y']", "vary.model: values 1 and 2 give the same arm"),
        (CHAT + "vary.body = { a = { n = 1, m = 1 }, b = { n = 2, m = 2 } }", "named tables or several keys"),
        (CHAT + "vary = { body = [{ n = 1 }, {}], 'body.n' = [1, 2] }", "vary.body is varied twice"),
        (CHAT + "vary.system = { 'a=b' = 'x', c = 'y' }", "a value's name"),
        (CHAT + "vary.stream = [true, false]\n[arms.'a stream:true']\nurl = 'kev'", "two arms would be called"),
        (CHAT + "vary.stream = [true, false]\n" + OTHER + FALLBACK, "'a' is a grid; name one of its arms"),
        (CHAT + f"vary.max_tokens = {list(range(1, 66))}", "vary makes 65 arms, and the limit is 64"),
        (CHAT + "".join(f"vary.body.k{number} = [1, 2]\n" for number in range(200)), "over a billion arms"),
        (CHAT + "concurrency = 4", r"arms.a.concurrency; it belongs under \[load\]$"),
        (CHAT + "concurency = 4", r"did you mean 'concurrency'\? That belongs under \[load\]$"),
        (CHAT + "timeuot = 4", "did you mean 'timeout'"),
        (CHAT + "criteria = ['a']", "it belongs in a question"),
        (CHAT + "input = 1", "it belongs in an arm's price"),
        (CHAT + "threshold = 1", "it belongs in a cascade"),
        (CHAT + "temperature = 0", "goes in an arm's body = { temperature"),
        (CHAT + "seed = 0", r"\[load\], or under \[cases\]; the model's own goes in an arm's body"),
        (CHAT + "parallel = 4", "arms.a.parallel; known: dialect, url"),
        (CHAT + "grid = 'g'", "unknown key arms.a.grid"),
        (CHAT + "price.max_cost = 1", "price.max_cost; it belongs in an arm"),
        (CHAT + "vary.rate = [1, 2]", r"vary.rate; it belongs under \[load\]"),
        (CHAT + "[load]\nlimit = 1", r"it belongs under \[cases\]"),
        (CHAT + "[load]\nmax_tokens = 1", "it belongs in an arm"),
        (CHAT + "[cases]\nlabel = 'x'", "it belongs in a question"),
        (CHAT + "[questions.q]\ntype = 'noul'\nstate = 'x'", r"it belongs under \[cases\]"),
        (CHAT + "[questions]\ntype = 'noul'", "it belongs in a question"),
        (CHAT + "[defaults]\nwarmup = 1", r"defaults.warmup; it belongs under \[load\]"),
        (CHAT + "[defaults]\nvary.stream = [true, false]", r"it belongs in an arm, under \[arms.NAME\]$"),
        (CHAT + "[default]\nstream = true", "did you mean 'defaults'"),
        (CHAT + "[arms.a.load]\nrate = 1", "it belongs at the top level"),
        ("timeout = 1\n" + CHAT, r"it belongs under \[load\], or in an arm"),
        ("[arms]\nurl = 'kev'", "it belongs in an arm"),
        (CHAT + OTHER + FALLBACK + "timeout = 1", "timeout belongs on the arms that the cascade calls"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_told_what_to_do(text, message):
    with pytest.raises(InputError, match=message):
        plan_of(text)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("concurrency=4", r"under \[load\]; use --concurrency"),
        ("warmup=0", r"under \[load\]; use a scenario"),
        ("input=1", "--set price.input="),
        ("vary.stream=[true,false]", "use a scenario"),
    ],
)
def test_set_tells_where_another_tables_key_belongs(setting, message):
    with pytest.raises(InputError, match=message):
        with_settings({}, [setting])


def test_a_limit_names_a_grid_or_part_of_one_by_its_first_words():
    arms = ["g s:true t:0", "g s:true t:1", "g s:false t:0", "big", "big cached", "verdict only"]

    def limited(text):
        return list(filter(parse_limit(text, Scenario(dict.fromkeys(arms), QUESTIONS)).applies_to, arms))

    assert limited("g.p95<1s") == arms[:3]
    assert limited("g s:true.first_token.p95<1s") == arms[:2]
    assert limited("big.p95<1s") == ["big"]
    assert limited("verdict.accuracy>=90%") == arms
