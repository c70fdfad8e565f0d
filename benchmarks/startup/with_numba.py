import numba
import numpy as np


@numba.njit(parallel=True, fastmath=True, cache=True)
def triad(a, x, y, out):
    for i in numba.prange(len(out)):
        out[i] = x[i] + a * y[i]


x = np.ones(100_000, np.float32)
out = np.empty_like(x)
triad(np.float32(3), x, x, out)
print(out[-1], flush=True)
