"""Turns a program into the source of one module, and the plan for launching it."""

from __future__ import annotations

import math

from manycore.compiler import ir, pipelines
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.passes.vectorize.unroll_and_jam import gains_from_jamming
from manycore.compiler.runner import PassRunner
from manycore.compiler.targets.c import opencl
from manycore.compiler.targets.c.dialect import LIBRARY_FUNCTIONS, Target
from manycore.compiler.targets.c.kernel import Kernel
from manycore.compiler.targets.c.plan import Plan
from manycore.compiler.targets.c.serial import SerialKernel
from manycore.compiler.targets.c.unit import Unit
from manycore.errors import CompileError, LaunchError

_MOST_WIDENED = 400  # operations. A wide entry takes about three times as long to build


def emit(program: ir.Program, target: Target) -> tuple[str, Plan]:
    """Raises `LaunchError` or `CompileError`, with the limit, if the target can't hold the group or its memory."""
    if program.cooperative:
        _check_group(program, target)
    runner = PassRunner(_target_info(target))
    versions = runner.versions(pipelines.GPU, program)
    arrays = {buffer.word for buffer in program.buffers if buffer.space == "global"}
    may_overlap = len(arrays) > 1 and any(buffer.space == "global" for buffer in program.written)
    serial = target.serial_groups and any(op.code in ir.opcodes.GROUP for op in ir.operations(program.body))
    kind = SerialKernel if serial else Kernel
    unit = Unit(target)
    fast = general = kind(unit, versions.fast, "mc_fast", disjoint=True)
    kernels = [fast]
    if versions.guard or may_overlap:
        general = kind(unit, versions.general, "mc_general", disjoint=not may_overlap)
        kernels.append(general)
    for kernel in kernels:
        _check_memory(kernel, target)
    whole, lanes = None, target.wide_lanes if target.wide_lanes and _gains_from_width(fast) else 1
    if target.is_cpu and not program.cooperative and (lanes > 1 or _is_brief(versions.fast)):
        whole = "mc_whole"
        kernels.append(Kernel(unit, versions.fast, whole, disjoint=True, ragged=False))
        kernels[-1].attribute = opencl.LANES.format(lanes) if lanes > 1 else ""
    jammed = None
    if target.jams and gains_from_jamming(versions.fast):
        jammed = "mc_jammed"
        kernels.append(Kernel(unit, runner.run("jammed", pipelines.JAMMED, versions.fast), jammed, disjoint=True))
    plan = Plan(
        general=general.entry,
        fast=fast.entry,
        guard=versions.guard,
        needs_disjoint=may_overlap,
        words=program.words,
        group=program.group if program.cooperative else None,
        whole=whole,
        whole_lanes=lanes,
        jammed=jammed,
        local_bytes=max(kernel.memory.size("local") for kernel in kernels),
        serial=serial,
    )
    return unit.source([kernel.text() for kernel in kernels]), plan


def _is_brief(program: ir.Program) -> bool:
    """Whether an item does so little that the test for the grid's edge would show."""
    return all(isinstance(node.count, ir.Const) for node in ir.walk(program.body) if isinstance(node, ir.Loop))


def _gains_from_width(kernel: Kernel) -> bool:
    """Each round of a loop waits for the last, and more work-items at once fill that wait."""
    is_plain = not (kernel.cooperative or kernel.entry.reports or kernel.memory.size("local"))
    is_small = sum(1 for _ in ir.operations(kernel.program.body)) <= _MOST_WIDENED
    return is_plain and is_small and not _is_brief(kernel.program)


def _target_info(target: Target) -> TargetInfo:
    functions = {(name, type) for name in LIBRARY_FUNCTIONS for type in (ir.F32, ir.F64)}
    return TargetInfo(
        keeps=frozenset(ir.opcodes.GROUP),
        functions=frozenset(functions - target.distrusted),
        fused=target.fused,
        narrow_offsets=target.narrow_offsets,
        votes="barrier_all" in target.dialect.group_instructions,
        sub_group=target.dialect.warp,
        serial_groups=target.serial_groups,
    )


def _check_group(program: ir.Program, target: Target) -> None:
    group, most = program.group[-program.rank :], target.group_shape[-program.rank :]
    if math.prod(group) > target.group_items:
        raise LaunchError(
            f"the group {group} has {math.prod(group)} work-items, and {target.name} allows {target.group_items}"
        )
    if any(size > limit for size, limit in zip(group, most, strict=True)):
        raise LaunchError(f"the group {group} is too long on an axis: {target.name} allows {most}")


def _check_memory(kernel: Kernel, target: Target) -> None:
    name, size = kernel.program.name, kernel.memory.size
    own = sum(b.length * b.type.size for b in kernel.memory.declared("shared") if not b.name)
    if size("shared") - own * target.serial_groups > target.shared_memory:
        ours = f", {own} of them for its collectives and checks" if own else ""
        raise CompileError(
            f"kernel {name} needs {size('shared')} bytes of shared memory{ours}, "
            f"and {target.name} has {target.shared_memory}. Use smaller arrays or a smaller group"
        )
    if size("local") > target.private_memory:
        raise CompileError(
            f"kernel {name} needs {size('local')} bytes of local arrays for each work-item, "
            f"and {target.name} allows {target.private_memory}. Pass a global array to work in"
        )
