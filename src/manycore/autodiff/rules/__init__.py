"""The rules of the operators and functions whose kernels have no derivative, or a slow one. See `calls`."""

from manycore.autodiff.rules import factorizations, fourier, networks, products, reductions, selections  # noqa: F401
