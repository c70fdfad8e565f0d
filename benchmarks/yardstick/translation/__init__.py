"""Spells a kernel in C, ISPC, OpenCL C or CUDA C, line for line, as a C programmer would.

Python ints become 32-bit, Python floats take the kernel's float type, and nothing is checked.
"""
