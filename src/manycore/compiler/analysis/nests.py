"""Finds the nests of loops, and the orders of those loops in which each element keeps the order of its accesses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations, product

from manycore.compiler import ir
from manycore.compiler.analysis.bounds import Algebra, Bound
from manycore.compiler.analysis.dependences import commutes
from manycore.compiler.analysis.reductions import reduction_of
from manycore.compiler.analysis.strides import ZERO, Strides
from manycore.compiler.analysis.uses import defined_in, is_movable, loops_in, outer_targets, used_values
from manycore.compiler.ir import Loop, Op, Value, opcodes
from manycore.compiler.signature import DISJOINT_WORD

_MAX_LOOPS = 4
_MAX_PAIRS = 256

Order = tuple[int, ...]  # a nest's loops by their depth in the source, from the outermost


@dataclass(eq=False)
class Nest:
    """Loops of which each holds only some operations and then the next, and whose counts don't change within them."""

    loops: list[Loop]
    fixed: list[Op] = field(default_factory=list)  # those of these operations that may run ahead of the nest
    moving: list[Op] = field(default_factory=list)  # and the others
    orders: list[Order] = field(default_factory=list)  # the legal ones, but for the source's
    needs: list[Bound] = field(default_factory=list)  # they are legal provided that none of these is negative


def find_nests(program: ir.Program) -> Iterator[tuple[Nest, Strides]]:
    """Those that have another order. Their loops neither fault nor end early, so each iteration is sure to run."""
    taken: set[Loop] = set()
    for loop in loops_in(program.body):
        if loop not in taken and len((nest := _nest_from(loop)).loops) > 1 and _runs_through(nest):
            _find_orders(nest, strides := Strides(program))
            if nest.orders:
                taken.update(loops_in(loop))
                yield nest, strides


def _nest_from(head: Loop) -> Nest:
    nest, outer = Nest([head]), head
    changing: set[Value | None] = {head.counter, *head.parameters}
    while len(nest.loops) < _MAX_LOOPS and outer.count and outer.body.nodes and outer.body.exit:
        *before, inner = outer.body.nodes
        ops, fixed = [node for node in before if isinstance(node, Op)], []
        if not isinstance(inner, Loop) or len(ops) < len(before) or not inner.count:
            break
        if inner.initial != outer.parameters or outer.body.exit.values != inner.results:
            break
        for op in ops:
            if is_movable(op) and changing.isdisjoint(op.operands):
                fixed.append(op)
            else:
                changing.add(op.result)
        if inner.count in changing or any(op.code in opcodes.WRITES for op in ops):
            break
        changing.update([inner.counter, *inner.parameters])
        nest.loops.append(outer := inner)
        nest.fixed += fixed
        nest.moving += [op for op in ops if op.result in changing]
    return nest


def _runs_through(nest: Nest) -> bool:
    """Whether all that it does is to compute, to access memory, and to carry sums and extremes."""
    (head, *_, last), ops = nest.loops, list(ir.operations(nest.loops[0]))
    if any(outer_targets(loop) or not loop.body.exit for loop in nest.loops):
        return False
    if not all(op.code in opcodes.PURE or (op.code in opcodes.MEMORY and op.code != "clear") for op in ops):
        return False
    written = {op.buffer for op in ops if op.code in opcodes.WRITES}
    if any(op.code == "load" and op.buffer in written for op in nest.moving):
        return False
    used = {value for node in (*nest.moving, *last.body.nodes) for value in used_values(node)}
    used.update(last.body.exit.values if last.body.exit else ())
    if any(parameter in used for loop in nest.loops[:-1] for parameter in loop.parameters):
        return False
    return all(reduction_of(last, number) for number in range(len(head.parameters)))


