"""Inner-loop vectorisation: rewrites one work-item's loop so that a group of lanes shares out its iterations.

In the result `local_id` on the last axis is the lane, and the collectives combine the lanes.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import Divergence, analyse_divergence
from manycore.compiler.analysis.reductions import reduction_of
from manycore.compiler.analysis.uses import free_values, loops_in, outer_targets, regions_in, used_values
from manycore.compiler.ir import Block, Const, Exit, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.rewriter import Rewriter, values_like
from manycore.compiler.passes.scalar.dead_code import remove_dead_code

_MAX_UNROLLED_STEPS = 2


@dataclass(frozen=True)
class VectorisedLoop:
    """A block with the results of the loop that it stands for."""

    body: Block
    inputs: dict[Value, Value]  # for each value that the loop takes from outside, the block's own
    divergence: Divergence


def can_vectorise(loop: Loop) -> bool:
    """Whether its iterations may come in any order, leaving aside dependences through memory."""
    if loop.count is None or loop.body.exit is None or not is_self_contained(loop) or len(loops_in(loop)) > 1:
        return False
    return all(reduction_of(loop, number) for number in range(len(loop.parameters)))


def is_self_contained(loop: Loop) -> bool:
    """Whether it runs to its end, and neither reports nor uses anything that belongs to a lane."""
    for op in ir.operations(loop):
        if op.code in opcodes.ATOMICS or op.code in opcodes.GROUP or op.code.endswith("_id"):
            return False
        if isinstance(op.attribute, ir.Site) or (op.code in opcodes.MEMORY and op.buffer.space == "local"):
            return False
    return not outer_targets(loop)


def vectorise_loops(
    program: ir.Program, outer: Loop, loops: Collection[Loop], size: int, masks_all: bool
) -> VectorisedLoop:
    """Vectorises `loops`, which are `outer` or inside it. With `masks_all`, it masks instead of adding an epilogue."""
    vectoriser, body = _Vectoriser(loops, size, masks_all), Block(results=values_like(outer.results))
    inputs = {value: Value(value.type) for value in free_values(outer)}
    vectoriser.values.update(inputs)
    with vectoriser.build.inside(body.body):
        vectoriser.loop(outer)
        vectoriser.leave(body, vectoriser.mapped(outer.results))
    _put_off_sums(body.body, vectoriser.made)
    remove_dead_code(replace(program, body=body))
    used = used_values(body)
    for region in regions_in(body):
        region.nodes = [n for n in region.nodes if not (isinstance(n, Op) and _is_total(n) and n.result not in used)]
    return VectorisedLoop(body, inputs, analyse_divergence(body))


def _is_total(op: Op) -> bool:
    return op.code == "group_sum"


class _Vectoriser(Rewriter):
    def __init__(self, loops: Collection[Loop], size: int, masks_all: bool) -> None:
        super().__init__()
        self.loops, self.size, self.masks_all = loops, size, masks_all
        self.made: set[Loop] = set()

    def loop(self, old: Loop) -> bool:
        if old not in self.loops:
            return super().loop(old)
        assert old.count
        emit, type = self.build.op, old.count.type
        kinds = [found.kind for number in range(len(old.parameters)) if (found := reduction_of(old, number))]
        initial, count = self.mapped(old.initial), emit("max", self.value(old.count), Const(type, 0))
        carried = tuple(Const(x.type, 0) if kind == "sum" else x for kind, x in zip(kinds, initial, strict=True))
        shift = Const(type, self.size.bit_length() - 1)
        steps, rest = emit("shr", count, shift), emit("and", count, Const(type, self.size - 1))
        if self.masks_all:
            steps = emit("add", steps, emit("min", rest, Const(type, 1)))
        carried = self._steps(old, steps, carried, count if self.masks_all else None)
        if not self.masks_all and rest != Const(type, 0):
            carried = self._step(old, steps, carried, count)
        self.build.relaxed = True
        for result, kind, first, last in zip(old.results, kinds, initial, carried, strict=True):
            total = emit(f"group_{kind}", last)
            self.values[result] = emit("add", total, first) if kind == "sum" else total
        return True

    def _steps(self, old: Loop, steps: Value, carried: tuple[Value, ...], count: Value | None) -> tuple[Value, ...]:
        if isinstance(steps, Const) and steps.number <= _MAX_UNROLLED_STEPS:
            for step in range(steps.number):
                carried = self._step(old, Const(steps.type, step), carried, count)
            return carried
        counter, known = Value(steps.type), len(self.build.known)
        new = Loop(carried, values_like(carried), steps, counter, results=values_like(carried), position=old.position)
        for op in ir.operations(old):
            if op.code in opcodes.WRITES:
                self.build.clobber(op)
        with self.build.inside(new.body):
            self.leave(new, self._step(old, counter, new.parameters, count))
        self.build.forget(known)
        self.build.append(new)
        self.made.add(new)
        return new.results

    def _step(self, old: Loop, step: Value, carried: tuple[Value, ...], count: Value | None) -> tuple[Value, ...]:
        """One iteration in each lane; with a `count`, in those that come before it."""
        assert old.counter and old.body.exit
        emit, type = self.build.op, step.type
        first = emit("mul", step, Const(type, self.size))
        lane = emit("local_id", attribute=2)
        self.values[old.counter] = emit("add", first, emit("cast", lane, type=type))
        self.values.update(zip(old.parameters, carried, strict=True))
        if count is None:
            self.nodes(old.body.nodes)
            return self.mapped(old.body.exit.values)
        left = emit("cast", emit("min", emit("sub", count, first), Const(type, self.size)), type=ir.I32)
        some = If(emit("lt", emit("cast", lane, type=ir.I32), left), results=values_like(carried))
        self.targets[old] = some
        self.region(old.body, some.then)
        some.otherwise.exit = Exit(some, carried)
        self.build.append(some)
        return some.results


def _put_off_sums(region: Region, vectorised: Collection[Loop]) -> None:
    """A loop that adds up sums over the lanes keeps each lane's part instead, and combines them once."""
    nodes: list[ir.Node] = []
    for node in region.nodes:
        nodes.append(node)
        for inner in () if isinstance(node, Op) or node in vectorised else node.regions:
            _put_off_sums(inner, vectorised)
        if isinstance(node, Loop) and node not in vectorised:
            nodes += (op for number in range(len(node.results)) for op in _put_off_sum(node, number))
    region.nodes = nodes


