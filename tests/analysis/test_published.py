"""Published figures. The four-arm rows are fixtures with the published counts; the logs are real."""

import csv
import json

import numpy as np
import pytest

from jevtime import open_run
from jevtime.importing.arm import import_log
from jevtime.model.records import Span
from jevtime.stats.confidence import spread
from tests.support.fixtures import attempt, build_run

GOLD = {"allow": 89, "hold": 111, "deny": 100}
# Right and invalid for each gold label, median and p95; then accuracy, Wilson interval and balanced accuracy.
ARMS = {
    "clm": ((0, 111, 0), (0, 0, 0), 1113.2, 1183.1, "37.00 31.73 42.60 33.33"),
    "jev": ((86, 86, 100), (0, 0, 0), 139.1, 211.1, "90.67 86.84 93.46 91.37"),
    "kev": ((86, 87, 100), (0, 0, 0), 659.7, 678.3, "91.00 87.22 93.74 91.67"),
    "glm": ((80, 89, 91), (8, 16, 9), 2966.5, 5146.6, "86.67 82.35 90.05 87.02"),
}


def latencies(count, median, p95):
    return [median if rank < 0.8 * count else p95 for rank in range(count)]


def test_four_arms(tmp_path):
    rows = []
    for arm, (right, invalid, median, p95, _) in ARMS.items():
        said = []
        for (label, count), hits, cut in zip(GOLD.items(), right, invalid, strict=True):
            said += [label] * hits + [None] * cut + ["deny" if label == "hold" else "hold"] * (count - hits - cut)
        valid, slow = latencies(300 - sum(invalid), median, p95), latencies(sum(invalid), 6004.5, 6812.6)
        rows += [attempt(arm, case, (valid if label else slow).pop(), label) for case, label in enumerate(said)]
    seconds = {"startup": 9.65, "warmup": 10.0, "turn": 270.89, "cooldown": 120, "shutdown": 1.47}
    spans = [Span(kind, "kev", n * 10**12, n * 10**12 + round(s * 1e9)) for n, (kind, s) in enumerate(seconds.items())]
    gold = [label for label, count in GOLD.items() for _ in range(count)]
    summary = build_run(tmp_path / "run", rows, gold, others=spans).summary()
    for arm, (*_, median, p95, printed) in ARMS.items():
        quality, latency = summary["arms"][arm]["quality"]["verdict"], summary["arms"][arm]["latency_ms"]["compliant"]
        figures = quality["accuracy"], *quality["accuracy_ci"], quality["balanced_accuracy"]
        assert " ".join(f"{figure * 100:.2f}" for figure in figures) == printed
        assert (latency["median"], latency["p95"]) == pytest.approx((median, p95))
    glm, scopes = summary["arms"]["glm"], summary["arms"]["kev"]["scopes_s"]
    assert (glm["coverage"], round(glm["quality"]["verdict"]["valid_only_accuracy"], 4)) == (0.89, 0.9738)
    assert [row[-1] for row in glm["quality"]["verdict"]["confusion"]] == [8, 16, 9]
    assert (glm["latency_ms"]["invalid"]["median"], glm["latency_ms"]["invalid"]["p95"]) == (6004.5, 6812.6)
    assert glm["latency_ms"]["all"]["n"] == 300 and glm["latency_ms"]["all"]["p95"] > 5146.6
    assert scopes["summed"] == pytest.approx(199.07, abs=0.1)
    assert (scopes["loop"], scopes["session"]) == pytest.approx((270.89, 412.01))
    [pair] = [pair for pair in summary["pairs"] if (pair["a"], pair["b"]) == ("kev", "jev")]
    assert round(pair["median_ratio"], 2) == 4.74 and pair["agreement"]["verdict"]["only_a_right"] == 1
    assert {(w["code"], w["arm"]) for w in summary["warnings"]} >= {("one_answer", "clm"), ("truncated", "glm")}


