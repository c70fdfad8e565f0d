"""Derivatives of `np.linalg` in a kernel, above all for matrices on which its routines have nothing to do."""

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.passes.autodiff.support import Mapping, noise

pytestmark = pytest.mark.extended

MATRICES = np.array(
    [
        [[3, 0, 0], [0, 1, 0], [0, 0, -2]],
        [[2, 0, 1], [0, 2, 1], [1, 1, 5]],
        [[1, 2, 3], [0, 4, 5], [0, 0, 7]],
        [[0, 2, -1], [3, 0.5, 1], [-1, 4, 2]],
    ],
    np.float64,
)


def mapping(function, shape, order=3):
    def kernel(x, out):
        i = mc.global_id(0)
        out[i] = function(x[i, :order, :order])

    return Mapping(mc.kernel(kernel), shape)


def weighted(a):
    """A function of the matrix that needs its eigenvectors, whatever their signs."""
    values, vectors = np.linalg.eigh(a)
    return (vectors * np.sin(values)) @ vectors.conj().T


def stretched(a):
    u, s, vh = np.linalg.svd(a)
    return (u * np.sqrt(s)) @ vh


def factors(a):
    """The signs of a triangular matrix's factors differ from those of its neighbours."""
    q, r = np.linalg.qr(a)
    signs = np.sign(np.diag(r).real)
    return q * signs + 2 * r * signs[:, None]


@pytest.mark.parametrize("function", [stretched, factors])
def test_decompositions_to_the_second_order(function):
    mapping(function, (2, 2), 2).check(MATRICES[[0, 2, 3], :2, :2], order=2)


def test_eigenvectors_where_rotations_disturb_each_other():
    mapping(weighted, (3, 3)).check(MATRICES)


def test_a_complex_decomposition():
    x = MATRICES[[0, 3], :2, :2] * np.array([1, 0.6 + 0.8j])[:, None, None]
    mapping(stretched, (2, 2), 2).check(x)


def test_repeated_values_have_a_derivative_together_but_their_vectors_have_none():
    x = np.eye(2)[None]
    mapping(lambda a: (np.linalg.svd(a)[1] ** 3).sum(), (), 2).check(x)
    vectors = mapping(stretched, (2, 2), 2)
    assert np.isnan(vectors.forward(x, noise(x, 0))[1]).all()
    assert np.isnan(vectors.reverse(x, noise(x, 0))).all()


def test_a_singular_matrix_has_a_determinant_with_a_slope():
    x = np.array([[[1.0, 2], [2, 4]], [[1e80, 0], [0, 1e-80]]])
    cofactors = np.array([[[4.0, -2], [-2, 1]], [[1e-80, 0], [0, 1e80]]])
    np.testing.assert_allclose(mapping(np.linalg.det, (), 2).reverse(x, np.ones(2)), cofactors)


def test_the_determinant_at_every_rank_to_the_second_order():
    x = np.array(
        [np.ones((3, 3)), [[0, 1, 2], [0, 3, 5], [0, 4, 1]], [[1, 2, 3], [2, 4, 7], [1, 2, 0]], np.zeros((3, 3))]
    )
    mapping(np.linalg.det, ()).check(x, order=2)


def test_a_vector_has_a_derivative_though_other_values_repeat():
    def normal(a):
        values, vectors = np.linalg.eigh(a)
        return (vectors[0, 0] + 2 * vectors[1, 0]) ** 2 + (values**2).sum()

    mapping(normal, ()).check(np.array([np.diag([1.0, 3, 3]), 4 * np.eye(3) - 1]))


def test_repeated_values_at_a_root_of_their_function_lose_no_term_unseen():
    def logarithm(a):
        values, vectors = np.linalg.eigh(a)
        return ((vectors * np.log(values)) @ vectors.T).sum() if a[0, 0] < 2 else a[1, 0]

    found = mapping(logarithm, (), 2).reverse(np.array([np.eye(2), 3 * np.eye(2)]), np.ones(2))
    assert np.isnan(found[0]).all() and found[1].tolist() == [[0, 0], [1, 0]]
