"""Fourier transforms. The adjoint of each is the transform in the other direction, with the same scale."""

from __future__ import annotations

from typing import Any

import manycore.numpy as xp
from manycore.autodiff.calls import linear, partial
from manycore.numpy import fft
from manycore.numpy.shapes import part
from manycore.runtime.memory.layout import Axes

_OPPOSITE = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


@partial(fft.along, "x")
def _transform(g: Any, x_shape: Axes, n: Any, axis: int, norm: Any, kind: int, is_inverse: bool) -> Any:
    axis, given = axis % g.ndim, x_shape[axis]
    length = g.shape[axis] if kind != fft.FROM_REAL else given if n is None else n
    back = fft.FROM_REAL if kind == fft.TO_REAL else fft.COMPLEX
    found = fft.along(g, length, axis, _OPPOSITE[norm], back, not is_inverse)
    if kind == fft.TO_REAL:  # these stand for their mirror images too
        mirrored = part(found, axis, 1, (length + 1) // 2)
        mirrored *= 2
    if (missing := given - found.shape[axis]) > 0:
        return xp.pad(found, [(0, missing * (each == axis)) for each in range(g.ndim)])
    return part(found, axis, 0, given)


linear(fft.along, "x")
