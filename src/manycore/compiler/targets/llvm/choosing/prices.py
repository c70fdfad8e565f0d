"""Prices a kernel's schedules."""

from __future__ import annotations

import math

from manycore.compiler import ir
from manycore.compiler.analysis.dependences import obstacle
from manycore.compiler.analysis.divergence import Divergence
from manycore.compiler.analysis.reductions import turns_of
from manycore.compiler.analysis.uses import loops_in
from manycore.compiler.passes.loops.selection import sharable_loops
from manycore.compiler.schedules.costs import table_for
from manycore.compiler.schedules.orders import walk_prices
from manycore.compiler.schedules.pricing import price
from manycore.compiler.schedules.schedule import Schedule
from manycore.compiler.schedules.workload import Section, measure_workload
from manycore.compiler.signature import GRID_WORD
from manycore.compiler.targets.llvm.prepared import Prepared

_TYPICAL_GRID = (1000, 1000, 1000)


class Prices:
    """Scalar schedules may be priced on another form's program, which spares preparing their own."""

    def __init__(self, kernel: Prepared) -> None:
        self.kernel, program = kernel, kernel.fast
        self.costs = table_for(kernel.machine.vector_bits, kernel.machine.registers)
        grid = [program.likely_words.get(GRID_WORD + axis, size) for axis, size in enumerate(_TYPICAL_GRID)]
        sizes = program.group if kernel.is_cooperative else [grid[axis] // kernel.unit[axis] for axis in program.axes]
        self.extent = max(1, sizes[1]), max(1, sizes[2])
        is_walk_known = program.likely_words and not kernel.common.is_cooperative
        self.walk = walk_prices(program, self.costs)[0, 1, 2] if is_walk_known else 0
        self._workloads: dict[tuple[int, int], Section] = {}

    def __call__(self, schedule: Schedule) -> float:
        cycles = price(schedule, self.workload(schedule), self.costs, *self.extent)
        return cycles / math.prod(self.kernel.unit) + self.walk / schedule.rows

    def workload(self, schedule: Schedule) -> Section:
        kernel, program, width = self.kernel, self.kernel.fast, schedule.width
        key = (width if schedule.loops else min(width, 2), schedule.loops)
        if key not in self._workloads:
            teams: list[ir.Loop] = []
            if schedule.loops and width == 1:
                teams = sharable_loops(program, 2)
                nested = {inner for loop in teams for inner in loops_in(loop)[1:]}
                teams = [loop for loop in teams if loop not in nested]
            elif schedule.loops and not kernel.is_cooperative:
                inner = (loop for outer in kernel.teams(width) for loop in loops_in(outer))
                innermost = (loop for loop in inner if len(loops_in(loop)) == 1 and not turns_of(loop))
                teams = [loop for loop in innermost if obstacle(program, loop, width) == []]
            walks = (walk for loop, each in kernel.walks.items() if loop not in teams for walk in each if width > 1)
            tiled = {op for walk in walks for op in walk.accesses}
            divergence = kernel.divergence if width > 1 else Divergence()
            self._workloads[key] = measure_workload(program.body, divergence, program.likely_words, tiled, teams)
        return self._workloads[key]
