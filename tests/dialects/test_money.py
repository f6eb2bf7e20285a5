import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from jevtime import InputError
from jevtime.dialects import dialect_of
from jevtime.dialects.http import AnswerPaths
from jevtime.model.price import Price
from tests.support.arms import arm_of
from tests.support.fake import completion, verdict
from tests.support.replies import ONE, THREE, delta, events, read

PRICE = Price(input=1, output=10, cached=0.1, cache_write=1.25)
COUNTS = {"prompt_tokens": 100, "completion_tokens": 10}
HTTP = {"body": {"x": "{{state}}"}, "answers": {"verdict": AnswerPaths(label="label")}}


@pytest.mark.parametrize(
    ("more", "millionths"),
    [
        ({"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 8}}, 200),
        ({"total_tokens": 118, "completion_tokens_details": {"reasoning_tokens": 8}}, 280),
        ({"completion_tokens_details": {"reasoning_tokens": 90}}, 1100),
        ({"prompt_cache_hit_tokens": 50}, 155),
        ({"prompt_tokens_details": {"cached_tokens": 50, "cache_write_tokens": 80}}, 167.5),
        ({"cache_read_input_tokens": 1000, "total_tokens": 1110}, 300),
    ],
)
def test_each_billed_token_is_charged_once(more, millionths):
    assert read(arm_of("chat", price=PRICE), completion(usage=COUNTS | more)).cost == approx(millionths / 1e6)


def test_a_gateways_cost_counts_the_providers_bill_once():
    usage = COUNTS | {"cost": 0.5, "cost_details": {"upstream_inference_cost": 2}}
    costs = [read(arm_of("chat"), completion(usage=usage | {"is_byok": own})).cost for own in (False, True)]
    assert costs == [0.5, 2.5]
    own_key = {"provider_metadata": {"gateway": {"cost": "0", "marketCost": "0.25"}}}
    assert read(arm_of("chat"), delta("stop", content="{}", **own_key)).cost == 0.25
    assert read(arm_of("chat"), completion(), headers={"x-litellm-response-cost": "1.5e-05"}).cost == 1.5e-5


USAGE = {"usage": {"input_tokens": 100, "output_tokens": 10}}
ERROR = {"error": {"message": "x"}}


@pytest.mark.parametrize(
    ("dialect", "chunks"),
    [
        ("systemone", [USAGE | ERROR]),
        ("decisions", [USAGE | ERROR]),
        ("messages", [USAGE | ERROR]),
        ("responses", [USAGE | ERROR]),
        ("chat", [completion("no verdict", "length")]),
        ("chat", events(ERROR, {"usage": COUNTS})),
        ("chat", [b"data: {broken\n\n", *events(delta(content=5), {"usage": COUNTS})]),
        ("chat", events({"choices": [], "x_groq": {"usage": COUNTS}})),
        ("gemini-decisions", [{"prompt_feedback": {"block_reason": "safety"}, "usage": {"total_input_tokens": 200}}]),
    ],
)
def test_an_invalid_reply_costs_money_too(dialect, chunks):
    reading = read(arm_of(dialect, price=PRICE), *chunks)
    assert (reading.outcome, reading.cost) == ("invalid", approx(200e-6))


def test_a_messages_stream_keeps_its_latest_counts_and_has_no_cost_if_it_breaks_off():
    counts = {"input_tokens": 20, "cache_creation_input_tokens": 80, "output_tokens": 1}
    start = {"type": "message_start", "message": {"usage": counts}}
    end = {"type": "message_delta", "delta": {}, "usage": {"input_tokens": 0, "output_tokens": 10}}
    arm = arm_of("messages", price=PRICE)
    assert read(arm, *events(start, end)).cost == approx(220e-6)
    assert read(arm, *events(start)).cost is None


def test_http_has_paths_for_reasoning_and_cached_tokens():
    paths = {"input": "n.in", "output": "n.out", "reasoning": "n.thought", "cached": "n.hit"}
    reply = {"label": "allow", "n": {"in": 100, "out": 10, "thought": 90, "hit": 50}}
    assert read(arm_of("http", price=PRICE, usage=paths, **HTTP), reply).cost == approx(1055e-6)


@given(
    text=st.text(min_size=1),
    rates=st.tuples(*[st.floats(0, 100)] * 4),
    body=st.fixed_dictionaries(
        {}, optional=dict.fromkeys(("max_tokens", "max_completion_tokens", "n"), st.integers(1, 5000))
    ),
    cached_as=st.sampled_from(["cached_tokens", "cache_write_tokens", "neither"]),
)
def test_no_reply_within_the_cap_costs_more_than_the_worst_case(text, rates, body, cached_as):
    price = Price(input=rates[0], output=rates[1], cached=rates[2], cache_write=rates[3], request=0.001)
    arm = arm_of("chat", price=price, max_tokens=64, body=body)
    dialect = dialect_of(arm, ONE)
    request = dialect.request(json.dumps(text, ensure_ascii=False).encode())
    sent = json.loads(request)
    prompt_tokens = sum(len(message["content"].encode()) for message in sent["messages"]) + 700
    usage = {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": max(sent["max_tokens"], sent.get("max_completion_tokens", 0)) * sent.get("n", 1),
        "prompt_tokens_details": {cached_as: prompt_tokens},
    }
    assert read(arm, completion(usage=usage)).cost <= dialect.worst_cost(request) * (1 + 1e-12)


def test_a_decision_api_may_read_the_state_for_each_question_and_count_its_answers():
    arm = arm_of("systemone", price=PRICE)
    dialect = dialect_of(arm, THREE)
    request = dialect.request(b'"%b"' % (b"x" * 10_000))
    usage = {"input_tokens": 3 * 10_270, "output_tokens": 3 * len(json.dumps(verdict()["answers"]))}
    assert read(arm, verdict(usage=usage)).cost <= dialect.worst_cost(request)


def test_max_cost_is_refused_where_priced_output_has_no_cap():
    with pytest.raises(InputError, match="numbers above 0"):
        dialect_of(arm_of("chat", price=PRICE, max_cost=1, body={"n_predict": -1}), ONE)
    with pytest.raises(InputError, match="most_output_tokens"):
        dialect_of(arm_of("http", price=PRICE, max_cost=1, **HTTP), ONE)
    assert dialect_of(arm_of("http", price=PRICE, **HTTP), ONE).worst_cost(b"") is None
    capped = arm_of("http", price=Price(output=10), max_cost=1, most_output_tokens=100, **HTTP)
    assert dialect_of(capped, ONE).worst_cost(b"") == approx(0.001)


def test_a_cache_write_with_no_price_makes_the_cost_a_lower_bound(judge, run):
    usage = COUNTS | {"prompt_tokens_details": {"cache_write_tokens": 80}}
    url = judge(lambda _: completion(usage=usage)).url
    prices = {"bare": {"input": 1000}, "priced": {"input": 1000, "cache_write": 1250}}
    made = run({name: {"url": url, "dialect": "chat", "model": "m", "price": price} for name, price in prices.items()})
    bare, priced = (made.summary()["arms"][name] for name in prices)
    assert (bare["cost_per_1000"], bare["most_cost_per_1000"]) == approx((100, 180)) and bare["cost_is_lower_bound"]
    assert priced["cost_per_1000"] == approx(120) and not priced["cost_is_lower_bound"]
    assert "price.cache_write" in made.report()


def test_the_spend_cap_allows_for_a_cache_write_with_no_price():
    price = Price(input=1)
    usage = COUNTS | {"prompt_tokens_details": {"cache_write_tokens": 100}}
    assert read(arm_of("chat", price=price), completion(usage=usage)).cost_ceiling == price.at_most(100, 10) == 200e-6
