"""Vectors, matrices and records, against NumPy itself."""

import copy
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manycore as mc
from manycore.compiler import ir
from manycore.conformance.topics import records, vectors
from manycore.conformance.values import LINE, between, blank, noise
from tests.unit.compiler.support import assert_same, codes, load, run_in_python, translate

EXACT = """
a + b; a - 1; 2 * a; a * s; s * a; a / 3; a // 2; a % 3; a ** 2; -a; +a; abs(a); a * 0.1; a * i; a + (1, 2, 3)
(s, s, s) * a; s + (s, s); a < b; a == 2; s >= a; (a > 1) & (b > 1); ~(a > 1); m + a; m.T * a[:, None]; m[::-1, 1:]
m.mT; divmod(a, 2)[1]; np.array((s, s)); np.array([s, 1]); np.array([[s, 0.5], [1, 2]]); np.array((a, b))
np.array((i, 2), np.int16); np.asarray(a); np.array(s); np.array(()); np.float32(a); np.zeros(2)
np.ones((2, 2), a.dtype); np.full(2, s); np.full((2, 3), a); np.full(2, i); np.zeros_like(m); np.ones_like(a, bool)
np.full_like(a, 2); np.eye(2, 3, 1); np.identity(2, int); np.arange(1, 7, 2); np.zeros(a.shape); np.diag(a); np.diag(m)
m.diagonal(); np.stack((a, b), axis=1); np.concatenate([a, (1, 2)]); np.vstack((m, a)); np.hstack((a, s))
np.column_stack((a, b)); np.roll(a, 1); np.roll(m, -1, axis=0); m.ravel(); m.T.flatten(); m.reshape(1, -1)
w[:8].reshape((2, 4)); m.transpose(); np.transpose(m, (1, 0)); a.astype(np.float64); a.copy(); a.real; a.imag; a.conj()
a[:0] * 2; a[:0].sum(); a.sum(); w.sum(); m.sum(); m.sum(0); np.sum(m, axis=-1, keepdims=True); (a * 0 * -a).sum()
(a > 1).sum(); a.prod(); w.mean(); m.mean(0); a.min(); np.max(m, 0); w.argmax(); m.argmin(1); (a > 1).any()
np.all(m > 1, 0); np.count_nonzero(m > 1, axis=0); np.array_equal(a, b); np.allclose(a, a); np.isclose(a, b)
np.where(a > 1, a, 0); np.where(s > 1, a, b); np.clip(a, 1, b + 9); a.clip(1, 3); np.round(a); np.floor(a); np.sign(a)
np.maximum(a, 2); np.minimum([s, s], s); np.sqrt(abs(a)); abs(a) ** 0.5; np.square(a); np.modf(a)[0]; np.cross(a, b)
np.cross(m, a); np.outer(a, b); np.trace(m); sum(a); sum(m); min(a); max(*a); any(a); len(m); np.array((*a, s))
"""
CLOSE = """
a @ b; m @ a; a @ m; m @ m.T; np.dot(m, a); a.dot(b); np.stack((m, m)) @ m; np.stack((m, m)) @ a; np.exp(a / 8)
np.linalg.norm(a); np.linalg.norm(m); np.linalg.norm(m, axis=0, keepdims=True); np.linalg.norm(a, 1)
np.linalg.norm(a, np.inf); np.linalg.det(m); np.linalg.det(w[:16].reshape(4, 4) + d); np.linalg.inv(m + d[:3, :3])
np.linalg.inv(w[:16].reshape(4, 4) + d); np.linalg.inv(m[:2, :2] + d[:2, :2]); np.linalg.solve(m + d[:3, :3], a)
"""
HEAD = """
def kernel(x: mc.Array[None, (None, 19)], out):
    i = mc.global_id(0)
    w = x[i]
    a, b, m, s, d = w[:3], w[3:6], w[6:15].reshape(3, 3), w[15], 99 * np.eye(4, dtype=x.dtype)
"""
KEEP = """
def keep(out, value):
    value = np.asarray(value)
    out[0], out[1], out[2] = value.itemsize, value.dtype.kind == "f", value.ndim
    for k in range(value.ndim):
        out[3 + k] = value.shape[k]
    out[6 : 6 + value.size] = value.flatten()
"""


def on_both_devices(function, *arguments, grid):
    """For each device, its arrays and those of plain Python."""
    translate(function, *arguments)
    expected = copy.deepcopy(arguments)
    run_in_python(function, *expected, grid=grid)
    for device in ("cpu", "debug"):
        given = copy.deepcopy(arguments)
        mc.kernel(function)(*given, grid=grid, device=device)
        yield from ((found, wanted) for found, wanted in zip(given, expected, strict=True))


