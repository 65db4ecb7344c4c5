"""Work that pauses gives what it would give at once."""

import random

import pytest

from quota.steps import finish, sort_in_steps


@pytest.mark.parametrize("count", [0, 1024, 1025, 8192, 20_000])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_sort_that_pauses_keeps_equal_items_in_their_order(count, reverse):
    items = random.Random(count).sample(range(count), count)

    def key(item):
        return item % 100

    assert finish(sort_in_steps(items, key, reverse)) == sorted(items, key=key, reverse=reverse)
