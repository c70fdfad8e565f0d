"""Runs a maths function in a compiled kernel."""

import functools
import math

import numpy as np

import manycore as mc
from manycore.compiler.mathlib import FUNCTIONS


@functools.cache
def kernel_of(name, fast):
    function = mc.rsqrt if name == "rsqrt" else getattr(math, name)

    def unary(out, x):
        i = mc.global_id(0)
        out[i] = function(x[i])

    def binary(out, x, y):
        i = mc.global_id(0)
        out[i] = function(x[i], y[i])

    return mc.kernel(fastmath=fast)(unary if FUNCTIONS[name] == 1 else binary)


def compute(name, dtype, *operands, fast=False, device="cpu"):
    columns = [np.array(column, dtype, ndmin=1) for column in np.broadcast_arrays(*operands)]
    out = np.empty_like(columns[0])
    kernel_of(name, fast)(out, *columns, grid=out.size, device=device)
    return out
