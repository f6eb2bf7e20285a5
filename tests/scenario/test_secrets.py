import json
from base64 import b64decode
from pathlib import Path
from urllib.parse import unquote

import pytest

from jevtime import InputError
from jevtime.cases.builtin import QUESTIONS
from jevtime.dialects.dialect import Dialect
from jevtime.model.arms import ServerArm
from jevtime.model.scenario import Scenario
from jevtime.model.secrets import Masker, find_secrets, masked_scenario
from jevtime.runner.keys import headers_of, masker_of, read_key
from tests.support.fake import http, verdict
from tests.support.own_code import stored_text
from tests.wire.test_pool import in_pieces


def test_secrets_are_found_by_the_name_that_they_stand_under():
    start = ["serve", "--key-env", "MY_KEY", "--port", "8", "--api-key", "k-1", "--hf-token=k-2", "A_KEY='k-3' run"]
    arm = ServerArm(
        url="http://a/?key=k-4&v=1", start=start, headers={"Authorization": "Bearer k-5", "X-Title": "mine"}
    )
    assert set(find_secrets([arm], {})) == {f"k-{number}" for number in range(1, 6)}


def test_escaped_forms_are_masked():
    assert Masker(["ab/c+d"])(r"ab/c+d ab\/c\u002Bd ab%2fc%2Bd ab&#x2F;c+d") == " ".join(["[masked]"] * 4)


def test_a_text_that_ends_in_the_beginning_of_a_secret_loses_it():
    mask = Masker(["abab-1234-cdef"])
    assert {mask("key ab" + "abab-1234-cdef"[:length]) for length in range(4, 15)} == {"key ab[masked]"}
    assert mask("key 1234") == "key 1234"


KEY = "sk-Zq7aZq7bZq7cZq7dZq7eZq7f"
CUT_REPLIES = {
    "not HTTP": [b"x" * 85 + KEY.encode() + b" is wrong"],
    "not HTTP, in two reads": [b"wrong key " + KEY[:15].encode(), KEY[15:].encode()],
    "a header that breaks in a later read": [b"HTTP/1.1 200 OK\r\n" + KEY[:9].encode(), KEY[9:].encode() + b"\r\n\r\n"],
    "a body that breaks off": [http(b"wrong key " + KEY.encode())[:-5]],
}


@pytest.mark.parametrize("pieces", CUT_REPLIES.values(), ids=CUT_REPLIES)
def test_no_part_of_a_key_is_stored_from_a_broken_reply(judge, run, monkeypatch, pieces):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    made = run({"url": judge(in_pieces(*pieces, pause=0.02, close=True)).url, "key_env": "JUDGE_KEY"}, limit=1)
    assert all(attempt["reply"] for attempt in made.attempts())
    assert "Zq7" not in stored_text(made)


def scenario_with(**settings):
    return Scenario({"a": ServerArm(**{"url": "http://127.0.0.1:1/v1"} | settings)}, QUESTIONS)


def stored(scenario):
    return masked_scenario(scenario, masker_of(scenario))


def stored_arm(**settings):
    return stored(scenario_with(**settings)).arms["a"]


def leaks(port):
    """Settings that each hold a key. Every key has Zq7 in it."""
    return {
        "list": {"body": {"fallbacks": [{"api_key": "list-Zq7-1"}], "api_keys": ["list-Zq7-2"], "x": ["list-Zq7-3"]}},
        "table": {"body": {"auth": {"id": "table-Zq7"}, "note": "use sk-prose-Zq7-1234 here"}},
        "json": {"headers": {"X-Config": json.dumps({"targets": [{"api_key": "json/Zq7-1", "id": "json-Zq7-2"}]})}},
        "header": {"headers": {"X-Unheard-Of": "Custom head-Zq7", "Cookie": "a=${OTHER_KEY}; b=cookie-Zq7"}},
        "query": {"url": f"http://127.0.0.1:{port}/v1/systemone?code=code%2BZq7==&who=query-Zq7&alone-Zq7"},
        "path": {"url": f"http://127.0.0.1:{port}/Zq7aaaabbbbccccdddd0000/v1/systemone"},
        "user": {"proxy": f"http://user-Zq7@127.0.0.1:{port}"},
        "user-and-x": {"proxy": f"other-Zq7:x@127.0.0.1:{port}"},
        "colon": {"proxy": f"http://user:Zq7-first:Zq7%40second@127.0.0.1:{port}"},
    }


