"""An opened GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuda.bindings import driver as cu

from manycore import hal
from manycore.backends.common.cudalike import device
from manycore.backends.cuda import calls, discovery, kernels, nvrtc, programs
from manycore.backends.cuda.context import CudaContext

if TYPE_CHECKING:
    from manycore.compiler.ir import Program


class CudaDevice(device.CudalikeDevice):
    def __init__(self, adapter: hal.Adapter) -> None:
        self._architecture = discovery.architecture(adapter.native)
        self._driver_version = calls.call(cu.cuDriverGetVersion)
        super().__init__(adapter, CudaContext(adapter.native))
        self.native = self._context.launcher.home

    @property
    def fingerprint(self) -> str:
        return f"cuda sm_{self._architecture}, NVRTC {nvrtc.version()}, driver {self._driver_version}"

    def compile(self, source: Program | hal.Source) -> bytes:
        if isinstance(source, hal.Source):
            return programs.build(self._context, source, self._architecture)
        _, plan, binary = kernels.build(source, self._architecture, self._context.name)
        return plan.pack(binary)
