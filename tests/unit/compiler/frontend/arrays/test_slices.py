"""Arrays of large and of run-time shapes, against NumPy itself."""

import textwrap

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import manycore as mc
from manycore.compiler import ir
from manycore.conformance.values import between, noise
from tests.unit.compiler.support import agrees, assert_same, codes, load, translate

X = noise(np.float32, (5, 11))


def kernel_of(tmp_path, body):
    text = "def kernel(x, n, out):\n    i = mc.global_id(0)\n" + textwrap.indent(textwrap.dedent(body), "    ")
    return load(tmp_path, text).kernel


def scratch_of(translation):
    return sorted(buffer.length for buffer in translation.program.buffers if buffer.is_scratch)


@pytest.mark.parametrize(
    ("body", "stored"),
    [
        ("row = x[i] - x[i].max()\nout[i] = row / (row * row).max()", 0),
        ("x[i] = x[i] * 2 + out[i]\nx[i, 1:n] *= x[i, 1:n]", 0),
        ("out[i, : n + 1] = out[i, : n + 1] - x[0, : n + 1]", 0),
        ("t = x[i].copy()\nout[i, 1:] = t[1:] - t[:-1]", 0),
        ("out[i, :n] = x[i][np.arange(n)[::-1]] + np.zeros(n, np.float32)", 0),
        ("out[i, :5] = (x * x[i]).max(axis=1)", 0),
        ("np.cumsum(x[i] * 2, out=out[i])\nx[i].cumprod(out=x[i])", 0),
        ("np.cumsum(out[i, :-1], out=out[i, 1:])", 1),
        ("out[i, 1:] = out[i, :-1] + x[i, 1:]", 1),
        ("t = out[i] + x[i]\nout[i, 0] = 0\nout[i, 1] = t[0]", 1),
        ("t = x[i] * 2\nt[n] = 0\nout[i] = t", 1),
        ("out[i] = (x - x.max(axis=1, keepdims=True)).min(axis=0)", 1),
        ("t = x[i].copy()\nfor _ in range(n): t = t * 2 + 1\nout[i] = t", 1),
    ],
)
def test_an_array_is_stored_only_where_the_meaning_or_its_cost_asks(tmp_path, body, stored):
    kernel = kernel_of(tmp_path, body)
    assert len(scratch_of(translate(kernel, X, 4, X))) == stored
    agrees(kernel, X.copy(), 4, np.ones_like(X), grid=5)


@pytest.mark.parametrize("device", ["cpu", "debug"])
@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("t = x * n", "300"),
        ("t = np.maximum(n, x[:, :3])", "300"),
        ("x[:] += n", "300"),
        ("t = np.zeros(0, np.uint8) // n", "300"),
        ("t = out[[0, 0]]", "index 0 is out of (range|bounds)"),
        ("t = out[np.arange(n)]", "index 0 is out of (range|bounds)"),
        ("out[[0, 0]] = 1", "index 0 is out of (range|bounds)"),
    ],
)
def test_an_array_without_elements_has_numpys_errors(tmp_path, body, says, device):
    with pytest.raises(mc.KernelError, match=says):
        mc.kernel(kernel_of(tmp_path, body))(np.zeros((0, 5), np.uint8), 300, np.zeros((0, 0)), grid=1, device=device)


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_an_array_without_elements_has_no_other_errors(tmp_path, device):
    body = "out[0] = (x / n).size + (x < n).size + len(x.T[[0, 4]]) + (x * (n - 45)).size"
    body += (
        "\nx //= 0\nout[0] += (x % (n - 300)).size + (np.zeros(0, int) // (n - 300)).size + (np.arange(0) ** -n).size"
    )
    out = np.zeros(1)
    mc.kernel(kernel_of(tmp_path, body))(np.zeros((0, 5), np.uint8), 300, out, grid=1, device=device)
    assert out[0] == 2


