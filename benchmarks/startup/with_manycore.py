import numpy as np

import manycore as mc


@mc.kernel(fastmath=True)
def triad(a, x, y, out):
    i = mc.global_id(0)
    out[i] = x[i] + a * y[i]


x = np.ones(100_000, np.float32)
out = np.empty_like(x)
triad(3.0, x, x, out, grid=x.size)
print(out[-1], flush=True)
