"""`max_cost` against a server that keeps its own bill."""

import random
import time

import pytest

from tests.support.fake import completion, http

PRICE = {"input": 1, "output": 100}


@pytest.mark.parametrize("seed", range(6))
def test_spending_stays_under_max_cost_whatever_the_replies_and_the_load(judge, run, seed):
    rng, bill = random.Random(seed), []

    def behave(request):
        cap = request.json["max_tokens"]
        tokens = len(request.body), rng.choice([1, cap // 2, cap]) if request.scored else 1  # the warm-up is cheap
        bill.append((tokens[0] * PRICE["input"] + tokens[1] * PRICE["output"]) / 1e6)
        usage = dict(zip(("prompt_tokens", "completion_tokens"), tokens, strict=True))
        kind = rng.choice(["verdict", "verdict", "no usage", "cut", "late", "dropped", "500"])
        time.sleep(0.15 if kind == "late" else 0.005)
        replies = {"no usage": completion(usage=None), "cut": completion(finish="length", usage=usage)}
        return (replies | {"dropped": None, "500": http(status=500)}).get(kind, completion(usage=usage))

    load = rng.choice([{"concurrency": 4}, {"concurrency": 50}, {"rate": 300}])
    arm = {"dialect": "chat", "url": judge(behave).base, "price": PRICE, "max_tokens": 100, "max_cost": 0.5}
    options = {"limit": 400, "out": "run", "timeout": 0.1, "retries": seed % 2, "workers": 1 + seed % 3 // 2} | load
    made = run(arm, **options)
    assert "max_cost" in made.summary()["warnings"][0]["message"] and 0.1 < sum(bill) <= 0.5
    run(arm, **options, resume=True)
    assert sum(bill) <= 0.5


def test_timeouts_are_not_free(judge, run):
    def behave(request):
        time.sleep(0.4 if "billing" in request.state else 0)
        return completion()

    arm = {"dialect": "chat", "url": judge(behave).base, "price": {"request": 0.001}}
    made = run(arm, limit=10, timeout=0.2, concurrency=2)
    figures = made.summary()["arms"]["a"]
    assert (figures["cost_per_1000"], figures["most_cost_per_1000"]) == pytest.approx((0.8, 1))
    assert "at least $0.800" in made.report()
