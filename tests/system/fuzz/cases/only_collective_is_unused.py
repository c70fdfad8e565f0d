import numpy as np

import manycore as mc
from fuzz.inputs import array


def kernel(n, x, out):
    j = mc.global_id(0)
    mc.group_any(n)
    out[j] = x[j + 4]


def arguments(w, n, m, short):
    x = array(np.float64, [w + 4 - short], "small", "reversed", 78)
    out = array(np.float64, [w], "small", "dense", 27)
    return locals()


LAUNCHES = [((130,), 18, 20, 0), ((15,), 2, 0, 1), ((10045,), 257, 71, 0)]
GROUP = (5,)
SPLIT = True
