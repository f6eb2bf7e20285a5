from hypothesis import given
from hypothesis import strategies as st

from jevtime.model.records import Attempt
from jevtime.runner.rules.budget import Budget

requests = st.tuples(st.floats(0.001, 1), st.floats(0, 1), st.booleans(), st.integers(0, 3))


@given(st.floats(0, 5), st.lists(requests, max_size=60))
def test_what_is_billed_never_passes_the_cap(cap, sent):
    """Each request has a worst case, is billed a share of it, may not say so, and lets some earlier ones end first."""
    budget, in_flight, billed = Budget(cap), [], 0
    for worst, share, is_told, ending in sent:
        for _ in range(min(ending, len(in_flight))):
            budget.settle(*in_flight.pop(0))
        if budget.reserve(worst):
            billed += worst * share
            fields = {"cost": worst * share} if is_told else {"cost_ceiling": worst}
            in_flight.append((worst, Attempt("compliant", arm="a", **fields)))
    assert billed <= cap + 1e-9


def test_a_cheap_reply_gives_its_reserve_back():
    budget = Budget(1.05)
    assert budget.reserve(1) and not budget.reserve(1)
    budget.settle(1, Attempt("compliant", arm="a", cost=0.05))
    assert budget.reserve(1)
