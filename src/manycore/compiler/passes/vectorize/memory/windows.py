"""Additions to a window, such as `y[i - 1]`, `y[i]` and `y[i + 1]`, which the adjoint of a stencil makes.

One by one, each would load from two earlier stores, and wait until those reach the cache. So the terms are shifted and
summed in registers, and each element is updated once.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial

from manycore.compiler import ir
from manycore.compiler.analysis.affine import affine_form
from manycore.compiler.analysis.reductions import identity
from manycore.compiler.ir import Const, Op, Value
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.passes.vectorize.memory.accesses import GangMemory, is_run
from manycore.compiler.passes.vectorize.memory.atomics import update_lanes
from manycore.compiler.passes.vectorize.state import GangState

Window = dict[Op, int]  # the additions in the program's order, each with its distance from the lowest


def find_windows(state: GangState, nodes: Sequence[ir.Node]) -> dict[Op, Window]:
    def base_of(node: ir.Node) -> object:
        if not isinstance(node, Op) or node.attribute not in state.plan.summed or not state.only_stores(node):
            return None
        is_adjacent = state.divergence[node.operands[0]][:2] == (1, 0)
        return (node.buffer, affine_form(node.operands[0]).base) if is_adjacent else None

    windows: list[Window] = []
    effects = (node for node in nodes if not is_movable(node)) if state.plan.summed and state.lanes else ()
    for base, run in itertools.groupby(effects, base_of):
        places = {op: affine_form(op.operands[0]).constant for op in run if base and isinstance(op, Op)}
        if places and max(places.values()) - (lowest := min(places.values())) <= state.width:
            windows.append({op: place - lowest for op, place in places.items()})
    return {op: window for window in windows for op in window}


def add_window(state: GangState, memory: GangMemory, op: Op, window: Window) -> None:
    """Emits all of the additions at the last one."""
    if op is not next(reversed(window)):
        return

    def one_by_one(is_own: bool) -> None:
        for each in window:
            update_lanes(state, memory, each, is_own)

    first, *_ = offsets = state[min(window, key=window.__getitem__).operands[0]]
    places = [(part.base, part.delta - first.delta, part.test) for part in offsets]
    is_whole = places == [(first.base, n * state.width, None) for n in range(len(offsets))] and not state.is_masked
    own = partial(_add, state, memory, window) if is_whole and is_run(op.buffer, first) else partial(one_by_one, True)
    state.build.either(state.has_own_copy(op.buffer), own, partial(one_by_one, False), None)


def _add(state: GangState, memory: GangMemory, window: Window) -> None:
    build, width, span, lowest = state.build, state.width, max(window.values()), min(window, key=window.__getitem__)
    nothing: Const = identity("add", lowest.buffer.type)
    totals: dict[int, Value] = {}  # by the number of the register
    for op, distance in window.items():
        terms = [build.vector(lanes, width) for lanes in (nothing, *state.vectors(state[op.operands[1]]), nothing)]
        for number, pair in enumerate(itertools.pairwise(terms if distance else terms[:-1])):
            term = build.shuffle(range(width - distance, 2 * width - distance), *pair) if distance else pair[1]
            totals[number] = build.op("add", totals[number], term) if number in totals else term
    start, count = memory.first(lowest.buffer, state[lowest.operands[0]][0]), len(state.masks)
    pieces = [(number, 0, width) for number in range(count)]
    # What reaches beyond the last register goes in pieces that the processor has loads for.
    for size in (1 << bit for bit in reversed(range(span.bit_length())) if span >> bit & 1):
        pieces.append((count, span & -2 * size, size))
    updates = []
    for number, lane, size in pieces:
        at, lanes = start.plus((number * width + lane) * lowest.buffer.type.size), size * (size > 1)
        term = build.shuffle(range(lane, lane + size), totals[number]) if lanes else build.extract(totals[number], lane)
        updates.append((at, build.op("add", build.read(at, lanes), term), lanes))
    for update in updates:
        build.write(*update)
