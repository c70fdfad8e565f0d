"""Native programs in Vulkan's flavour of SPIR-V, which wgpu translates for its API as it does WGSL."""

from __future__ import annotations

from manycore import hal
from manycore.backends.common.spirv.binary import given_module
from manycore.backends.common.spirv.isolation import compile_apart
from manycore.backends.common.spirv.shaders import Shaders
from manycore.backends.wgpu.batch import CommandBatch
from manycore.backends.wgpu.native import WgpuNativeKernel, WgpuNativeModule, measures_arrays
from manycore.errors import CompileError, LaunchError


def check(adapter: hal.Adapter, source: hal.Source) -> bytes:
    if source.options:
        raise CompileError("wgpu has no compiler options: leave out `options`")
    if Shaders(given_module(source)).measures_arrays:
        raise measures_arrays("OpArrayLength")
    return compile_apart(f"{__package__}.{adapter.platform.lower()}", adapter, source)


class Spirv(WgpuNativeModule):
    def __init__(self, batch: CommandBatch, binary: bytes) -> None:
        shaders = Shaders(binary)
        super().__init__(batch, shaders.simplified(), shaders.bindings, shaders.groups)
        self._groups = shaders.groups
        for name, kernel in self._kernels.items():  # now, so that the process that tries the module covers them
            self._pipeline(kernel, self._groups[name])

    def _check_group(self, kernel: WgpuNativeKernel, group: hal.Triple) -> None:
        if group != self._groups[kernel.name]:
            raise LaunchError(f"{kernel.name} requires the group {self._groups[kernel.name]}, not {group}")
