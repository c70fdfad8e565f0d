"""NumPy's functions of whole arrays: decompositions, statistics, sorting, searching, and `out=`."""

import math

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import between, blank, noise

COUNT = 37  # more than a gang of work-items, and few enough for the oracle

Rows = mc.Array[None, (None, 7)]
Matrices = mc.Array[None, (None, 3, 3)]


def hard_matrices(dtype):
    m = noise(dtype, (COUNT, 3, 3))
    m[1], m[2], m[3], m[4, 2], m[5, :, 0] = 0, np.eye(3), 1, m[4, 0], 0
    m[6] *= 1e30
    m[7] *= 1e-30
    m[8] = 2 * np.eye(3) - 1
    return m


def decompose(m: Matrices, factors, values):
    i = mc.global_id(0)
    factors[0, i], factors[1, i] = np.linalg.qr(m[i])
    values[0, i], factors[2, i] = np.linalg.eigh(m[i])
    factors[3, i], values[1, i], factors[4, i] = np.linalg.svd(m[i])


@case()
def decompositions_multiply_back(trial):
    m, factors, values = hard_matrices(np.float32), blank((5, COUNT, 3, 3), "f4"), blank((2, COUNT, 3), "f4")
    trial.launch(decompose, m, factors, values, grid=COUNT)
    (q, r, vectors, u, vh), (w, s) = factors.astype(float), values.astype(float)[:, :, None]
    bound = 4e-6 * abs(m).max((1, 2), keepdims=True)
    trial.holds((abs(q @ r - m) <= bound).all(), "Q @ R isn't the matrix")
    trial.holds((abs(np.tril(vectors * w @ vectors.mT - m)) <= bound).all(), "the eigenvectors don't give the matrix")
    trial.holds((abs(u * s @ vh - m) <= bound).all(), "U * S @ Vh isn't the matrix")
    trial.holds((np.diff(w) >= 0).all() and (np.diff(s) <= 0).all() and (s >= 0).all(), "the values aren't in order")
    for basis in (q, vectors, u, vh):
        trial.holds((abs(basis.mT @ basis - np.eye(3)) < 2e-6).all(), "a basis isn't orthonormal")


@case("ieee")
def decompositions_have_the_same_bits_everywhere(trial):
    m = hard_matrices(np.float32)
    m[9, 1, 0] = np.inf
    trial.agrees(decompose, m, blank((5, COUNT, 3, 3), "f4"), blank((2, COUNT, 3), "f4"), grid=COUNT)


def factorize(m: mc.Array[None, (None, 5, 5)], out):
    i = mc.global_id(0)
    out[i] = np.linalg.cholesky(m[i])


@case()
def cholesky_needs_a_positive_definite_matrix(trial):
    lower = (np.tril(between(-2, 3, (COUNT, 5, 5)), -1) + 4 * np.eye(5)).astype(np.float32)
    m, out = lower @ lower.mT, np.ones_like(lower)
    trial.launch(factorize, m, out, grid=COUNT)
    trial.holds(abs(out - lower).max() < 1e-5, "the factor is wrong")
    m[20, 4, 4] = 0
    trial.faults(factorize, m, out, grid=COUNT, item=20, says=["not positive definite"])


def ordering(x: Rows, out):
    i = mc.global_id(0)
    v = x[i]
    out[0, i], out[1, i], out[2, i] = np.sort(v), v.argsort(), np.flip(v.cumsum(dtype=v.dtype))
    out[3, i], out[4, i] = np.sort(v).searchsorted(x[-1 - i], "right"), np.diff(v, prepend=v[-1])
    out[5, i, 0], out[5, i, 1] = np.median(v.astype(np.float32)), np.nanargmax(v)
    np.multiply(v, 3, out=out[6, i])
    out[6, i, ::2].sort()


@case(each=map(np.dtype, ("float32", "int16")))
def sorting_and_searching(trial, dtype):
    trial.agrees(ordering, between(-5, 6, (COUNT, 7), dtype), blank((7, COUNT, 7), dtype), grid=COUNT)


def of_prefixes(x, lengths, out):
    i = mc.global_id(0)
    n = lengths[i]
    v = x[i, :n]
    out[0, i, :n], out[1, i, :n] = v.argsort(), np.diff(v, prepend=x[i, -1])
    out[2, i, :n] = np.searchsorted(np.sort(v), v)
    np.cumsum(np.flip(v), out=out[3, i, :n])
    out[4, i, :3] = np.median(v), np.nanvar(v), np.nansum(v)


@case("ieee")
def slices_of_run_time_length(trial):
    x, lengths = between(-9, 9, (COUNT, 40), np.float32), np.arange(COUNT, dtype=np.int32)
    x[::4, 3] = np.nan
    trial.agrees(of_prefixes, x, lengths, blank((5, *x.shape), np.float32), grid=COUNT)


def leading_blocks(m, orders, out):
    i = mc.global_id(0)
    n = orders[i]
    a = m[i, :n, :n]
    out[0, i, :n], out[1, i, :n] = np.linalg.solve(a, m[i, -1, :n]), np.linalg.svdvals(a)


@case("ieee")
def matrices_of_run_time_order(trial):
    m, orders = noise(np.float32, (9, 6, 5)), np.arange(9, dtype=np.int32) % 6
    trial.agrees(leading_blocks, m, orders, blank((2, 9, 5), np.float32), grid=9)
    m[4, 2] = m[4, 0]
    trial.faults(leading_blocks, m, orders, blank((2, 9, 5), np.float32), grid=9, item=4, says=["singular"])


def summarize(x: Rows, out):
    i = mc.global_id(0)
    v = x[i]
    out[i, :6] = v.var(), v.std(ddof=1), np.median(v), np.nanmean(v), np.nanstd(v), np.nanmedian(v)
    out[i, 6:10] = np.nansum(v), np.nanmin(v), np.nanmax(v), np.sort(v)[3]
    out[i, 10:] = np.interp(v, (-4, 0, 1, 5), (1.0, 3.0, -2.0, 0.5), right=9)


@case("ieee")
def statistics_with_nans(trial):
    x = noise(np.float32, (COUNT, 7))
    x[::2, 2], x[::3, 5], x[4] = np.nan, np.nan, np.nan
    trial.agrees(summarize, x, blank((COUNT, 17), np.float32), grid=COUNT, float32=True)


def of_each_element(x: Rows, drawn, computed):
    i = mc.global_id(0)
    drawn[i] = mc.rand(5, 7 * i + np.arange(7))
    computed[0, i], computed[1, i] = mc.rsqrt(abs(x[i]) + 1), math.erf(x[i])


@case()
def own_functions_take_arrays(trial):
    arrays = noise(np.float32, (COUNT, 7)), blank((COUNT, 7), np.float32), blank((2, COUNT, 7), np.float32)
    trial.agrees(of_each_element, *arrays, grid=COUNT, ulps={"computed": 16})
