"""Kernels of other kinds than those of workloads.py, so that tuning stays general."""
