"""NVIDIA GPUs, through cuda-bindings and NVRTC. Importing this package loads neither."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from manycore import hal
from manycore.errors import CompileError, DeviceError

if TYPE_CHECKING:
    from manycore.compiler.ir import Program

_INSTALL = "install them with `pip install cuda-bindings nvidia-cuda-nvrtc nvidia-cuda-runtime`"


class CudaDriver(hal.Driver):
    def adapters(self) -> list[hal.Adapter]:
        try:
            from manycore.backends.cuda import discovery
        except ImportError as error:
            raise DeviceError(f"CUDA's Python packages are missing ({error}): {_INSTALL}") from error
        return discovery.adapters()

    def open(self, adapter: hal.Adapter) -> hal.Device:
        from manycore.backends.cuda.device import CudaDevice

        return CudaDevice(adapter)

    def locate(self, address: int) -> tuple[int, int] | None:
        from manycore.backends.cuda import discovery

        return discovery.locate(address)


def driver() -> hal.Driver:
    return CudaDriver()


def inspect(program: Program, target: str) -> tuple[str, bytes, list[str]]:
    """The CUDA source and the cubin for a target such as "cuda:sm_90". Plain "cuda" is the oldest that NVRTC knows."""
    try:
        from manycore.backends.cuda import kernels, nvrtc
    except ImportError as error:
        raise DeviceError(f"CUDA's Python packages are missing ({error}): {_INSTALL}") from error
    known = nvrtc.architectures()
    asked = re.fullmatch(r"cuda(?::sm_(\d{1,4}))?", target)
    architecture = int(asked[1] or known[0]) if asked else None
    if architecture is None or architecture not in known:
        choices = ", ".join(f"cuda:sm_{number}" for number in known)
        raise CompileError(f"there is no target {target!r}. NVRTC compiles for {choices}")
    source, _, binary = kernels.build(program, architecture, target)
    return source, binary, []