def test_a_loop_carries_an_argument_and_then_its_own_arrays(tmp_path):
    body = "v = out[i]\nfor k in range(n):\n    v[0] += 1\n    w = mc.local(2, np.float32)"
    body += "\n    w[1] = v.sum()\n    v = w"
    kernel, out = mc.kernel(kernel_of(tmp_path, f"{body}\nout[i, 1] = v[1]")), np.zeros((1, 3), np.float32)
    kernel(X, 4, out, grid=1, device="cpu")
    assert out.tolist() == [[1, 4, 0]]


def test_an_expression_is_one_loop_whose_elements_need_no_checks(tmp_path):
    kernel = kernel_of(tmp_path, "t = x[i] + 1\nt = t * t\nt = t * t\nout[i] = np.where(t > 0, t, -t)")
    translation = translate(kernel, X, 4, X)
    (loop,) = (node for node in ir.walk(translation.program.body) if isinstance(node, ir.Loop))
    inside = [op.code for op in ir.operations(loop)]
    assert inside.count("load") == 1
    assert not {"check", "index"} & set(inside)


def test_a_large_product_of_constant_shape_is_not_unrolled(tmp_path):
    kernel = kernel_of(tmp_path, "out[:16, :16] = x[:16, :16] @ x[-16:, -16:]")
    assert codes(translate(kernel, X, 4, X)).count("load") == 2


@pytest.mark.parametrize(
    "schedule", ["width=1 loops=1", *(pytest.param(f"width={n}", marks=pytest.mark.extended) for n in (1, 8))]
)
def test_sums_and_columns_keep_their_bits_in_vectors(schedule):
    @mc.kernel
    def sums(x, down, along):
        i = mc.global_id(0)
        down[i], along[i] = x[i].sum(axis=0), x[i, 0].sum()

    for length in (2, 7, 8, 40, 128, 129, 263, 1031):
        x, down, along = noise(np.float32, (9, 3, length)), np.zeros((9, length), np.float32), np.zeros(9, np.float32)
        with mc.settings.override(schedule=schedule):
            sums(x, down, along, grid=9, device="cpu")
        assert_same(down, x.sum(axis=1))
        assert_same(along, x[:, 0].sum(axis=1))


def turns_and_columns(x, out):
    a, b, c, d = x[0, 0], x[0, 1], x[0, 2], x[0, 3]
    for k in range(x.shape[1] & -4):
        a, b, c, d = b, c, d, a * 0.5 + x[1, k] * k
    out[0, 0], out[0, 1], out[0, 2], out[0, 3] = a, b, c, d
    for j in range(1, x.shape[1]):
        out[1, j] = x[:, j] @ x[:, 0] + out[1, j - 1]  # this needs the column before
    for j in range(1, x.shape[1]):
        out[2, j] = x[:, j] @ x[:, 0] + out[1, j - 1]


def test_teams_keep_the_order_of_what_a_loop_carries():
    for length in (4, 7, 11, 70):
        agrees(turns_and_columns, between(-4, 5, (5, length)) / 1.0, np.zeros((3, length)), grid=1)
    stages = mc.kernel(turns_and_columns).inspect(X, X, grid=1).stages
    (teams,) = (text for name, text in stages.items() if name.endswith("vectorize-loops"))
    assert teams.count("block, lanes") == 3  # the last loop has a wide and a narrow one


def test_slices_may_reach_past_their_axis():
    @mc.kernel
    def clipped(x, ends, out):
        i = mc.global_id(0)
        out[i] = x[ends[i] : ends[i + 1]].sum(), x[: ends[i]].sum(), x[i : i + len(ends)].sum()

    x, ends, out = np.arange(20), np.array([0, 3, 3, 9, 2, -4, 20, 99, 5, -99, -1]), np.zeros((10, 3), np.int64)
    for size in (20, 12):
        clipped(x[:size], ends, out, grid=10, device="cpu")
        parts = [(slice(*ends[i : i + 2]), slice(ends[i]), slice(i, i + 11)) for i in range(10)]
        assert out.tolist() == [[x[:size][part].sum() for part in row] for row in parts]


