import numpy as np

import manycore as mc
from fuzz.inputs import array


def kernel(x, out):
    i, j = mc.global_id(0), mc.global_id(1)
    out[i, j] = x[min(j * j, len(x) - 1)]


def arguments(h, w, n, m, short):
    x = array(np.complex64, [5], "small", "dense", 1)
    out = array(np.complex64, [h, w], "small", "dense", 2)
    return locals()


LAUNCHES = [((4, 40), 1, 0, 0)]
