"""Tests the compiler with random kernels, on each target, against CPython. See docs/internals/development.md."""
