"""Vectorized functions as a kernel's helpers."""

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, between, blank


@mc.vectorize
def fold(x, limit=3):
    return (x - limit, True) if x > limit else (0, False)


@mc.vectorize(signature="(n),(n)->()")
def dot(a, b):
    total = 0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def call_helpers(x, out):
    i = mc.global_id(0)
    out[i, 0], out[i, 1] = fold(x[i, 0])
    out[i, 2:5], out[i, 5:8] = fold(x[i, :3], limit=x[i, 3])
    out[i, 8] = dot(x[i], x[0])


@case()
def as_helpers(trial):
    trial.agrees(call_helpers, between(-9, 9, (LINE, 4), np.float32), blank((LINE, 9), np.float32), grid=LINE)
