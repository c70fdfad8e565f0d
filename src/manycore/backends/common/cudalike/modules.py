"""Loaded code: the one kernel of a module that was compiled from Python, or the kernels of a native program."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import cycle, islice

from manycore import hal
from manycore._native import cudalike as native
from manycore.backends.common.cudalike import signatures
from manycore.backends.common.cudalike.context import CudalikeContext, KernelNode, address_of
from manycore.backends.common.cudalike.signatures import KernelSignature
from manycore.backends.common.functions import NativeArguments
from manycore.compiler.targets.c.plan import CPlan
from manycore.errors import CompileError, LaunchError

# The least grid for several work-items to a thread: few of its warps are at an edge, and it still fills the device.
JAM_WIDTH = 512
JAM_ITEMS_PER_MULTIPROCESSOR = 4096
# The least length of a row for a warp to each work-item, whose threads then all have several elements.
SHARED_ROW = 128


class CompiledKernel(hal.Kernel):
    def __init__(self, context: CudalikeContext, module: int, plan: CPlan, number: int, multiprocessors: int) -> None:
        def version(name: str | None, faults: bool = False) -> tuple[int, bool, int]:
            function, most_items = context.function(module, name) if name else (0, 0)
            return function, faults, most_items

        general, fast = (version(entry.name, entry.faults) for entry in (plan.general, plan.fast))
        self.launcher = native.make_kernel(
            number,
            (general, fast, version(plan.jammed), version(plan.rows)),
            (JAM_WIDTH, JAM_ITEMS_PER_MULTIPROCESSOR * multiprocessors),
            (SHARED_ROW, *islice(cycle(plan.row_words or [0]), 4)),
            plan.guard,
            plan.host_steps,
            plan.needs_disjoint,
            plan.words,
            plan.group or (0, 0, 0),
            multiprocessors,
            plan.warp,
        )
        self.number = number
        self.prints = plan.general.prints or plan.fast.prints
        self.entry = None if self.prints else self.launcher


class CompiledModule(hal.Module):
    def __init__(
        self, context: CudalikeContext, binary: bytes, number: int, multiprocessors: int, on_unload: Callable[[], None]
    ) -> None:
        self._context = context
        self._on_unload = on_unload
        plan, image = CPlan.unpack(binary)
        self._handle = context.load_module(image)
        try:
            self._kernel = CompiledKernel(context, self._handle, plan, number, multiprocessors)
        except BaseException:
            context.unload_module(self._handle)
            raise

    def kernel(self, name: str | None = None) -> hal.Kernel:
        return self._kernel

    def unload(self) -> None:
        self._on_unload()
        self._context.unload_module(self._handle)


class CudalikeNativeKernel(hal.Kernel):
    def __init__(self, context: CudalikeContext, module: int, signature: KernelSignature, shared: int) -> None:
        self.name = signature.name
        self.parameters = signature.parameters()
        self.function, self._most_items = context.function(module, signature.symbol)
        self._shared = shared
        if shared and shared > (most := context.allow_shared_memory(self.function, shared)):
            raise LaunchError(
                f"kernel {self.name} can have {most:,} bytes of dynamic shared memory on {context.name}, not {shared:,}"
            )
        offsets = context.parameter_offsets(self.function, signature)
        self._layout = [(offset, each.size) for offset, each in zip(offsets, signature.declared, strict=True)]

    def node(
        self, context: CudalikeContext, arguments: NativeArguments, grid: hal.Triple, group: hal.Triple
    ) -> KernelNode:
        if math.prod(group) > self._most_items:
            raise LaunchError(
                f"a group of {math.prod(group)} work-items is too large for kernel {self.name}: "
                f"its registers or launch bounds allow {self._most_items}"
            )
        if max(grid) > (most := context.widest_grid):
            raise LaunchError(f"an axis of the grid has {max(grid):,} work-items, and {context.name} allows {most:,}")
        values = [part if isinstance(part, bytes) else address_of(*part).to_bytes(8, "little") for part in arguments]
        blocks = grid[0] // group[0], grid[1] // group[1], grid[2] // group[2]
        return KernelNode(self.function, self.pack(values), blocks, group, self._shared)

    def pack(self, values: Sequence[bytes]) -> bytes:
        """The driver's parameter buffer."""
        if len(values) != len(self._layout):
            raise LaunchError(f"kernel {self.name} takes {len(self._layout)} arguments, not {len(values)}")
        packed = b""
        for index, (value, (offset, size)) in enumerate(zip(values, self._layout, strict=True)):
            if len(value) != size:
                raise LaunchError(f"argument {index} of kernel {self.name} takes {size} bytes, not {len(value)}")
            packed = packed.ljust(offset, b"\0") + value
        return packed


class NativeModule(hal.Module):
    def __init__(self, context: CudalikeContext, binary: bytes) -> None:
        self._signatures, image = signatures.unpack(binary)
        self._context = context
        self._handle = context.load_module(image)

    def kernel(self, name: str | None = None) -> hal.Kernel:
        return self.kernel_with_shared_memory(name, 0)

    def kernel_with_shared_memory(self, name: str | None, size: int) -> hal.Kernel:
        matches = [signature for signature in self._signatures if name in (signature.name, signature.symbol)]
        if not matches:
            names = ", ".join(sorted({signature.name for signature in self._signatures})) or "none"
            hint = '. Call a template from an `extern "C"` kernel' if "<" in (name or "") else ""
            raise CompileError(f"the program has no kernel named {name!r}. Its kernels: {names}{hint}")
        if len(matches) > 1:
            symbols = ", ".join(signature.symbol for signature in matches)
            raise CompileError(f"the program has several kernels named {name!r}. Ask for one of {symbols}")
        if matches[0].dynamic_shared and not size:
            raise CompileError(
                f"kernel {name} has an `extern __shared__` array. Give its size in bytes, "
                f"as in `program.kernel({name!r}, shared_memory=1024)`"
            )
        return CudalikeNativeKernel(self._context, self._handle, matches[0], size)

    def unload(self) -> None:
        self._context.unload_module(self._handle)
