"""Loaded programs: those emitted from the IR, and native ones."""

from __future__ import annotations

import json
import threading
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyopencl as cl

from manycore import hal
from manycore._native.opencl import Shortcut
from manycore.backends.opencl.building import Program
from manycore.backends.opencl.failures import attempt
from manycore.compiler.targets.cfamily import Plan
from manycore.compiler.targets.cfamily.dialect import STACK_BYTES
from manycore.errors import CompileError, LaunchError

_SCALARS = {
    **{"char": "i1", "short": "i2", "int": "i4", "long": "i8", "half": "f2", "float": "f4", "double": "f8"},
    **{"uchar": "u1", "ushort": "u2", "uint": "u4", "ulong": "u8"},
}
_SPACE = cl.kernel_arg_address_qualifier


class Function:
    """A `cl_kernel`. Its arguments are state, so Python code that sets them holds `lock` until it has launched."""

    def __init__(self, kernel: cl.Kernel, device: cl.Device) -> None:
        def ask(what: Any) -> Any:
            return kernel.get_work_group_info(what, device)

        self.kernel = kernel
        self.address = kernel.int_ptr
        self.lock = threading.Lock()
        self.group_items: int = ask(cl.kernel_work_group_info.WORK_GROUP_SIZE)
        self.shared_memory: int = ask(cl.kernel_work_group_info.LOCAL_MEM_SIZE)
        self.required_group = tuple(ask(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE))[::-1]


def _functions(program: Program, device: cl.Device) -> dict[str, Function]:
    with attempt("load a kernel"):
        return {kernel.function_name: Function(kernel, device) for kernel in program.all_kernels()}


class Emitted(hal.Module, hal.Kernel):
    """A module that was compiled from IR, which is also its one kernel."""

    def __init__(self, program: Program, device: cl.Device, plan: Plan) -> None:
        self.plan = plan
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
class NativeKernel(hal.Kernel):
    name: str
    function: Function | None
    parameters: list[hal.Parameter] | None


class Native(hal.Module):
    def __init__(self, program: Program, device: cl.Device, signatures: dict[str, Any]) -> None:
        self._signatures = signatures
        self._functions = _functions(program, device) if signatures else {}
        self._kernels: dict[str, NativeKernel] = {}

    def kernel(self, name: str | None = None) -> hal.Kernel:
        if name not in self._functions:
            raise CompileError(f"the program has no kernel {name!r}. It has: {', '.join(self._functions) or 'none'}")
        signature = self._signatures[name]
        parameters = None if signature is None else [_parameter(name, *described) for described in signature]
        return self._kernels.setdefault(name, NativeKernel(name, self._functions[name], parameters))

    def unload(self) -> None:
        for kernel in self._kernels.values():
            kernel.function = None
        self._functions.clear()


def pack_native(program: Program, binary: bytes) -> bytes:
    """Drivers describe parameters only when they build from source, so the description is kept with the binary."""
    with attempt("list a program's kernels"):
        kernels = program.all_kernels() if program.get_info(cl.program_info.NUM_KERNELS) else []
        return json.dumps({kernel.function_name: _signature(kernel) for kernel in kernels}).encode() + b"\n" + binary


def unpack_native(packed: bytes) -> tuple[dict[str, Any], bytes]:
    signatures, _, binary = packed.partition(b"\n")
    return json.loads(signatures), binary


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
        raise LaunchError(f"`{name}` of {kernel} points to local memory: declare it as an array inside the kernel")
    if not is_array and (space != _SPACE.PRIVATE or type_name in ("sampler_t", "queue_t")):
        raise LaunchError(f"`{name}` of {kernel} is a {type_name}, and a launch passes only arrays and numbers")
    code = _SCALARS.get(type_name.rstrip("* ").replace("unsigned ", "u"))
    dtype = cast("np.dtype[Any] | None", code and np.dtype(code))
    constant = space == _SPACE.CONSTANT or bool(qualifiers & cl.kernel_arg_type_qualifier.CONST)
    size = None if is_array or dtype is None else dtype.itemsize
    return hal.Parameter(name, is_array, dtype, size, is_array and constant)
