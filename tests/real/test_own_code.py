"""`scenarios/own-code.toml`, in a network namespace that has only loopback."""

import subprocess
from pathlib import Path

import pytest

import jevtime
from tests.support.programs import JEVTIME, find

SCENARIO = Path(__file__).parents[2] / "scenarios" / "own-code.toml"
OFFLINE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "offline"]


def test_openai_a_vote_and_deepeval_beside_the_chat_arm():
    if not find("unshare") or subprocess.run([*OFFLINE, "true"]).returncode:
        pytest.skip("this needs `unshare -rn` and `ip`")
    subprocess.run([*OFFLINE, *JEVTIME, "run", SCENARIO, "--out", "run"], check=True)
    run = jevtime.open_run("run")
    arms = run.summary()["arms"]
    assert {name: arm["outcomes"]["compliant"] for name, arm in arms.items()} == dict.fromkeys(
        ("chat", "openai", "vote", "deepeval"), 10
    )
    assert arms["vote"]["tokens"]["input"] > 2 * arms["openai"]["tokens"]["input"] > 0
    assert "took turns" in " ".join(run.report().split())
