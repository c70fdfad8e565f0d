"""Gives each work-item that walks along a row a whole sub-group of a GPU, so that neighbouring threads read neighbours.

The sub-group is the group, and the grid's last axis is so many times longer. All its threads run the work-item's
scalar code, and the first does the stores. They share out the iterations of loops. What a loop carries in a fixed
order is still computed in that order, from terms that the threads put in shared memory, so no result changes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from manycore.compiler import ir
from manycore.compiler.analysis.affine import along_loop
from manycore.compiler.analysis.divergence import Scope, along_iterations, analyse_divergence
from manycore.compiler.analysis.reductions import reduction_of, turns_of
from manycore.compiler.analysis.uses import backward_slice, defined_in, is_movable, loops_in, outer_targets, used_values
from manycore.compiler.ir import BOOL, I32, Buffer, Const, Exit, If, Loop, Op, Value, opcodes
from manycore.compiler.passes.rewriter import Rewriter, values_like

_MAX_WORDS = 4  # as in native/cudalike/module.c
_LEAST_ITERATIONS = 16
_MAX_SHARED_BYTES = 16 * 1024


@dataclass(frozen=True)
class Sharing:
    loops: list[Loop]
    arrays: set[Buffer]  # the local ones that those write, which move to shared memory
    words: list[int]  # of the argument block. The rows are long if all of these are large


def find_sharing(program: ir.Program) -> Sharing | None:
    """What to share, if the work-items would else each read their own row. It takes the arrays to be disjoint."""
    ops = list(ir.operations(program.body))
    # A report names its work-item by the thread's position, and an atomic would run once for each thread.
    unfit = {*opcodes.REPORTS, *opcodes.ATOMICS, "local_id", "group_id"}
    if program.cooperative or any(op.code in unfit for op in ops) or not loops_in(program.body):
        return None
    loops: list[Loop] = []
    inside: set[ir.Node] = set()
    for loop in loops_in(program.body):
        if loop not in inside and _can_share(loop):
            loops.append(loop)
            inside.update(ir.walk(loop))
    items, written = analyse_divergence(program.body), program.written
    innermost = (loop for loop in loops_in(program.body) if len(loops_in(loop)) == 1 and not _is_short(loop))
    accesses = {op for loop in [*innermost, *loops] for op in _global_accesses(loop)}
    own = {op for op in accesses if op.code == "store" or items.varies(op.operands[0])}
    if not own or not all(op in inside and items[op.operands[0]].stride in (None, 0) for op in own):
        return None
    # The threads must take one path to each barrier, even if another work-item changes what they read.
    racing = analyse_divergence(program.body, Scope({}, lambda buffer: buffer.space == "global" and buffer in written))
    arrays = {op.buffer for op in ops if op in inside and op.code == "store" and op.buffer.space == "local"}
    if not inside.issuperset(racing.masked) or any(op.code == "clear" and op.buffer in arrays for op in ops):
        return None
    counts = (op for loop in loops if loop.count for op in backward_slice(loop.count, ops))
    words = {op.word for op in counts if op.code == "argument" and op.result and op.result.type.is_integer}
    words.update(op.buffer.axes[-1].length_word for op in own)
    fits = sum(array.length * array.type.size for array in arrays) <= _MAX_SHARED_BYTES
    return Sharing(loops, arrays, sorted(words)[:_MAX_WORDS]) if fits else None


def _global_accesses(loop: Loop) -> list[Op]:
    return [op for op in ir.operations(loop) if op.code in ("load", "store") and op.buffer.space == "global"]


def _is_short(loop: Loop) -> bool:
    return isinstance(loop.count, Const) and loop.count.number < _LEAST_ITERATIONS


def _can_share(loop: Loop) -> bool:
    """Whether its iterations take neighbouring elements, and depend on each other only by plain arithmetic."""
    if not loop.count or not loop.body.exit or _is_short(loop) or outer_targets(loop):
        return False
    across = along_iterations(loop)
    strides = {across[op.operands[0]].stride for op in _global_accesses(loop)}
    if not strides <= {0, 1, -1} or (strides == {0} and len(loops_in(loop)) > 1):
        return False
    inside, accesses = defined_in(loop), [op for op in ir.operations(loop) if op.code in opcodes.MEMORY]
    for write in (op for op in accesses if op.code in opcodes.WRITES):
        places = {op.operands[:1] for op in accesses if op.buffer is write.buffer}
        if write.code != "store" or len(places) > 1 or along_loop(write.operands[0], loop, inside) not in (1, -1):
            return False
    return bool(strides - {0} or not loop.parameters) and all(map(is_movable, _in_order(loop)))


def _kinds(loop: Loop) -> list[str] | None:
    """Of its parameters, if all are reductions that may come in any order."""
    found = [reduction_of(loop, number) for number in range(len(loop.parameters))]
    return [each.kind for each in found if each] if all(found) else None


def _in_order(loop: Loop) -> list[ir.Node]:
    """The nodes of its body that must wait for the iteration before."""
    carried: set[Value | None] = set(loop.parameters if _kinds(loop) is None else ())
    nodes = []
    for node in loop.body.nodes:
        if not carried.isdisjoint(used_values(node)):
            nodes.append(node)
            carried |= defined_in(node)
    return nodes


def share_rows(program: ir.Program, threads: int) -> ir.Program:
    """The same work for groups of so many threads. Only for a program in which `find_sharing` finds some."""
    sharing = find_sharing(program)
    assert sharing
    sharer = _Sharer(sharing, threads)
    shared = sharer.rewrite(program)
    buffers = (*(sharer.moved.get(buffer, buffer) for buffer in program.buffers), *sharer.stages)
    return replace(shared, buffers=buffers, group=(1, 1, threads))


class _Sharer(Rewriter):
    def __init__(self, sharing: Sharing, threads: int) -> None:
        super().__init__()
        self.loops, self.threads = sharing.loops, threads
        self.moved = {array: replace(array, space="shared") for array in sharing.arrays}
        self.stages: list[Buffer] = []
        self.is_apart = False  # whether each thread has an iteration of its own

    def thread(self, type: ir.Type) -> Value:
        return self.build.op("cast", self.build.op("local_id", attribute=2), type=type)

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        if op.code == "global_id":
            return self.build.op("group_id", attribute=op.attribute)
        if op.code not in opcodes.MEMORY:
            return super().op(op, operands)
        buffer = self.moved.get(op.buffer, op.buffer)
        if op.result:
            return self.build.op(op.code, *operands, attribute=buffer)
        if self.is_apart or buffer.space == "local":
            self.build.effect(op.code, *operands, attribute=buffer)
            return None
        with self.between_barriers(), self.when(self.build.op("eq", self.thread(I32), Const(I32, 0))):
            self.build.effect(op.code, *operands, attribute=buffer)
        return None

    def loop(self, old: Loop) -> bool:
        if old not in self.loops:
            self.build.clobber(Op("barrier", ()))  # it may write the arrays that have moved
            return super().loop(old)
        assert old.count
        count, kinds = self.build.op("max", self.value(old.count), Const(old.count.type, 0)), _kinds(old)
        with self.between_barriers(any(op.code == "store" for op in ir.operations(old))):
            results = self.in_order(old, count) if kinds is None else self.in_any_order(old, count, kinds)
        self.values.update(zip(old.results, results, strict=True))
        return True

    def in_any_order(self, old: Loop, count: Value, kinds: list[str]) -> Sequence[Value]:
        emit, initial, thread = self.build.op, self.mapped(old.initial), self.thread(count.type)

        def step(number: Value, carried: Sequence[Value]) -> Sequence[Value]:
            assert old.body.exit
            self.values.update(zip(old.parameters, carried, strict=True))
            self.run_apart(old, old.body.nodes, emit("add", self.times(number, self.threads), thread))
            return self.mapped(old.body.exit.values)

        starts = [Const(x.type, 0) if kind == "sum" else x for kind, x in zip(kinds, initial, strict=True)]
        parts = self.repeat(self.rounds(count, thread), starts, step)
        self.build.relaxed = True
        totals = [emit(f"group_{kind}", part) for kind, part in zip(kinds, parts, strict=True)]
        return [emit("add", x, y) if kind == "sum" else x for kind, x, y in zip(kinds, totals, initial, strict=True)]

    def in_order(self, old: Loop, count: Value) -> Sequence[Value]:
        """Where the parameters take turns, each thread carries one of them."""
        emit, type, waiting, exit = self.build.op, count.type, _in_order(old), old.body.exit
        assert exit and old.counter
        early = [node for node in old.body.nodes if node not in waiting]
        turns, thread = turns_of(old), self.thread(type)
        made = {value for node in early for value in defined_in(node)}
        needed = [*(value for node in waiting for value in used_values(node)), *exit.values]
        stages = {term: self.stage(term.type) for term in dict.fromkeys(needed) if term in made}
        turn = emit("and", thread, Const(type, max(turns - 1, 0)))

        def round(number: Value, before: Sequence[Value]) -> Sequence[Value]:
            first = self.times(number, self.threads)
            left = emit("min", emit("sub", count, first), Const(type, self.threads))

            def step(number: Value, carried: Sequence[Value]) -> Sequence[Value]:
                assert exit and old.counter
                slot = emit("add", self.times(number, turns or 1), turn)
                self.values.update(zip(old.parameters, carried, strict=False))
                self.values.update({term: self.take(stage, slot, term.type) for term, stage in stages.items()})
                self.values[old.counter] = emit("add", first, slot)
                self.nodes(waiting)
                return self.mapped(exit.values[-len(carried) :])

            with self.between_barriers(), self.when(emit("lt", thread, left)):
                self.run_apart(old, early, emit("add", first, thread))
                for term, stage in stages.items():
                    self.put(stage, self.value(term))
            return self.repeat(emit("shr", left, Const(type, (turns or 1).bit_length() - 1)), before, step)

        own, *others = initial = self.mapped(old.initial)
        if not turns:
            return self.repeat(self.rounds(count, Const(type, 0)), initial, round)
        for number, value in enumerate(others, 1):
            own = emit("select", emit("eq", turn, Const(type, number)), value, own)
        (own,), stage = self.repeat(self.rounds(count, Const(type, 0)), [own], round), self.stage(own.type)
        with self.between_barriers():
            self.put(stage, own)
        return [self.take(stage, Const(I32, number), own.type) for number in range(turns)]

    def run_apart(self, old: Loop, nodes: Sequence[ir.Node], iteration: Value) -> None:
        assert old.counter
        self.values[old.counter], self.is_apart = iteration, True
        self.nodes(nodes)
        self.is_apart = False

    def times(self, value: Value, factor: int) -> Value:
        return self.build.op("mul", value, Const(value.type, factor))

    def rounds(self, count: Value, thread: Value) -> Value:
        """How many of the iterations fall to a thread."""
        emit, type = self.build.op, count.type
        has_last = emit("lt", thread, emit("and", count, Const(type, self.threads - 1)))
        whole = emit("shr", count, Const(type, self.threads.bit_length() - 1))
        return emit("add", whole, emit("cast", has_last, type=type))

    def stage(self, type: ir.Type) -> Buffer:
        stored = I32 if type is BOOL else type
        self.stages.append(Buffer("", stored, "shared", stored.size, length=self.threads))
        return self.stages[-1]

    def put(self, stage: Buffer, value: Value) -> None:
        self.build.effect("store", self.thread(I32), self.build.op("cast", value, type=stage.type), attribute=stage)

    def take(self, stage: Buffer, slot: Value, type: ir.Type) -> Value:
        value = self.build.op("load", slot, attribute=stage)
        return self.build.op("ne", value, Const(I32, 0)) if type is BOOL else value

    def repeat(
        self, count: Value, initial: Sequence[Value], step: Callable[[Value, Sequence[Value]], Sequence[Value]]
    ) -> Sequence[Value]:
        counter, known = Value(count.type), len(self.build.known)
        loop = Loop(tuple(initial), values_like(initial), count, counter, results=values_like(initial))
        with self.build.inside(loop.body):
            loop.body.exit = Exit(loop, tuple(step(counter, loop.parameters)))
        self.build.forget(known)
        self.build.append(loop)
        return loop.results

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        branch, known = If(condition), len(self.build.known)
        branch.then.exit, branch.otherwise.exit = Exit(branch), Exit(branch)
        with self.build.inside(branch.then):
            yield
        self.build.forget(known)
        self.build.append(branch)

    @contextmanager
    def between_barriers(self, is_needed: bool = True) -> Iterator[None]:
        """For stores, which must wait for the others' loads, and which the next loads must wait for."""
        if is_needed:
            self.build.effect("barrier")
        yield
        if is_needed:
            self.build.effect("barrier")
