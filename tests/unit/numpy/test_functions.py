"""The namespace's functions against NumPy's, on drawn arguments."""

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given

import manycore.numpy as xp
from manycore.numpy.ufuncs import Ufunc
from tests.unit.numpy.cases import CASES
from tests.unit.numpy.oracle import agree, seeded

QUICK = ("arange", "concat", "reshape", "squeeze", "where", "mean", "take")
ELSEWHERE = {
    "asnumpy",
    "empty",
    "finfo",
    "iinfo",
    "from_dlpack",
    "cross",
    "dot",
    "einsum",
    "inner",
    "matmul",
    "outer",
    "tensordot",
    "vdot",
    "vecdot",
}


def check(name, device, examples):
    code, strategies, ulps = CASES[name]

    @seeded(examples)
    @given(st.tuples(*strategies))
    def run(arguments):
        agree(code, *arguments, device=device, ulps=ulps)

    run()


def test_each_function_has_a_case():
    own = {name: each for name in xp.__all__ if (each := getattr(xp, name)) is not getattr(np, name, None)}
    functions = {name for name, each in own.items() if callable(each) and not isinstance(each, Ufunc)}
    assert functions - set(CASES) == ELSEWHERE


@pytest.mark.parametrize("name", QUICK)
def test_a_few(name):
    check(name, "cpu", 3)


@pytest.mark.extended
@pytest.mark.parametrize("name", CASES)
def test_on_the_cpu(name):
    check(name, "cpu", 5)
