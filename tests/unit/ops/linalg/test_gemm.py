import numpy as np
import pytest

import manycore as mc
from tests.unit.ops.linalg.references import BFLOAT16, assert_close, check_gemm, exact, normal
from tests.unit.ops.samples import on_the_cpu


def there(*shape, dtype=np.float32):
    return mc.asarray(normal(*shape, dtype=dtype))


@pytest.mark.parametrize("rows", [1, 70])
def test_on_every_device(compiled, rows):
    for _ in range(2):  # the second call is replayed
        check_gemm(there(2, 1, rows, 300), there(3, 300, 83), there(83), alpha=0.5, beta=-2)
        c = there(rows, 83, dtype=BFLOAT16)
        check_gemm(there(rows, 300, dtype=BFLOAT16), there(83, 300, dtype=BFLOAT16).T, c, out=c)


def test_other_floats_on_every_device(compiled):
    for dtype in [np.float16, np.float64][: 1 + compiled.has("float64")]:
        check_gemm(there(40, 33, dtype=dtype).T, there(40, 21, dtype=dtype))


@pytest.mark.parametrize("rows", [1, 8, 400])
@pytest.mark.parametrize("order", "CF")
def test_tiny_bfloat16s_are_not_taken_for_zero(cpu, rows, order):
    a, b = mc.zeros((rows, 70), BFLOAT16), mc.zeros((70, 40), BFLOAT16, order)
    for x, y in [(1, 3), (2.0**-130, 2.0**120), (2.0**120, -(2.0**-133)), (2.0**-64, 2.0**-64), (2.0**-56, 2.0**-56)]:
        a[-1, -1], b[-1, -1] = x, y
        expected = np.zeros((rows, 40))
        expected[-1, -1] = x * y
        np.testing.assert_array_equal((a @ b).numpy().astype(np.float64), expected)


def test_nan_and_infinity_reach_only_their_own_sums(compiled):
    for rows in (1, 70):
        a, b = np.ones((rows, 35), BFLOAT16), np.ones((20, 35), BFLOAT16)
        b[3, 34], b[19, 0] = np.inf, np.nan
        expected = np.full((rows, 20), 35.0)
        expected[:, 3], expected[:, 19] = np.inf, np.nan
        np.testing.assert_array_equal(mc.ops.gemm(a, b.T, np.zeros((rows, 20), BFLOAT16)).astype(float), expected)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(2, 19, 9), (7, 9, 10), (3, 2, 9), (9, 17, 2)])
def test_kernels_stay_in_bounds_and_do_not_race(watched, rows, depth, columns):
    check_gemm(there(rows, depth), there(depth, columns), there(columns))
    check_gemm(there(depth, rows).T, there(columns, depth).T)


@pytest.mark.parametrize("rows", [1, 3, 25, 540])
def test_edges_of_panels(cpu, rows):
    for depth, columns in [(9, 8), (16, 64), (579, 273)]:
        check_gemm(normal(rows, depth), normal(depth, columns))
        check_gemm(normal(rows, depth), normal(columns, depth).T)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((20,), (20,)),
        ((20,), (3, 20, 9)),
        ((3, 9, 20), (20,)),
        ((2, 3, 4, 20), (20, 9)),
        ((5, 1, 20), (20, 9)),
        ((2, 1, 3, 2, 5), (4, 1, 5, 2)),
        ((3, 0), (0, 4)),
        ((0, 3), (3, 4)),
        ((0, 2, 3), (3, 4)),
    ],
)
def test_shapes_are_those_of_matmul(cpu, left, right):
    a, b = normal(*left), normal(*right)
    assert type(check_gemm(a, b)) is type(a @ b)
    check_gemm(mc.asarray(a), mc.asarray(b))


def test_any_strides(cpu):
    a, b = normal(4, 30, 60)[::-2, ::2, ::-3], normal(40, 50)[::2, ::-5]
    check_gemm(a, b)
    check_gemm(a[:, :1], b)
    check_gemm(np.broadcast_to(a[0, 0], (15, 20)), b, normal(15, 1))


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64, np.complex64])
def test_other_types_match_numpy(cpu, dtype):
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-(2**40), 2**40, shape) for shape in [(7, 20), (20, 9)])
    if dtype is np.complex64:
        a, b = a % 9 + 1j * (a % 7), b % 5 - 1j * (b % 11)
    a, b = ((each % 5 == 0 if dtype is np.bool_ else each).astype(dtype) for each in (a, b))
    for left, right in [(a, b), (a[:1], np.asfortranarray(b))]:
        np.testing.assert_array_equal(mc.ops.gemm(left, right), left @ right, strict=True)


def test_narrow_weights_are_read_as_they_are(cpu):
    check_gemm(normal(1, 100), normal(50, 100, dtype=BFLOAT16).T)


@pytest.mark.parametrize("rows", [2, 110])
def test_bfloat16_in_any_layout(cpu, rows):
    """Some processors multiply these in pairs."""
    a, b = normal(rows, 603, dtype=BFLOAT16), normal(603, 603, dtype=BFLOAT16)
    for _ in range(2):
        check_gemm(a[:, 1:], b[1:, :150])
        check_gemm(a[:, :-1], b[:150, 1:].T)
    check_gemm(a, b[:20].T)


