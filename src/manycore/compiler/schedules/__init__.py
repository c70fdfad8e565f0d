"""The ways in which the CPU may run a kernel, as data, and their prices."""
