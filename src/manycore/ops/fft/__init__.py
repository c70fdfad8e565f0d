"""Discrete Fourier transforms of any length, for `manycore.numpy.fft`."""
