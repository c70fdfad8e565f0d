"""Turns a program into the plan for launching it."""

from __future__ import annotations

import math

from manycore.compiler import ir, pipelines
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.runner import PassRunner
from manycore.compiler.targets.wgsl.kernel import Kernel
from manycore.compiler.targets.wgsl.plan import Entry, Plan
from manycore.compiler.targets.wgsl.unit import Target
from manycore.errors import CompileError, LaunchError

# WGSL promises neither a fused `fma` nor accurate functions, and its float16 conversions may flush.
_TARGET_INFO = TargetInfo(
    keeps=frozenset(ir.opcodes.GROUP),
    fused=False,
    narrow_offsets=True,
    converts_halves=False,
    returns_early=False,
    traps=False,
)
_LOCAL_BYTES = 64 * 1024  # so that those of the largest group fit in one binding


def emit(program: ir.Program, target: Target) -> Plan:
    """Raises `LaunchError` or `CompileError`, with the limit, if the target can't hold the kernel."""
    if program.cooperative:
        _check_group(program, target)
    _check_atomics(program, target)
    versions = PassRunner(_TARGET_INFO).versions(pipelines.GPU, program)
    fast = _entry(versions.fast, target)
    general = _entry(versions.general, target) if versions.guard else fast
    return Plan(general, fast, versions.guard, program.rank, program.group if program.cooperative else None)


def _entry(program: ir.Program, target: Target) -> Entry:
    kernel = Kernel(program, target)
    shared, local = kernel.memory.shared_bytes, kernel.memory.local_bytes
    if shared > target.shared_memory:
        raise CompileError(
            f"kernel {program.name} needs {shared} bytes of shared memory, ? of them for its "
            f"collectives and checks, and {target.name} has {target.shared_memory}. An element takes at least 4 bytes "
            "there. Use smaller arrays or a smaller group"
        )
    if local > _LOCAL_BYTES:
        raise CompileError(
            f"kernel {program.name} needs {local} bytes of local arrays for each work-item, "
            f"and {target.name} allows {_LOCAL_BYTES}. Pass a global array to work in"
        )
    return kernel.entry()


def _check_group(program: ir.Program, target: Target) -> None:
    group, most = program.group[-program.rank :], target.group_shape[-program.rank :]
    if math.prod(group) > target.group_items or any(size > limit for size, limit in zip(group, most, strict=True)):
        raise LaunchError(
            f"the group {group} is too large: {target.name} allows {most}, and {target.group_items} items"
        )


def _check_atomics(program: ir.Program, target: Target) -> None:
    for op in ir.operations(program.body):
        if op.code in ir.opcodes.ATOMICS and op.buffer.type.size == 8:
            where = f"\n{op.position.traceback()}" if op.position else ""
            raise CompileError(f"{target.name} lacks atomics on 64-bit numbers. Use a 32-bit array{where}")
