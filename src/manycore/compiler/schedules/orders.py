"""Prices the orders of a nest's loops and of the grid's axes, by how far each access moves from step to step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import permutations

from manycore.compiler import ir
from manycore.compiler.analysis.nests import Nest, Order
from manycore.compiler.analysis.strides import Strides
from manycore.compiler.analysis.uses import loops_in
from manycore.compiler.ir import Op, Value, opcodes
from manycore.compiler.schedules.costs import Costs
from manycore.compiler.schedules.trips import Trips
from manycore.compiler.signature import GRID_WORD

_LINE_BYTES = 64
_HELD_LINES = 32  # a loop that touches fewer finds them again
_REUSED = 0.5  # how much a loop's jumps weigh where the loop inside it jumps too, and so needs the same lines again
_DIVISIONS = {"div": 1, "sqrt": 1, "quot": 1, "rem": 1, "floordiv": 1, "mod": 1, "math": 4}


def nest_prices(nest: Nest, strides: Strides, costs: Costs) -> dict[Order, float]:
    """The cycles of an iteration, in the source's order and in each legal one."""
    head, guess = nest.loops[0], Trips(strides.program.likely_words)
    all_trips = {loop: guess.of(loop) for loop in loops_in(strides.program.body)}
    trips, ops = [all_trips[loop] for loop in nest.loops], list(ir.operations(head))
    counters = [loop.counter for loop in nest.loops]
    steps = _steps(ops, strides, len(counters), lambda term: counters.index(term) if term in counters else None)

    def as_innermost(loop: int) -> float:
        changing = ir.reached(head, filter(None, [counters[loop]]), lambda op: True)
        cycles = costs.exit / trips[loop]
        for op in ops:
            if op in steps and op.code != "load" and changing.isdisjoint(op.operands[:1]):
                cycles += costs.latency  # each iteration waits for the last
            elif op in steps and steps[op][loop] > op.buffer.type.size:
                cycles += costs.scalar_load if op.code == "load" else costs.scalar_store
            elif op.result in changing and (op.code in _DIVISIONS or op.result.type.is_float):
                cycles += _DIVISIONS.get(op.code, 0) * costs.scalar_division + costs.scalar_float
        return cycles

    innermost = [as_innermost(loop) for loop in range(len(counters))]
    orders = [tuple(range(len(counters))), *nest.orders]
    return {order: innermost[order[-1]] + costs.jump * _jumps(steps, trips, order) for order in orders}


def walk_prices(program: ir.Program, costs: Costs) -> dict[Order, float]:
    """The cycles that a work-item loses to jumps, for each order of the axes of the program's `global_id`."""
    lengths = [max(1, program.likely_words.get(GRID_WORD + axis, 1)) for axis in program.axes]

    def axis_of(term: Value) -> int | None:
        return term.op.axis if term.op and term.op.code == "global_id" else None

    steps = _steps(list(ir.operations(program.body)), Strides(program), 3, axis_of)
    return {order: costs.jump * _jumps(steps, lengths, order) for order in permutations(range(3))}


def _steps(
    ops: Sequence[Op], strides: Strides, loops: int, loop_of: Callable[[Value], int | None]
) -> dict[Op, list[int]]:
    """The bytes by which each access moves in a step of each loop."""
    steps = {op: [0] * loops for op in ops if op.code in opcodes.MEMORY and op.operands}
    for op, own in steps.items():
        for term, weight in strides.of(op.operands[0]).items():
            if term and (loop := loop_of(term)) is not None:
                own[loop] = abs(weight.sample(1)) * op.buffer.unit
    return steps


def _jumps(steps: dict[Op, list[int]], trips: Sequence[float], order: Order) -> float:
    """For one iteration. Accesses of one array that move alike count once."""
    total = 0.0
    for buffer, own in dict.fromkeys((op.buffer, tuple(own)) for op, own in steps.items()):
        weight = 1.0
        for loop in reversed(order):
            far = min(1, max(0, own[loop] - buffer.type.size) / _LINE_BYTES) * min(1, (trips[loop] - 1) / _HELD_LINES)
            total += weight * far
            weight *= max(1 / trips[loop], _REUSED * far)
    return total