def test_a_reshaped_argument_outlasts_stores_to_others(tmp_path):
    kernel, out = mc.kernel(kernel_of(tmp_path, "flat = x.ravel()\nfor k in range(n): out[0, k] = flat[9 + k]")), X * 0
    kernel(X, 4, out, grid=1, device="cpu")
    assert_same(out[0, :4], X.ravel()[9:13])
    with pytest.raises(mc.CompileError, match="reshaped"):
        kernel(out, 4, out, grid=1, device="cpu")


def test_a_loop_may_reshape_an_argument(tmp_path):
    body = "t = np.zeros((5, 11), np.float32)\nfor k in range(n): t += x[:, ::-1].reshape(1, n + 1, 11)[0]\nout[:] = t"
    agrees(kernel_of(tmp_path, body), X, 4, np.ones_like(X), grid=1)


def test_a_window_needs_room_for_its_width_alone(tmp_path):
    kernel = kernel_of(tmp_path, "t = x[i * n : (i + 1) * n].copy()\nt[0] = 0\nout[i] = t.max()")
    x, out = noise(np.float32, 2**20), np.zeros(8, np.float32)
    compiled = mc.kernel(kernel)
    compiled(x, 30, out, grid=8, device="cpu")
    assert [scratch_of(plan) for plans in compiled._plans.values() for plan in plans] == [[32]]
    assert_same(out, np.maximum(x[:240].reshape(8, 30)[:, 1:].max(axis=1), 0))


def test_scratch_grows_with_the_sizes_and_not_with_the_grid():
    @mc.kernel
    def reverse(x):
        row = x[mc.global_id(0)]
        row[:] = row[::-1]

    for shape in ((2, 100), (3000, 128), (1, 3), (2, 300_000), (2, 100)):
        x = between(0, 99, shape)
        wanted = x[:, ::-1].copy()
        reverse(x, grid=len(x), device="cpu")
        assert_same(x, wanted)
    assert sorted(scratch_of(plan) for plans in reverse._plans.values() for plan in plans) == [[128], [2**19]]


def test_rounding_up_never_takes_an_array_past_the_limit():
    @mc.kernel
    def corner(n, out):
        t = np.zeros((n,) * 8, np.int8)
        t[(1,) * 8] = n
        out[0] = t[(1,) * 8] + t[(-1,) * 8]

    out = np.zeros(1, np.int8)
    corner(9, out, grid=1, device="cpu")
    assert out[0] == 9


def test_a_warm_launch_notices_that_its_arguments_overlap():
    @mc.kernel
    def add_one(x, out):
        out[:] = x + 1

    for shift in (20, 20, 1, 1, 20, 1):
        both = np.arange(40)
        add_one(both[:20], both[shift : shift + 20], grid=1, device="cpu")
        assert_same(both[shift : shift + 20], np.arange(1, 21))


@pytest.mark.parametrize("place", ["x", "x[:, 0]", "x[0]"])
def test_an_update_of_an_argument_that_overlaps_itself_reads_all_first(tmp_path, place):
    function = load(tmp_path, f"def kernel(x):\n    {place}[:] += 1").kernel
    kernel = mc.kernel(function)
    for strides in [(24, 8), (8, 8), (0, 8), (24, 8), (16, 48), (8, 0), (16, 32)]:
        found, expected = np.zeros((2, 20))
        kernel(as_strided(found, (3, 3), strides), grid=1, device="cpu")
        function(as_strided(expected, (3, 3), strides))
        assert_same(found, np.minimum(expected, 1))


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_the_greatest_magnitude_of_no_elements_is_zero(tmp_path, device):
    out = np.ones(5, np.float32)
    mc.kernel(kernel_of(tmp_path, "out[i] = np.linalg.norm(x[0, :i], np.inf)"))(X, 4, out, grid=5, device=device)
    assert out.tolist() == [abs(X[0, :i]).max(initial=0) for i in range(5)]


