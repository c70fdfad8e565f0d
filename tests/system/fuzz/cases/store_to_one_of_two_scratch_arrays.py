import numpy as np

import manycore as mc
from fuzz.inputs import array


def kernel(n, x1, x2, out5, out7):
    j = mc.global_id(0)
    u_float32 = 1 + x1[j]
    own_float32 = out5[j]
    v_float32 = u_float32 if j else x2[j][np.arange(n) % n]
    v_float32 *= np.diff(own_float32, append=1)
    out7[j] = v_float32


def arguments(w, n, m, short):
    x1 = array(np.float32, [w, n], "small", "dense", 74)
    x2 = array(np.float32, [w, n], "small", "dense", 87)
    out5 = array(np.float32, [w, n], "small", "dense", 37)
    out7 = array(np.float32, [w, n], "small", "dense", 57)
    return locals()


LAUNCHES = [((11,), 2, 4294967296, 1)]
NEEDS_IEEE = True
