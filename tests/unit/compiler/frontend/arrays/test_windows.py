"""Slices of constant width and run-time start, which the end of an axis may cut short."""

import textwrap

import numpy as np
import pytest

import manycore as mc
from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.conformance.values import noise
from tests.unit.compiler.support import agrees, assert_same, load, translate

A, IMAGE = noise(np.float32, 11), noise(np.float32, (6, 5))
HELPERS = """
def spread(w):
    d = w - w.mean()
    return (d * d).sum(), d.max()

def nested(w):
    d = w * 2
    return d.sum(), (len(d), 1.5)

def doubled(w):
    own = w.copy()
    for _ in range(2):
        own += w
    return own.sum()

def counted(w, out):
    out[0] += 1
    return w.sum()

def counted_between(w, out):
    out[0] += 1
    d = w * 2
    return d.sum()

def noted(w, seen):
    d = w * 2
    if len(d) < 3:
        seen[0] = 1
    return w.sum()

def of_three(w: 'mc.Array[None, (3,)]'):
    return w.sum()

def kernel(a, image, out):
    i = mc.global_id(0)
    w = a[i : i + 3]
"""


def kernel_of(tmp_path, body):
    return load(tmp_path, HELPERS + textwrap.indent(body, "    ")).kernel


def blank(grid=11):
    return np.zeros((grid, 3), np.float32)


@pytest.mark.parametrize("options", [{}, {"checked": False}])
def test_every_start(tmp_path, options):
    body = "k = i - 15\nout[i] = a[k : k + 3].sum(), (a[k : k + 9 : 2] > 0).sum(), a[k + 3 : k : -1].prod()"
    body += "\nout[i, 0] += a[k + 3 : k].sum() + a[k : k + 3][1:].sum() + a[k : k + 3][-2:1].sum()"
    agrees(kernel_of(tmp_path, body), A, IMAGE, blank(30), grid=30, **options)


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = w.max(), w.argmin(), image[i // 2 : i // 2 + 3, i % 5 : i % 5 + 3].copy().mean()",
        "out[i, 0], out[i, 1] = spread(w)\nout[i, 2] = doubled(w) + isinstance(w * 2, float)",
        "out[i, 1:] = counted(w, out[i]), (w if i else np.ones(3, np.float32)).sum()",
        "out[i] = sum(a[i + 2 : i + 5]), min(w), (w * 2)[-1]",
        "out[i] = np.median(w), np.var(w), (w * a[i : i + 3]).sum()",
        "out[i] = w[:2].sum(), w[-2:2].sum(), a[i:][:3].max()",
        "s, (m, c) = nested(w)\nout[i] = s + len(w * 2), m, c",
        "for k in range(i, 13):\n    v = a[k : k + 2] if k % 2 else a[k + 1 : k + 3]\n    out[i, 0] += v.sum()",
    ],
)
def test_numbers_from_a_short_window_are_numpys(tmp_path, body):
    kernel, found, interpreted = kernel_of(tmp_path, body), blank(), blank()
    agrees(kernel, A, IMAGE, found, grid=11)
    assert not translate(kernel, A, IMAGE, found).ranges  # no other launch compiles it again
    mc.kernel(kernel)(A, IMAGE, interpreted, grid=11, device="debug")
    assert_same(interpreted, found)


@pytest.mark.parametrize(
    "body",
    [
        "x, y, z = w",
        "out[i, 0] = np.cross(w, w)[0]",
        "out[i, 0] = w @ np.ones(3)",
        "out[i, 0] = of_three(w)",
        "v = w if i else np.ones(3, np.float32)\nout[i, 0] = v.sum()",
        "out[i, 1] = counted_between(w, out[i])",
        "out[i, 0] = noted(w, [0]) + noted(w, seen := [0]) + seen[0]",
        "d = w * 2\nout[i, 0] = d[0]",
    ],
)
def test_what_needs_the_whole_window_faults(tmp_path, body):
    kernel = mc.kernel(kernel_of(tmp_path, body))
    with pytest.raises(mc.KernelError, match="needs an axis of length 3, and it has the length 2"):
        kernel(A, IMAGE, blank(), grid=10, device="cpu")


@pytest.mark.parametrize("options", [{}, pytest.param({"checked": False}, marks=pytest.mark.extended)])
def test_an_argument_may_be_too_short_for_a_constant_slice(options):
    @mc.kernel(**options)
    def kernel(x, out):
        i = mc.global_id(0)
        out[i] = x[i, :3].sum(), x[i, -4::2].sum(), x[i, 2::-1].prod()

    for width in (4, 2, 5, 3, 0):
        x, out = np.arange(1.0, 2 * width + 1).reshape(2, width), np.zeros((2, 3))
        kernel(x, out, grid=2, device="cpu")
        assert_same(out, np.stack((x[:, :3].sum(1), x[:, -4::2].sum(1), x[:, 2::-1].prod(1)), 1))


def test_the_hint_names_a_slice_that_works(tmp_path):
    body = "k = i\nd = a[k : {}] * 2\nout[i, : len(d)] = d"
    with pytest.raises(mc.KernelError, match=r"write it as a\[k : min\(k \+ 3, len\(a\)\)\]"):
        mc.kernel(kernel_of(tmp_path, body.format("k + 3")))(A, IMAGE, blank(), grid=11, device="cpu")
    agrees(kernel_of(tmp_path, body.format("min(k + 3, len(a))")), A, IMAGE, blank(), grid=11)


def test_an_empty_window_has_no_greatest_element(tmp_path):
    kernel = mc.kernel(kernel_of(tmp_path, "out[i, 0] = w.max()"))
    for device in ("cpu", "debug"):
        with pytest.raises(mc.KernelError):
            kernel(A, IMAGE, blank(12), grid=12, device=device)


@pytest.mark.parametrize("body", ["out[i] = 2 * w", "out[i, 0] = w @ np.ones(3)", "out[i, 0] = image[i, :3].sum()"])
def test_a_vector_is_traced_once(tmp_path, body):
    program = translate(kernel_of(tmp_path, body), A, IMAGE, blank()).program
    assert not any(isinstance(node, ir.Loop) for node in ir.walk(program.body))


def test_the_fast_version_has_only_the_unrolled_work():
    @mc.kernel
    def blur(image, out):
        i, j = mc.global_id(0), mc.global_id(1)
        out[i, j] = image[i : i + 3, j : j + 3].mean()

    stages = blur.inspect(IMAGE, IMAGE.copy(), grid=IMAGE.shape).stages
    fast = next(text for name, text in stages.items() if name.endswith("fast-speculate"))
    assert " loop" not in fast
    assert "stride [buffer0.0]" in fast  # the rows aren't guessed to be 3 long


def test_a_second_trace_that_passes_a_limit_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SCRATCH_BYTES", 4)
    program = translate(kernel_of(tmp_path, "out[i, 0] = doubled(w)"), A, IMAGE, blank()).program
    assert not any(buffer.is_scratch for buffer in program.buffers)
