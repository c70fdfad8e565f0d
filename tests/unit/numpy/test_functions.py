"""The namespace's functions against NumPy's, on drawn arguments."""

import os

import hypothesis.strategies as st
import pytest
from hypothesis import given

from tests.unit.numpy.cases import CASES
from tests.unit.numpy.oracle import agree, seeded

EXAMPLES = int(os.environ.get("NUMPY_EXAMPLES", 6))


def check(name, device, examples):
    code, strategies, ulps = CASES[name]

    @seeded(examples)
    @given(st.tuples(*strategies))
    def run(arguments):
        agree(code, *arguments, device=device, ulps=ulps)

    run()


@pytest.mark.extended
@pytest.mark.parametrize("name", CASES)
def test_on_the_cpu(name):
    check(name, "cpu", EXAMPLES)
