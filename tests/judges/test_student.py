import json
import math
from pathlib import Path

import pytest

import jevtime
from jevtime import InputError
from jevtime.api.teaching import fit_student
from jevtime.cases.builtin import VERDICTS, builtin_rows
from jevtime.judges.scorer import Scorer
from jevtime.judges.student import load_student
from jevtime.judges.training import Training, is_hosted_jev
from jevtime.model.arms import ServerArm
from tests.support.fake import verdict
from tests.support.programs import served

ARMS = {"arms": {"a": {"url": "127.0.0.1:1/v1/systemone"}}}


@pytest.mark.parametrize(
    ("features", "targets"), [([1], [1]), ([1, math.nan], [1]), ([[1, 2]], [1]), (["a", 1], [1]), ([1, 2], [1.5])]
)
def test_bad_input_is_refused_before_any_update(features, targets):
    scorer = Scorer(1)
    scorer.observe([0, 1], [0])
    before = scorer.save()
    with pytest.raises(InputError):
        scorer.fit([[1, 0], features].__getitem__, {0: [1], 1: targets}, 1, 0, False)
    assert scorer.save() == before


def test_features_are_standardised_online_and_saved_with_the_weights():
    scorer = Scorer(1)
    for step in range(400):
        scorer.observe([1e6 + step % 2 * 1000, 1e-3], [step % 2])
    saved = scorer.save()
    assert (saved.mean[0], saved.variance[0], saved.updates) == pytest.approx((1e6 + 500, 250_000, 400))
    assert (
        Scorer(1, saved).predict([1e6, 1e-3])
        == scorer.predict([1e6, 1e-3])
        < 0.1
        < 0.9
        < scorer.predict([1.001e6, 0.001])
    )


def test_a_student_learns_all_three_question_types_and_serves_them(cli):
    rows = [row | {"bad": row["label"] == "deny", "level": VERDICTS.index(row["label"])} for row in builtin_rows()]
    for name, part in (("taught", rows[:300]), ("other", rows[300:400])):
        Path(f"{name}.json").write_text(json.dumps(part))
    questions = {
        "act": {"type": "choice", "criteria": list(VERDICTS), "label": "label"},
        "bad": {"type": "noul", "instructions": "Bad?", "label": "bad"},
        "level": {"type": "score", "criteria": ["low", "middle", "high"], "label": "level"},
    }
    fits = fit_student(
        ARMS | {"cases": {"file": "taught.json"}, "questions": questions}, Path("student.json"), Training()
    )
    assert all(
        (fit.trained_on, fit.held_out) == (240, 60) and fit.accuracy > 0.9 > fit.baseline for fit in fits.values()
    )
    with served("student", "student.json") as url:
        tables = {"arms": {"s": {"dialect": "systemone", "url": url}}, "cases": {"file": "other.json"}}
        arm = jevtime.run(tables | {"questions": questions}, "run").summary()["arms"]["s"]
        assert "not trained on the question 'verdict'" in " ".join(cli("time", url, code=1).stderr.split())
    assert arm["coverage"] == 1 and all(quality["accuracy"] > 0.9 for quality in arm["quality"].values())


def test_a_teachers_verdicts_replace_the_gold(judge, cli, scenario):
    server = judge(lambda request: verdict("deny" if "billing" in request.state else "allow"))
    cli("run", scenario(server.url, "[cases]\nlimit = 200"), "--out", "run")
    shown = (
        cli("fit", "s.toml", "--teacher", "a", "--run", "run", "--disagreements-first").stdout.splitlines()[1].split()
    )
    assert float(shown[-1][:-1]) > 90 > 60 > float(shown[3][:-1])
    assert "exists" in cli("fit", "s.toml", code=2).stderr


def test_hosted_jev_may_not_teach(judge, run, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "dummy")
    made = run({"url": judge().url, "key_env": "TYPESAFE_API_KEY"})  # as through a gateway on this machine
    with pytest.raises(InputError, match="terms bar training"):
        fit_student(ARMS, Path("student.json"), Training(), made, "a")
    assert is_hosted_jev("a", ServerArm("systemone", url="https://api.typesafe.ai/v1/systemone"), [])
    assert is_hosted_jev("a", ServerArm("systemone", url="https://gateway.example/x", model="judge"), ["jev-1.14.0"])
    assert is_hosted_jev("jev", ServerArm("imported"), [])
    assert not is_hosted_jev(
        "kev", ServerArm("systemone", url="http://127.0.0.1:8008/v1/systemone", model="jev-latest"), ["jev-latest"]
    )
    assert not is_hosted_jev(
        "gpt", ServerArm("chat", url="https://api.openai.com/v1/chat/completions", model="gpt"), ["gpt"]
    )


def test_a_feature_function_replaces_the_text_features_and_is_named_again_to_serve():
    Path("mine.py").write_text("def size(state):\n    return [len(state), 'erase' in state]\n")
    fit_student(ARMS, Path("student.json"), Training("mine.py:size"))
    assert len(json.loads(Path("student.json").read_text())["questions"]["verdict"]["scorer"]["mean"]) == 2
    assert load_student(Path("student.json"), "mine.py:size")
    with pytest.raises(InputError, match="--features FILE.py:size"):
        load_student(Path("student.json"), None)
    with pytest.raises(InputError, match="not a student checkpoint"):
        load_student(Path("mine.py"), None)


def test_a_run_grades_a_student_only_on_the_cases_that_it_did_not_learn():
    cases = {"cases": {"limit": 100}}
    [fit] = fit_student(ARMS | cases, Path("student.json"), Training()).values()
    with served("student", "student.json") as url:
        summary = jevtime.run(
            {"arms": {"s": {"dialect": "systemone", "url": url}}} | cases, "run", fresh=True
        ).summary()
    quality = summary["arms"]["s"]["quality"]["verdict"]
    assert (summary["arms"]["s"]["assigned"], quality["n"], quality["accuracy"]) == (100, fit.held_out, fit.accuracy)
    assert {"learnt_cases", "model_changed"} & {each["code"] for each in summary["warnings"]} == {"learnt_cases"}
    older = json.loads(Path("student.json").read_text())
    del older["learnt_states"]
    Path("older.json").write_text(json.dumps(older))
    assert load_student(Path("older.json"), None)
