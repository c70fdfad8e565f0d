"""Kernels call the vendor's maths library, which must keep manycore's bounds."""

import numpy as np
import pytest

from manycore.compiler.mathlib import FUNCTIONS
from tests.unit.compiler.mathlib import accuracy
from tests.unit.compiler.mathlib.kernels import kernel_of

pytestmark = pytest.mark.usefixtures("hardware")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_its_bound(name, dtype, gpu):
    reference = accuracy.sampled(name, dtype, 20_000 if dtype is np.float32 else 600)
    out = np.empty_like(reference.operands[0])
    for fast in (False, True):
        kernel_of(name, fast)(out, *reference.operands, grid=out.size)
        error, where = reference.worst(out, fast, gpu)
        assert error <= accuracy.bound(name, fast), where
