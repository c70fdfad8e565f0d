"""Functions for `mc.torch_op` and `mc.jax_op`, each with its twin for a framework's namespace `lib`."""

import numpy as np

import manycore as mc
import manycore.numpy as xp


@mc.kernel
def bend(x, w, scale, out):
    i, j = mc.global_id(0), mc.global_id(1)
    out[i, j] = np.sin(scale * x[i, j]) * w[j] * w[j]


def layer(x, w, scale=2.0):
    out = xp.empty_like(x)
    bend(x, w, scale, out, grid=x.shape)
    return out


def layer_in(lib):
    return lambda x, w, scale=2.0: lib.sin(scale * x) * w * w


def in_place(x, w):
    """Writes its first argument, and reads a constant from the host."""
    bend(x, w, 2.0, x, grid=x.shape)
    return x * xp.asarray([1, 1, 1], dtype=x.dtype)


def nested(pair, *, power):
    return xp.argmax(pair["x"], axis=1), [pair["x"] ** power, pair["w"], pair["w"].sum()]


def noisy(x):
    return x * mc.default_generator().random(x.shape, x.dtype)


def reading(x):
    return x * int(xp.argmax(x))


def inputs(dtype=np.float32, rows=4):
    random = np.random.default_rng(0)
    return random.uniform(0.2, 1, (rows, 3)).astype(dtype), random.uniform(0.2, 1, 3).astype(dtype)
