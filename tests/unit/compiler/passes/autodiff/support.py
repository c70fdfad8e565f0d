"""Derivatives of a kernel `(x, out)` whose work-items each take a row of `x`, and differences to compare them with."""

import numpy as np

import manycore as mc


def of_rows(function, **options):
    """The kernel that stores `function(x[i])` in `out[i]`."""

    def kernel(x, out):
        i = mc.global_id(0)
        out[i] = function(x[i])

    return mc.kernel(kernel, **options)


class Mapping:
    """A kernel as a function from `x` to `out`, whose rows have this shape."""

    def __init__(self, kernel, shape=(), device="cpu", group=None):
        self.kernel, self.shape, self.device, self.group = kernel, shape, device, group

    def __call__(self, x):
        out = mc.zeros((len(x), *self.shape), x.dtype, device=self.device)
        self.kernel(x, out, grid=len(x), group=self.group)
        return out

    def array(self, x):
        return mc.asarray(x, device=self.device)

    def value(self, x):
        return self(self.array(x)).numpy()

    def forward(self, x, v):
        return tuple(each.numpy() for each in mc.jvp(self, (self.array(x),), (self.array(v),)))

    def reverse(self, x, w):
        return mc.vjp(self, self.array(x))[1](self.array(w))[0].numpy()

    def second(self, x, v, w):
        """The change of `reverse` in the direction `v`."""
        slope = mc.jvp(lambda x: mc.vjp(self, x)[1](self.array(w))[0], (self.array(x),), (self.array(v),))
        return slope[1].numpy()

    def check(self, x, order=1, aligned=lambda found, like: found):
        """Compares both modes with central differences. `aligned` undoes a choice of signs."""
        value = self.value(x)
        v, w = noise(x, 1), noise(value, 2)
        same, tangent = self.forward(x, v)
        np.testing.assert_array_equal(same, value)
        expected = differences(lambda x: aligned(self.value(x), value), x, v)
        np.testing.assert_allclose(tangent, expected, rtol=1e-6, atol=1e-7)
        gradient = self.reverse(x, w)
        np.testing.assert_allclose(pairing(gradient, v), pairing(w, tangent), rtol=1e-9, atol=1e-10)
        if order == 2:
            expected = differences(lambda x: self.reverse(x, w), x, v, step=1e-4)
            np.testing.assert_allclose(self.second(x, v, w), expected, rtol=1e-4, atol=1e-5)


def noise(like, seed):
    real, imag = np.random.default_rng(seed).uniform(-1, 1, (2, *like.shape))
    return (real + 1j * imag if like.dtype.kind == "c" else real).astype(like.dtype)


def differences(function, x, v, step=1e-6):
    return (function(x + step * v) - function(x - step * v)) / (2 * step)


def pairing(cotangent, tangent):
    return (cotangent * tangent).real.sum()
