"""A device to emit for, and the checks that a kernel is within its limits."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from manycore.compiler import ir
from manycore.errors import CompileError, LaunchError


@dataclass(frozen=True)
class GpuTarget:
    name: str  # for messages
    shared_memory: int  # in bytes
    group_items: int
    group_shape: tuple[int, int, int]
    private_memory: int = 512 * 1024  # in bytes, for each work-item
    argument_bytes: int | None = None  # of a launch's parameters, where the driver tells

    def check_group(self, program: ir.Program) -> None:
        if not program.cooperative:
            return
        group, most = program.group[-program.rank :], self.group_shape[-program.rank :]
        if math.prod(group) > self.group_items:
            raise LaunchError(
                f"the group {group} has {math.prod(group)} work-items, and {self.name} allows {self.group_items}"
            )
        if any(size > limit for size, limit in zip(group, most, strict=True)):
            raise LaunchError(f"the group {group} is too long on an axis: {self.name} allows {most}")

    def check_arguments(self, program: ir.Program, size: int) -> None:
        if self.argument_bytes is not None and size > self.argument_bytes:
            raise CompileError(
                f"the arguments of kernel {program.name} take {size} bytes, and {self.name} allows "
                f"{self.argument_bytes}. Pass an array in place of a long tuple"
            )

    def check_memory(self, program: ir.Program, sizes: Mapping[ir.Buffer, int], hint: str = "") -> None:
        """Checks the bytes that the buffers take there. Those that the passes added have no name."""
        shared, local = (sum(sizes[b] for b in sizes if b.space == space) for space in ("shared", "local"))
        if shared > self.shared_memory:
            added = sum(size for buffer, size in sizes.items() if buffer.space == "shared" and not buffer.name)
            ours = f", {added} of them for its collectives and checks" if added else ""
            raise CompileError(
                f"kernel {program.name} needs {shared} bytes of shared memory{ours}, "
                f"and {self.name} has {self.shared_memory}. {hint}Use smaller arrays or a smaller group"
            )
        if local > self.private_memory:
            raise CompileError(
                f"kernel {program.name} needs {local} bytes of local arrays for each work-item, "
                f"and {self.name} allows {self.private_memory}. Pass a global array to work in"
            )
