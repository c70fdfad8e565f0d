"""Metal, through wgpu."""

from manycore.backends.wgpu import Driver, inspect

__all__ = ["driver", "inspect"]


def driver() -> Driver:
    return Driver("Metal", ("darwin", "macOS"))
