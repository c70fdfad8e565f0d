"""Loaded programs: those emitted from the IR, and native ones."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import Any

import pyopencl as cl

from manycore import hal
from manycore._native.opencl import Shortcut
from manycore.backends.common import functions
from manycore.backends.common.functions import no_such_kernel
from manycore.backends.common.spirv.kernels import Kernels
from manycore.backends.opencl.building import Program
from manycore.backends.opencl.failures import attempt
from manycore.compiler import ir
from manycore.compiler.targets.c import CPlan
from manycore.compiler.targets.c.dialect import STACK_BYTES

_SPACE = cl.kernel_arg_address_qualifier
_NVIDIA, _NVIDIAS_ANSWER = 0x10DE, 256


class ClFunction(functions.Function):
    """A `cl_kernel`."""

    def __init__(self, kernel: cl.Kernel, device: cl.Device) -> None:
        def ask(what: Any) -> Any:
            return kernel.get_work_group_info(what, device)

        info = cl.kernel_work_group_info
        required = tuple(ask(info.COMPILE_WORK_GROUP_SIZE))[::-1]
        super().__init__(kernel.int_ptr, ask(info.WORK_GROUP_SIZE), ask(info.LOCAL_MEM_SIZE), required)
        self.kernel = kernel
        # NVIDIA's driver may give that limit for a kernel that takes more. It refuses a launch that is too large.
        self.is_understated = device.vendor_id == _NVIDIA and self.group_items == _NVIDIAS_ANSWER
        if self.is_understated and any(required):
            self.group_items = max(self.group_items, math.prod(required))


def _functions(program: Program, device: cl.Device) -> dict[str, ClFunction]:
    with attempt("load a kernel"):
        return {kernel.function_name: ClFunction(kernel, device) for kernel in program.all_kernels()}


class ClKernel(hal.Module, hal.Kernel):
    """A module that was compiled from IR, which is also its one kernel."""

    def __init__(self, program: Program, device: cl.Device, plan: CPlan, source: ir.Program) -> None:
        self.plan, self.source = plan, source
        self.brief_versions: dict[str, tuple[ir.Program, bool] | None] = {}  # for chains, by the entry's name
        self.shortcuts: dict[bytes, Shortcut] = {}  # by packed grid
        self.functions = _functions(program, device)
        if plan.local_bytes and device.type & cl.device_type.CPU:  # PoCL keeps every item's arrays at once
            for function in self.functions.values():
                function.group_items = min(function.group_items, STACK_BYTES // plan.local_bytes)

    def kernel(self, name: str | None = None) -> hal.Kernel:
        return self

    def unload(self) -> None:
        self.shortcuts.clear()
        self.functions.clear()


@dataclass(eq=False)
class ClNativeKernel(hal.Kernel):
    name: str
    function: ClFunction | None
    parameters: list[hal.Parameter] | None
    takes_spans = True


class ClNativeModule(hal.Module):
    def __init__(self, program: Program, device: cl.Device, signatures: Signatures | Kernels) -> None:
        self._parameters = signatures.parameters
        self._functions = _functions(program, device) if signatures.names else {}
        for function in self._functions.values():
            if function.is_understated:  # the user chooses the group
                function.group_items = device.max_work_group_size
        self._kernels: dict[str, ClNativeKernel] = {}

    def kernel(self, name: str | None = None) -> hal.Kernel:
        if name not in self._functions:
            raise no_such_kernel(name, self._functions)
        return self._kernels.setdefault(name, ClNativeKernel(name, self._functions[name], self._parameters(name)))

    def unload(self) -> None:
        for kernel in self._kernels.values():
            kernel.function = None
        self._functions.clear()


class Signatures:
    """The parameters of a native program's kernels, as the driver described them."""

    def __init__(self, described: dict[str, Any]) -> None:
        self._described = described
        self.names = list(described)

    def parameters(self, kernel: str) -> list[hal.Parameter] | None:
        signature = self._described[kernel]
        return None if signature is None else [_parameter(kernel, *described) for described in signature]


def pack_native(program: Program, binary: bytes) -> bytes:
    """Joins the binary and its kernels' parameters, which drivers describe only when they build from source."""
    with attempt("list a program's kernels"):
        kernels = program.all_kernels() if program.get_info(cl.program_info.NUM_KERNELS) else []
        return json.dumps({kernel.function_name: _signature(kernel) for kernel in kernels}).encode() + b"\n" + binary


def unpack_native(packed: bytes) -> tuple[Signatures, bytes]:
    described, _, binary = packed.partition(b"\n")
    return Signatures(json.loads(described)), binary


def _signature(kernel: cl.Kernel) -> list[list[Any]] | None:
    info = cl.kernel_arg_info
    wanted = (info.NAME, info.TYPE_NAME, info.ADDRESS_QUALIFIER, info.TYPE_QUALIFIER)
    try:
        return [[kernel.get_arg_info(index, what) for what in wanted] for index in range(kernel.num_args)]
    except cl.Error as error:
        if error.code != cl.status_code.KERNEL_ARG_INFO_NOT_AVAILABLE:
            raise
        return None


def _parameter(kernel: str, name: str, type_name: str, space: int, qualifiers: int) -> hal.Parameter:
    is_array = type_name.endswith("*")
    if space == _SPACE.LOCAL:
        raise functions.local_pointer(kernel, name)
    if not is_array and (space != _SPACE.PRIVATE or type_name in ("sampler_t", "queue_t")):
        raise functions.opaque_parameter(kernel, name, type_name)
    dtype = functions.DTYPES.get(type_name.rstrip("* ").replace("unsigned ", "u"))
    constant = space == _SPACE.CONSTANT or bool(qualifiers & cl.kernel_arg_type_qualifier.CONST)
    size = None if is_array or dtype is None else dtype.itemsize
    return hal.Parameter(name, is_array, dtype, size, is_array and constant)
