"""Copies and fills. They stand above launches, since strided ones are kernels."""
