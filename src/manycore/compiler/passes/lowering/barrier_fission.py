"""Splits a cooperative kernel at its barriers, for a target on which one thread runs a whole group.

The result runs once for the group. Inside it stand phases: blocks that run once for each item. A value that outlives
its phase is computed again where that is cheap, and otherwise kept in an array with an element for each item.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import analyse_divergence, serial_group_scope
from manycore.compiler.analysis.uses import outer_targets
from manycore.compiler.ir import BOOL, I64, U8, Block, Buffer, Const, Exit, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.passes.rewriter import Rewriter, is_movable
from manycore.compiler.passes.scalar.dead_code import remove_dead_code

_MAX_RECOMPUTED = 24  # operations


def split_at_barriers(program: ir.Program) -> ir.Program:
    splitter = _Splitter(program)
    body = splitter.targets[program.body] = Block()
    splitter.region(program.body, program.body.body, body.body)
    splitter.save_what_is_needed()
    buffers = (*program.buffers, *splitter.buffers)
    return remove_dead_code(replace(program, body=body, buffers=buffers))


def item_number(build: ir.Builder, group: Sequence[int]) -> Value:
    """The work-item's place in its group, in C order."""
    number: Value = Const(I64, 0)
    for axis, size in enumerate(group):
        if size > 1:
            number = build.op("add", build.op("mul", number, Const(I64, size)), build.op("local_id", attribute=axis))
    return number


class _Phase(Rewriter):
    def __init__(self, splitter: _Splitter) -> None:
        super().__init__()
        self.splitter, self.root = splitter, Block()
        self.build.region = self.root.body

    def mapped(self, old: Sequence[Value]) -> tuple[Value, ...]:  # type: ignore[override]
        return tuple(map(self.value, old))

    def value(self, old: Value) -> Value:
        splitter = self.splitter
        if isinstance(old, Const) or old in self.values:
            return super().value(old)
        if old in splitter.once:
            return splitter.once[old]
        if old not in splitter.recomputed:
            kept = self.build.op("load", item_number(self.build, splitter.group), attribute=splitter.array_of(old))
            return self.build.op("ne", kept, Const(U8, 0)) if old.type is BOOL else kept
        op = old.op
        assert op
        if op.code == "index":  # it has been checked already
            return self.build.op("index", *self.mapped(op.operands[:2]))
        operands, relaxed = self.mapped(op.operands), self.build.relaxed
        self.build.relaxed = op.relaxed
        again = self.build.op(op.code, *operands, type=old.type, attribute=op.attribute)
        self.build.relaxed = relaxed
        return again

    def keep(self, array: Buffer, value: Value) -> None:
        stored = self.build.op("cast", value, type=U8) if value.type is BOOL else value
        self.build.effect("store", item_number(self.build, self.splitter.group), stored, attribute=array)


