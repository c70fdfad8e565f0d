"""Operations of several steps, written in the kernel language. `Tracing.expand` calls them.

They are compiled without checks, `fastmath` or `float32`, and they run as plain Python too. Operands are NumPy
numbers of one type unless a function says otherwise. Their callers deal with faults and with 16-bit floats.
"""
