"""`mc.vectorize` with a signature, against `np.vectorize`."""

import numpy as np
import pytest

import manycore as mc
from tests.unit.ops.samples import assert_same, whole

COUNT = 20


def dot(a, b):
    total = a.dtype.type(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def squared_distance(a, b):
    return ((a - b) ** 2).sum()


def centred(row, shift):
    top = row.max()
    return row - top + shift, top


def steps(row):
    return row[1:] - row[:-1]


CASES = {
    "pairs": (dot, "(n),(n)->()", (4, 1, 3), (5, 3)),
    "long rows": (dot, "(n),(n)->()", (2, 1, 2, 1, 11), (2, 1, 3, 11)),
    "one call": (dot, "(n),(n)->()", (11,), (11,)),
    "whole rows": (squared_distance, "(n),(n)->()", (3, 20), (20,)),
    "two results": (centred, "(n),()->(n),()", (2, 12), (3, 1)),
    "a fixed length": (lambda a, b: np.cross(a, b), "(3),(3)->(3)", (4, 3), (4, 3)),
    "matrices": (lambda m, v: m @ v, " (m, n), (n) -> (m) ", (3, 2, 4), (4,)),
    "a new length": (steps, "(n)->(m)", (2, 12)),
    "scratch": (lambda row: np.sort(row)[::-1], "(n)->(n)", (3, 20)),
    "vectors from numbers": (lambda x: np.array((x, -x)), "()->(k)", (2, 3)),
}


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_numpy(name, device):
    function, signature, *shapes = CASES[name]
    arguments = [whole(shape, seed=n) for n, shape in enumerate(shapes)]
    expected, ours = (
        np.vectorize(function, signature=signature)(*arguments),
        mc.vectorize(function, signature=signature),
    )
    for _ in range(2):
        found = ours(*(mc.asarray(each, device=device) for each in arguments))
        for pair in zip(found, expected, strict=True) if isinstance(expected, tuple) else [(found, expected)]:
            assert_same(*pair)


def test_lengths_may_change_from_call_to_call():
    function = mc.vectorize(dot, signature="(n),(n)->()")
    for n in (2, 3, 2, 9, 40, 0, 9, 3):
        x = whole((n, 4)).T
        assert_same(function(x, x[0]), x @ x[0])


def test_a_long_axis_is_compiled_in_where_the_function_needs_that():
    last = mc.vectorize(lambda row: mc.local(len(row), np.float32)[0] + row[-1], signature="(n)->()")
    for n in (9, 10, 9):
        assert_same(last(x := whole((2, n))), x[:, -1])


def test_out_may_overlap_an_argument():
    x = whole((3, 4))
    mc.vectorize(lambda row: row[::-1], signature="(n)->(n)")(x, out=x)
    assert_same(x, whole((3, 4))[:, ::-1])


def test_a_wrong_length_is_never_broadcast(device):
    with pytest.raises(mc.KernelError, match=r"gives the shape \(1,\) where its signature has \(3,\)"):
        mc.vectorize(lambda row: row[:1], signature="(n)->(n)")(whole((2, 3)), device=device)


def test_out_tells_a_length_that_only_the_data_knows():
    head = mc.vectorize(lambda row, count: row[:count], signature="(n),()->(m)")
    x = whole((2, 5))
    with pytest.raises(mc.LaunchError, match="the length m of the result of <lambda> is known only at run time"):
        head(x, 2)
    assert_same(head(x, 2, out=np.zeros((2, 2), np.float32)), x[:, :2])


def test_a_global_may_change_a_results_length(monkeypatch):
    head, x = mc.vectorize(lambda row: row[: COUNT // 2], signature="(n)->(m)"), whole((2, 30))
    for count in (20, 20, 24, 20, 24):
        monkeypatch.setitem(globals(), "COUNT", count)
        assert_same(head(x), x[:, : count // 2])


@pytest.mark.parametrize("signature", ["(n)", "n->n", "(n)->", "(n?)->()", "(1n)->()", 3])
def test_a_malformed_signature(signature):
    with pytest.raises(mc.CompileError, match=r"`signature` of @mc.vectorize must be like"):
        mc.vectorize(dot, signature=signature)


@pytest.mark.parametrize(
    ("signature", "shapes", "says"),
    [
        ("(n),(n)->()", [(2, 3), (1,)], r"last axes of `b` to be \(n\) with n = 3, but `a` is float32 \(2, 3\)"),
        ("(n),(m,n)->()", [(3,), (3,)], r"last axes of `b` to be \(m, n\)"),
        ("(3),(3)->()", [(4,), (4,)], r"last axes of `a` to be \(3\), but"),
        ("(n),(n)->()", [(2, 3), (4, 3)], "broadcast together"),
        ("(n)->()", [(3,), (3,)], "the signature of dot has 1 arguments, and it is given 2"),
    ],
)
def test_shapes_that_dont_fit(signature, shapes, says):
    with pytest.raises(mc.LaunchError, match=says):
        mc.vectorize(dot, signature=signature)(*map(whole, shapes))


def clear(row):
    row[0] = 0
    return row[1]


@pytest.mark.parametrize(
    ("function", "signature", "says"),
    [
        (clear, "(n)->()", r"can't change its arguments.*row\[0\] = 0"),
        (steps, "(n)->()", r"returns a 1-D array where its signature has \(\)"),
        (lambda row: row[0], "(n)->(n)", r"returns a number where its signature has \(n\)"),
        (lambda row: (row[0], row[1]), "(n)->(2)", "returns 2 values, not 1"),
    ],
)
def test_a_function_that_doesnt_fit(function, signature, says):
    with pytest.raises(mc.CompileError, match=f"(?s){says}"):
        mc.vectorize(function, signature=signature)(whole((2, 3)))


def test_a_kernel_must_give_it_just_the_core_axes():
    helper = mc.vectorize(dot, signature="(n),(n)->()")

    @mc.kernel
    def misuse(x):
        x[0, 0] = helper(x[0], b=x)

    with pytest.raises(mc.CompileError, match="given a 2-D float32 array where its signature has a 1-D one"):
        misuse(whole((2, 2)), grid=1)
