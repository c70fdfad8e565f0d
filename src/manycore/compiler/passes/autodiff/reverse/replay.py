"""Emits the kernel's own computation again, writing down or looking up what can't be repeated."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.ir import I32, I64, Block, Buffer, Const, Exit, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.passes.autodiff.reverse.nesting import Until, carried_by, results_of, yielded_by
from manycore.compiler.passes.autodiff.reverse.survey import LAUNCH, Journal, Survey
from manycore.compiler.passes.autodiff.reverse.tables import Column, Extent, Tally, recall, save
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.rewriter import values_like

ZERO = Const(I64, 0)


class Replay:
    """What the scopes of one new program share.

    It saves all that may be wanted, and `pruning` drops the rest. If `is_rough`, the tallies ignore early exits.
    """

    def __init__(self, survey: Survey, columns: dict[Hashable, Column], is_rough: bool = False) -> None:
        self.survey, self.columns, self.is_rough = survey, columns, is_rough
        self.barriers: list[tuple[Op, Buffer | None]] = []  # each with the one buffer that it orders, if there is one
        # A buffer has a twin for each place where it is made or put back, so that `pruning` can tell those apart.
        self.twins: dict[Buffer, Buffer] = {}

    def column(self, key: Hashable, type: ir.Type, extent: Extent, width: int = 1) -> Column:
        if (key, extent) not in self.columns:
            self.columns[key, extent] = Column("", type, "local", type.size, length=width, extent=extent)
        return self.columns[key, extent]

    def checkpoint(self, loop: Loop, parameter: Value) -> Column:
        return self.column(parameter, parameter.type, Extent(loop, None))

    def barrier(self, build: ir.Builder, buffer: Buffer | None = None) -> None:
        build.append(op := Op("barrier", (), position=build.position))
        self.barriers.append((op, buffer))

    @contextmanager
    def each_own(self, build: ControlBuilder, buffer: Buffer) -> Iterator[tuple[Value, Value]]:
        """A loop over the work-item's share of a buffer. It gives the counter and the offset."""
        counter, group = Value(I64), self.survey.program.group
        loop = Loop(count=Const(I64, self.survey.share_of(buffer)), counter=counter)
        loop.body.exit = Exit(loop)
        with build.inside(loop.body):
            if buffer.space == "local":
                yield counter, counter
            else:
                item = build.op("cast", build.local_index(group), type=I64)
                offset = build.add(build.multiply(counter, Const(I64, math.prod(group))), item)
                with build.when(build.op("lt", offset, Const(I64, buffer.length))):
                    yield counter, offset
        build.append(loop)

    def new_twins(self, buffers: Iterable[Buffer]) -> dict[Buffer, Buffer]:
        twins = {buffer: replace(buffer) for buffer in buffers}
        self.twins.update((twin, buffer) for buffer, twin in twins.items())
        return twins

    @staticmethod
    def finish(*regions: Region) -> Block:
        body = Block(Region([node for region in regions for node in region.nodes]))
        body.body.exit = Exit(body)
        return body


