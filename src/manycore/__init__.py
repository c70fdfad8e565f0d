"""Kernels in plain Python that run on every CPU core and on GPUs."""
