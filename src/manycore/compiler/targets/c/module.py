"""Turns a program into the source of one module, and the plan for launching it."""

from __future__ import annotations

from manycore.compiler import ir, pipelines
from manycore.compiler.analysis.divergence import POSITIONS
from manycore.compiler.passes.loops.row_sharing import find_sharing
from manycore.compiler.passes.loops.unroll_and_jam import gains_from_jamming
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.runner import PassRunner, lower
from manycore.compiler.targets.c import opencl
from manycore.compiler.targets.c.dialect import LIBRARY_FUNCTIONS, CTarget
from manycore.compiler.targets.c.kernel import TRAILER, CKernelEmitter
from manycore.compiler.targets.c.plan import CPlan
from manycore.compiler.targets.c.serial import SerialKernel
from manycore.compiler.targets.c.unit import CUnit

_MOST_WIDENED = 400  # operations. A wide entry takes about three times as long to build


def emit(program: ir.Program, target: CTarget) -> tuple[str, CPlan]:
    """Raises `LaunchError` or `CompileError`, with the limit, if the target can't hold the group or its memory."""
    target.check_group(program)
    # The trailer, the report buffer, and then either each array's buffer or the completion counter.
    buffers = sum(buffer.space == "global" for buffer in program.buffers)
    added_words = len(TRAILER) + 1 + (buffers if target.dialect.binds_buffers else 1)
    target.check_arguments(program, 8 * (program.words + added_words))
    runner = PassRunner(_target_info(target, added_words))
    versions = runner.versions(pipelines.GPU, program)
    arrays = {buffer.word for buffer in program.buffers if buffer.space == "global"}
    may_overlap = len(arrays) > 1 and any(buffer.space == "global" for buffer in program.written)
    serial = target.serial_groups and any(op.code in ir.opcodes.GROUP for op in ir.operations(program.body))
    kind = SerialKernel if serial else CKernelEmitter
    unit = CUnit(target)
    fast = general = kind(unit, versions.fast, "mc_fast", disjoint=True)
    kernels = [fast]
    if versions.guard or may_overlap:
        general = kind(unit, versions.general, "mc_general", disjoint=not may_overlap)
        kernels.append(general)
    # Lanes that can't differ gain nothing, and Intel's vectoriser crashes on some such loops.
    is_uniform = not any(op.code in POSITIONS for op in ir.operations(program.body))
    if target.wide_lanes and is_uniform and not program.cooperative:
        fast.attribute = general.attribute = opencl.NO_LANES
    for kernel in kernels:
        sizes = kernel.memory.sizes("shared", "local")
        # A serial kernel keeps the passes' buffers on its stack.
        target.check_memory(program, {buffer: sizes[buffer] for buffer in sizes if buffer.name or not serial})
    whole, lanes = None, target.wide_lanes if target.wide_lanes and _gains_from_width(fast) else 1
    if target.is_cpu and not program.cooperative and (lanes > 1 or _is_brief(versions.fast)):
        whole = "mc_whole"
        kernels.append(CKernelEmitter(unit, versions.fast, whole, disjoint=True, ragged=False))
        kernels[-1].attribute = opencl.LANES.format(lanes) if lanes > 1 else ""
    jammed = None
    if target.jams and gains_from_jamming(versions.fast):
        jammed = "mc_jammed"
        kernels.append(
            CKernelEmitter(unit, runner.run("jammed", pipelines.JAMMED, versions.fast), jammed, disjoint=True)
        )
    sharing = find_sharing(versions.fast) if target.dialect.warp else None
    if sharing:
        kernels.append(CKernelEmitter(unit, runner.run("rows", pipelines.SHARED_ROWS, versions.fast), "mc_rows", True))
    plan = CPlan(
        general=general.entry,
        fast=fast.entry,
        guard=versions.guard,
        needs_disjoint=may_overlap,
        words=versions.fast.words,
        host_steps=bytes(runner.context.host_steps),
        warp=target.dialect.warp,
        group=program.group if program.cooperative else None,
        whole=whole,
        whole_lanes=lanes,
        jammed=jammed,
        rows="mc_rows" if sharing else None,
        row_words=sharing.words if sharing else [],
        local_bytes=max(sum(kernel.memory.sizes("local").values()) for kernel in kernels),
        serial=serial,
    )
    return unit.source([kernel.text() for kernel in kernels]), plan


def brief_version(program: ir.Program, target: CTarget, is_fast: bool) -> ir.Program | None:
    """One of the two versions that `emit` writes, for a chain of launches. None if its items may take long."""
    versions = PassRunner(_target_info(target, 0)).versions(pipelines.GPU, lower(program))
    chosen = versions.fast if is_fast else versions.general
    return chosen if _is_brief(chosen) else None


def _is_brief(program: ir.Program) -> bool:
    """Whether an item does so little that the test for the grid's edge would show."""
    return all(isinstance(node.count, ir.Const) for node in ir.walk(program.body) if isinstance(node, ir.Loop))


def _gains_from_width(kernel: CKernelEmitter) -> bool:
    """Tells whether wider vectors would pay: more work-items at once hide the latency of a long loop."""
    is_plain = not (kernel.cooperative or kernel.entry.reports or kernel.memory.declared("local"))
    is_small = sum(1 for _ in ir.operations(kernel.program.body)) <= _MOST_WIDENED
    return is_plain and is_small and not _is_brief(kernel.program)


def _target_info(target: CTarget, added_words: int) -> TargetInfo:
    functions = {(name, type) for name in LIBRARY_FUNCTIONS for type in (ir.F32, ir.F64)}
    return TargetInfo(
        keeps=frozenset({"round_bfloat"} if ("round_bfloat", ir.F32) in target.dialect.operations else ()),
        functions=frozenset(functions - target.distrusted),
        fused=target.fused,
        narrow_offsets=target.narrow_offsets,
        predicates=not target.is_cpu,
        attempts=not target.is_cpu,
        votes="barrier_all" in target.dialect.group_instructions,
        sub_group=target.dialect.warp,
        serial_groups=target.serial_groups,
        host_words=(target.argument_bytes or 0) // 8 - added_words if target.computes_on_host else 0,
    )
