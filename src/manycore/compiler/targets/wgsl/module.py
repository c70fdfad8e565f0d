"""Turns a program into the plan for launching it."""

from __future__ import annotations

from manycore.compiler import ir, pipelines
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.runner import PassRunner
from manycore.compiler.targets.wgsl.kernel import WgslKernelEmitter
from manycore.compiler.targets.wgsl.plan import WgslEntry, WgslPlan
from manycore.compiler.targets.wgsl.unit import WgslTarget
from manycore.errors import CompileError

# WGSL promises neither a fused `fma` nor accurate functions, and its float16 conversions may flush.
_TARGET_INFO = TargetInfo(
    fused=False,
    narrow_offsets=True,
    converts_halves=False,
    returns_early=False,
    traps=False,
)


def emit(program: ir.Program, target: WgslTarget) -> WgslPlan:
    """Raises `LaunchError` or `CompileError`, with the limit, if the target can't hold the kernel."""
    target.check_group(program)
    _check_atomics(program, target)
    versions = PassRunner(_TARGET_INFO).versions(pipelines.GPU, program)
    fast = _entry(versions.fast, target)
    general = _entry(versions.general, target) if versions.guard else fast
    target.check_arguments(program, fast.block_bytes)
    return WgslPlan(general, fast, versions.guard, False, program.group if program.cooperative else None, program.rank)


def _entry(program: ir.Program, target: WgslTarget) -> WgslEntry:
    kernel = WgslKernelEmitter(program, target)
    target.check_memory(program, kernel.memory.sizes(), "An element takes at least 4 bytes there. ")
    return kernel.entry()


def _check_atomics(program: ir.Program, target: WgslTarget) -> None:
    for op in ir.operations(program.body):
        if op.code in ir.opcodes.ATOMICS and op.buffer.type.size == 8:
            where = f"\n{op.position.traceback()}" if op.position else ""
            raise CompileError(f"{target.name} lacks atomics on 64-bit numbers. Use a 32-bit array{where}")
