"""Enumerates a kernel's legal schedules."""

from __future__ import annotations

from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import TEAM, analyse_divergence
from manycore.compiler.analysis.cost import weighted_operations
from manycore.compiler.analysis.uses import loops_in
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.targets.llvm import planning
from manycore.compiler.targets.llvm.prepared import Common, Prepared

_SHAPES = [(1, 1), (2, 1), (3, 1), (4, 1), (8, 1), (1, 2), (2, 2), (1, 4), (1, 8), (2, 4), (2, 6), (4, 6)]

Form = tuple[str, int]  # what the lanes run, and the vector axis


def form_of(schedule: Schedule) -> Form:
    return "items" if schedule.width > 1 else "iterations" if schedule.loops else "nothing", schedule.axis


def legal_forms(common: Common) -> list[Form]:
    if common.is_cooperative:
        return [("items", 0), ("nothing", 0)]
    has_loops = common.may_be_disjoint and any(loop.count for loop in loops_in(common.program.body))
    axes = sorted({2 - op.axis for op in ir.operations(common.program.body) if op.code == "global_id"} | {0})
    return [*(("items", axis) for axis in axes), ("nothing", 0), *[("iterations", 0)] * has_loops]


def _follows_from_arguments(value: ir.Value, depth: int = 6) -> bool:
    op = value.op
    if not op or not depth or not is_movable(op) or op.code.endswith("_id"):
        return isinstance(value, ir.Const)
    return all(_follows_from_arguments(operand, depth - 1) for operand in op.operands)


def first_schedule(common: Common) -> tuple[Prepared, Schedule]:
    if not common.is_cooperative and not any(op.code == "global_id" for op in ir.operations(common.program.body)):
        kernel = Prepared(common, "iterations")
        return kernel, Schedule(loops=1, columns=2)
    kernel = Prepared(common)
    fast, divergence, machine, width = kernel.fast, kernel.divergence, kernel.machine, kernel.lanes
    if fast.cooperative:
        width = min(width, machine.vector_bits // 32, max(4, 1 << (fast.group[2] - 1).bit_length()))
        return kernel, Schedule(width, loops=1, tile=planning.TILE_COLUMNS)
    loops = kernel.teams(width)
    if planning.is_better_in_scalars(fast, divergence) and all(planning.mostly_gathers(list(weighted_operations(t.block)), analyse_divergence(t.block, TEAM)) for t in loops.values()):
        return Prepared(common, "nothing"), Schedule()
    gang = planning.choose_gang(fast.body, divergence, machine, width)
    wide = Schedule(width, 0, gang.columns, gang.rows, loops=int(bool(loops)))
    if planning.is_large(fast) or not all(t.count and _follows_from_arguments(t.count) for t in kernel.handed_over(wide)):
        wide = replace(wide, columns=1, rows=1, masked=1)
    elif gang.parts == 1 and planning.gains_little_without_masks(fast, machine):
        wide = replace(wide, masked=1)
    return kernel, replace(wide, tile=planning.tile_columns(fast, divergence, wide.rows))


def legal_schedules(kernel: Prepared) -> list[Schedule]:
    """All that go with the kernel's form and its optional passes."""
    fast, axis = kernel.fast, kernel.axis
    widths = [width for width in (kernel.lanes, kernel.lanes // 2, kernel.lanes * 2) if 2 < width <= 64 or width == kernel.lanes]
    if kernel.lanes_run == "nothing":
        found = [Schedule(tile=planning.TILE_COLUMNS * fast.cooperative)]
    elif kernel.lanes_run == "iterations":
        found = [Schedule(columns=columns, loops=1) for columns in (2, 1, 4)]
    elif fast.cooperative:
        widths = [width for width in (16, 8, 4) if 32 * width <= kernel.machine.vector_bits]
        found = [Schedule(width, masked=masked, loops=loops, tile=planning.TILE_COLUMNS) for width in widths for loops in (1, 0) for masked in (0, 1)]
    else:
        found, jams = [], planning.can_jam(fast.body, kernel.divergence)
        for width in widths:
            for loops in range(1 + bool(kernel.teams(width))):
                found.append(Schedule(width, axis, masked=1, loops=loops, tile=8 * bool(axis)))
                for columns, rows in (shape for shape in _SHAPES if jams or shape[1] == 1):
                    tile = 8 if axis else planning.tile_columns(fast, kernel.divergence, rows)
                    whole = Schedule(width, axis, columns, rows, 0, loops, tile)
                    if all(t.count and _follows_from_arguments(t.count) for t in kernel.handed_over(whole)):
                        found.append(whole)
    if kernel.lanes_run == "items" and kernel.common.target.gathers and planning.gathers(fast, kernel.divergence):
        found += [replace(each, unpacked=1) for each in found if each.width * each.columns * each.rows <= 64]
    options = kernel.runner.context.options
    return [Schedule.of(each.choices | options | {"optimise": optimise}) for optimise in (0, 1) for each in found]
