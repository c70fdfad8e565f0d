"""A number that its type can't hold is NumPy's error, and is never wrapped."""

import numpy as np
import pytest

import manycore as mc

USES = {
    "full": lambda a, n: mc.full(2, n, a.dtype),
    "asarray": lambda a, n: mc.asarray([0, n], a.dtype),
    "fill": lambda a, n: a.fill(n),
    "element": lambda a, n: a.__setitem__((0, 0), n),
    "list": lambda a, n: a.__setitem__(0, [0, n]),
    "sum": lambda a, n: a + n,
    "reflected": lambda a, n: n * a,
    "in place": lambda a, n: a.__isub__(n),
    "bound": lambda a, n: mc.ops.clip(a, n, n),
    "initial": lambda a, n: mc.ops.max(a, initial=n),
    "alpha": lambda a, n: mc.ops.gemm(a, a, alpha=n),
    "beta": lambda a, n: mc.ops.gemm(a, a, a, beta=n),
    "c": lambda a, n: mc.ops.gemm(a, a, n),
}


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "u8"])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_python_int_must_fit(cpu, use, dtype):
    limits = np.iinfo(dtype)
    for edge, beyond in ((limits.min, limits.min - 1), (limits.max, limits.max + 1)):
        use(mc.ones((2, 2), dtype), edge)
        array = mc.ones((2, 2), dtype)
        with pytest.raises(OverflowError) as caught:
            use(array, beyond)
        assert isinstance(caught.value, mc.LaunchError) and (array.numpy() == 1).all()


@pytest.mark.parametrize("name", ["fill", "element", "initial"])
def test_a_numpy_int_must_fit_where_numpy_asks_that(cpu, name):
    with pytest.raises(OverflowError):
        USES[name](mc.ones((2, 2), np.int8), np.int64(128))


def test_a_native_kernel_refuses_it_too(cpu):
    kernel = mc.Program("void put(signed char n, int *out) { *out = n; }", "c").kernel("put")
    out = mc.zeros(1, np.int32)
    for _ in range(2):
        kernel(-128, out, grid=1, group=1)
        with pytest.raises(OverflowError, match="`n` of kernel put"):
            kernel(128, out, grid=1, group=1)
    assert out.item() == -128
