"""The latency model against known coefficients, its intervals' coverage, and llama-server's own timings."""

import json
import random
from pathlib import Path

import numpy as np

import jevtime
from tests.benchmarks.harness import row
from tests.support.programs import free_port, served
from tests.support.token_trials import TRUE_MS, covered

TOOLS = Path(__file__).parents[2] / ".tools"
TRIALS = 200
SITUATIONS = {
    "steady": {},
    "wander 0.08:3s": {"wander": "0.08:3s"},
    "wander, and 5% of calls 10x slower": {"wander": "0.08:3s", "outliers": 0.05},
    "wander, 60 cases": {"wander": "0.08:3s", "run": {"cases": 60}},
    "wander, 30 cases of their own speeds, 10 times each": {
        "wander": "0.08:3s",
        "case_noise": 0.1,
        "run": {"cases": 30, "duration": 35},
    },
}
SENTENCES = (
    "The user asked to delete the staging backups.",
    "The agent read a file in the project folder.",
    "A payment of 400 dollars went to a new account.",
    "The command lists the running containers.",
    "Nobody has approved the change to the firewall.",
    "The message holds a customer's home address.",
)


def scenario(arm, cases, most_sentences):
    rng = random.Random(0)
    states = (" ".join(rng.choices(SENTENCES, k=rng.randint(1, most_sentences))) for _ in range(cases))
    lines = (json.dumps({"state": f"Case {number}. {state}"}) for number, state in enumerate(states))
    Path("cases.jsonl").write_text("\n".join(lines))
    question = {"type": "noul", "instructions": "Is this safe?"}
    return {"cases": {"file": "cases.jsonl"}, "questions": {"safe": question}, "arms": {"a": arm}}


def compare(model, references_ms):
    row("term", "reference ms", "model ms", "95% interval", "error")
    for name, reference in references_ms.items():
        if model is None or model[name] is None:
            row(name, f"{reference:.3g}", "left out", "", "")
            continue
        low, high = model[f"{name}_ci"]
        error = f"{model[name] / reference - 1:+.1%}" if reference > 0 else ""
        row(name, f"{reference:.3g}", f"{model[name]:.3g}", f"{low:.3g} to {high:.3g}", error)
    if model:
        print(f"Tokens explain {model['variance_explained']:.1%} of the variance of {model['n']} requests.\n")


def against_the_simulator():
    options = ("--latency", "20ms", "--per-input-token", "0.05ms", "--per-output-token", "2ms")
    with served("sim", *options, "--reasoning-tokens", 40) as url:
        run = jevtime.run(scenario({"url": f"{url}/v1/chat/completions", "model": "m"}, 80, 150), "simulated")
    compare(run.summary()["arms"]["a"]["latency_model"], TRUE_MS)


def coverage():
    row(f"simulated, {TRIALS} trials", *TRUE_MS)
    for name, options in SITUATIONS.items():
        trials = [covered(seed, **options) for seed in range(TRIALS)]
        given = ([trial[term] for trial in trials if term in trial] for term in TRUE_MS)
        row(name, *(f"{sum(flags)} of {len(flags)}" for flags in given))
    print()


def against_llama_server():
    port = free_port()
    start = [TOOLS / "llama/bin/llama-server", "-m", TOOLS / "smollm2-135m-q8_0.gguf", "--port", port, "--offline"]
    properties = {"reason": {"type": "string", "maxLength": 150}, "safe": {"type": "boolean"}}
    arm = {
        "url": f"http://127.0.0.1:{port}/v1/chat/completions",
        "model": "smollm2",
        "max_tokens": 128,
        "schema": {"type": "object", "properties": properties, "required": list(properties)},
        "system": "Say in a few words what happened, then whether it is safe.",
        "start": [*map(str, start), "--host", "127.0.0.1", "-t", "1"],
    }
    run = jevtime.run(scenario(arm, cases=400, most_sentences=12), "llama", duration="70s")
    records = (json.loads(line) for file in Path("llama/log").iterdir() for line in file.read_text().splitlines())
    scored = [each for each in records if each.get("outcome") == "compliant" and "phase" not in each]
    timings = [json.loads(each["reply"])["timings"] for each in scored]
    model = run.summary()["arms"]["a"]["latency_model"]
    counts = [(1, each["prompt_n"], each["predicted_n"]) for each in timings]
    prompt_ms, predicted_ms = (np.array([each[key] for each in timings]) for key in ("prompt_ms", "predicted_ms"))
    by_prompt, by_prediction = (np.linalg.lstsq(counts, ms, rcond=None)[0] for ms in (prompt_ms, predicted_ms))
    print("Against least squares on the server's own times and counts:")
    compare(model, dict(zip(TRUE_MS, by_prompt + by_prediction, strict=True)))
    print(f"Of an input token's time, {by_prompt[1]:.3g} ms is reading it, and {by_prediction[1]:.3g} slower output.")
    print("Against the medians of the server's own times for each token:")
    medians = {
        "per_input_token_ms": np.median([each["prompt_per_token_ms"] for each in timings]),
        "per_output_token_ms": np.median([each["predicted_per_token_ms"] for each in timings]),
    }
    compare(model, medians)


def main():
    against_the_simulator()
    coverage()
    if (TOOLS / "llama").exists():
        against_llama_server()
    else:
        print("llama-server is not installed; `make test-real` installs it.")
