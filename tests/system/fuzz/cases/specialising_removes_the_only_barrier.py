import numpy as np

import manycore as mc
from fuzz.inputs import array


def kernel(n, out):
    i = mc.global_id(0)
    j = mc.global_id(1)
    if n == 1:
        mc.barrier()
    out[i, j] = 1 + min(i, j)


def arguments(h, w, n, m, short):
    out = array(np.int64, [h, w], "small", "dense", 68)
    return locals()


LAUNCHES = [((6, 44), 9, 1, 0)]
GROUP = (6, 4)
TUNED = 601181
