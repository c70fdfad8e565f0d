"""The OpenCL back end, through pyopencl."""

from __future__ import annotations

from typing import TYPE_CHECKING

from manycore import hal
from manycore.errors import CompileError, DeviceError

if TYPE_CHECKING:
    from manycore.compiler.ir import Program


class ClDriver(hal.Driver):
    def adapters(self) -> list[hal.Adapter]:
        try:
            from manycore.backends.opencl import discovery
        except ImportError as error:
            raise DeviceError(f"pyopencl can't be imported ({error}): pip install pyopencl") from error
        return discovery.adapters()

    def open(self, adapter: hal.Adapter) -> hal.Device:
        from manycore.backends.opencl.device import ClDevice

        return ClDevice(adapter)


def driver() -> hal.Driver:
    return ClDriver()


def inspect(program: Program, target: str) -> tuple[str, bytes, list[str]]:
    """The OpenCL C for a typical GPU. Only a device's driver can make a binary, so the source stands in for one."""
    from manycore.compiler.targets import c

    if target != "opencl":
        raise CompileError(f'there is no target "{target}": OpenCL has the one target "opencl"')
    typical = c.CTarget("the target opencl", 64 * 1024, 1024, (1024, 1024, 1024), dialect=c.OPENCL)
    source, _ = c.emit(program, typical)
    return source, source.encode(), []
