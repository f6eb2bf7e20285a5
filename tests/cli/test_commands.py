import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from jevtime import InputError, open_run
from jevtime.api.demo import demo_plan
from jevtime.api.targets import scenario_of
from jevtime.model.endpoint import address_of
from tests.support.fake import after, completion, http
from tests.support.programs import JEVTIME


def test_the_demo_compares_judges_and_says_which_are_simulated(cli):
    shown = cli("demo").stdout
    [folder] = Path("results").iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    assert shown.startswith("Simulated: hosted, local, generative.") and max(map(len, shown.splitlines())) <= 80
    leaders = {lead: summary["choice"][lead]["arms"] for lead in ("fastest", "most_accurate", "cheapest")}
    assert (
        leaders["most_accurate"] == ["generative"]
        and "hosted" in leaders["fastest"]
        and leaders["cheapest"] == ["hosted"]
    )
    assert summary["arms"]["generative"]["reasons"]["truncated"] and cli("report", folder).stdout == shown
    assert not [
        path for path in folder.rglob("*.*") if sys.prefix in path.read_text() or os.getcwd() in path.read_text()
    ]


def test_the_demo_takes_no_port_that_the_system_may_hand_out_before_its_servers_are_up():
    ports = {address_of(server.url).port for server in demo_plan().scenario.servers.values()}
    assert len(ports) == 3 and max(ports) < 32768


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jevtime", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (
        "sweep" in done.stdout
        and "typer" in imported
        and not imported & {"numpy", "aiohttp", "rich.console", "msgspec"}
    )


def test_time_finds_the_dialect_and_the_model(judge, cli):
    def chat_only(request):
        if request.line.startswith("GET /v1/models"):
            return {"data": [{"id": "the-model"}]}
        return completion() if "/v1/chat/completions" in request.line else http(status=404)

    chat, decisions = judge(chat_only), judge()
    cli("time", f"127.0.0.1:{chat.port}", f"{decisions.base}/v1/", "--limit", 3, "--out", "run")
    arms = open_run("run").summary()["arms"].values()
    assert [(arm["dialect"], arm["model"], arm["coverage"]) for arm in arms] == [
        ("chat", "the-model", 1),
        ("systemone", None, 1),
    ]


def test_a_presets_key_goes_to_no_other_host():
    others = ["http://127.0.0.1:8008", "http://api.typesafe.ai/v1/systemone", "https://api.typesafe.ai.example/v1"]
    tables, _ = scenario_of(["typesafe:jev-1.14.0", "https://api.typesafe.ai/v1/systemone", *others], {})
    assert [arm.get("key_env") for arm in tables["arms"].values()] == ["TYPESAFE_API_KEY"] * 2 + [None] * 3
    with pytest.raises(InputError, match="several hosts"):
        scenario_of(others, {"key_env": "KEY"})


def test_a_dry_run_shows_the_request_masked_and_sends_nothing(judge, cli, scenario, monkeypatch):
    monkeypatch.setenv("KEY", "very-secret")
    server = judge()
    shown = cli("run", scenario(server.url, "[load]\npasses = 2", key_env="KEY"), "--dry-run").stdout
    assert "Authorization: Bearer [masked]" in shown and "very-secret" not in shown and " 123 " in shown
    assert not server.connections and not Path("results").exists()
    assert "$0.00" in cli("time", "typesafe:jev-1.14.0", "--dry-run").stdout


def test_a_dry_run_does_not_call_an_hourly_judge_free(cli):
    shown = cli("time", "http://127.0.0.1:1/v1/systemone", "--set", "price.hour=1", "--dry-run").stdout
    assert "at least $0.00" in shown and "leave out hourly prices" in " ".join(shown.split())


def test_a_run_does_not_name_its_machine(judge, cli, scenario):
    cli("run", scenario(judge().url), "--limit", 3, "--out", "run")
    segments = [json.loads(file.read_text().splitlines()[0]) for file in Path("run/log").iterdir()]
    assert [segment["host"] for segment in segments] == ["local", "local"]


def test_init_writes_a_scenario_that_runs(judge, cli):
    Path("my cases.csv").write_text('ID;Text;Gold\n1;Delete it all;deny\n2;Say "hi" now;Allow\n')
    cli("init", "--cases", "my cases.csv", "--out", "sub/s.toml")
    server, file = judge(), Path("sub/s.toml")
    file.write_text(file.read_text().replace("http://127.0.0.1:8008", server.base))
    cli("run", file, "--out", "run")
    assert [request.unmarked_state for request in server.scored] == ["Delete it all", 'Say "hi" now']
    assert open_run("run").summary()["arms"]["local"]["quality"]["verdict"]["accuracy"] == 0.5
    assert "exists" in cli("init", "--out", file, code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.toml", "missing.toml: no such file"),
        ("run s.toml --arm b", "no arm 'b'"),
        ("run s.toml --rate 5 --concurrency 2", "not both"),
        ("run s.toml --duration soon", "not a duration"),
        ("run s.toml --resume --out nowhere", "--resume needs"),
        ("run s.toml --out .", "holds other files"),
        ("run s.toml", "arms.a: the environment variable NO_SUCH_KEY is not set"),
        ("sweep s.toml --concurrency 1,two", "sweep.concurrency"),
        ("sweep s.toml --slo accuracy>1", "no figure 'accuracy'"),
        ("time typsafe:jev", "did you mean 'typesafe'"),
        ("time s.toml", "is a file, not a judge"),
        ("report . --output x.pdf", "names no format"),
        ("report .", "not a run"),
    ],
)
def test_bad_input_is_one_message_and_nothing_is_sent(judge, cli, scenario, arguments, message):
    server = judge()
    scenario(server.url, **({"key_env": "NO_SUCH_KEY"} if "NO_SUCH" in message else {}))
    done = cli(*arguments.split(), code=2)
    assert message in done.stderr and done.stderr.count("\n") == 1 and not done.stdout
    assert not server.connections and not Path("results").exists()


def test_a_report_cannot_overwrite_its_run(judge, run, cli):
    run(judge(), out="run")
    assert "part of a run" in cli("report", "run", "--output", "run/manifest.json", code=2).stderr
    cli("report", "run", "--output", "run/report.md")
    assert "| judge |" in Path("run/report.md").read_text()


def test_a_terminal_gets_the_live_view_and_a_pipe_plain_lines(judge, cli, scenario):
    command = ["run", scenario(judge(after(0.02)).url)]
    piped = cli(*command).stderr
    assert "a: done, 60/60" in piped and "\x1b" not in piped
    leader, follower = pty.openpty()
    options = {"stdout": subprocess.DEVNULL, "stderr": follower, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([*JEVTIME, *command], **options), open(leader, "rb", buffering=0) as terminal:
        os.close(follower)
        shown = b""
        while b"More:" not in shown:
            shown += terminal.read(65536)
    assert b"median ms" in shown and b"/60" in shown and b"\x1b[" in shown
