"""Races manycore against four compilers on kernels that are translated for them, on one core."""
