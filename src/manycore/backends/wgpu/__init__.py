"""The back ends `vulkan`, `metal` and `d3d12`, which differ only in the adapters that they ask wgpu for."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from manycore import hal
from manycore.errors import CompileError, DeviceError

if TYPE_CHECKING:
    from manycore.compiler.ir import Program


@dataclass(eq=False)
class WgpuDriver(hal.Driver):
    api: str  # as wgpu names it
    system: tuple[str, str] | None = None  # the only one that has it: as `sys.platform` and as people name it

    def adapters(self) -> list[hal.Adapter]:
        if self.system and sys.platform != self.system[0]:
            raise DeviceError(f"{self.api} exists only on {self.system[1]}. Try the device through vulkan")
        try:
            from manycore.backends.wgpu import discovery
        except ImportError as error:
            raise DeviceError(f"wgpu can't be imported ({error}): pip install 'wgpu>=0.33,<0.34'") from error
        return discovery.adapters(self.api)

    def open(self, adapter: hal.Adapter) -> hal.Device:
        from manycore.backends.wgpu.device import WgpuDevice

        return WgpuDevice(adapter)


def inspect(program: Program, target: str) -> tuple[str, bytes, list[str]]:
    """The fast version's WGSL for a typical GPU. Only a driver can make a binary, so the source stands in for one."""
    from manycore.compiler.targets.wgsl.module import emit
    from manycore.compiler.targets.wgsl.unit import WgslTarget

    name, colon, _ = target.partition(":")
    if colon:
        raise CompileError(f'there is no target "{target}": that back end has the one target "{name}"')
    plan = emit(program, WgslTarget(f"the target {name}", 32 * 1024, 1024, (64, 1024, 1024), int64=True))
    source = plan.fast.link(range(len(plan.fast.arrays)), plan.group or (1, 1, 256))
    return source, source.encode(), []
