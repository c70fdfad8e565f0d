"""Shaders that are ready to run, with their bindings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import wgpu
from wgpu.backends.wgpu_native import GPUShaderModule, _api, ffi, lib

from manycore.backends.wgpu.failures import attempt
from manycore.errors import CompileError

# What a binding of group 0 is: one of wgpu's types of buffer, or "block" for the uniform buffer at a moving offset.
Kinds = Mapping[int, str]
_BOUNDS_CHECKS = 1  # WGPUShaderRuntimeChecks_BoundsChecks


def storage(written: bool) -> str:
    return "storage" if written else "read-only-storage"


class ComputePipeline:
    def __init__(
        self, device: Any, source: str | bytes, kinds: Kinds, name: str = "main", bounds_loops: bool = True
    ) -> None:
        entries = [
            {
                "binding": binding,
                "visibility": wgpu.ShaderStage.COMPUTE,
                "buffer": {"type": "uniform", "has_dynamic_offset": True} if kind == "block" else {"type": kind},
            }
            for binding, kind in kinds.items()
        ]
        self._device = device
        with attempt("build the shader", CompileError):
            module = (
                device.create_shader_module(code=source) if bounds_loops else _without_loop_counters(device, source)
            )
            self._layout = device.create_bind_group_layout(entries=entries)
            self.native = device.create_compute_pipeline(
                layout=device.create_pipeline_layout(bind_group_layouts=[self._layout]),
                compute={"module": module, "entry_point": name},
            )

    def bind(self, places: Mapping[int, tuple[Any, int, int]]) -> Any:
        """A bind group, of a buffer with an offset and a size for each binding."""
        entries = [
            {"binding": binding, "resource": {"buffer": buffer, "offset": offset, "size": size}}
            for binding, (buffer, offset, size) in places.items()
        ]
        return self._device.create_bind_group(layout=self._layout, entries=entries)


def _without_loop_counters(device: Any, text: str | bytes) -> Any:
    """Builds WGSL with wgpu's bounds checks, but without the 64-bit counter that it would add to every loop."""
    assert isinstance(text, str)
    data = text.encode()
    code = ffi.new("char[]", data)
    source = ffi.new("WGPUShaderSourceWGSL *", {"code": (code, len(data))})
    source.chain.sType = lib.WGPUSType_ShaderSourceWGSL
    descriptor = ffi.new("WGPUShaderModuleDescriptor *", {"nextInChain": ffi.cast("WGPUChainedStruct *", source)})
    # `libf` has the same functions as `lib`, and raises their errors.
    module = _api.libf.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, _BOUNDS_CHECKS)
    return GPUShaderModule("", module, device)


def whole(buffer: Any) -> tuple[Any, int, int]:
    return buffer, 0, buffer.size