def test_half_floats_are_added_in_float32(cpu):
    ones = np.ones(4100, np.float16)
    assert mc.ops.gemm(ones, ones) == 4100


@pytest.mark.parametrize("place", [np.array, mc.asarray])
@pytest.mark.parametrize("vendor_libraries", [False, True])
def test_out_may_be_anywhere(cpu, place, vendor_libraries):
    outs = [
        lambda a, b, c: c[:40],
        lambda a, b, c: c[1:],
        lambda a, b, c: c[:40].T,
        lambda a, b, c: a,
        lambda a, b, c: b[::-1],
        lambda a, b, c: place(normal(40, 90))[:, 5:45],
    ]
    with mc.settings.override(vendor_libraries=vendor_libraries):
        for out_of in outs * 2:
            a, b, c = place(normal(40, 40)), place(normal(40, 40)), place(normal(41, 40))
            out = out_of(a, b, c)
            assert check_gemm(a, b, c[:40], alpha=2, beta=3, out=out) is out


def test_beta_alone_updates_out(cpu):
    a, b = normal(9, 20), normal(20, 9)
    for out in [normal(9, 9), normal(9, 9).T, normal(9, 9, dtype=">f4")]:
        expected = exact(a) @ exact(b) + 2 * exact(out)
        mc.ops.gemm(a, b, beta=2, out=out)
        assert_close(out.astype(np.float32), expected, np.float32)


def test_beta_of_zero_ignores_c(cpu):
    a, b = normal(9, 20), normal(20, 9)
    assert_close(mc.ops.gemm(a, b, np.full(9, np.nan, np.float32), beta=0), a @ b, np.float32)


def test_tensors_and_lists(cpu, torch):
    a, out = torch.randn(9, 20), torch.empty(9, 9)
    assert mc.ops.gemm(a, a.T, out=out) is out
    torch.testing.assert_close(out, a @ a.T)
    assert mc.ops.gemm([1, 2], [3, 4]) == 11


@pytest.mark.parametrize(
    ("arguments", "keywords", "words"),
    [
        ((normal(2, 3), normal(4, 5)), {}, r"`a` is float32 \(2, 3\), `b` is float32 \(4, 5\)"),
        ((normal(2, 2, 3), normal(3, 3, 5)), {}, r"leading axes.*\(2, 2, 3\).*\(3, 3, 5\)"),
        ((np.float32(2), normal(4)), {}, "at least one axis"),
        ((normal(2, 3), normal(3, 5), normal(2)), {}, r"shape \(2, 5\).*`c` is float32 \(2,\)"),
        ((normal(2, 3), normal(3, 5)), {"out": normal(5, 2)}, r"\(2, 5\).*\(5, 2\)"),
        ((normal(2, 3), normal(3, 5)), {"beta": 1}, "neither a `c` nor an `out`"),
        ((normal(2, 3), normal(3, 5)), {"alpha": "2"}, "`alpha`.*'2'"),
        ((normal(2, 3), normal(3, 5)), {"alpha": 1j}, "`alpha`.*float32"),
        (([1], [2]), {"alpha": 0.5}, "`alpha`.*int64"),
    ],
)
def test_errors_show_shapes_and_types(arguments, keywords, words):
    with pytest.raises(mc.LaunchError, match=words):
        mc.ops.gemm(*arguments, **keywords)


@pytest.mark.parametrize(
    ("given", "c", "wanted"),
    [("f4", 0.5, "f4"), (BFLOAT16, 0.1, BFLOAT16), ("i1", 3, "i1"), ("i4", 0.5, "f8"), ("f4", 1j, "c8")],
)
def test_a_python_number_as_c_promotes_as_in_numpy(cpu, given, c, wanted):
    a = np.eye(2).astype(given)
    found = mc.ops.gemm(a, a, c)
    assert found.dtype == wanted
    np.testing.assert_array_equal(found, a.astype(wanted) + np.asarray(c, wanted))


@pytest.mark.extended
@pytest.mark.parametrize("rows", [1, 40])
@on_the_cpu
def test_a_wider_type(compiled, rows):
    a, w = (np.clip(normal(count, 300) * 90, -128, 127).astype(np.int8) for count in (rows, 150))
    for b in (w.T, w.T.copy().view(np.uint8)):
        found = mc.ops.gemm(a, b, 70_000, alpha=300, dtype=np.int32)
        np.testing.assert_array_equal(found, 300 * (a.astype(np.int32) @ b) + 70_000, strict=True)
    a, b = a.astype(np.float16), w.T.astype(np.float16) * 4
    assert_close(mc.ops.gemm(a, b, dtype=np.float32), exact(a) @ exact(b), np.float32)


def test_a_type_must_hold_the_operands(cpu):
    flags = np.ones((2, 300), bool)
    np.testing.assert_array_equal(mc.ops.gemm(flags, flags[0], dtype="int16"), np.int16([300, 300]), strict=True)
    for dtype in (np.float16, np.int64):
        with pytest.raises(mc.LaunchError, match=f"a `dtype` of {dtype.__name__} can hold"):
            mc.ops.gemm(normal(2, 2), normal(2, 2), dtype=dtype)
