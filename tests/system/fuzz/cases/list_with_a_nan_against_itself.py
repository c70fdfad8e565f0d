import numpy as np

import manycore as mc
from fuzz.inputs import array


def kernel(n, m, x0, x1, out3, out4, out5):
    i = mc.global_id(0)
    j = mc.global_id(1)
    b_float16 = np.float16(m - i)
    list_b_float16 = [x0[j], np.float16(n), x1[i, j]]
    list_a_int = [0] * 3
    a_int = int(m - j)
    b_float16 = np.float16(list_b_float16 <= list_b_float16)
    list_a_int = [a_int for k2 in range(3)]
    out3[i, j] = b_float16
    out4[i, j] = list_b_float16[j % 3]
    out5[0, i ^ 1, j] = list_a_int[j % 3]


def arguments(h, w, n, m, short):
    x0 = array(np.float16, [w], "normal edges", "dense", 0)
    x1 = array(np.float16, [h, w], "small", "reversed", 23)
    out3 = array(np.float16, [h, w], "small", "dense", 29)
    out4 = array(np.float16, [h, w], "small", "unaligned", 34)
    out5 = array(np.int64, [4, h + 1, w], "small", "reversed", 48)
    return locals()


LAUNCHES = [((1, 152), 5, 71, 0), ((3, 3), 2, 140737488355328, 1)]  # grid, n, m, short
TUNED = 728887
SPLIT = True
BIG_LAUNCH = ((24, 192), 33, 71, 0)
