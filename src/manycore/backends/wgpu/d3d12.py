"""Direct3D 12, through wgpu."""

from manycore.backends.wgpu import Driver, inspect

__all__ = ["driver", "inspect"]


def driver() -> Driver:
    return Driver("D3D12", ("win32", "Windows"))
