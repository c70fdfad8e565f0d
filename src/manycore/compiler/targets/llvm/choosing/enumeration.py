"""Enumerates a kernel's legal schedules, and picks among them."""

from __future__ import annotations

from dataclasses import replace

from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.targets.llvm import planning
from manycore.compiler.targets.llvm.prepared import Prepared

_SHAPES = [(1, 1), (2, 1), (3, 1), (4, 1), (8, 1), (2, 2), (1, 4), (1, 8), (2, 4), (2, 6), (4, 6)]


def first_schedule(kernel: Prepared) -> Schedule:
    fast, divergence, machine, width = kernel.fast, kernel.divergence, kernel.machine, kernel.lanes
    if fast.cooperative:
        width = min(width, machine.vector_bits // 32, max(4, 1 << (fast.group[2] - 1).bit_length()))
        return Schedule(width, tile=planning.TILE_COLUMNS)
    loops = kernel.inner_loops(width)
    if planning.is_better_in_scalars(fast, divergence) and all(inner.still_gathers for inner in loops.values()):
        return Schedule()
    gang = planning.choose_gang(fast.body, divergence, machine, width)
    wide = Schedule(width, gang.columns, gang.rows, loops=int(bool(loops)))
    if planning.is_large(fast) or not all(inner.is_decided_by_launch for inner in kernel.handed_over(wide)):
        wide = replace(wide, columns=1, rows=1, masked=1)
    elif gang.parts == 1 and planning.gains_little_without_masks(fast, machine):
        wide = replace(wide, masked=1)
    return replace(wide, tile=planning.tile_columns(fast, divergence, wide.rows))


def legal_schedules(kernel: Prepared) -> list[Schedule]:
    """All that go with the kernel's optional passes, the first compile's first."""
    fast, first = kernel.fast, first_schedule(kernel)
    if fast.cooperative:
        return [first]
    found = [first, *([Schedule()] if planning.can_run_in_scalars(fast) else [])]
    jams = planning.can_jam(fast.body, kernel.divergence)
    for width in (width for width in (kernel.lanes, kernel.lanes // 2) if width > 1):
        for loops in range(1 + bool(kernel.inner_loops(width))):
            found.append(Schedule(width, masked=1, loops=loops))
            for columns, rows in (shape for shape in _SHAPES if jams or shape[1] == 1):
                found.append(
                    Schedule(width, columns, rows, 0, loops, planning.tile_columns(fast, kernel.divergence, rows))
                )
    return list(dict.fromkeys(found))