def test_the_claims_logs(data, tmp_path):
    logs, folder = data / "claims-jev-vs-llm", tmp_path / "run"
    rows = [json.loads(line) for line in next(logs.glob("jev-*")).read_text().splitlines()]
    priced = [row | {"charged_usd": row["input_tokens"] * 0.042 / 1e6} for row in rows]
    (tmp_path / "jev.json").write_text(json.dumps(priced))
    mapping = {"case": "id", "latency": "seconds", "label": "label", "decision": "predicted"}
    mapping |= {"confidence": "confidence", "cost": "charged_usd"}
    for arm, path in {
        "jev": tmp_path / "jev.json",
        "gpt": next(logs.glob("*gpt*")),
        "gemini": next(logs.glob("*gemini*")),
    }.items():
        import_log(path, folder, mapping, arm, None)
    run = open_run(folder)
    summary = json.loads(run.report("json", bins=5, by="tier"))
    expected = {"jev": (207, 319.9, 36, 14), "gpt": (923, 1488.7, 36, 12), "gemini": (3161, 12062.6, 31, None)}
    for name, (median, p95, correct, tier_a) in expected.items():
        arm = summary["arms"][name]
        assert [arm["latency_ms"]["compliant"][key] for key in ("median", "p95")] == pytest.approx(
            [median, p95], abs=0.51
        )
        assert arm["quality"]["verdict"]["correct"] == correct and arm["scopes_s"]["session"] is None
        assert tier_a in (None, summary["groups"]["A"]["arms"][name]["quality"]["verdict"]["correct"])
    assert [round(summary["arms"][name]["quality"]["verdict"]["ece"], 4) for name in ("jev", "gpt")] == [0.0929, 0.1248]
    gemini = summary["arms"]["gemini"]
    assert gemini["reasons"] == {"empty": 3} and gemini["latency_ms"]["all"]["p95"] == pytest.approx(12035.1, abs=0.06)
    points = run.cascade("jev", "gpt", None, "loss<=1%", 0.5, 0).thresholds
    table = [next(p for p in points if p.threshold >= threshold) for threshold in (0.95, 0.9, 0.85, 0.8, 0.7, 0.6)]
    assert [(p.escalated, p.correct) for p in table] == [(18, 36), (16, 37), (15, 37), (13, 37), (10, 36), (10, 36)]
    assert [round(p.cost_per_1000, 3) for p in table] == [0.598, 0.531, 0.502, 0.439, 0.341, 0.341]


def test_the_tickets_log(data, cli):
    mapping = ["case=id", "latency=ms", "decision=verdict.team", "confidence=raw.team_confidence", "elapsed=wall_ms"]
    cli("import", data / "tickets-concurrent-jev/phase-Jev-100.json", "--out", "run", "--arm", "jev", "--map", *mapping)
    summary = open_run("run").summary()
    arm = summary["arms"]["jev"]
    latency, scopes = arm["latency_ms"]["compliant"], arm["scopes_s"]
    figures = [latency["median"], latency["p95"], scopes["summed"], scopes["loop"]]
    assert figures == pytest.approx([558.751, 2514.923, 98.716, 6.865], abs=0.0006)
    assert arm["quality"]["verdict"]["accuracy"] is None


def test_llmbar_in_both_orders(data, tmp_path):
    mapping = {"label": "label", "decision": "results.0.swap = False.winner", "swapped": "results.0.swap = True.winner"}
    import_log(data / "llmbar/natural-gpt4-vanilla-result.json", tmp_path / "run", mapping, "gpt4", None)
    arm = open_run(tmp_path / "run").summary()["arms"]["gpt4"]
    assert list(arm["quality"]["verdict"]["orders"].values()) == [100, 5, 0.95, 0.95, 0.96, 0.93]
    assert arm["latency_ms"]["compliant"]["median"] is None


@pytest.mark.parametrize(
    ("model", "expected"),
    [("gemma-self", (3885, 12, 0.9959, 0.0633, 0.11)), ("jev-1.13.0", (3885, 99, 0.3439, 0.3035, 0.99))],
)
def test_the_spread_table(data, model, expected):
    rows = csv.DictReader((data / "jev-noul-histogram/noul_histogram.csv").read_text().splitlines())
    found = spread(
        np.array([float(row["probability"]) for row in rows if row["model"] == model for _ in range(int(row["count"]))])
    )
    assert (
        found.n,
        found.distinct,
        round(found.top3_share, 4),
        round(found.middle_share, 4),
        found.gate_mobility,
    ) == expected
