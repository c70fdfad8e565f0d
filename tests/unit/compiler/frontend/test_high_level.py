"""What the front end leaves for the passes to lower."""

import math

import ml_dtypes
import numpy as np
import pytest

import manycore as mc
from manycore.compiler import ir
from tests.unit.compiler.support import agrees, codes, translate


def operations(translation, code):
    return [op for op in ir.operations(translation.program.body) if op.code == code]


def test_a_view_of_a_view_gives_the_indices_of_the_array():
    def kernel(a: mc.Array[np.float32, (6, 8, 9)]):
        a[1:, ::2].T[4][3, 2] = 1
        a[5, :8, 1:].diagonal()[2] = 2

    found = operations(translate(kernel, np.zeros((6, 8, 9), np.float32)), "element")
    assert [[index.number for index in op.operands] for op in found] == [[3, 6, 4], [5, 2, 3]]


def test_views_of_arrays_of_different_ranks_merge():
    def kernel(cube, row, z):
        i = mc.global_id(0)
        own = mc.local(4, np.float64)
        for k in range(4):
            view = cube[i, :, 1] if k == 0 else row[4 * i :] if k == 1 else z[i, ::-1].imag if k == 2 else own
            view[k] += i + 1
        row[4 * i] = own[3]

    agrees(kernel, np.zeros((3, 4, 2)), np.zeros(12), np.zeros((3, 4), complex), grid=3)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.complex64, np.complex128])
def test_arithmetic_keeps_its_type(dtype):
    def kernel(x):
        i = mc.global_id(0)
        x[i] = x[i] * x[i]

    (product,) = operations(translate(kernel, np.zeros(3, dtype)), "mul")
    assert product.result.type.dtype == dtype


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_nan_that_is_only_moved_keeps_its_bits(dtype):
    def kernel(x, out):
        i = mc.global_id(0)
        out[i] = x[i] if i else mc.bitcast(np.uint16(0xFF81), dtype)

    bits, out = np.array([0, 0x7C01, 0x7F81, 0xFFFF], np.uint16), np.zeros(4, dtype)
    mc.kernel(kernel)(bits.view(dtype), out, grid=4, device="cpu")
    assert out.view(np.uint16).tolist() == [0xFF81, *bits[1:]]


def test_the_prelude_is_called_and_appears_once():
    def kernel(x):
        i = mc.global_id(0)
        fraction, whole = math.modf(x[i] % 3)
        x[i] = fraction % whole

    translation = translate(kernel, np.zeros(3, np.float32))
    first, second, third = (op.callee for op in operations(translation, "call"))
    assert (first.name, second.name) == ("floats.modulo", "floats.modf") and first is third
    assert "math" not in codes(translation)


def test_the_parts_of_a_complex_number_are_uniform_or_not_each_by_itself():
    def kernel(s, part):
        z = complex(s, mc.local_id(0)) + 1
        if (z.real if part == "real" else z.imag) > 0:
            mc.barrier()

    translate(kernel, 2.0, "real", group=(4,))
    with pytest.raises(mc.CompileError, match="not all of them reach"):
        translate(kernel, 2.0, "imag", group=(4,))


def test_the_search_for_races_looks_into_calls():
    def kernel(a, halves):
        a[0] = a[0] // 2 if halves == "yes" else a[0] % 2

    a = np.full(1, 5, np.float32)
    mc.kernel(kernel)(a, "no", grid=4, device="cpu")
    assert a[0] == 1
    with pytest.raises(mc.KernelError, match="data race"):
        mc.kernel(kernel)(a, "yes", grid=4, device="cpu")
