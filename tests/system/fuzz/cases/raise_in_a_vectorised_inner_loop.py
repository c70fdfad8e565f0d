import numpy as np

import manycore as mc
from fuzz.inputs import array

x4 = array(np.int8, [37], "edges", "stepped", 31)


def kernel(x2, x6, out9):
    i = mc.global_id(0)
    j = mc.global_id(1)
    a_int = 1
    for _ in x2[1, 1:]:
        if x4[16]:
            if 1 in (0, x6[i, j, j], 3):
                raise ValueError("reached")
        else:
            a_int += j
    out9[i, j] = a_int


def arguments(h, w, n, m, short):
    x2 = array(np.float32, [w + 2, h], "small", "dense", 13)
    x6 = array(np.int32, [h, w + 2, n], "small", "dense", 33)
    out9 = array(np.int64, [h, w], "small", "dense", 28)
    return locals()


LAUNCHES = [((1, 14), 2, 0, 0)]
NEEDS_IEEE = True