@pytest.mark.parametrize(
    "body",
    [
        "m = x[0] > 0\nout[0][m] = x[1][m]\nout[1][m] += out[1][::-1][m]\nout[2][m] = out[2, ::-1][: m.sum()].copy()",
        "m = x[:, 0] > x[:, 0].min()\nout[m] = 0\nout[~m] = x[1]\nout[m] -= 2\nout[out < 0] *= out[0, :1]",
        "v = out[0, :3]\nv[np.array((True, False, True))] = 1, 2\nout[:3, :2][v > 1] = v[:2] * 2\nout[x > 99] = [1]",
    ],
)
def test_a_mask_sets_rows_and_takes_a_value_for_each_pick(tmp_path, body):
    kernel, found, interpreted = kernel_of(tmp_path, body), X[::-1].copy(), X[::-1].copy()
    agrees(kernel, X, 4, found, grid=1)
    mc.kernel(kernel)(X, 4, interpreted, grid=1, device="debug")
    assert_same(interpreted, found)


def test_a_mask_refuses_a_value_that_it_may_overwrite():
    @mc.kernel
    def spread(x, out):
        out[out > 0] = x

    both = np.arange(1, 7)
    spread(both[:3], both[3:], grid=1, device="cpu")
    assert both.tolist() == [1, 2, 3, 1, 2, 3]
    with pytest.raises(mc.CompileError, match="may share memory"):
        spread(both[::-1], both, grid=1, device="cpu")


@pytest.mark.parametrize("made", ["np.arange(n, -n, i - 7)", "np.arange(1, n, 2)", "np.ones((x[i] > 0).sum())"])
def test_the_launch_bounds_a_range_with_a_step_and_a_count(tmp_path, made):
    kernel = kernel_of(tmp_path, f"t = {made}\nt[1:] += t[:-1]\nout[i, : len(t)] = t")
    agrees(kernel, X, 9, np.zeros_like(X), grid=5)


EXPRESSIONS = """
m.sum(); m.T.copy().sum(); m.sum(0); m.mean(1); m[:, :1].sum(0); m[None].sum((1, 2)); m.prod(0); m.argmax(); a.mean()
np.all(m > -9, 1, keepdims=True); np.array_equal(a, a[1:]); np.allclose(a, a); np.linalg.norm(m, 1, 1); divmod(a, 3)[1]
np.eye(n, 3, 1); np.full((n, 11), a); np.ones_like(m, bool); np.arange(n, -9, -2); np.arange(n, 0); m.diagonal()
np.stack((a, a * 2), 1); np.hstack((a, a[0])); np.hstack((m, m)); np.column_stack((a, m.T)); np.roll(m, n); m.ravel()
np.concatenate((m, m), None); np.roll(m, (1, -n), (0, 1)); m.reshape(11, -1); m.reshape(n + 1, 1, 11); a + (1,)
np.outer(m[:2], a[:2]); a[a > 0]; m[m > 0]; m[np.arange(n), np.arange(n) * 2]; m[None, :, np.arange(n)[:, None]]
np.stack((m, m))[1, :, np.arange(n)]; np.array((a[:n], a[-n:])); (a * 1j).imag; a.astype(np.int8); a[:0].sum()
"""