class Scope:
    """One emission of a region. It emits the region's nodes in order, but only as far as its values are asked for.

    If `is_reversed`, an adjoint follows it, so its loops keep checkpoints. An outermost scope that is not reversed is
    the kernel itself, with all its effects. Any other has only those on the memory that it owns.
    """

    def __init__(self, replay: Replay, region: Region, parent: Scope | None = None, is_reversed: bool = False) -> None:
        self.replay, self.survey, self.region = replay, replay.survey, region
        self.parent, self.is_reversed = parent, is_reversed
        self.build = ControlBuilder(Region())
        self.values: dict[Value, Value] = {}
        self.loop: Loop | None = parent.loop if parent else None
        # For each journal, the number of this iteration among all those of `loop` since the journal began.
        self.rows: dict[Journal, Value] = parent.rows if parent else {LAUNCH: ZERO}
        self.twins: dict[Buffer, Buffer] = parent.twins if parent else {}
        # The journals whose values it computes itself, each with the scope where it began, and the one that it writes.
        self.runs: dict[Journal, Scope] = {} if is_reversed else parent.runs if parent else {LAUNCH: self}
        self.writes: Journal | None = None if is_reversed else parent.writes if parent else LAUNCH
        self._emitted = 0
        if parent is None:
            self._own(self.survey.body)

    def _own(self, owner: ir.Construct) -> None:
        self.rows, self.runs = {**self.rows, owner: ZERO}, {**self.runs, owner: self}
        self.writes = owner if self.is_reversed else self.writes

    def value(self, old: Value) -> Value:
        if isinstance(old, Const):
            return old
        (region, count), scope = self.survey.homes[old], self
        while scope.region is not region:
            assert scope.parent
            scope = scope.parent
        scope.advance(count)
        return scope.values[old]

    def mapped(self, old: Sequence[Value]) -> tuple[Value, ...]:
        return tuple([self.value(value) for value in old])

    def advance(self, count: int) -> None:
        """Makes sure that so many of the region's nodes have been emitted."""
        while self._emitted < count:
            node = self.region.nodes[self._emitted]
            self._emitted += 1
            self.values.update(zip(results_of(node), self._node(node), strict=True))

    def run(self) -> tuple[Value, ...]:
        """Emits all the rest, and gives the values of the region's exit."""
        self.advance(len(self.region.nodes))
        return self.mapped(yielded_by(self.region))

    def inner(self, region: Region, twins: dict[Buffer, Buffer], is_reversed: bool = False) -> Scope:
        scope = Scope(self.replay, region, self, is_reversed)
        scope.twins = twins
        return scope

    def enter(self, loop: Loop, counter: Value, first_rows: dict[Journal, Value]) -> tuple[Value, ...]:
        """Makes this scope an iteration of the loop. Gives the values for its parameters, which are yet undefined."""
        assert loop.counter
        self.loop, self.rows = loop, {journal: self.build.add(row, counter) for journal, row in first_rows.items()}
        self.values = {loop.counter: counter, **{old: Value(old.type) for old in loop.parameters}}
        if loop in self.survey.owned:
            self._own(loop)
            self.twins = self.twins | self.replay.new_twins(self.survey.owned[loop])
        return self.mapped(loop.parameters)

    def first_rows(self, loop: Loop) -> dict[Journal, Value]:
        """The rows of the loop's first iteration. Where they are irregular, whoever writes a journal counts them."""
        rows, is_regular = dict(self.rows), self.survey.is_regular(loop)
        for journal in filter(self._is_within, rows):
            if is_regular:
                rows[journal] = self.build.multiply(rows[journal], self._iterations(loop))
            else:
                rows[journal] = self._recall(loop, I64, journal)
        return rows

    def _is_within(self, journal: Journal) -> bool:
        """Whether a loop lies between here and where the journal began."""
        return self.loop is not None and self.loop is not journal

    def _extent(self, journal: Journal) -> Extent:
        return Extent(self.loop if self._is_within(journal) else None, journal)

    def restore(self, node: ir.Construct, build: ControlBuilder, is_adjoint: bool = True) -> dict[Buffer, Buffer]:
        """Puts back the snapshots that a construct reads, and gives the twins that hold within it."""
        buffers, owners = self.survey.snapshots.get(node, ()), self.survey.owners
        twins = self.replay.new_twins(buffer for buffer in buffers if is_adjoint or owners[buffer] not in self.runs)
        with self._between_barriers(build, [*twins.values()]):
            for buffer, twin in twins.items():
                with self.replay.each_own(build, buffer) as (number, offset):
                    value = recall(build, self._snapshot(node, buffer), self.rows[owners[buffer]], number)
                    build.effect("store", offset, value, attribute=twin)
        return self.twins | twins

    def _take_snapshots(self, node: ir.Construct) -> None:
        build, owners = self.build, self.survey.owners
        buffers = [buffer for buffer in self.survey.snapshots.get(node, ()) if owners[buffer] is self.writes]
        with self._between_barriers(build, buffers):
            for buffer in buffers:
                with self.replay.each_own(build, buffer) as (number, offset):
                    value = build.op("load", offset, attribute=self.twins.get(buffer, buffer))
                    save(build, self._snapshot(node, buffer), self.rows[owners[buffer]], value, number)

    @contextmanager
    def _between_barriers(self, build: ir.Builder, buffers: Sequence[Buffer]) -> Iterator[None]:
        shared = [buffer for buffer in buffers if buffer.space == "shared"]
        for buffer in shared:
            self.replay.barrier(build, buffer)
        yield
        for buffer in shared:
            self.replay.barrier(build, buffer)

    def _snapshot(self, node: ir.Construct, buffer: Buffer) -> Column:
        extent = self._extent(self.survey.owners[buffer])
        return self.replay.column((node, buffer), buffer.type, extent, self.survey.share_of(buffer))

    def _recall(self, key: Hashable, type: ir.Type, journal: Journal) -> Value:
        return recall(self.build, self.replay.column(key, type, self._extent(journal)), self.rows[journal])

    def _save(self, key: Hashable, value: Value, journal: Journal) -> None:
        if journal == self.writes:
            save(self.build, self.replay.column(key, value.type, self._extent(journal)), self.rows[journal], value)

    def _node(self, node: ir.Node) -> tuple[Value, ...]:
        journal, olds = self.survey.journals.get(node), results_of(node)
        self.build.position = getattr(node, "position", None) or self.build.position
        if journal and journal not in self.runs:
            if isinstance(node, Op) and node.code in opcodes.WRITES and self._has_effect(node):
                self._op(node)
            return tuple([self._recall(old, old.type, journal) for old in olds])
        results = self._op(node) if isinstance(node, Op) else self._construct(node)
        for old, result in zip(olds, results, strict=True):
            if journal:
                self._save(old, result, journal)
        return results

    def _has_effect(self, op: Op) -> bool:
        if op.code in opcodes.WRITES:
            return self.survey.owners.get(op.buffer, LAUNCH) in self.runs
        return (self.survey.body if op.code == "barrier" else LAUNCH) in self.runs

    def _op(self, op: Op) -> tuple[Value, ...]:
        if op.result is None and not self._has_effect(op):
            return ()
        if op.code == "barrier":
            self.replay.barrier(self.build)
            return ()
        operands, attribute = op.operands, op.attribute
        if op.code == "index" and LAUNCH not in self.runs:
            operands, attribute = operands[:2], None  # the forward launch has checked it
        elif op.code in opcodes.MEMORY:
            attribute = self.twins.get(op.buffer, op.buffer)
        result = op.result and Value(op.result.type)
        self.build.append(Op(op.code, self.mapped(operands), result, attribute, op.relaxed, op.position))
        return (result,) if result else ()

    def _construct(self, old: ir.Construct) -> tuple[Value, ...]:
        twins = self.restore(old, self.build, is_adjoint=False)
        self._take_snapshots(old)
        if isinstance(old, Loop):
            return self._loop(old, self.inner(old.body, twins))
        assert isinstance(old, If)
        arms = [self.inner(region, twins) for region in old.regions]
        new = If(self.value(old.condition), arms[0].build.region, arms[1].build.region, values_like(old.results))
        new.position, new.rarely = old.position, old.rarely
        for arm in arms:
            arm.build.region.exit = Exit(new, arm.run())
        self.build.append(new)
        return new.results

    def _loop(self, old: Loop, body: Scope) -> tuple[Value, ...]:
        build, counter, first_rows = self.build, Value(I64), self.first_rows(old)
        cursors = dict[Journal, Buffer]()
        for journal in () if self.survey.is_regular(old) else filter(self._is_within, self.runs):
            cursor = cursors[journal] = Buffer("", I32, "local", I32.size, length=1)
            self.runs[journal].build.effect("store", ZERO, Const(I32, 0), attribute=cursor)
            first_rows[journal] = build.op("cast", build.op("load", ZERO, attribute=cursor), type=I64)
            self._save(old, first_rows[journal], journal)
        new = replace(old, initial=self.mapped(old.initial), count=old.count and self.value(old.count))
        new.parameters, new.counter = body.enter(old, counter, first_rows), counter
        new.body, new.results = body.build.region, values_like(old.results)
        body.build.position = old.position
        for parameter in carried_by(old) if self.is_reversed else ():
            save(body.build, self.replay.checkpoint(old, parameter), counter, body.value(parameter))
        new.body.exit = Exit(new, body.run())
        build.append(new)
        is_counted = not isinstance(old, Until) or (self.replay.is_rough and old.count is not None)
        iterations = _held(build, self._iterations(old) if is_counted else new.results[-2])
        build.effect("store", iterations, attribute=Tally("", I32, "local", I32.size, extent=Extent(old, None)))
        for journal in self.runs:
            rows = _held(build, build.add(first_rows[journal], build.op("cast", iterations, type=I64)))
            build.effect("store", rows, attribute=Tally("", I32, "local", I32.size, extent=Extent(old, journal)))
            if journal in cursors:
                build.effect("store", ZERO, rows, attribute=cursors[journal])
        return new.results

    def _iterations(self, loop: Loop) -> Value:
        assert loop.count
        return self.build.op("max", self.value(loop.count), ZERO)


def _held(build: ir.Builder, count: Value) -> Value:
    """As an int32, which every device can store. A launch refuses a count that has reached the limit."""
    return build.op("cast", build.op("min", count, Const(I64, I32.highest)), type=I32)
