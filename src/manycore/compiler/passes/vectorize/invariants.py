"""Moves the vectoriser's own arithmetic out of the loops in which it doesn't change, and merges what is then equal.

One walk does for all loops. It works in place.
"""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.uses import is_movable
from manycore.compiler.ir import If, Loop, Op, Region, Value

# LLVM's time grows with the values that stay alive times the branches that they cross.
_MAX_MOVED = 400


def hoist_vectors(program: ir.Program) -> ir.Program:
    _Hoister().region(program.body.body)
    return program


class _Hoister:
    def __init__(self) -> None:
        self.depths: dict[Value, int] = {}  # the loops around each value's definition
        self.same: dict[Value, Value] = {}
        # For each loop around the current node: the nodes ahead of it, and those that were moved there.
        self.heads: list[tuple[list[ir.Node], dict[object, Value]]] = []
        self.moved = 0

    def renamed(self, values: tuple[Value, ...]) -> tuple[Value, ...]:
        same = self.same
        return tuple([same.get(value, value) if value.op else value for value in values])

    def region(self, region: Region, is_rare: bool = False) -> None:
        nodes, region.nodes, depth = region.nodes, [], len(self.heads)
        for node in nodes:
            if isinstance(node, Op):
                node.operands = self.renamed(node.operands)
                if node.result and (is_rare or not self.move(node, node.result)):
                    self.depths[node.result] = depth
                elif node.result:
                    continue
            else:
                self.construct(node, region.nodes, is_rare)
                self.depths.update(dict.fromkeys(node.results, depth))
            region.nodes.append(node)
        if region.exit:
            region.exit.values = self.renamed(region.exit.values)

    def construct(self, node: ir.Construct, ahead: list[ir.Node], is_rare: bool) -> None:
        if isinstance(node, If):
            (node.condition,) = self.renamed((node.condition,))
            for arm in node.regions:
                self.region(arm, is_rare or node.rarely is (arm is node.then))
        elif isinstance(node, Loop):
            node.initial, node.count = self.renamed(node.initial), node.count and self.renamed((node.count,))[0]
            self.heads.append((ahead, {}))
            self.depths.update(dict.fromkeys(filter(None, [*node.parameters, node.counter]), len(self.heads)))
            self.region(node.body, is_rare)
            self.heads.pop()
        else:
            self.region(node.body, is_rare)

    def move(self, op: Op, result: Value) -> bool:
        depth = max([self.depths.get(value, 0) for value in op.operands], default=0)
        if depth == len(self.heads) or op.code == "math" or not is_movable(op):
            return False
        ahead, known = self.heads[depth]
        key = (op.code, op.operands, op.attribute, result.type, result.lanes, op.relaxed)
        if key in known:
            self.same[result] = known[key]
            return True
        if op.operands and self.moved >= _MAX_MOVED:
            return False
        known[key], self.depths[result] = result, depth
        self.moved += bool(op.operands)
        ahead.append(op)
        return True
