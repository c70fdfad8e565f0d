import numpy as np

import manycore as mc
from fuzz.inputs import array


def kernel(n, out5):
    i = mc.global_id(0)
    j = mc.global_id(1)
    b_int = n
    a_int = 9223372036854775807
    b_int ^= max(a_int + a_int, j)
    out5[i, j] = b_int


def arguments(h, w, n, m, short):
    out5 = array(np.int64, [h, w], "small", "dense", 89)
    return locals()


LAUNCHES = [((8, 3), 7, 2147483628, 0)]