def test_no_key_reaches_a_runs_folder_its_reports_or_a_dry_run(judge, run, cli, monkeypatch):
    def echo(request):
        login = b64decode(request.headers.get("proxy-authorization", "").removeprefix("Basic ")).decode()
        said = [request.line, unquote(request.line), request.headers, request.body.decode(), login]
        return http(verdict(choice="neither", note=said), x_request_id=request.line)

    monkeypatch.setenv("OTHER_KEY", "variable-Zq7")
    server = judge(echo)
    arms = {name: {"url": server.url} | settings for name, settings in leaks(server.port).items()}
    made = run(arms, limit=2, warmup=1)
    assert {request.json.get("api_keys", [""])[0] for request in server.requests} == {"", "list-Zq7-2"}
    assert any("code=code%2BZq7==" in request.line for request in server.requests)
    Path("s.toml").write_text("".join(toml_of(name, arm) for name, arm in arms.items()))
    texts = {path.name: path.read_text() for path in made.path.rglob("*") if path.is_file()}
    texts |= {form: made.report(form) for form in ("table", "md", "json", "csv", "html")}
    texts["dry run"] = cli("run", "s.toml", "--dry-run").stdout
    assert "X-Unheard-Of: Custom [masked]" in texts["dry run"]
    assert any("x-unheard-of" in text for text in texts.values())  # the echoes were stored
    logins = [request.headers.get("proxy-authorization", "Zq7").removeprefix("Basic ") for request in server.requests]
    assert [name for name, text in texts.items() if any(key in text for key in {"Zq7", *logins})] == []


def toml_of(name, arm):
    def inline(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f'"{key}" = {inline(item)}' for key, item in value.items()) + "}"
        return f"[{', '.join(map(inline, value))}]" if isinstance(value, list) else json.dumps(value)

    return f"arms.{name} = {inline(arm)}\n"


@pytest.mark.parametrize(
    "words",
    [
        ["--config", '{"api_key": "json-Zq7"}'],
        ["sh", "-c", """serve ${A} '{"keys": ["list-Zq7"]}' '{"auth": {"id": "table-Zq7"}}'"""],
        ["--upstream", "https://name-Zq7:word-Zq7@example.test/"],
        ["sh", "-c", "serve -H 'Authorization: Bearer header-Zq7'"],
        ["--api-key", "first-Zq7", "hf_Zq7aaaabbbbccccdddd0000"],
    ],
)
def test_a_key_in_the_start_command_is_neither_stored_nor_logged(words):
    scenario = scenario_with(start=["serve", *words])
    assert "Zq7" not in repr(stored(scenario)) and stored(stored(scenario)) == stored(scenario)
    assert "Zq7" not in Masker(find_secrets(scenario.servers.values(), {}))(" ".join(words))


@pytest.mark.parametrize("pasted", ["AKIAZQ7EXAMPLE0KEY99", "ZQ7", "zq7", "hf_zq7abc", "sk-zq7", "ABCD_ZQ7X9Y8_KEY"])
def test_a_key_pasted_for_its_variables_name_is_neither_printed_nor_stored(judge, cli, pasted):
    url = judge().url
    refused = cli("time", url, "--key-env", pasted, code=2)
    assert "key_env" in refused.stderr and pasted not in refused.stderr + refused.stdout
    assert stored_arm(key_env=pasted).key_env == "[masked]"