def _put_off_sum(loop: Loop, number: int) -> list[ir.Node]:
    """Gives what must follow the loop."""
    found = reduction_of(loop, number)
    if not found or any(op.code not in ("add", "sub") for op, _ in found.steps) or found.kind != "sum":
        return []
    before = {op: ir.Builder(Region()) for op, _ in found.steps}
    terms = [_part_of(before[op], op.operands[1 - place]) for op, place in found.steps]
    if None in terms:
        return []
    for (op, place), term in zip(found.steps, terms, strict=True):
        assert term
        op.operands = (op.operands[0], term) if place == 0 else (term, op.operands[1])
    for region in regions_in(loop):
        region.nodes = [
            new for node in region.nodes for new in (*(before[node].region.nodes if node in before else ()), node)
        ]
    first, result = loop.initial[number], loop.results[number]
    parts, total = Value(result.type), Value(result.type)
    loop.initial = (*loop.initial[:number], Const(first.type, 0), *loop.initial[number + 1 :])
    loop.results = (*loop.results[:number], parts, *loop.results[number + 1 :])
    return [Op("group_sum", (parts,), total), Op("add", (total, first), result, relaxed=True)]


def _part_of(build: ir.Builder, value: Value) -> Value | None:
    """Each lane's part, if `value` is a multiple of a sum over the lanes."""
    op, build.relaxed = value.op, True
    if op and _is_total(op):
        return op.operands[0]
    if op and op.code == "add" and op.operands[1] == Const(value.type, 0):
        return _part_of(build, op.operands[0])
    factors = made_by(value, "mul") if op and (op.relaxed or value.type.is_integer) else ()
    for summed, factor in (factors, factors[::-1]) if factors else ():
        if part := _part_of(build, summed):
            return build.op("mul", part, factor)
    return None
