"""An opened GPU."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from manycore import hal
from manycore.backends.common.cudalike import device
from manycore.backends.hip import discovery, hiprtc, kernels, programs
from manycore.backends.hip.context import HipContext

if TYPE_CHECKING:
    from manycore.compiler.ir import Program

# hiprtc reads these itself.
_VARIABLES = ("HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND", "GPU_ENABLE_WGP_MODE")


class HipDevice(device.CudalikeDevice):
    def __init__(self, adapter: hal.Adapter) -> None:
        self._architecture = discovery.architecture(adapter.native)
        self._runtime_version = discovery.runtime_version()
        super().__init__(adapter, HipContext(adapter.native))
        self.native = adapter.native

    @property
    def fingerprint(self) -> str:
        variables = [os.environ.get(name) for name in _VARIABLES]
        return f"hip {self._architecture}, {hiprtc.version()}, runtime {self._runtime_version}, {variables}"

    def compile(self, source: Program | hal.Source) -> bytes:
        if isinstance(source, hal.Source):
            return programs.build(source, self._architecture)
        _, plan, binary = kernels.build(source, self._architecture, self._context.name)
        return plan.pack(binary)
