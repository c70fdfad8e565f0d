import numpy as np

import manycore as mc
from fuzz.inputs import array


def kernel(n, m, out1):
    j = mc.global_id(0)
    b_uint8 = np.uint8(n)
    if n:
        b_uint8 = m
    out1[j, 1] = b_uint8


def arguments(w, n, m, short):
    out1 = array(np.uint8, [3, w + 2], "small", "dense", 4)
    return locals()


LAUNCHES = [((11,), 3, -9223372036854775808, 0)]
NEEDS_IEEE = True
