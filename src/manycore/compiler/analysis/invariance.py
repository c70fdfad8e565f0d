"""Finds the work that is the same for a whole box of work-items, for each of its planes, or for each of its rows.

An emitter walks a box in three loops. A node's depth is the number of those that must be around it.
"""

from __future__ import annotations

from collections import defaultdict

from manycore.compiler import ir
from manycore.compiler.analysis.uses import inputs_of, is_movable, outer_targets
from manycore.compiler.ir import Const, Loop, Op, Value, opcodes

PER_ITEM = 3
# LLVM's time grows with the values that stay alive times the branches that they cross.
_MAX_NODES = 512


def grid_depths(body: ir.Block, is_disjoint: bool = False) -> dict[ir.Node, int]:
    """The nodes that need not run for each work-item, in order, each with its depth.

    A construct counts as a whole. `is_disjoint` says that no written array overlaps another.
    """
    finder = _Finder(is_disjoint)
    finder.region(body.body)
    return finder.found


class _Finder:
    def __init__(self, is_disjoint: bool) -> None:
        self.is_disjoint = is_disjoint
        self.found: dict[ir.Node, int] = {}
        self.depths: dict[Value, int] = defaultdict(lambda: PER_ITEM)
        self.floor = 0  # the depth of what has decided that an item gets this far
        self.written: set[ir.Buffer] = set()

    def region(self, region: ir.Region) -> None:
        for node in region.nodes:
            depth = self._depth(node)
            if depth < PER_ITEM and (len(self.found) < _MAX_NODES or not inputs_of(node)):
                self.found[node] = depth
                results = [node.result] if isinstance(node, Op) else node.results
                self.depths.update((result, depth) for result in results if result)
            else:
                depth = PER_ITEM
                if not isinstance(node, Op):
                    self._enter(node)
                    continue
            for op in ir.operations(node):
                if op.code in opcodes.CHECKS or op.code == "barrier":
                    self.floor = max(self.floor, depth)  # what follows may have lost a check on the strength of it
                elif op.code in opcodes.WRITES and op.buffer.space == "global":
                    self.written.add(op.buffer)

    def _enter(self, node: ir.Construct) -> None:
        floor = self.floor
        if not isinstance(node, ir.Block) or node.is_phase:
            self.floor = PER_ITEM
        for region in node.regions:
            self.region(region)
        is_passed = not outer_targets(node) and all(op.code not in opcodes.CHECKS for op in ir.operations(node))
        self.floor = floor if is_passed else PER_ITEM

    def _depth(self, root: ir.Node) -> int:
        depth = 0
        inside: set[Value | None] = set()
        for node in ir.walk(root):
            inside.update([node.result] if isinstance(node, Op) else node.results)
            inside.update([*node.parameters, node.counter] if isinstance(node, Loop) else ())
            depth = max(depth, self._own_depth(node), *(self._of(value, inside) for value in inputs_of(node)))
            if depth == PER_ITEM:
                return depth
        if not isinstance(root, Op) and outer_targets(root):
            return PER_ITEM
        return max([depth, *(self._of(value, inside) for exit in ir.exits(root) for value in exit.values)])

    def _of(self, value: Value, inside: set[Value | None]) -> int:
        return 0 if isinstance(value, Const) or value in inside else self.depths[value]

    def _own_depth(self, node: ir.Node) -> int:
        if not isinstance(node, Op):
            is_phase = isinstance(node, ir.Block) and node.is_phase
            return PER_ITEM if is_phase else self.floor if isinstance(node, Loop) else 0
        if not node.operands:
            return node.axis + 1 if node.code == "global_id" else 0 if node.code in opcodes.ARGUMENTS else PER_ITEM
        if is_movable(node):
            return 0
        if node.code == "load" and node.buffer.space == "global":
            is_stale = node.buffer in self.written if self.is_disjoint else self.written
            return PER_ITEM if is_stale else self.floor
        is_quiet = node.code in opcodes.PURE or (node.code == "index" and node.attribute is None)
        return self.floor if is_quiet or (node.code == "speculate" and not ir.never_ends(node)) else PER_ITEM