def _find_orders(nest: Nest, strides: Strides) -> None:
    head, counters = nest.loops[0], [loop.counter for loop in nest.loops]
    accesses, used = [op for op in ir.operations(head) if op.code in opcodes.MEMORY], used_values(head)
    writes = [op for op in accesses if op.code in opcodes.WRITES]
    pairs = [(a, b) for a in writes for b in accesses if a.buffer is b.buffer and not _in_any_order(a, b, used)]
    if len(pairs) > _MAX_PAIRS or any(op.buffer.unit != op.buffer.type.size for op in writes):
        return
    unknown = _changing(head, {op.buffer for op in writes}) - {None, *counters}
    # By the steps of two accesses and what is left of their gap: the iterations of each loop that lie between them.
    apart: dict[tuple[tuple[Bound, ...], Bound], set[tuple[int, ...]]] = {}
    for pair in pairs:
        first, second = (strides.of(op.operands[0]) for op in pair)
        if first | {None: ZERO} != second | {None: ZERO} or not unknown.isdisjoint(first):
            return
        steps = tuple(first.get(counter, ZERO) for counter in counters)
        distances, rest = _in_steps(first.get(None, ZERO) - second.get(None, ZERO), steps)
        apart.setdefault((steps, rest), set()).add(distances)

    orders, needs = list(permutations(range(len(counters))))[1:], list[Bound]()
    for (steps, rest), found in apart.items():
        needs += _meet_nowhere_else(nest, steps, rest, found, strides)
        for distances in found if rest == ZERO else ():
            ways = [(-1, 0, 1) if step == ZERO else (far,) for step, far in zip(steps, distances, strict=True)]
            orders = [order for order in orders if all(_keeps_direction(way, order) for way in product(*ways))]
    spaces = [buffer.space for buffer in {op.buffer for op in accesses}]
    if spaces.count("global") > 1 and any(op.buffer.space == "global" for op in writes):
        needs.append(strides.ranges.word(DISJOINT_WORD) - 1)
    if all(need.highest >= 0 for need in needs):
        nest.orders, nest.needs = orders, [need for need in dict.fromkeys(needs) if need.lowest < 0]


def _meet_nowhere_else(
    nest: Nest, steps: Sequence[Bound], rest: Bound, found: set[tuple[int, ...]], strides: Strides
) -> list[Bound]:
    """What makes the accesses meet only at the `found` distances, or never if their gap has a rest."""
    algebra, needs = strides.ranges.algebra, list[Bound]()
    axes = [(rest, Bound(1))] * (rest != ZERO)  # it is like one more loop, in which each access has its own iteration
    for loop, step, *distances in zip(nest.loops, steps, *found, strict=True):
        if loop.count and step != ZERO:
            count = strides.range_of(loop.count)
            axes.append((step, algebra.maximum(count.high + (max(map(abs, distances)) - 1), ZERO)))
            needs += sorted(count.needs, key=lambda need: [need.constant, *(atom.serial for atom, _ in need.terms)])
    return needs + _tell_apart(axes, strides.bits, algebra)


def _changing(loop: Loop, written: set[ir.Buffer]) -> set[Value | None]:
    changing = defined_in(loop)
    for op in ir.operations(loop):
        is_steady = op.code in opcodes.PURE or (op.code == "load" and op.buffer not in written)
        if is_steady and changing.isdisjoint(op.operands):
            changing.discard(op.result)
    return changing


def _in_any_order(a: Op, b: Op, used: dict[Value, None]) -> bool:
    return a.code == b.code != "store" and all(op.result not in used and commutes(op) for op in (a, b))


def _in_steps(gap: Bound, steps: Sequence[Bound]) -> tuple[tuple[int, ...], Bound]:
    """So many of each step, and the rest. Any such split is right, and one without a rest says most."""
    distances = [0] * len(steps)
    for number, step in sorted(enumerate(steps), key=lambda pair: (not pair[1].terms, -abs(pair[1].constant))):
        atom, size = step.terms[0] if step.terms else (None, step.constant)
        if size:
            part = dict(gap.terms).get(atom, 0) if atom else gap.constant
            distances[number] = abs(part) // abs(size) * (1 if (part < 0) == (size < 0) else -1)
            gap -= step * distances[number]
    return tuple(distances), gap


def _tell_apart(axes: Sequence[tuple[Bound, Bound]], bits: int, algebra: Algebra) -> list[Bound]:
    """What makes moves along these axes, each with its step and its most steps, end in different places.

    As with the digits of a number, each step is longer than all that the shorter ones reach together.
    """
    steps = [algebra.maximum(step, -step) for step, _ in axes]
    reaches = [algebra.product(step, most) for step, (_, most) in zip(steps, axes, strict=True)]
    needs = [Bound(min(2**bits - 1, ir.I64.highest)) - sum(reaches, ZERO)]  # or offsets might wrap
    for number, (step, (_, most)) in enumerate(zip(steps, axes, strict=True)):
        room = step - 1
        for other in (other for other in range(len(axes)) if other != number):
            is_shorter = algebra.minimum(algebra.maximum(step - steps[other] + 1, ZERO), Bound(1))
            room -= algebra.product(is_shorter, reaches[other])
        needs.append(algebra.maximum(room, -most))
    return needs


def _keeps_direction(distances: Sequence[int], order: Order) -> bool:
    """Whether the same one of two iterations that lie so far apart still comes first."""
    before, after = (next(filter(None, each), 0) for each in (distances, [distances[loop] for loop in order]))
    return (before < 0) == (after < 0)
