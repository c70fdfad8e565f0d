"""Enumerates a kernel's legal schedules."""

from __future__ import annotations

from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.analysis.uses import is_movable, loops_in
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.targets.llvm import planning
from manycore.compiler.targets.llvm.prepared import Common, Form, Prepared

_SHAPES = [(1, 1), (2, 1), (3, 1), (4, 1), (8, 1), (1, 2), (2, 2), (1, 4), (1, 8), (2, 4), (2, 6), (4, 6)]
_MAX_UNPACKED_LANES = 64
_MAX_LANE_BYTES = 256 * 1024
_TRANSPOSED_TILE = 8
_ITERATIONS_AHEAD = 2


def form_of(schedule: Schedule) -> Form:
    scalar, in_gangs = "iterations" if schedule.loops else "nothing", "groups" if schedule.groups else "items"
    return Form(scalar if schedule.width == 1 else in_gangs, schedule.axis, schedule.order)


def legal_forms(common: Common) -> list[Form]:
    """The usual one comes first."""
    reads = (op for op in ir.operations(common.program.body) if op.code in ("global_id", "group_id"))
    axes = sorted({2 - op.axis for op in reads} | {0})
    if common.is_cooperative:
        return [Form("items"), Form("nothing"), *(Form("groups", axis) for axis in axes)]
    has_loops = common.may_be_disjoint and any(loop.count for loop in loops_in(common.program.body))
    kinds = [*["items"] * fits_gangs(common.program), "nothing", *["iterations"] * has_loops]
    orders = range(1 + (common.program.rank == 3 and len(axes) > 1))
    return [Form(kind, axis, order) for kind in kinds for order in orders for axis in axes]


def fits_gangs(program: ir.Program) -> bool:
    """Whether each lane of a gang can have a work-item's local arrays."""
    return sum(each.length * each.type.size for each in program.buffers if each.space == "local") <= _MAX_LANE_BYTES


def legal_schedules(kernel: Prepared) -> list[Schedule]:
    """All that go with the kernel's form and its optional passes. There may be none."""
    (lanes_run, axis, order), fast = kernel.form, kernel.fast
    if lanes_run == "nothing":
        found = [Schedule(tile=planning.TILE_COLUMNS * kernel.is_cooperative)]
    elif lanes_run == "iterations":
        found = [Schedule(columns=columns, loops=1) for columns in (2, 1, 4)]
    elif kernel.is_cooperative:
        found = _in_phases(kernel) if lanes_run == "items" else []
    else:
        found = _in_gangs(kernel)
    if lanes_run in ("items", "groups") and kernel.common.target.gathers and planning.gathers(fast, kernel.divergence):
        small = [each for each in found if each.width * each.columns * each.rows <= _MAX_UNPACKED_LANES]
        found += [replace(each, unpacked=1) for each in small]
    if lanes_run != "nothing":
        step = max(filter(None, planning.long_steps(fast, kernel.divergence)), default=0)
        distances = [planning.LOOKAHEAD, *[_ITERATIONS_AHEAD * step] * bool(step)]
        small = [each for each in found if each.rows == 1 and each.columns <= 4]
        found += [replace(each, prefetch=distance) for distance in distances for each in small]
    found = [replace(each, axis=axis, order=order, tile=_TRANSPOSED_TILE if axis else each.tile) for each in found]
    return [replace(each, options=kernel.options, optimise=optimise) for optimise in (0, 1) for each in found]


def _in_phases(kernel: Prepared) -> list[Schedule]:
    """With `masked`, each phase has a gang of one vector."""
    widths = [width for width in (16, 8, 4) if 32 * width <= kernel.machine.vector_bits]
    choices = [(width, masked, loops) for width in widths for loops in (1, 0) for masked in (0, 1)]
    return [Schedule(width, masked=masked, loops=loops, tile=planning.TILE_COLUMNS) for width, masked, loops in choices]


def _in_gangs(kernel: Prepared) -> list[Schedule]:
    lanes_run, lanes, found = kernel.form.lanes_run, kernel.lanes, []
    groups, jams = int(lanes_run == "groups"), planning.can_jam(kernel.fast.body, kernel.divergence)
    for width in (width for width in (lanes, lanes // 2, lanes * 2) if 2 < width <= 64 or width == lanes):
        for loops in range(1 + (not groups and bool(kernel.teams(width)))):
            least = Schedule(width, masked=1, loops=loops, groups=groups)
            found.append(least)
            for columns, rows in (shape for shape in _SHAPES if jams or shape[1] == 1):
                tile = planning.tile_columns(kernel.fast, kernel.divergence, rows)
                whole = replace(least, columns=columns, rows=rows, masked=0, tile=tile)
                if all(team.count and _follows_from_arguments(team.count) for team in kernel.handed_over(whole)):
                    found.append(whole)
    return found


def _follows_from_arguments(value: ir.Value, depth: int = 6) -> bool:
    op = value.op
    if not op or not depth or not is_movable(op) or op.code.endswith("_id"):
        return isinstance(value, ir.Const)
    return all(_follows_from_arguments(operand, depth - 1) for operand in op.operands)
