"""Simulated judges whose time goes on tokens, with known coefficients."""

import math
import random

from jevtime.analysis.explain.latency_model import latency_model
from jevtime.judges.timing import Tokens
from tests.support.simulation import Judge, simulate, timing

TRUE_MS = {"fixed_ms": 20, "per_input_token_ms": 0.05, "per_output_token_ms": 2}


class NoisyServer:
    """Multiplies each whole service time by a factor, which may depend on the call's tokens."""

    def __init__(self, server, factor):
        self._server, self._factor = server, factor

    def serve(self, now_s, text, stretch, tokens):
        factor = self._factor(tokens)
        return self._server.serve(now_s, text, factor, Tokens(tokens.input * factor, tokens.output * factor))


def varied_tokens(seed):
    """A case always has the same counts, as at a temperature of 0."""

    def tokens(case, _):
        rng = random.Random(f"tokens {seed} {case}")
        return Tokens(input=round(100 + rng.lognormvariate(6, 0.8)), output=rng.randint(5, 60))

    return tokens


def token_judge(seed, tokens=None, noise=0.1, outliers=0.0, case_noise=0.0, true_ms=TRUE_MS, **server):
    rng = random.Random(f"noise {seed}")

    def factor(counts):
        own = random.Random(f"own {seed} {counts}").gauss(0, case_noise)
        return math.exp(rng.gauss(own, noise)) * (10 if rng.random() < outliers else 1)

    exact = timing(
        f"{true_ms['fixed_ms']}ms",
        seed=seed,
        per_input_token_s=true_ms["per_input_token_ms"] / 1000,
        per_output_token_s=true_ms["per_output_token_ms"] / 1000,
        **server,
    )
    return Judge(NoisyServer(exact, factor), tokens=tokens or varied_tokens(seed))


def covered(seed, run=None, **judge):
    """For each term that one run's model gives: whether its interval holds the truth."""
    model = latency_model(simulate({"a": token_judge(seed, **judge)}, seed, **(run or {})).arms.arms["a"])
    intervals = {name: model and getattr(model, f"{name}_ci") for name in TRUE_MS}
    return {name: ends[0] <= TRUE_MS[name] <= ends[1] for name, ends in intervals.items() if ends}