@pytest.mark.extended
@pytest.mark.parametrize(
    ("table", "dtype"),
    [(EXACT, "float32"), (EXACT, "int16"), (CLOSE, "float32"), (CLOSE, "int32")],
    ids=lambda value: {EXACT: "exact", CLOSE: "close"}.get(value, value),
)
def test_types_shapes_and_values_are_numpys(tmp_path, table, dtype):
    expressions = [part.strip() for line in table.strip().splitlines() for part in line.split(";")]
    body = "".join(f"    keep(out[i, {number}], {text})\n" for number, text in enumerate(expressions))
    kernel = load(tmp_path, KEEP + HEAD + body).kernel
    x = noise(dtype, (3, 19)) if dtype == "float32" else between(-9, 9, (3, 19), dtype)
    for found, wanted in on_both_devices(kernel, x, np.zeros((3, len(expressions), 24)), grid=3):
        for number, text in enumerate(expressions if found.ndim == 3 else ()):
            tolerance = 0 if table is EXACT else 2e-6 * abs(wanted[:, number, 6:]).max()
            assert_allclose(found[:, number], wanted[:, number], rtol=0, atol=tolerance, err_msg=text)
            assert table is CLOSE or (np.signbit(found[:, number]) == np.signbit(wanted[:, number])).all(), text


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (vectors.sharing, (between(-9, 9, (LINE, 3)), vectors.rows(6, np.int32))),
        (vectors.carrying, (between(-9, 9, (LINE, 3)), between(0, 7, LINE), vectors.rows(5, np.int32))),
        (vectors.picking, (between(-9, 9, (LINE, 3, 3)), between(-3, 3, LINE), blank((LINE, 3)))),
        (vectors.selecting, (between(-9, 9, (LINE, 3)), between(-9, LINE, (LINE, 3)), blank((LINE, 3)))),
        (records.advance, (records.particles("packed"), blank((LINE, 3), np.float32))),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_conformance_kernels_mean_the_same_in_plain_python(function, arguments):
    for found, wanted in on_both_devices(function, *arguments, grid=LINE):
        assert found.tobytes() == wanted.tobytes()


def kernel_of(tmp_path, body, head=""):
    text = "def kernel(x: mc.Array[np.float32, (None, 3)], n, out):\n    i = mc.global_id(0)\n"
    return load(tmp_path, textwrap.dedent(head) + text + textwrap.indent(textwrap.dedent(body), "    ")).kernel


ARGUMENTS = (noise(np.float32, (4, 3)), 2, np.zeros((4, 3), np.float32))


def test_small_arrays_end_as_plain_values(tmp_path):
    body = """
    v, m, kept = x[i], np.eye(3, dtype=np.float32), mc.local(3, np.float32)
    for k in range(n):
        m[0] += v
        v = m @ v if v[0] > 0 else -v
        kept += v[k % 3]
    out[i] = v + kept
    """
    translation = translate(kernel_of(tmp_path, body), *ARGUMENTS)
    assert {buffer.space for buffer in translation.program.buffers} == {"global"}
    assert (codes(translation).count("load"), codes(translation).count("store")) == (3, 3)
    assert sum(isinstance(node, ir.If) for node in ir.walk(translation.program.body)) == 1


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("out[i] = x[i] + x[i, :2]", "can't broadcast the shapes (3,) and (2,)"),
        ("x[i] = np.ones(2)", "can't put the shape (2,) in the shape (3,)"),
        ("v = np.zeros(3, int)\nv += x[i]", "NumPy won't put back"),
        ("v = np.array(1)\nv += 0.5", "NumPy won't put back"),
        ("v = np.zeros(3)\nv += np.eye(3)", "can't change an array's shape"),
        ("if x[i] > 0: pass", ".any() or .all()"),
        ("v = x[i, x[i] > 0]", "A mask must be the only index"),
        ("x[i][x[i] > 0] = x[0]", "the value may share memory with the array"),
        ("x[i][x[i] > 0] = x", "by a mask needs a number or a vector"),
        ("v = math.sqrt(x[i])", "np.sqrt"),
        ("v = tuple(out[i])", "`out: mc.Array[np.float32, (None, 3)]`"),
        ("v = tuple(x[i, :n])", "slice of constant length"),
        ("v = np.arange(10**15)", "at most 2**47 elements"),
        ("v = np.cross(np.ones((200, 3)), x[i])", "takes at most 256"),
        ("v = np.array((x[i], 1))", "shapes (3,) and ()"),
        ("v = x[i] @ np.eye(2)", "can't multiply the shapes"),
        ("v = x[i].sum(1)", "no axis 1"),
        ("v = 0.0\nfor k in range(n): v = v + x[k]", "np.zeros(shape, np.float32)"),
        ("m = np.eye(3)\nm.ravel()[0] = 5\nout[i] = m[0]", "Take a .copy() first"),
        ("a = b = x[i] * 1\nfor k in range(n):\n    a += 1\n    out[i] = b\n    a = b = a * 2", "its own array"),
        ("a = x[i]\nif n: a = np.zeros(3)\na += 1", "its own array"),
    ],
)
def test_refusals(tmp_path, body, says):
    with pytest.raises(mc.CompileError) as raised:
        translate(kernel_of(tmp_path, body), *ARGUMENTS)
    assert says in str(raised.value)


