"""Inner-loop vectorisation: rewrites one work-item's loop as a team, whose lanes share out its iterations."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce

from manycore.compiler import ir
from manycore.compiler.analysis.dependences import Pair, way_out
from manycore.compiler.analysis.reductions import reduction_of, turns_of
from manycore.compiler.analysis.uses import defined_in, regions_in, used_values
from manycore.compiler.ir import I64, U64, Block, Const, Exit, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.copying import Copier, either_form, in_first_iteration
from manycore.compiler.passes.folding import FALSE, Folder
from manycore.compiler.passes.loops.searches import as_team_until_exit
from manycore.compiler.passes.rewriter import values_like
from manycore.compiler.passes.scalar.dead_code import remove_dead_code

_MAX_UNROLLED_STEPS = 2
_MAX_COUNT = 2**47  # with no more iterations, an offset can't wrap


def team_of(
    program: ir.Program, outer: Loop, loops: Collection[Loop], width: int, columns: int, masks_all: bool
) -> Block:
    """A block with `outer`'s results. `loops` are it or inside it. With `masks_all`, they get no epilogue."""
    vectoriser = _Vectoriser(loops, width * columns, masks_all)
    body = Block(results=values_like(outer.results), lanes=width * columns, width=width)
    with vectoriser.build.inside(body.body):
        vectoriser.loop(outer)
        vectoriser.leave(body, vectoriser.mapped(outer.results))
    _put_off_sums(body.body, vectoriser.made)
    remove_dead_code(replace(program, body=body))
    used = used_values(body)
    for region in regions_in(body):
        region.nodes = [n for n in region.nodes if not (isinstance(n, Op) and _is_total(n) and n.result not in used)]
    return body


def as_team_if_safe(
    program: ir.Program, loop: Loop, width: int, columns: int, pairs: Sequence[Pair], least: int
) -> list[ir.Node]:
    """What stands for a loop of scalar code: a team, if it has `least` iterations and its accesses don't meet."""
    assert loop.count
    build, inside = Folder(Region()), defined_in(loop)
    tests = [_never_meet(build, loop, pair, width * columns, inside) for pair in pairs]
    holds = reduce(partial(build.op, "and"), tests, build.op("le", Const(loop.count.type, least), loop.count))
    if any(map(way_out, loop.body.nodes)):
        return [*build.region.nodes, *as_team_until_exit(loop, width, columns, holds)]
    team = team_of(program, loop, [loop], width, columns, masks_all=False)
    branch = either_form(holds, Region([team]), team.results, loop)
    branch.rarely = None
    return [*build.region.nodes, branch]


def _never_meet(build: Folder, loop: Loop, pair: Pair, lanes: int, inside: set[Value | None]) -> Value:
    """Whether the later access never has an element that the earlier one takes in one of the next few iterations."""
    assert loop.count
    emit, (a, b) = build.op, pair.steps
    first, second = (in_first_iteration(build, op.operands[0], loop, inside) for op in pair[:2])
    if not first or not second:
        return FALSE
    # An iteration that skips its access may have an offset that has wrapped, so only the low bits are sure.
    type = min(first.type, second.type, key=lambda type: type.bits)
    gap = emit("cast", emit("sub", emit("cast", second, type=type), emit("cast", first, type=type)), type=I64)
    if a == b:
        ahead = emit("sub", gap if a > 0 else emit("neg", gap), Const(I64, 1))
        return emit("le", Const(U64, abs(a) * (lanes - 1)), emit("cast", ahead, type=U64))
    count = emit("cast", loop.count, type=I64)
    last = emit("sub", count, Const(I64, 1))
    low, high = (emit("mul", last, Const(I64, pick(a, 0) + pick(-b, 0))) for pick in (min, max))
    is_short = emit("le", count, Const(I64, min(_MAX_COUNT, type.highest // (abs(a) + abs(b)))))
    return emit("and", is_short, emit("or", emit("lt", gap, low), emit("lt", high, gap)))


def _is_total(op: Op) -> bool:
    return op.code == "group_sum"


class _Vectoriser(Copier):
    def __init__(self, loops: Collection[Loop], size: int, masks_all: bool) -> None:
        super().__init__()
        self.loops, self.size, self.masks_all = loops, size, masks_all
        self.made: set[Loop] = set()

    def loop(self, old: Loop) -> bool:
        if old not in self.loops:
            return super().loop(old)
        assert old.count
        emit, type = self.build.op, old.count.type
        if turns_of(old):
            return self._in_turns(old, self.value(old.count))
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

    def _in_turns(self, old: Loop, count: Value) -> bool:
        """Each lane has one of the parameters."""
        emit, (own, *others) = self.build.op, self.mapped(old.initial)
        for lane, initial in enumerate(others, 1):
            own = emit("select", emit("eq", emit("lane"), Const(I64, lane)), initial, own)
        (own,) = self._steps(old, emit("shr", count, Const(count.type, self.size.bit_length() - 1)), (own,), None)
        for lane, result in enumerate(old.results):
            self.values[result] = emit("group_broadcast", own, Const(I64, lane))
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
        lane = emit("lane")
        self.values[old.counter] = emit("add", first, emit("cast", lane, type=type))
        self.values.update(zip(old.parameters, carried, strict=False))
        if count is None:
            self.nodes(old.body.nodes)
            return self.mapped(old.body.exit.values[len(old.parameters) - len(carried) :])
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
