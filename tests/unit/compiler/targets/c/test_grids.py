import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from manycore.compiler.targets.gpu.grids import pick_group, split_grid


def triples(most):
    return st.tuples(*[st.integers(1, most)] * 3)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(triples(14), triples(4), triples(3))
def test_pieces_cover_each_item_once(grid, group, most_groups):
    hits = np.zeros(grid, int)
    for origin, counts in split_grid(grid, group, most_groups):
        assert all(0 < count <= most for count, most in zip(counts, most_groups, strict=True))
        assert not np.mod(origin, group).any()
        ends = np.add(origin, np.multiply(counts, group))
        assert (ends - group < grid).all(), "a group lies wholly beyond the grid"
        hits[tuple(map(slice, origin, ends))] += 1
    assert (hits == 1).all()


@settings(derandomize=True, max_examples=300, deadline=None)
@given(triples(5000), st.integers(1, 2000), triples(300), st.integers(1, 64), st.integers(1, 200))
def test_a_picked_group_is_within_the_limits(grid, items, shape, width, units):
    group = pick_group(grid, items, shape, width, units)
    assert 1 <= math.prod(group) <= items
    assert all(size <= limit and size < 2 * extent for size, limit, extent in zip(group, shape, grid, strict=True))


def test_a_picked_group_follows_the_grid():
    def pick(*grid):
        return pick_group(grid, 256, (64, 1024, 1024), 32, 100)

    assert pick(1, 1, 10**7) == (1, 1, 256)
    assert pick(1, 4000, 4000) == (1, 8, 32)
    assert pick(1, 10**6, 3) == (1, 64, 4)
    assert pick(1, 1, 8192) == (1, 1, 64), "a small grid should still spread over the compute units"