@pytest.mark.extended
def test_types_shapes_and_values_are_numpys(tmp_path):
    helper = """
    def keep(out, value):
        value = np.asarray(value)
        out[0], out[1] = value.itemsize, value.ndim
        for k in range(value.ndim):
            out[2 + k] = value.shape[k]
        out[6 : 6 + value.size] = value.flatten()
    """
    for line in EXPRESSIONS.strip().splitlines():
        body = "".join(f"    keep(out[{number}], {text})\n" for number, text in enumerate(line.split(";")))
        kernel = load(tmp_path, f"{textwrap.dedent(helper)}def kernel(m, n, out):\n    a = m[1]\n{body}").kernel
        found, interpreted = np.zeros((2, 9, 120))
        agrees(kernel, X, 4, found, grid=1)
        mc.kernel(kernel)(X, 4, interpreted, grid=1, device="debug")
        assert_same(interpreted, found)


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("out[i] = x[i] + x[i, :n]", "`+` can't broadcast the shapes (11,) and (4,)"),
        ("out[i, :n] = x[1:]", "this assignment can't put the shape (4, 11) in the shape (4,)"),
        ("out[i, : n - 3] += x[i]", "`+=` can't put the shape (11,) in the shape (1,)"),
        ("out[i, 0] = x[i] @ x[i, :n]", "`@` can't multiply the shapes (11,) and (4,)"),
        ("out[i, 0] = x[i, n:4].argmin()", "an empty array has no least or greatest element"),
        ("out[i, 0] = np.zeros(-n).sum()", "np.zeros can't have the shape (-4,)"),
        ("out[i, 0] = x[i].reshape(n, -1)[0, 0]", "can't give the shape (4, -1) to an array of shape (11,)"),
        ("out[i][x[i, :n] > 0] = 0", "a mask of shape (4,) can't index the shape (11,)"),
        ("out[i][x[i] > -99] = x[i, :n]", "can't put the shape (4,) in the shape (11,)"),
        ("out[:2] = np.vstack((x[0], x[1, :n]))", "can't join the shapes (1, 11) and (1, 4)"),
        ("unused = np.arange(n) // np.arange(n)", "by zero"),
    ],
)
def test_faults(tmp_path, body, says):
    kernel = mc.kernel(kernel_of(tmp_path, body))
    with pytest.raises(mc.KernelError) as raised:
        kernel(X, 4, X.copy(), grid=1, device="cpu")
    assert says in str(raised.value)
    assert body in str(raised.value)
    with pytest.raises(mc.KernelError):
        kernel(X, 4, X.copy(), grid=1, device="debug")


def test_a_fault_comes_before_the_stores_of_later_statements(tmp_path):
    kernel, out = mc.kernel(kernel_of(tmp_path, "t = x[0][np.arange(n)]\nout[0] = 1\nout[1] = t.max()")), np.zeros(2)
    with pytest.raises(mc.KernelError, match="index 11 is out of range"):
        kernel(X, 12, out, grid=1, device="cpu")
    assert not out.any()


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("t = np.zeros(int(x[0, 0]))\nt[0] = 1\nout[i] = t", "the launch doesn't bound its size"),
        ("t = x[i]\nfor _ in range(n): t = np.hstack((t, t))\nout[i] = t", "the launch doesn't bound its size"),
        ("t = np.zeros((n, n))\nt[0] = 1\nout[i] = t[1]", "larger than 1,073,741,824 bytes"),
        ("out[i] = x[None].sum((0, 2))", "must be neighbours"),
        ("out[i] = x.sum(2)", "a 2-D array, which has no axis 2"),
        ("out[i] = x.argmax((0, 1))", "takes one axis"),
        ("out[i] = x.reshape(-1, n, -1)[0, 0]", "only one length"),
        ("a, b = x[i]", "Annotate the parameter"),
    ],
)
def test_refusals(tmp_path, body, says):
    with pytest.raises(mc.CompileError) as raised:
        mc.kernel(kernel_of(tmp_path, body))(X, 10**6, X.copy(), grid=1, device="cpu")
    assert says in str(raised.value)


def test_an_array_is_not_fused_past_the_first_write_to_a_loops_home(tmp_path):
    body = """
        u = v = w = x[i]
        for _ in range(n):
            v = v * 0.5
            w = v[::-1]
        u[0] += 1
        out[i] = w
    """
    agrees(kernel_of(tmp_path, body), X.copy(), 3, np.zeros_like(X), grid=5)
