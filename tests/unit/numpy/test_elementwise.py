"""The ufuncs and operators against NumPy's, on the values at which they go wrong."""

import operator

import hypothesis.strategies as st
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

import manycore as mc
import manycore.numpy as xp
from manycore.numpy.ufuncs import Ufunc
from tests.unit.numpy.oracle import agree, arrays, seeded, telling

UFUNCS = sorted({each.__name__ for each in vars(xp).values() if isinstance(each, Ufunc)})
BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt eq"
# Those that kernels lack, or at which they fault.
OWN_CODE = [
    *((name, "c8") for name in ["arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]),
    *((name, "i1") for name in ["floor_divide", "remainder", "fmod"]),
]


def check(name, dtype, device="cpu"):
    values = telling(dtype)
    operands = [values] if getattr(np, name).nin == 1 else [values[:, None], values]
    agree(lambda xp, *operands: getattr(xp, name)(*operands), *operands, device=device, ulps=16)


@pytest.mark.extended
@pytest.mark.parametrize("name", UFUNCS)
def test_each_ufunc(name):
    check(name, "f4")
    if name != "reciprocal":  # NumPy leaves that of 0 undefined
        check(name, "i8")


@pytest.mark.extended
@pytest.mark.parametrize(("name", "dtype"), OWN_CODE)
def test_our_own_formulas(name, dtype, device):
    if device.has("ieee"):
        check(name, dtype, device)
    else:
        agree(
            lambda xp, x: getattr(xp, name)(*[x] * getattr(np, name).nin),
            np.arange(2, 5).astype(dtype),
            device=device,
            ulps=99,
        )


@pytest.mark.extended
def test_what_kernels_lack():
    z = telling("c8")[::23]
    for name in ("maximum", "minimum", "fmax", "fmin"):
        agree(lambda xp, a, b, name=name: getattr(xp, name)(a, b), z[:, None], z)
    agree(lambda xp, x: xp.reciprocal(x), np.int8([-128, -2, -1, 1, 2]))
    check("nextafter", "f2")


@pytest.mark.parametrize(
    ("spec", "examples"),
    [("debug", 15), pytest.param("cpu", 50, marks=pytest.mark.extended)],
)
def test_operators_promote_broadcast_and_refuse_as_numpys(spec, examples):
    operands = arrays("? u1 i2 u8 f2 f4 c8", st.sampled_from([(), (3,), (3,), (2, 1), (2, 3), (0, 3)]), special=False)
    numbers = st.sampled_from([True, 3, -1, 300, 0.25, 1j, np.float32(1.5), np.int8(3)])

    def code(_, a, b, name, form):
        if form == "in place":
            return getattr(operator, f"i{name.rstrip('_')}", operator.eq)(a.copy(), b)
        return getattr(operator, name)(*((a, b) if form == "forward" else (b, a)))

    @seeded(examples)
    @given(
        operands,
        operands | numbers,
        st.sampled_from(BINARY.split()),
        st.sampled_from(["forward", "reflected", "in place"]),
    )
    def run(a, b, name, form):
        agree(code, a, b, name, form, device=spec, ulps=64)

    run()


def test_expm1_has_the_special_cases_of_the_standard():
    z = np.array([complex(np.inf, 0), complex(-np.inf, np.nan), complex(np.inf, np.inf), complex(np.nan, 0), 1e-9j])
    found = xp.expm1(mc.asarray(z, device="debug")).numpy()
    np.testing.assert_allclose(
        [found.real, found.imag], [[np.inf, -1, np.inf, np.nan, -5e-19], [0, 0, np.nan, 0, 1e-9]]
    )


def test_unary_operators_and_divmod():
    agree(lambda _, x: (-x, +x, abs(x), ~x, divmod(x, 3), divmod(7, x)), telling("i1"), device="debug")


def test_out_where_and_dtype():
    def code(xp, x):
        out = xp.ones(3, np.float32)
        assert xp.sqrt(x, out=out, where=x > 1) is out
        return out, xp.add(x, 127, dtype=np.int16), xp.divide(x, 2, xp.zeros((2, 3))), xp.sin(x, dtype=np.float64)

    agree(code, np.int8([0, 4, 9]), device="debug", ulps=4)


@pytest.mark.extended
def test_the_methods_of_ufuncs(device):
    def code(xp, x):
        folds = xp.maximum.accumulate(x, 1), xp.add.accumulate(x), xp.subtract.reduce(x), xp.add.reduce(x, 1)
        return folds, xp.bitwise_and.reduce(x[:0]), xp.logical_or.reduce(x, None), xp.multiply.outer(x[0], x[1])

    agree(code, np.int8([[3, 100, -2], [0, 100, 7]]), device=device)


def test_a_negative_integer_power_is_a_value_error(device):
    for exponent in (-1, np.array([1, -1])):
        agree(lambda _, x, n: x**n, np.array([2, 3]), exponent, device=device)


@pytest.mark.extended
def test_bfloat16_ranks_with_float16():
    x = mc.asarray([1, 4], xp.bfloat16, device="cpu")
    results = (
        xp.sqrt(x),
        x / 2.0,
        x * x.astype(np.int8),
        xp.mean(x),
        xp.std(x),
        xp.concat([x, x]),
        xp.where(x > 1, x, 0),
    )
    assert {each.dtype for each in results} == {np.dtype(ml_dtypes.bfloat16)}
    assert [each.tolist() for each in results] == [[1, 2], [0.5, 2], [1, 16], 2.5, 1.5, [1, 4, 1, 4], [0, 4]]
    assert (x / x.astype(np.float16)).dtype == np.float32 and xp.finfo(x).eps == 2**-7