class _Splitter:
    def __init__(self, program: ir.Program) -> None:
        self.group, self.divergence = program.group, analyse_divergence(program.body, serial_group_scope(program))
        self.build = ir.Builder(Region())
        self.phase = _Phase(self)
        self.buffers: list[Buffer] = []
        self.targets: dict[ir.Construct, ir.Construct] = {}
        self.once: dict[Value, Value] = {}  # the values that the group computes once
        self.recomputed: dict[Value, int] = {}  # with the operations that it takes
        self.homes: dict[Value, _Phase] = {}
        self.arrays: dict[Value, Buffer] = {}
        # For each construct around the current node: itself, the region that we are in, and the nodes still to come.
        self.stack: list[tuple[ir.Construct, Region, list[ir.Node]]] = []

    def array_of(self, value: Value) -> Buffer:
        if value not in self.arrays:
            type = U8 if value.type is BOOL else value.type
            self.arrays[value] = Buffer("", type, "shared", type.size, length=math.prod(self.group))
            self.buffers.append(self.arrays[value])
        return self.arrays[value]

    def save_what_is_needed(self) -> None:
        for value, array in self.arrays.items():
            if value in self.homes:
                self.homes[value].keep(array, self.homes[value].values[value])

    def close_phase(self) -> None:
        phase, self.phase = self.phase, _Phase(self)
        body = phase.root.body
        if not body.nodes or not ir.never_ends(body.nodes[-1]):
            body.exit = Exit(phase.root)
        phase.root.is_phase = True
        self.build.append(phase.root)

    def for_the_group(self, value: Value) -> Value:
        """Gives a uniform value outside the phases. The phase that made it must be closed."""
        if isinstance(value, Const) or value in self.once:
            return self.once.get(value, value)
        if value in self.recomputed:
            copy = Value(value.type)
            self.phase.keep(self.array_of(copy), self.phase.value(value))
            self.close_phase()
            value = copy
        kept = self.build.op("load", Const(I64, 0), attribute=self.array_of(value))
        return self.build.op("ne", kept, Const(U8, 0)) if value.type is BOOL else kept

    def is_shared(self, receiver: Value) -> bool:
        return self.divergence[receiver].is_uniform

    def receive(self, receivers: Sequence[Value]) -> tuple[Value, ...]:
        self.once.update({receiver: Value(receiver.type) for receiver in receivers if self.is_shared(receiver)})
        return tuple(self.once[receiver] for receiver in receivers if self.is_shared(receiver))

    def hand_over(self, receivers: Sequence[Value], values: Sequence[Value]) -> tuple[Value, ...]:
        """Closes the phase. Gives those of the values that the group holds once, and keeps the others."""
        pairs = list(zip(receivers, values, strict=True))
        own = [(receiver, value) for receiver, value in pairs if not self.is_shared(receiver) and receiver is not value]
        phase = self._phase_that_made([value for _, value in own])
        for receiver, value in [(receiver, phase.value(value)) for receiver, value in own]:
            phase.keep(self.array_of(receiver), value)
        self.close_phase()
        return tuple(self.for_the_group(value) for receiver, value in pairs if self.is_shared(receiver))

    def _phase_that_made(self, values: Sequence[Value]) -> _Phase:
        """The phase that should store the values: the last one, if it made them and nothing has come since."""
        last = next((node for node in reversed(self.build.region.nodes) if not isinstance(node, Op)), None)
        homes = {self.homes.get(value) for value in values}
        home = homes.pop() if len(homes) == 1 else None
        return home if home and home.root is last and not self.phase.root.body.nodes else self.phase

    def region(self, owner: ir.Construct, old: Region, new: Region) -> None:
        pending = old.nodes[::-1]
        self.stack.append((owner, old, pending))
        with self.build.inside(new):
            while pending:
                node = pending[-1]
                if self._may_let_some_leave(node) and (level := self._merge_level()) is not None:
                    self._finish_in_phase(level)
                    break
                pending.pop()
                if isinstance(node, Op):
                    self.op(node)
                elif _synchronises(node) or outer_targets(node):
                    self.construct(node)
                else:
                    self.per_item(node)
            else:
                self.leave(old.exit)
        self.stack.pop()

    def leave(self, exit: Exit | None) -> None:
        if exit is not None:
            self.build.region.exit = Exit(self.targets[exit.target], self.hand_over(exit.receivers, exit.values))
        else:
            self.close_phase()

    def per_item(self, node: ir.Node) -> None:
        # What both arms of a branch need is loaded once, ahead of it.
        for exit in ir.exits(node) if isinstance(node, If) else ():
            for value in exit.values:
                if (value in self.homes or value in self.arrays) and value not in self.phase.values:
                    self.phase.values[value] = self.phase.value(value)
        self.phase.nodes([node])
        for result in [node.result] if isinstance(node, Op) else node.results:
            if result in self.phase.values and result not in self.recomputed:
                self.homes[result] = self.phase

    def op(self, op: Op) -> None:
        if op.code == "barrier":
            self.close_phase()
            return
        operands = op.operands[:2] if op.code == "index" else op.operands
        is_known = all(isinstance(value, Const) or value in self.once for value in op.operands)
        is_first = not self.phase.root.body.nodes and op.code not in opcodes.WRITES and op.code != "print"
        is_once = op.result is None or self.is_shared(op.result)
        is_group_cell = op.code in ("load", "store") and op.buffer.is_cell
        if is_known and (is_group_cell or (is_once and (is_movable(op) or is_first))):
            result = op.result and self.once.setdefault(op.result, Value(op.result.type))
            self.build.append(replace(op, operands=tuple(self.once.get(x, x) for x in op.operands), result=result))
            return
        sizes = [
            0 if isinstance(x, Const) or x in self.once else self.recomputed.get(x, _MAX_RECOMPUTED) for x in operands
        ]
        is_cheap = op.result and not op.result.type.is_float and sum(sizes) < _MAX_RECOMPUTED
        if op.result and is_cheap and (op.code in opcodes.PURE or op.code == "index"):
            self.recomputed[op.result] = 1 + sum(sizes)
        if op.result not in self.recomputed or op.code == "index":
            self.per_item(op)

    def construct(self, old: ir.Construct) -> None:
        new: ir.Construct
        if isinstance(old, Loop):
            initial = self.hand_over(old.parameters, old.initial)
            new = Loop(initial, self.receive(old.parameters), position=old.position)
            if old.count and old.counter:
                new.count, (new.counter,) = self.for_the_group(old.count), self.receive([old.counter])
            for parameter, result in zip(old.parameters, old.results, strict=False):
                if self.is_shared(parameter):
                    new.results += (self.once.setdefault(result, Value(result.type)),)
                else:
                    self.arrays[result] = self.array_of(parameter)
        else:
            self.close_phase()
            new = If(self.for_the_group(old.condition), position=old.position) if isinstance(old, If) else Block()
            new.results = self.receive(old.results)
        self.targets[old] = new
        for regions in zip(old.regions, new.regions, strict=True):
            self.region(old, *regions)
        self.build.append(new)

    def _may_let_some_leave(self, node: ir.Node) -> bool:
        if isinstance(node, Op) or _synchronises(node):
            return False
        inner = (inner for inner in ir.walk(node) if not isinstance(inner, Op))
        outside = outer_targets(node)
        return any(one in self.divergence.masked and not outside.isdisjoint(outer_targets(one)) for one in inner)

    def _merge_level(self) -> int | None:
        """The place in `stack` of the construct at whose end the items that leave here meet the others again.

        None if a barrier may come first. The front end has then made sure that the group leaves as one.
        """
        level, targets = len(self.stack) - 1, set[ir.Construct]()
        is_reached = True
        while True:
            owner, region, pending = self.stack[level]
            if is_reached:
                targets |= outer_targets(*pending) | ({region.exit.target} if region.exit else set())
                if any(map(_synchronises, pending)) or (isinstance(owner, Loop) and owner in targets):
                    return None
            if targets <= {owner} and not isinstance(owner, Loop):
                return level
            is_reached, level = owner in targets, level - 1
            targets.discard(owner)

    def _finish_in_phase(self, level: int) -> None:
        """All up to the end of the construct at `level` joins this phase."""
        merged = self._rest(level)
        self.leave(Exit(self.stack[level][0], merged) if merged is not None else None)

    def _rest(self, level: int) -> tuple[Value, ...] | None:
        """Emits what is left of the construct at `level` as a block, and gives its results if it ends."""
        phase, (owner, region, pending) = self.phase, self.stack[level]
        block = phase.targets[owner] = Block(results=tuple(Value(result.type) for result in owner.results))
        known = len(phase.build.known)
        with phase.build.inside(block.body):
            if level + 1 == len(self.stack) or self._rest(level + 1) is not None:
                phase.fill(Region(pending[::-1], region.exit))
        phase.build.forget(known)
        phase.build.append(block)
        placeholders = tuple(Value(result.type) for result in owner.results)
        phase.values.update(zip((*owner.results, *placeholders), block.results * 2, strict=True))
        self.homes.update(dict.fromkeys(placeholders, phase))
        return placeholders if block in phase.arrivals else None


def _synchronises(node: ir.Node) -> bool:
    return any(op.code == "barrier" for op in ir.operations(node))
