"""Spells a kernel in C, ISPC or OpenCL C, line for line, as a C programmer would.

Python ints become 32-bit, Python floats take the kernel's float type, and nothing is checked.
"""
