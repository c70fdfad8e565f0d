"""Pickles of kernels, arrays and devices."""
