import pytest

from jevtime.analysis.decide.capacity import Holding
from jevtime.runner.rules.search import Bounds, Tried, next_of


def searched(true_rate, unsure_share=lambda duration_s: 0, first_rate=5, highest_rate=1e5, may_lengthen=True):
    """Against a judge that holds below a rate, and is unsure within a share of it."""
    bounds = Bounds(
        first_rate=first_rate, highest_rate=highest_rate, shortest_s=20, may_lengthen=may_lengthen, fewest_requests=59
    )
    tried = []
    while level := next_of(tried, bounds):
        looks_held = level.rate < true_rate
        is_unsure = abs(level.rate / true_rate - 1) < unsure_share(level.duration)
        verdict = "unsure" if is_unsure else "holds" if looks_held else "fails"
        tried.append(Tried(level.rate, level.duration, Holding(verdict, looks_held)))
    return max((each.rate for each in tried if each.holding.verdict == "holds"), default=None), tried


@pytest.mark.parametrize("true_rate", [0.7, 4.9, 8, 91, 3000])
@pytest.mark.parametrize("may_lengthen", [True, False])
def test_a_clear_limit_is_found_closely(true_rate, may_lengthen):
    held, tried = searched(true_rate, may_lengthen=may_lengthen)
    assert 0.94 * true_rate < held < true_rate and len(tried) < 20
    assert may_lengthen or {each.duration_s for each in tried} == {20}


def test_levels_grow_while_they_are_unsure():
    held, tried = searched(8, unsure_share=lambda duration_s: 30 / duration_s)
    assert held > 7.2 and 300 < tried[-1].duration_s <= 1800


def test_levels_of_a_given_duration_step_down_until_one_is_sure():
    held, _ = searched(8, unsure_share=lambda _: 0.2, may_lengthen=False)
    assert 5.5 < held <= 6.4


def test_the_search_ends_at_the_cap_and_when_nothing_holds():
    assert searched(1e9, highest_rate=12)[0] == 12
    held, tried = searched(0.001, first_rate=16)
    assert held is None and [each.rate for each in tried] == [16, 8, 4, 2, 1]
