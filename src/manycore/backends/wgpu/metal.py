"""Metal, through wgpu."""

from manycore.backends.wgpu import WgpuDriver, inspect

__all__ = ["driver", "inspect"]


def driver() -> WgpuDriver:
    return WgpuDriver("Metal", ("darwin", "macOS"))
