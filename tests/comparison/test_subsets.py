"""The search for a small subset, which narrows a runtime's fault and keeps nodes in float32."""

import math

from hypothesis import given, strategies as st

from onnxstep.experiments.subsets import SubsetSearch, fewest


@given(st.sets(st.integers(0, 999), min_size=1, max_size=6))
def test_just_the_needed_items_are_left_after_few_trials(needed):
    tried = []

    def holds(some):
        tried.append(some)
        return needed.issubset(some)

    assert fewest(range(1000), holds) == sorted(needed)
    assert len(tried) <= 2 * len(needed) * math.ceil(math.log2(1000))
    assert all(some == sorted(some) and 0 < len(some) < 1000 for some in tried)


@given(st.sets(st.integers(0, 99), min_size=1))
def test_of_items_that_would_each_do_the_first_is_left(enough):
    assert fewest(range(100), lambda some: not enough.isdisjoint(some)) == [min(enough)]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40), st.floats(0, 5), st.integers(1, 200))
def test_the_set_is_enough_wherever_the_search_stops(errors, limit, most_trials):
    def error(kept):
        return sum(each for index, each in enumerate(errors) if index not in kept)

    items = range(len(errors))
    search = SubsetSearch(items, error, limit, most_trials)
    is_complete = search.shrink([items])
    assert error(search.kept) <= limit
    if is_complete:
        assert all(error(search.kept - {each}) > limit for each in search.kept)