def test_a_variable_that_is_missing_is_named_where_that_is_safe():
    with pytest.raises(InputError, match="variable JUDGE_API_KEY_2 is not set"):
        read_key("JUDGE_API_KEY_2")
    with pytest.raises(InputError, match="variable NO_SUCH_TENANT is not set"):
        headers_of(ServerArm(headers={"X-Tenant": "${NO_SUCH_TENANT}"}), Dialect)
    with pytest.raises(InputError, match="variable that the header X-Key names is not set"):
        headers_of(ServerArm(headers={"X-Key": "${hf_zq7abc}"}), Dialect)


def test_harmless_settings_are_stored_as_typed_and_stay_in_replies():
    scenario = scenario_with(
        url="https://a.test/openai/deployments/gpt-4o-mini-2024-07-18/chat?api-version=2024-10-21&pretty",
        model="gpt-4o-mini",
        key_env="TYPESAFE_API_KEY",
        headers={"Authorization": "Bearer ${KEY}", "X-Title": "My test", "anthropic-version": "2023-06-01"},
        body={
            "temperature": 0.2,
            "max_tokens": 200_000,
            "service_tier": "priority",
            "provider": {"order": ["deepinfra/turbo"]},
            "messages": [{"role": "user", "content": "Answer key: allow. The bearer says {{state}}"}],
            "sort_key": "{{id}}",
        },
        start=["serve", "-m", "models/Meta-Llama-3.1-8B-Instruct-Q4_K_M.gguf", "--max-num-batched-tokens", "131072"],
    )
    assert stored(scenario) == scenario
    assert not masker_of(scenario).active


@pytest.mark.parametrize(
    "settings",
    [
        lambda value: {"url": f"http://127.0.0.1:1/v1?tenant={value}"},
        lambda value: {"headers": {"X-Route": value}},
        lambda value: {"headers": {"X-Config": json.dumps({"api_key": "same-key", "route": value})}},
        lambda value: {"body": {"policy": [value]}},
        lambda value: {"body": {"stop_tokens": [value]}},
        lambda value: {"start": ["serve", "-m", f"snapshots/0123456789abcdef0123{value}/model.gguf"]},
    ],
)
def test_a_change_shows_even_in_a_setting_that_is_not_stored(settings):
    one, other = (stored_arm(**settings(value)) for value in ("route-one", "route-two"))
    assert one != other and "route-one" not in repr(one)
    assert one == stored_arm(**settings("route-one"))


def test_a_new_key_is_no_change():
    def with_key(key):
        headers = {"X-Api-Key": key, "X-Config": json.dumps({"api_key": key})}
        return stored_arm(url=f"http://a/?code={key}", headers=headers, proxy=f"http://{key}:{key}@p:1")

    assert with_key("old-key-1") == with_key("new-key-2")


@pytest.mark.parametrize("name", leaks(1))
def test_masking_again_changes_nothing_whatever_the_masker_knows(name):
    scenario = scenario_with(**leaks(1)[name])
    once = stored(scenario)
    assert masked_scenario(scenario, Masker([])) == once
    assert masked_scenario(once, Masker([])) == masked_scenario(once, Masker(["masked", "another-key"])) == once


def test_what_the_first_release_stored_masks_to_what_is_stored_now(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "from-the-environment")

    def scenario(typed, from_environment, password):
        return scenario_with(
            key_env="JUDGE_KEY",
            url=f"http://127.0.0.1:1/v1?key={typed}&code=code-1234&tenant=acme-1",
            headers={"Authorization": f"Bearer {typed}", "X-Both": f"id-7 {from_environment}", "X-Short-Key": "abc"},
            body={"fallbacks": [{"api_key": "in-a-list"}], "temperature": 0},
            start=["serve", "--api-key", typed, "--also", "code-1234"],
            proxy=f"http://user:first:{password}@127.0.0.1:2",
        )

    as_released = scenario("[masked]", "[masked]", "[masked]")
    assert masked_scenario(as_released, Masker([])) == stored(scenario("typed-1234", "from-the-environment", "second"))
