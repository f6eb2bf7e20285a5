import json
import shutil
from pathlib import Path

import pytest

import jevtime
from jevtime import InputError
from jevtime.api.measure import make_plan
from jevtime.model.units import parse_seconds
from jevtime.scenario.file import build_scenario, read_scenario
from jevtime.scenario.presets import PRESETS, complete_arm
from tests.support.programs import served

SCENARIOS = Path(__file__).parents[2] / "scenarios"
ARM = '[arms.a]\nurl = "http://127.0.0.1:1/v1/systemone"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARM + "modle = 'x'", "unknown key arms.a.modle; did you mean 'model'"),
        (ARM + "api_key = 'x'", "its name in key_env"),
        (ARM + "key_env = 'sk-123-abc'", "not the key itself"),
        (ARM + "price = { inptu = 1 }", "arms.a.price.inptu; did you mean 'input'"),
        (ARM + "dialect = 'chatt'", "did you mean 'chat'"),
        (ARM + "stream = true", "stream is for the dialect chat"),
        (ARM + "dialect = 'messages'\nprobabilities = 'logprobs'", "logprobs are not read"),
        (ARM + "dialect = 'http'\nanswers.verdict = { lable = 'x' }", "answers.verdict.lable; did you mean 'label'"),
        (
            ARM
            + "[cases]\nstate = ['Text', 'Label']\n[questions.q]\ntype = 'noul'\ninstructions = 'x'\nlabel = 'label'",
            "also in the state",
        ),
        (ARM + "max_cost = 1", "max_cost needs a price"),
        (ARM + "model = “x”", "line 3.*typographic quotes"),
        (ARM + "[load]\ntimeout = 'soon'", "load.timeout: 'soon' is not a duration"),
        (ARM + "[load]\ntimeout = nan", "load.timeout"),
        (ARM + "[load]\nconcurrency = 0", "load.concurrency: .* >= 1"),
        (ARM + "[load]\nrate = 1e9", "load.rate: .* <= 200000"),
        (ARM + "[load]\norder = 'blocks'", "did you mean 'block'"),
        (ARM + "max_rpm = 60\n[load]\nrate = 5", "over its max_rpm"),
        (ARM + "[questions.q]\ntype = 'score'\ncriteria = { a = 'b' }", "list of levels"),
        (ARM + "[questions.q]\ntype = 'choice'\ncriteria = ['a', 'b']\nboth_orders = true", "both_orders needs"),
        (ARM + "[arms.c]\nfirst = 'a'\nfallback = 'b'\nthreshold = 0.5", "'b' is not an arm"),
        (ARM + "body = " + "{a=" * 5000, "nested too deeply"),
        (ARM.replace("//", "//user:pass@"), "user name or password"),
        (ARM.replace(":1/", ":port/"), "url must be like"),
        ("[[arms]]\nurl = 'x'", "arms must be named tables"),
        (f"```toml\n{ARM}```", "remove the ``` lines"),
        ("", "no arms"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_scenario_names_its_key(text, message):
    Path("s.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        make_plan("s.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_scenario_saved_on_windows(encoding):
    Path("s.toml").write_text(ARM + "[load]\ntimeout = '1m 30s'\nwarmup = '2'", encoding=encoding, newline="\r\n")
    load = make_plan("s.toml").scenario.load
    assert (load.timeout, load.warmup) == (90, 2)


def test_a_cascade_needs_a_confidence_only_to_compare_with_a_threshold():
    bare = {"dialect": "http", "url": "127.0.0.1:1", "body": {"x": "{{state}}"}, "answers": {"verdict": "label"}}
    arms = {"a": bare, "b": {"url": "kev"}}
    assert make_plan({"arms": arms | {"c": {"first": "a", "fallback": "b", "threshold": 0}}}).arms == ["a", "b", "c"]
    with pytest.raises(InputError, match="'a' gives no confidence; give answers.verdict the path"):
        make_plan({"arms": arms | {"c": {"first": "a", "fallback": "b", "threshold": 0.9}}})


def test_durations():
    assert [parse_seconds(text) for text in ("250ms", "1.5", "2 MIN", "1h")] == [0.25, 1.5, 120, 3600]


@pytest.mark.parametrize(
    ("target", "url", "dialect"),
    [
        ("localhost:8/v1/chat/completions/", "http://localhost:8/v1/chat/completions/", "chat"),
        ("judge.test/v1/messages?x=1", "https://judge.test/v1/messages?x=1", "messages"),
        ("typesafe:jev-1.13.0", "https://api.typesafe.ai/v1/systemone", "systemone"),
        ("ollama-chat:qwen:8b", "http://127.0.0.1:11434/v1/chat/completions", "chat"),
        ("openai:8080", "http://openai:8080", ""),
        ("https://openrouter.ai/api/alpha/decisions", "https://openrouter.ai/api/alpha/decisions", "systemone"),
        ("g.test/v1beta/decisions", "https://g.test/v1beta/decisions", "gemini-decisions"),
        ("g.test/v1/decisions", "https://g.test/v1/decisions", "decisions"),
        ("g.test/v1beta/openai/", "https://g.test/v1beta/openai/chat/completions", "chat"),
        ("z.test/api/anthropic", "https://z.test/api/anthropic/v1/messages", "messages"),
        ("a.test/openai/deployments/d?v=1", "https://a.test/openai/deployments/d/chat/completions?v=1", "chat"),
    ],
)
def test_the_dialect_comes_from_the_path(target, url, dialect):
    arm = complete_arm({"url": target})
    assert (arm["url"], arm["dialect"]) == (url, dialect)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_makes_a_valid_arm(preset, monkeypatch):
    monkeypatch.setenv("CLOUDFLARE_ACCOUNT_ID", "abc")
    arm = make_plan({"arms": {"a": {"url": f"{preset}:some-model"}}}).scenario.arms["a"]
    assert arm.model == "some-model" and arm.url.startswith("https://") == bool(arm.key_env)


def test_cloudflares_own_models_are_named_in_the_path(monkeypatch):
    monkeypatch.setenv("CLOUDFLARE_ACCOUNT_ID", "abc")
    arm = complete_arm({"url": "cloudflare:@cf/cloudflare/clef"})
    assert arm["url"].endswith("/accounts/abc/ai/run/@cf/cloudflare/clef")
    assert (arm["model"], arm.get("wrap")) == ("clef", None)


@pytest.mark.parametrize("path", sorted(SCENARIOS.glob("*.toml")), ids=lambda path: path.stem)
def test_every_shipped_scenario_loads(path):
    scenario = build_scenario(read_scenario(path))
    assert scenario.arms and scenario.questions


def test_the_judgebench_scenario_reads_its_fields():
    row = {"pair_id": "p", "source": "s", "question": "q", "response_A": "x", "response_B": "y", "label": "B>A"}
    shutil.copy(SCENARIOS / "judgebench.toml", ".")
    Path("data").mkdir()
    Path("data/judgebench.jsonl").write_text(json.dumps(row))
    [case] = make_plan("judgebench.toml").cases
    assert (case.id, case.labels, bytes(case.state)) == ("p", ("B",), b'{"question":"q","answer_a":"x","answer_b":"y"}')


@pytest.mark.parametrize(
    ("name", "file", "count"),
    [
        ("llmbar", "llmbar/natural.json", 100),
        ("llmbar", "llmbar/mt-bench-human.json", 200),
        ("halueval-qa", "halueval/qa_one-turn_data.json", 1000),
        ("halueval-general", "halueval/general_data.head.json", 299),
    ],
)
def test_public_case_files_run_unchanged(data, name, file, count):
    tables = read_scenario(SCENARIOS / f"{name}.toml")
    tables["cases"]["file"] = str(data / file)
    with served("sim", "--latency", "0") as url:
        tables["arms"] = {dialect: {"dialect": dialect, "url": url} for dialect in ("systemone", "chat")}
        summary = jevtime.run(tables, "run").summary()
    for arm in summary["arms"].values():
        [quality] = arm["quality"].values()
        assert (arm["outcomes"]["compliant"], quality["n"]) == (count, count)
