"""The Level Zero back end, for Intel's GPUs. Kernels go from OpenCL C through ocloc to SPIR-V."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from manycore import hal
from manycore.errors import CompileError, DeviceError

if TYPE_CHECKING:
    from manycore.compiler.ir import Program


class ZeDriver(hal.Driver):
    def adapters(self) -> list[hal.Adapter]:
        from manycore.backends.level_zero import discovery

        return discovery.adapters()

    def open(self, adapter: hal.Adapter) -> hal.Device:
        from manycore.backends.level_zero.device import ZeDevice

        return ZeDevice(adapter)


def driver() -> hal.Driver:
    return ZeDriver()


def inspect(program: Program, target: str) -> tuple[str, bytes, list[str]]:
    """The OpenCL C, and the SPIR-V that ocloc makes of it for the GPU that the target names."""
    from manycore.backends.level_zero import ocloc
    from manycore.compiler.targets import c

    named = re.fullmatch(r"level_zero(?::(\w[\w.-]*))?", target)
    if not named:
        raise CompileError(f'there is no target "{target}": name a GPU as ocloc does, as in "level_zero:acm-g10"')
    typical = c.CTarget(f"the target {target}", 64 * 1024, 1024, (1024, 1024, 1024), dialect=ocloc.DIALECT)
    source, _ = c.emit(program, typical)
    try:
        return source, ocloc.to_spirv(source, named[1] or "pvc", ocloc.DIALECT.options), []
    except DeviceError as error:
        raise CompileError(f'the target "{target}" needs a compiler: {error}') from None
