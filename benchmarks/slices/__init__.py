"""Kernels with slices, against the same in loops."""
