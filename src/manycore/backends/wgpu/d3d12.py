"""Direct3D 12, through wgpu."""

from manycore.backends.wgpu import WgpuDriver, inspect

__all__ = ["driver", "inspect"]


def driver() -> WgpuDriver:
    return WgpuDriver("D3D12", ("win32", "Windows"))
