"""The derivative of `lgamma`, in the kernel language. It is smooth arithmetic, so it can be differentiated in turn."""

import math
from typing import Any

import numpy as np

_SHIFTS = tuple(range(10))  # from 10 on, the series below is as exact as a float64
_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


def digamma(x: Any) -> Any:
    y = 1 - x if x < 0 else x
    total = -math.pi / math.tan(math.pi * (x - np.rint(x))) if x < 0 else x.dtype.type(0)
    for shift in _SHIFTS:
        total -= 1 / (y + shift)
    y += len(_SHIFTS)
    inverse, series = 1 / y, x.dtype.type(0)
    for coefficient in _SERIES:
        series = (series + coefficient) * (inverse * inverse)
    return total + (math.log(y) - 0.5 * inverse - series)
