"""Moves the work on an adjoint into the branch that gives it, where the other arm gives zero.

In `if distance < radius: ...`, most pairs then skip the adjoint of the distance, and add no zeros to the shadows.
"""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.uses import is_movable
from manycore.compiler.ir import Const, Exit, If, Op, Region, Value, opcodes
from manycore.compiler.passes.autodiff.reverse.nesting import results_of, yielded_by

_MAX_DISTANCE = 1000  # of the nodes after a branch that are looked at, which keeps the time in proportion
_LINEAR = frozenset({"add", "sub", "neg", "cast"})


def sink_zeros(region: Region, adjoints: set[Value]) -> None:
    """It works in place, on the nested form. `adjoints` has the results of the adjoints of branches."""
    place = 0
    while place < len(region.nodes):
        node, place = region.nodes[place], place + 1
        if isinstance(node, Op):
            continue
        if isinstance(node, If) and not adjoints.isdisjoint(node.results):
            for idle, busy in (node.regions, node.regions[::-1]):
                following = slice(place, place + _MAX_DISTANCE)
                region.nodes[following] = _Sinker(node, idle, busy, adjoints).sink(region.nodes[following])
        for inner in node.regions:
            sink_zeros(inner, adjoints)


class _Sinker:
    def __init__(self, branch: If, idle: Region, busy: Region, adjoints: set[Value]) -> None:
        self.branch, self.idle, self.busy, self.adjoints = branch, idle, busy, adjoints
        self.inside = dict(zip(branch.results, yielded_by(busy), strict=True))  # what stands for a value in `busy`
        pairs = zip(branch.results, yielded_by(idle), strict=True)
        self.zeros = {result for result, value in pairs if result in adjoints and value == Const(value.type, 0)}
        self.late: set[Value] = set()  # defined after the branch, and not to be had in it
        self.copyable: dict[Value, Op] = {}

    def sink(self, nodes: list[ir.Node]) -> list[ir.Node]:
        """Gives the nodes that stay."""
        staying, may_add = list[ir.Node](), True
        for node in nodes if self.zeros else ():
            if isinstance(node, Op) and self.late.isdisjoint(node.operands):
                if self._gives_zero(node) or (may_add and node.code == "atomic_add" and node.operands[1] in self.zeros):
                    self._move(node)
                    continue
                if node.result and is_movable(node):
                    self.copyable[node.result] = node
            self.late.update(result for result in results_of(node) if result not in self.copyable)
            may_add = may_add and all(map(_commutes, ir.operations(node)))
            staying.append(node)
        return staying if self.zeros else nodes

    def _gives_zero(self, op: Op) -> bool:
        if op.code in _LINEAR:
            return self.zeros.issuperset(op.operands)
        if op.code == "select":
            zeros = [x in self.zeros or x == Const(x.type, 0) for x in op.operands[1:]]
            return all(zeros) and not self.zeros.isdisjoint(op.operands)
        return op.code in ("scale", "mul") and op.operands[0] in self.zeros

    def _move(self, op: Op) -> None:
        assert op.result
        self._copy(op)
        if op.code != "atomic_add":
            op.result.op, branch = None, self.branch
            branch.results += (op.result,)
            self.zeros.add(op.result)
            self.busy.exit = Exit(branch, (*yielded_by(self.busy), self.inside[op.result]))
            self.idle.exit = Exit(branch, (*yielded_by(self.idle), Const(op.result.type, 0)))

    def _copy(self, op: Op) -> None:
        assert op.result
        for operand in op.operands:
            if operand in self.copyable and operand not in self.inside:
                self._copy(self.copyable[operand])
        operands = tuple([self.inside.get(operand, operand) for operand in op.operands])
        self.inside[op.result] = result = Value(op.result.type)
        self.busy.nodes.append(Op(op.code, operands, result, op.attribute, op.relaxed, op.position))


def _commutes(op: Op) -> bool:
    """Whether an addition to a shadow may move ahead of it."""
    if op.code in opcodes.MEMORY:
        return op.code == "atomic_add" or op.buffer.space == "local"
    return op.code != "barrier"
