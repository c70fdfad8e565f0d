import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given

import manycore as mc
import manycore.numpy as xp
from manycore.ops.linalg import long_sums
from tests.unit.numpy.oracle import agree, seeded
from tests.unit.ops.samples import on_few_devices, whole

extended = pytest.mark.extended


def numbers(shape, dtype=np.float64, seed=0):
    return whole((1, *shape), dtype, seed)[0, ...]


SHAPES = [(), (3,), (2, 3), (3, 3), (2, 3, 3), (0, 3), (3, 0)]


@extended
@pytest.mark.parametrize("name", ["matmul", "dot", "inner", "outer", "vdot", "vecdot", "tensordot"])
def test_shapes(name):
    for one in SHAPES:
        for other in SHAPES:
            if name not in ("tensordot", "vecdot") or min(len(one), len(other)) > (name == "tensordot"):
                agree(lambda xp, a, b: getattr(xp, name)(a, b), numbers(one), numbers(other, seed=1))


@extended
@pytest.mark.parametrize("types", ["? ?", "u1 f2", "c8 f8"])
def test_types(types):
    a, b = (numbers((2, 40), dtype, seed) for seed, dtype in enumerate(types.split()))
    agree(lambda xp, a, b: (xp.vecdot(a, b), xp.vdot(a, b), xp.einsum("ij,kj->i", a, b), xp.dot(a, 2)), a, b, ulps=1)


def test_axes():
    a, b = numbers((3, 2, 4)), numbers((4, 3, 2), seed=1)
    for axes in (0, 1, (0, 1), ([1, -1], [2, 0]), ((0,), (0,))):
        agree(lambda xp, a, b, axes: xp.tensordot(a, b, axes), a, b, axes)
    agree(lambda xp, a, b: (xp.vecdot(a, b, axis=-3), xp.linalg.cross(a, b, axis=-3)), a, a[:, :1] + 1)


@extended
@on_few_devices
def test_long_sums(device):
    a, b = whole((2, 40_005)), whole((40_005, 3), seed=1)
    agree(lambda xp, a: (xp.vecdot(a, a, axis=0), xp.vecdot(a.T, a.T)), a.reshape(18, -1), device=device)
    agree(lambda xp, a, b: (a @ b, xp.vdot(a[0], a[1]), a[0, :99].dot(a[1, :99])), a, b, device=device)


@extended
def test_long_sums_stay_in_bounds(monkeypatch):
    monkeypatch.setattr(long_sums, "_SPAN", 9)
    a, c = whole((2, 1, 75)), whole((2, 1, 1))
    with mc.device("debug"):
        np.testing.assert_array_equal(mc.ops.gemm(a, a.mT, c, alpha=2), 2 * a @ a.mT + c)


@st.composite
def summations(draw):
    lengths = dict(zip("ijK.", (2, 3, draw(st.sampled_from([0, 1, 2, 2])), 2), strict=True))
    terms = draw(st.lists(st.text("ijK.", max_size=3).filter(lambda term: term.count(".") < 2), min_size=1, max_size=3))
    shapes = [[1 if draw(st.integers(0, 9)) == 5 else lengths[label] for label in term] for term in terms]
    result = draw(st.none() | st.lists(st.sampled_from("ijK."), unique=True, max_size=3))
    subscripts = ",".join(terms) + ("" if result is None else "->" + "".join(result))
    return subscripts.replace(".", "..."), *(numbers(shape, seed=n) for n, shape in enumerate(shapes))


@extended
@seeded(120)
@given(summations())
def test_einsum(arguments):
    agree(lambda xp, *arguments: xp.einsum(*arguments), *arguments)


def test_the_forms_of_einsum():
    a = numbers((3, 3))
    agree(lambda xp, a: xp.einsum(a, [0, 1], a, [..., 1], [..., 0], optimize=True), a)
    for subscripts in ("ij->ii", "i", "i.j", "ij,j", "ij->k"):
        agree(lambda xp, subscripts, a: xp.einsum(subscripts, a), subscripts, a)
    x = xp.zeros((2, 2))
    np.einsum("ii->i", x)[:] = 1
    assert x.tolist() == [[1, 0], [0, 1]]
    assert xp.einsum("ij,jk", x, x + 1, out=x) is x and x.tolist() == [[2, 1], [1, 2]]
