import numpy as np

import manycore as mc
from fuzz.inputs import array


def kernel(n, m, x1, out6, given_float32, out8):
    j = mc.global_id(0)
    w = mc.grid_size(0)
    a_float32 = given_float32
    t0 = w - 1 - j // 3
    t2 = x1[t0 + 2]
    t3 = x1[t0 + 4]
    t4 = x1[t0 + 1]
    t5 = x1[t0 + 3]
    t2 = t2 * t2 + t3
    t2 = t2 * t2 + t4
    t2 = t2 * t2 + t5
    out6[w - 1 - j] = t2
    a_float32 += np.sign(a_float32 and a_float32)
    mc.group_any(n)
    out8[m % 2, w - 1 - j] = a_float32


def arguments(w, n, m, short):
    x1 = array(np.float64, [w + 4 - short], "small", "reversed", 78)
    out6 = array(np.float64, [w], "small", "dense", 27)
    given_float32 = np.float32(0.0)
    out8 = array(np.float32, [2, w], "small", "reversed", 10)
    return locals()


LAUNCHES = [((130,), 18, 20, 0), ((15,), 2, 0, 1)]  # grid, n, m, short
GROUP = (5,)
TUNED = 586984
SPLIT = True
BIG_LAUNCH = ((10045,), 257, 71, 0)
