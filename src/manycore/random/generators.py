"""The place where stored pickles look for these two classes."""

from manycore.ops.random.generators import Generator, State

__all__ = ["Generator", "State"]
