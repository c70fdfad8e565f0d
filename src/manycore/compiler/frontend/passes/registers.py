"""Turns small local buffers into plain values, and removes `new`, `set` and `copies`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence

from manycore.compiler import ir
from manycore.compiler.frontend.passes.lifetimes import Lifetimes
from manycore.compiler.frontend.types.symbolic import i64

Contents = dict[ir.Buffer, tuple[ir.Value, ...]]

_MAX_CHOICES = 16  # an index that could mean more elements than this keeps its array in memory
_MAX_DECLARED = 64  # the elements of an mc.local that is promoted
_COMBINE = {"add": operator.add, "mul": operator.mul}


def promote_arrays(program: ir.Program) -> None:
    if all(buffer.space != "local" for buffer in program.buffers):
        return
    lifetimes = Lifetimes(program.body)
    promoted, unread = set(), set()
    for buffer, accesses in lifetimes.accesses.items():
        indexed = [op for op in accesses if op.code in ("load", "store") and not isinstance(op.operands[0], ir.Const)]
        if buffer.is_scratch:
            continue
        if not buffer.is_temporary:
            if buffer.length <= _MAX_DECLARED and not indexed:
                promoted.add(buffer)
        elif all(op.code != "load" for op in accesses):
            unread.add(buffer)
        elif all(len(_choices(op)) <= _MAX_CHOICES for op in indexed):
            promoted.add(buffer)
    _ArrayPromoter(lifetimes, promoted, unread).construct(program.body, {})


def _choices(access: ir.Op) -> Sequence[int]:
    """The elements that a load or store may mean."""
    everything = range(access.buffer.length)
    possible = _possible(access.operands[0], 2 * _MAX_CHOICES)
    return everything if possible is None else sorted(possible.intersection(everything)) or [0]


def _possible(value: ir.Value, depth: int) -> set[int] | None:
    op = value.op
    if isinstance(value, ir.Const):
        return {value.number}
    if op and op.code == "index" and isinstance(length := op.operands[1], ir.Const):
        return set(range(length.number))
    if op is None or op.code not in _COMBINE or depth < 1:
        return None
    left = _possible(op.operands[0], depth // 2)
    right = left and _possible(op.operands[1], depth // 2)
    if not left or not right or len(left) * len(right) > _MAX_CHOICES**2:
        return None
    return set(itertools.starmap(_COMBINE[op.code], itertools.product(left, right)))


class _ArrayPromoter:
    def __init__(self, lifetimes: Lifetimes, promoted: set[ir.Buffer], unread: set[ir.Buffer]) -> None:
        self.build = ir.Builder(ir.Region())
        self.lifetimes = lifetimes
        self.promoted = promoted
        self.unread = unread
        self.loaded: dict[ir.Value, ir.Value] = {}  # what stands for the result of each load that is gone
        self.arrivals: dict[ir.Construct, list[tuple[ir.Exit, Contents]]] = {}

    def mapped(self, values: Sequence[ir.Value]) -> tuple[ir.Value, ...]:
        loaded = self.loaded
        return tuple([loaded.get(value, value) if value.op else value for value in values])

    def construct(self, node: ir.Construct, before: Contents) -> Contents:
        """The contents after `node`."""
        if isinstance(node, ir.Loop):
            return self.loop(node, before)
        if isinstance(node, ir.If):
            (node.condition,) = self.mapped([node.condition])
        for region in node.regions:
            self.region(region, dict(before))
        arrivals = self.arrivals.pop(node, [])
        after: Contents = {}
        for buffer in dict.fromkeys(buffer for _, contents in arrivals for buffer in contents):
            if not self.lifetimes.outlives(buffer, node):
                continue
            old = before.get(buffer)
            brought = [contents.get(buffer) or _zeros(buffer) for _, contents in arrivals]
            if old and all(values is old for values in brought):
                after[buffer] = old
                continue
            joined = []
            for number, column in enumerate(zip(*brought, strict=True)):
                is_visible = isinstance(column[0], ir.Const) or (old and column[0] is old[number])
                if is_visible and all(value == column[0] for value in column):
                    joined.append(column[0])
                    continue
                joined.append(ir.Value(buffer.type))
                node.results += (joined[-1],)
                for (exit, _), value in zip(arrivals, column, strict=True):
                    exit.values += (value,)
            after[buffer] = tuple(joined)
        return after

    def loop(self, loop: ir.Loop, before: Contents) -> Contents:
        carried: dict[tuple[ir.Buffer, int], None] = {}
        for op in ir.operations(loop) if before else ():
            if op.code in ("store", "set") and op.attribute in before:
                numbers = _choices(op) if op.code == "store" else range(op.buffer.length)
                carried.update(((op.buffer, number), None) for number in numbers)

        def with_fresh_values() -> tuple[Contents, tuple[ir.Value, ...]]:
            fresh = {place: ir.Value(place[0].type) for place in carried}
            changed = {
                buffer: tuple(fresh.get((buffer, number), value) for number, value in enumerate(before[buffer]))
                for buffer in dict.fromkeys(buffer for buffer, _ in carried)
            }
            return before | changed, tuple(fresh.values())

        loop.initial = self.mapped(loop.initial) + tuple(before[buffer][number] for buffer, number in carried)
        head, parameters = with_fresh_values()
        loop.parameters += parameters
        self.region(loop.body, head)
        for exit, contents in self.arrivals.pop(loop, []):
            exit.values += tuple(contents[buffer][number] for buffer, number in carried)
        if loop.count is None:
            return {}
        (loop.count,) = self.mapped([loop.count])
        after, results = with_fresh_values()
        loop.results += results
        return after

    def region(self, region: ir.Region, contents: Contents) -> None:
        build = self.build
        old, region.nodes = region.nodes, []
        for node in old:
            if not isinstance(node, ir.Op):
                contents = self.construct(node, contents)
                region.nodes.append(node)
                continue
            buffer = node.attribute if isinstance(node.attribute, ir.Buffer) else None
            if node.code == "copies" or buffer in self.unread:
                continue
            if buffer in self.promoted or node.code in ("new", "set"):
                build.region, build.position = region, node.position
                self.access(node, self.mapped(node.operands), contents)
            else:
                node.operands = self.mapped(node.operands)
                region.nodes.append(node)
        if region.exit:
            region.exit.values = self.mapped(region.exit.values)
            self.arrivals.setdefault(region.exit.target, []).append((region.exit, contents))

    def access(self, op: ir.Op, operands: tuple[ir.Value, ...], contents: Contents) -> None:
        build, buffer = self.build, op.buffer
        if buffer not in self.promoted:
            for number, value in enumerate(operands):
                build.effect("store", i64(number), value, attribute=buffer)
            return
        if op.code not in ("load", "store"):
            contents[buffer] = operands or _zeros(buffer)
            return
        values, choices = list(contents.get(buffer) or _zeros(buffer)), _choices(op)

        def chosen(number: int, value: ir.Value, otherwise: ir.Value) -> ir.Value:
            return build.op("select", build.op("eq", operands[0], i64(number)), value, otherwise)

        if op.result:
            found = values[choices[-1]]
            for number in choices[:-1]:
                found = chosen(number, values[number], found)
            self.loaded[op.result] = found
            return
        for number in choices:
            values[number] = chosen(number, operands[1], values[number]) if len(choices) > 1 else operands[1]
        contents[buffer] = tuple(values)


def _zeros(buffer: ir.Buffer) -> tuple[ir.Value, ...]:
    return (ir.Const(buffer.type, 0),) * buffer.length
