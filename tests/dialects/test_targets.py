"""`jevtime time`: settings, discovery, and which host gets what."""

import pytest

from jevtime import InputError
from jevtime.api.measure import make_plan
from jevtime.api.targets import ask_servers, scenario_of, with_settings
from tests.support.fake import completion, http

CHAT = "http://127.0.0.1:1/v1/chat/completions"
OTHER = "http://127.0.0.1:2/v1/systemone"


def arms_of(targets, *settings):
    tables, assumed = scenario_of(targets, with_settings({}, settings))
    plan = make_plan(tables, limit=1)
    return list((ask_servers(plan, assumed) if assumed else plan).scenario.arms.values())


def chat_only(request):
    if request.line.startswith("GET"):
        return {"data": [{"id": "the-model"}]}
    return completion() if "/chat/completions" in request.line else http(status=404)


def test_a_value_is_toml_or_else_text():
    settings = ["max_tokens=64", "pattern=[[5]]", "model=7", "prompt={{state}} a=b", 'system="a\\nb"', "headers.X-Id=1"]
    settings += ["body={ a = [1] }", "body.b.c=false", "body.day=2026-10-21", "body.effort=low"]
    assert with_settings({"stream": False, "dialect": "chat"}, settings) == {
        "dialect": "chat",
        "max_tokens": 64,
        "pattern": "[[5]]",
        "model": "7",
        "prompt": "{{state}} a=b",
        "system": "a\nb",
        "headers": {"X-Id": "1"},
        "body": {"a": [1], "b": {"c": False}, "day": "2026-10-21", "effort": "low"},
    }


def test_a_setting_goes_to_each_arm_that_can_take_it():
    chat, decisions = arms_of([CHAT, "openai-decisions"], "max_tokens=9", "stream=true", "price.input=2")
    assert (chat.max_tokens, chat.stream, chat.price.input, decisions.price.input) == (9, True, 2, 2)


def test_settings_survive_discovery(judge, cli):
    server = judge(chat_only)
    settings = ["--set", "output=json_object", "--set", "body.temperature=0", "--set", "headers.X-Team=blue"]
    cli("time", server.base, "--limit", 1, *settings)
    sent = server.requests[-1].json
    assert (sent["model"], sent["response_format"], sent["temperature"]) == ("the-model", {"type": "json_object"}, 0)
    assert {request.headers["x-team"] for request in server.requests} == {"blue"}


@pytest.mark.parametrize(
    ("system_one", "chat", "dialect"),
    [
        (http({"error": "Unexpected endpoint or method. (POST /v1/systemone)"}), completion(), "chat"),
        (http({"error": 'model "m" is not supported by System One'}, 400), completion(), "chat"),
        (http({"error": "model is required"}, 400), http(status=404), "systemone"),
        (http(status=429), completion(), "systemone"),
    ],
    ids=["LM Studio", "Ollama", "only System One", "busy"],
)
def test_a_refused_dialect_gives_way_to_one_that_is_served(judge, system_one, chat, dialect):
    server = judge(lambda request: system_one if "/systemone" in request.line else chat)
    assert arms_of([server.base], "model=m")[0].dialect == dialect


def test_a_setting_that_the_discovered_dialect_cannot_take_is_refused(judge):
    with pytest.raises(InputError, match="max_tokens is for the dialect chat"):
        arms_of([judge().base], "max_tokens=9")


def test_the_model_is_asked_for_with_the_dialects_own_headers(judge, monkeypatch):
    monkeypatch.setenv("KEY", "sesame")
    server = judge(chat_only)
    tables, assumed = scenario_of([f"{server.base}/api/anthropic?a=b"], {"key_env": "KEY"})
    [arm] = ask_servers(make_plan(tables, limit=1), assumed).scenario.arms.values()
    [asked] = server.requests
    assert (arm.model, asked.line.split()[1]) == ("the-model", "/api/anthropic/v1/models?a=b")
    assert asked.headers["x-api-key"] == "sesame"


def test_a_key_is_for_the_url_beside_a_preset_and_for_a_preset_alone():
    url, preset = arms_of([CHAT, "typesafe"], "key_env=MINE", "key_header=api-key")
    assert (url.key_env, url.key_header) == ("MINE", "api-key")
    assert (preset.key_env, preset.key_header) == ("TYPESAFE_API_KEY", None)
    assert arms_of(["kev"], "key_env=MINE")[0].key_env == "MINE"


@pytest.mark.parametrize(
    ("targets", "setting", "message"),
    [
        ([CHAT, OTHER], "key_env=KEY", "several hosts"),
        ([CHAT, CHAT.replace("http", "https")], "key_env=KEY", "several hosts"),
        (["typesafe", "kev"], "key_env=KEY", "several hosts"),
        ([CHAT, "typesafe"], "headers.X-Pass=sesame", "several hosts"),
        ([CHAT, OTHER], "body.api_key=sesame", "several hosts"),
        (["typesafe"], "url=http://127.0.0.1:1", "cannot give url"),
        ([CHAT], "dialect=cascade", "needs a scenario"),
        ([CHAT], "first=a", "cannot give first"),
        ([CHAT], "Authorization: sesame", "KEY=VALUE"),
        ([CHAT], "max_token=9", "did you mean 'max_tokens'"),
        ([CHAT], "dialect.a=b", "not a table"),
        ([CHAT], "body=sesame", "must be a table"),
        ([OTHER], "max_tokens=9", "is for the dialect chat"),
        (["127.0.0.1:1"], "output=jason", "output"),
    ],
)
def test_a_bad_setting_is_refused_before_any_server_is_asked(targets, setting, message):
    with pytest.raises(InputError, match=message) as refusal:
        make_plan(scenario_of(targets, with_settings({}, [setting]))[0], limit=1)
    assert "sesame" not in str(refusal.value)
