from hypothesis import given
from hypothesis import strategies as st

from jevtime.model.records import Attempt
from jevtime.runner.rules.budget import Bill, Budget, Cap

requests = st.tuples(st.floats(0.001, 1), st.floats(0, 1), st.booleans(), st.integers(0, 3))


@given(st.floats(0, 5), st.lists(requests, max_size=60))
def test_what_is_billed_never_passes_the_cap(cap, sent):
    """Each request has a worst case, is billed a share of it, may not say so, and lets some earlier ones end first."""
    budget, in_flight, billed = Budget(Bill(), dollars=Cap(cap)), [], 0
    for worst, share, is_told, ending in sent:
        for _ in range(min(ending, len(in_flight))):
            budget.settle(*in_flight.pop(0))
        if not budget.reserve(worst):
            billed += worst * share
            fields = {"cost": worst * share} if is_told else {"cost_ceiling": worst}
            in_flight.append((worst, Attempt("compliant", arm="a", **fields)))
    assert billed <= cap + 1e-9


def test_a_cheap_reply_gives_its_reserve_back():
    budget = Budget(Bill(), dollars=Cap(1.05))
    assert not budget.reserve(1) and budget.reserve(1)
    budget.settle(1, Attempt("compliant", arm="a", cost=0.05))
    assert not budget.reserve(1)


def test_a_reply_that_cost_more_than_its_worst_case_raises_the_reserve_of_all_in_flight():
    budget = Budget(Bill(), dollars=Cap(1))
    assert not any(budget.reserve(0.01) for _ in range(6))
    budget.settle(0.01, Attempt("compliant", arm="a", cost=0.1))
    assert "$0.2 reserved" in budget.reserve(0.01)


def test_near_the_cap_the_first_cases_wait_for_one_to_show_its_cost():
    after_filler = [Budget(Bill(dearest=0.01), dollars=Cap(dollars), in_flight=5) for dollars in (1, 100)]
    assert [budget.must_wait(None) for budget in after_filler] == [True, False]
