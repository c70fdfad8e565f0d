"""Compares the sm_90 machine code of the yardstick's kernels with that of their unchecked translation."""