@pytest.mark.parametrize(
    "body",
    [
        "a = x[i] if i & 1 else out[i, :3]\nout[i] = a + 1",
        "for k in range(3): w = x[i] * k\nout[i] = w",
        "for a, b in np.ndindex(i, 3): out[i, b] += a",
        "a = mc.local(3, np.float32)\nfor k in range(i): a = a + x[k]\nout[i] = a",
        "m = np.eye(3)\nm[:2, :2] @= np.ones((2, 2))\nm[2].fill(4)\nout[i] = m.sum(0)",
        "z = x[i] * 1j\nfor k in range(i): z.imag[k] += z[0].imag\nout[i] = z.imag",
        "seen = x[i] > 99\nfor k in range(i): seen |= x[k] > 2\nout[i] = seen",
        "t = 0.1\nif x.shape[1] != 3 or len(x[i] * 2) != 3: t = x[i, 0]\nout[i, 0] = (t - 0.1) * 1e9",
    ],
)
def test_statements(tmp_path, body):
    for found, wanted in on_both_devices(kernel_of(tmp_path, body), *ARGUMENTS, grid=4):
        assert np.array_equal(found, wanted)


def test_passes_over_nested_loops_do_not_multiply(tmp_path):
    loops = "".join(f"{' ' * depth}v = x[i]\n{' ' * depth}for k in range(n):\n" for depth in range(16))
    translate(kernel_of(tmp_path, f"{loops}{' ' * 16}v = v + 1\nout[i] = v"), *ARGUMENTS)  # within the limit of steps


def test_a_global_array_may_change_its_values_and_its_shape(tmp_path):
    module = load(tmp_path, "W = np.ones(2)\ndef kernel(out):\n    out[0] = W.sum()\n")
    kernel, out = mc.kernel(module.kernel), np.zeros(1)
    for weights in (np.ones(2), np.full(2, 3.0), np.ones(5), np.ones(6), np.ones(7), np.ones(2)):
        module.W = weights
        kernel(out, grid=1, device="cpu")
        assert out[0] == weights.sum()


def test_annotations_of_helpers_and_locals_give_shapes_that_are_checked(tmp_path):
    head = "def total(v: 'mc.Array[None, (3,)]'):\n    return v.sum()\n"
    for body in ("x[i, 0] = total(out[i])", "v: mc.Array[np.float32, (3,)] = out[i]\nx[i, 0] = v.sum()"):
        kernel, x = mc.kernel(kernel_of(tmp_path, body, head)), np.zeros((4, 3), np.float32)
        kernel(x, 0, np.ones((4, 3), np.float32), grid=4, device="cpu")
        assert_same(x[:, 0], np.full(4, 3, np.float32))
        with pytest.raises(mc.KernelError, match="length 3, and it has the length 4"):
            kernel(x, 0, np.ones((4, 4), np.float32), grid=4, device="cpu")


def test_a_numpy_number_makes_an_array_of_a_named_tuple(tmp_path):
    head = """
    class V(typing.NamedTuple):
        x: float
        y: float
        def __rmul__(self, k): return V(-1, -1)
    """
    body = "out[i, :2] = x[i, 0] * V(x[i, 1], x[i, 2])\nout[i, 2] = (2 * V(0, 0)).x"
    for found, wanted in on_both_devices(kernel_of(tmp_path, body, head), *ARGUMENTS, grid=4):
        assert np.array_equal(found, wanted)
    with pytest.raises(mc.CompileError, match="__array_ufunc__ = None"):
        translate(kernel_of(tmp_path, "v = (x[i, 0] * V(1, 2)).x", head), *ARGUMENTS)


def test_a_mask_that_picks_nothing_computes_nothing():
    @mc.kernel
    def share(x: mc.Array[None, (None, 3)]):
        v = x[mc.global_id(0)]
        v[v > 0] //= (v > 0).sum()

    x = np.array([[6, -1, 9], [0, -4, -5]])
    share(x, grid=2, device="cpu")
    assert x.tolist() == [[3, -1, 4], [0, -4, -5]]
