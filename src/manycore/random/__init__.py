"""Holds only what stored pickles name. The generators are in `manycore.ops.random`."""
