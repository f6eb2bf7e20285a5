"""Caps and spent credit, against a server that keeps its own bill."""

import random
import time
from itertools import count

import pytest

import jevtime
from tests.support.fake import completion, http, verdict

PRICE = {"input": 1, "output": 100}
BILLING = {
    "by the token": {"price": PRICE},
    "reasoning outside the cap": {"price": PRICE},
    "by the hour, and reported": {"price": {"hour": 2}},
    "reported": {},
}


def stop_message(run):
    return " ".join(warning["message"] for warning in run.summary()["warnings"] if warning["code"] == "arm_stopped")


def reporting(cost):
    return lambda _: verdict(usage={"input_tokens": 1, "cost": cost})


@pytest.mark.parametrize("seed", range(12))
def test_spending_stays_under_the_cap_whatever_the_bill_the_replies_and_the_load(judge, run, seed):
    rng, bill = random.Random(seed), []
    billing = list(BILLING)[seed % len(BILLING)]

    def behave(request):
        cap = request.json["max_tokens"]
        written = rng.choice([1, cap // 2, cap]) if request.scored else 1  # the warm-up is cheap
        reasoned = 0 if billing == "by the token" else rng.randint(200, 300) if request.scored else 150
        bill.append((len(request.body) * PRICE["input"] + (written + reasoned) * PRICE["output"]) / 1e6)
        usage = {"prompt_tokens": len(request.body), "completion_tokens": written}
        usage |= {"cost": bill[-1]} if "reported" in billing else {"total_tokens": sum(usage.values()) + reasoned}
        kinds = ["verdict", "verdict", "no usage", "cut", "late", "dropped", "500"]
        kind = rng.choice(kinds) if request.scored else "verdict"
        time.sleep(0.15 if kind == "late" else 0.005)
        replies = {"no usage": completion(usage=None), "cut": completion(finish="length", usage=usage)}
        return (replies | {"dropped": None, "500": http(status=500)}).get(kind, completion(usage=usage))

    arm = {"dialect": "chat", "url": judge(behave).base, "max_tokens": 100} | BILLING[billing]
    options = {"limit": 400, "out": "run", "timeout": 0.1, "retries": seed % 2, "workers": 1 + seed % 3 // 2}
    options |= rng.choice([{"concurrency": 4}, {"concurrency": 200}, {"rate": 300}])
    if "price" in arm and rng.random() < 0.5:
        arms = {"a": arm | {"max_cost": 0.5}}
    else:
        arms, options["max_cost"] = {"a": arm, "b": arm}, 0.5
    assert "$0.5" in stop_message(run(arms, **options)) and 0.1 < sum(bill) <= 0.5
    run(arms, **options, resume=True)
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


@pytest.mark.parametrize("sweep", [["--slo", "p95<1s"], ["--concurrency", "1,2"]], ids=["search", "levels"])
@pytest.mark.parametrize("before", ["[arms.a.price]\nrequest = 0.01", ""], ids=["priced", "reported"])
def test_a_sweep_stops_at_two_dollars_and_says_how_to_go_on(judge, cli, scenario, sweep, before):
    server = judge(reporting(0.01))
    command = ["sweep", scenario(server.url, before), *sweep, "--out", "run"]
    done = cli(*command, code=1)
    said = " ".join((done.stdout + done.stderr).split())
    # A request in flight reserves twice the dearest reply, so a burst of them can stop it at half of what is left.
    assert 99 <= len(server.requests) <= 200 and "--max-cost" in said and "--resume --out run" in said
    cli(*command, "--resume", "--max-cost", 3, code=1)
    assert 199 <= len(server.requests) <= 300


def test_a_judge_of_unknown_cost_gets_2000_calls_unless_it_is_free_or_allowed_more(judge, run):
    keyed, free = judge(), judge()
    arms = {"keyed": {"url": keyed.url, "headers": {"X-Key": "k"}}, "free": free}
    options = {"limit": 900, "out": "run", "precision": "0.1%", "concurrency": 4}
    assert "--max-calls" in stop_message(run(arms, **options)) and len(keyed.requests) == 2000
    assert "--max-calls of 2,500" in stop_message(run(arms, **options, resume=True, max_calls=2500))
    assert len(keyed.requests) == 2500


def test_a_run_of_a_given_size_has_no_default_cap(judge, run):
    assert not run({"url": judge().url, "price": {"request": 1}}).summary()["partial"]


def test_max_cost_is_shared_by_the_judges_and_a_free_one_goes_on(judge, run):
    first, second, free = judge(reporting(0.1)), judge(), judge()
    made = run({"a": first, "b": {"url": second.url, "price": {"request": 0.1}}, "free": free}, limit=40, max_cost=3)
    assert 28 <= len(first.requests) + len(second.requests) <= 30 and min(len(first.scored), len(second.scored)) > 0
    assert made.summary()["arms"]["free"]["assigned"] == 40


@pytest.mark.parametrize(("cap", "calls"), [(["--max-cost", 0.5], 50), (["--set", "max_cost=0.5"], 100)], ids=str)
def test_the_option_is_for_all_targets_and_the_key_is_each_one_s_own(judge, cli, cap, calls):
    first, second = judge(), judge()
    cli("time", first.url, second.url, "--set", "price.request=0.01", *cap, code=1)
    assert len(first.requests) + len(second.requests) == calls


def test_a_search_leaves_a_share_of_max_cost_for_each_judge(judge, cli, scenario):
    first, second = judge(), judge()
    file = scenario(first.url, f'[defaults]\nprice.request = 0.01\n[arms.b]\nurl = "{second.url}"')
    cli("sweep", file, "--slo", "p95<1s", "--max-cost", 1, code=1)
    assert (len(first.requests), len(second.requests)) == (50, 50)


def test_max_cost_stops_a_judge_whose_cost_it_cannot_see(judge, run):
    server = judge()
    assert "Give it a price" in stop_message(run({"url": server.url, "headers": {"X-Key": "k"}}, max_cost=1))
    assert len(server.requests) == 1


@pytest.mark.parametrize("cap", [{"max_cost": -1}, {"max_cost": float("nan")}, {"max_calls": 0}], ids=str)
def test_a_cap_that_makes_no_sense_is_refused(judge, run, cap):
    with pytest.raises(jevtime.InputError, match=next(iter(cap))):
        run(judge(), **cap)


@pytest.mark.parametrize("load", [{}, {"concurrency": 4}, {"rate": 200}], ids=str)
def test_spent_credit_stops_the_arm_unscored_and_a_resume_finishes_it(judge, run, load):
    cases, is_topped_up = count(), False

    def behave(request):
        if is_topped_up or not request.scored or next(cases) < 8:
            return verdict()
        return http({"error": {"message": "Please top up.", "type": "insufficient_quota"}}, 429)

    server = judge(behave)
    made = run(server, limit=40, out="run", retries=3, **load)
    arm = made.summary()["arms"]["a"]
    assert "Please top up." in stop_message(made) and arm["coverage"] == 1 and len(server.scored) < 30
    is_topped_up = True
    summary = run(server, limit=40, out="run", retries=3, resume=True, **load).summary()
    assert (summary["partial"], summary["arms"]["a"]["outcomes"]["compliant"]) == (False, 40)
    assert summary["arms"]["a"]["coverage"] == 1
