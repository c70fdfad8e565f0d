"""Built and loaded programs: those emitted from the IR, and native ones."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import byref
from dataclasses import dataclass

from manycore import hal
from manycore.backends.common.functions import Function, no_such_kernel
from manycore.backends.common.spirv.kernels import Kernels
from manycore.backends.level_zero import api
from manycore.backends.level_zero.calls import ask, ask_bytes, create, destroy
from manycore.backends.level_zero.context import ZeContext
from manycore.compiler.targets.c import CPlan
from manycore.errors import CompileError, Error


def _create(context: ZeContext, format: int, binary: bytes, options: Sequence[str] = ()) -> int:
    ze, module, log = context.ze, ctypes.c_void_p(), ctypes.c_void_p()
    flags = " ".join(options).encode()
    description = api.ModuleDesc(format=format, inputSize=len(binary), pInputModule=binary, pBuildFlags=flags)
    try:
        ze.zeModuleCreate(context.handle, context.device, byref(description), byref(module), byref(log))
    except Error as error:
        text = ask_bytes(ze.zeModuleBuildLogGetString, log.value).strip(b"\0 \n") if log.value else b""
        if text:  # drivers give several results for a program that they refuse
            raise CompileError(f"{error}\n{text.decode(errors='replace')}") from None
        raise
    finally:
        if log.value:
            destroy(ze.zeModuleBuildLogDestroy, log)
    assert module.value
    return module.value


def build(context: ZeContext, spirv: bytes, options: Sequence[str]) -> bytes:
    """The device's own binary."""
    module = _create(context, api.MODULE_FORMAT_IL_SPIRV, spirv, options)
    try:
        return ask_bytes(context.ze.zeModuleGetNativeBinary, module)
    finally:
        destroy(context.ze.zeModuleDestroy, module)


class _Loaded(hal.Module):
    def __init__(self, context: ZeContext, binary: bytes) -> None:
        self._ze = context.ze
        self._handle = _create(context, api.MODULE_FORMAT_NATIVE, binary)
        self._owned = ExitStack()  # last in, first out: the kernels go before their module
        self._owned.callback(destroy, self._ze.zeModuleDestroy, self._handle)

    def _function(self, name: str) -> Function:
        handle = create(self._ze.zeKernelCreate, self._handle, byref(api.KernelDesc(pKernelName=name.encode())))
        self._owned.callback(destroy, self._ze.zeKernelDestroy, handle)
        told = ask(self._ze.zeKernelGetProperties, handle, api.KernelProperties)
        required = told.requiredGroupSizeZ, told.requiredGroupSizeY, told.requiredGroupSizeX
        return Function(handle, told.maxNumSubgroups * told.maxSubgroupSize, told.localMemSize, required)

    def unload(self) -> None:
        self._owned.close()


class ZeKernel(_Loaded, hal.Kernel):
    """A module that was compiled from IR, which is also its one kernel."""

    def __init__(self, context: ZeContext, binary: bytes, plan: CPlan) -> None:
        super().__init__(context, binary)
        self.plan = plan
        try:
            self.functions = {name: self._function(name) for name in {plan.general.name, plan.fast.name}}
        except BaseException:
            self.unload()
            raise

    def kernel(self, name: str | None = None) -> hal.Kernel:
        return self


@dataclass(eq=False)
class ZeNativeKernel(hal.Kernel):
    name: str
    function: Function
    parameters: list[hal.Parameter]


class ZeNativeModule(_Loaded):
    def __init__(self, context: ZeContext, binary: bytes, signatures: Kernels) -> None:
        super().__init__(context, binary)
        self._signatures = signatures
        self._lock = threading.Lock()
        self._kernels: dict[str, ZeNativeKernel] = {}

    def kernel(self, name: str | None = None) -> hal.Kernel:
        names = self._signatures.names
        if name not in names:
            raise no_such_kernel(name, names)
        with self._lock:
            if name not in self._kernels:
                parameters = self._signatures.parameters(name)
                self._kernels[name] = ZeNativeKernel(name, self._function(name), parameters)
            return self._kernels[name]
