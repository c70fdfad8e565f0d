"""The race of `mc.vectorize` against Numba and numexpr."""
