"""Copies a program through a `Folder`, tidying its control flow on the way. Most passes are subclasses."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.analysis.uses import is_movable as is_movable
from manycore.compiler.ir import Block, Const, Exit, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.passes.folding import Folder

# An `If` whose pure arms cost no more than this together is replaced by both arms and a select.
_FLATTEN_COST = 16
_COSTS = {"math": 17, "div": 4, "sqrt": 17, "floordiv": 8, "mod": 8, "bitcast": 0} | dict.fromkeys(opcodes.ARGUMENTS, 0)


class Rewriter:
    flatten_cost = _FLATTEN_COST

    def __init__(self) -> None:
        self.build = Folder(Region())
        self.values: dict[Value, Value] = {}
        self.targets: dict[ir.Construct, ir.Construct] = {}
        self.arrivals: dict[ir.Construct, list[Exit]] = {}

    def rewrite(self, program: ir.Program) -> ir.Program:
        body = Block(results=values_like(program.body.results))
        self.targets[program.body] = body
        self.region(program.body.body, body.body)
        return replace(program, body=body)

    def value(self, old: Value) -> Value:
        return old if isinstance(old, Const) else self.values[old]

    def mapped(self, old: Iterable[Value]) -> tuple[Value, ...]:
        return tuple([value if isinstance(value, Const) else self.values[value] for value in old])

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        """Emits what stands for `op`, whose operands have been rewritten, and gives its result."""
        if op.result is None:
            self.build.effect(op.code, *operands, attribute=op.attribute)
            return None
        return self.build.op(op.code, *operands, type=op.result.type, attribute=op.attribute)

    def region(self, old: Region, new: Region) -> None:
        known = len(self.build.known)
        with self.build.inside(new):
            self.fill(old)
        self.build.forget(known)

    def arm(self, old: Region, new: Region, condition: Value, holds: bool) -> None:
        self.region(old, new)

    def loop_body(self, old: Loop, new: Loop) -> None:
        self.region(old.body, new.body)

    def fill(self, old: Region) -> None:
        if self.nodes(old.nodes) and old.exit:
            self.leave(self.targets[old.exit.target], self.mapped(old.exit.values))

    def leave(self, target: ir.Construct, values: tuple[Value, ...]) -> None:
        self.build.region.exit = Exit(target, values)
        self.arrivals.setdefault(target, []).append(self.build.region.exit)

    def nodes(self, nodes: Iterable[ir.Node]) -> bool:
        """Emits `nodes`, and tells whether control can go on after them. So do the next four methods."""
        for node in nodes:
            if isinstance(node, Op):
                self.build.relaxed = node.relaxed
                self.build.position = node.position or self.build.position
                result = self.op(node, self.mapped(node.operands))
                if node.result and result:
                    self.values[node.result] = result
                elif node.code in opcodes.CHECKS and self._just_failed():
                    return False
            elif isinstance(node, If):
                if not self.branch(node):
                    return False
            elif not (self.loop(node) if isinstance(node, Loop) else self.block(node, node.body)):
                return False
        return True

    def block(self, old: Block | If, body: Region) -> bool:
        new = self.targets[old] = Block(results=values_like(old.results))
        if isinstance(old, Block):
            new.lanes, new.width, new.is_phase = old.lanes, old.width, old.is_phase
        known = len(self.build.known)
        with self.build.inside(new.body):
            self.fill(body)
        if new.lanes or new.is_phase or any(exit is not new.body.exit for exit in self.arrivals.get(new, ())):
            self.build.forget(known)
            return self._finish(old, new)
        self.build.region.nodes += new.body.nodes
        if new.body.exit and new.body.exit.target is new:
            self.values.update(zip(old.results, new.body.exit.values, strict=True))
            return True
        self.build.region.exit = new.body.exit
        return False

    def branch(self, old: If) -> bool:
        condition = self.value(old.condition)
        if isinstance(condition, Const):
            return self.block(old, old.then if condition.number else old.otherwise)
        new = self.targets[old] = If(
            condition, results=values_like(old.results), position=old.position, rarely=old.rarely
        )
        self.arm(old.then, new.then, condition, True)
        self.arm(old.otherwise, new.otherwise, condition, False)
        if not _is_cheap(new, self.flatten_cost):
            return self._finish(old, new)
        for result, yes, no in zip(old.results, self._replay(new, True), self._replay(new, False), strict=True):
            self.values[result] = self.build.op("select", condition, yes, no)
        return True

    def loop(self, old: Loop) -> bool:
        new = Loop(
            self.mapped(old.initial),
            values_like(old.parameters),
            results=values_like(old.results),
            position=old.position,
        )
        self.targets[old] = new
        self.values.update(zip(old.parameters, new.parameters, strict=True))
        self.values.update(zip(old.results, new.results, strict=True))
        following = old.body.exit.values if old.body.exit and old.body.exit.target is old else ()
        for number in (number for number, value in enumerate(following) if value is old.parameters[number]):
            self.values.update(
                dict.fromkeys((following[number], *old.results[number : number + 1]), new.initial[number])
            )
        if old.count:
            self.set_count(old, new, self.value(old.count))
        if isinstance(new.count, Const) and new.count.number <= 0:
            self.values.update(zip(old.results, new.initial, strict=True))
            return True
        for op in ir.operations(old):
            if op.code in opcodes.WRITES or op.code == "barrier":
                self.build.clobber(op)
        self.loop_body(old, new)
        self.build.append(new)
        return new.count is not None

    def set_count(self, old: Loop, new: Loop, count: Value) -> None:
        assert old.counter
        new.count = count
        new.counter = self.values[old.counter] = Value(count.type)

    def _finish(self, old: Block | If, new: Block | If) -> bool:
        self.build.append(new)
        arrivals = self.arrivals.get(new, [])
        for number, result in enumerate(old.results if arrivals else ()):
            first, *others = (exit.values[number] for exit in arrivals)
            same = isinstance(first, Const) and all(first == other for other in others)
            self.values[result] = first if same else new.results[number]
        return bool(arrivals)

    def _replay(self, branch: If, holds: bool) -> tuple[Value, ...]:
        """Emits a cheap arm again, in the current region. Its stores keep the old value unless the arm is taken."""
        build, arm = self.build, branch.then if holds else branch.otherwise
        again: dict[Value, Value] = {}
        for op in arm.nodes:
            assert isinstance(op, Op)
            build.relaxed, build.position = op.relaxed, op.position
            operands = [again.get(operand, operand) for operand in op.operands]
            if op.result:
                again[op.result] = build.op(op.code, *operands, type=op.result.type, attribute=op.attribute)
                continue
            choices = [operands[1], build.op("load", operands[0], attribute=op.attribute)]
            stored = build.op("select", branch.condition, *(choices if holds else choices[::-1]))
            build.effect("store", operands[0], stored, attribute=op.attribute)
        assert arm.exit
        return tuple(again.get(value, value) for value in arm.exit.values)

    def _just_failed(self) -> bool:
        nodes = self.build.region.nodes
        return bool(nodes) and isinstance(nodes[-1], Op) and ir.never_ends(nodes[-1])


def simplify(program: ir.Program) -> ir.Program:
    return Rewriter().rewrite(program)


def _is_register_access(node: ir.Node) -> bool:
    """A fixed element of a local array is as good as a variable."""
    if not isinstance(node, Op) or node.code not in ("load", "store") or node.buffer.space != "local":
        return False
    return isinstance(node.operands[0], Const) and 0 <= node.operands[0].number < node.buffer.length


def _is_cheap(branch: If, limit: int) -> bool:
    cost = 0
    for arm in branch.regions:
        if not arm.exit or arm.exit.target is not branch:
            return False
        if not all(is_movable(node) or _is_register_access(node) for node in arm.nodes):
            return False
        cost += sum(_COSTS.get(op.code, 1) for op in arm.nodes if isinstance(op, Op))
    return cost <= limit


def values_like(values: Iterable[Value]) -> tuple[Value, ...]:
    return tuple(Value(value.type) for value in values)
