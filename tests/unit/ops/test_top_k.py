import numpy as np
import pytest

import manycore as mc
from manycore.ops.sorting import selection
from tests.unit.ops import references
from tests.unit.ops.samples import BFLOAT16, assert_same, awkward, on_few_devices, whole


def check(x, k, axis=-1, largest=True):
    expected = references.top_k(x, k, axis, largest)
    for mine, theirs in zip(mc.ops.top_k(mc.asarray(x), k, axis, largest=largest), expected, strict=True):
        assert_same(mine, theirs)


@pytest.mark.extended
@on_few_devices
def test_lengths_and_ties(size):
    for length, k in [(size + 1, 30), (1000, 300)]:
        check(awkward(2 * length, np.float32).reshape(2, -1), k)
        check(whole((2, length)), k, largest=False)


@pytest.mark.extended
@pytest.mark.parametrize("dtype", [bool, np.int64, BFLOAT16])
def test_types(cpu, dtype):
    for largest in (True, False):
        check(awkward(200, dtype).reshape(2, -1), 40, largest=largest)


def test_kernels_stay_in_bounds_and_do_not_race(watched, monkeypatch):
    monkeypatch.setattr(selection, "_COUNTED", 4)
    check(whole((2, 37)), 2)


@pytest.mark.extended
def test_many_winners_are_sorted(cpu):
    check(whole((2, 9001)), 300)
    check(awkward(9001, np.float64), 300, largest=False)


def test_axes_and_outs(cpu):
    x = whole((5, 6, 7))
    for axis in range(3):
        check(x.T[::-1], 3, axis)
    check(x, 0)
    check(x[:0], 2)
    expected, indices = references.top_k(x, 2), np.empty((5, 6, 2), np.int16)
    values, found = mc.ops.top_k(x, 2, out=(x[..., 1:3], indices))
    assert found is indices and (indices == expected[1]).all()
    assert_same(values, expected[0])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.ones(3), 4), "at least 4"),
        ((np.ones(3), -1), "`k`"),
        ((np.ones(3, complex), 1), "real"),
        ((1.0, 1), "axis"),
    ],
)
def test_errors(arguments, words):
    with pytest.raises(mc.LaunchError, match=words):
        mc.ops.top_k(*arguments)
