"""Where in a program each local buffer is in use."""

from __future__ import annotations

from collections import defaultdict

from manycore.compiler import ir


class Lifetimes:
    """Numbers the nodes in program order. Each iteration that makes a buffer sets all of it before any other use."""

    def __init__(self, body: ir.Block) -> None:
        self.accesses: dict[ir.Buffer, list[ir.Op]] = defaultdict(list)
        self.copies: list[ir.Op] = []
        self._first: dict[ir.Buffer, int] = {}
        self._last: dict[ir.Buffer, int] = {}
        self._starts: dict[ir.Node, int] = {}
        self._ends: dict[ir.Node, int] = {}
        self._count = 0
        self._visit(body)

    def _visit(self, construct: ir.Construct) -> set[ir.Buffer]:
        start = self._starts[construct] = self._count = self._count + 1
        used = set()
        for region in construct.regions:
            for node in region.nodes:
                if not isinstance(node, ir.Op):
                    used |= self._visit(node)
                elif node.code == "copies":
                    self._ends[node] = self._count
                    self.copies.append(node)
                elif isinstance(buffer := node.attribute, ir.Buffer) and buffer.space == "local":
                    self._count += 1
                    self._first.setdefault(buffer, self._count)
                    self._last[buffer] = self._count
                    self.accesses[buffer].append(node)
                    used.add(buffer)
        self._ends[construct] = self._count
        older = {buffer for buffer in used if self._first[buffer] < start}
        if isinstance(construct, ir.Loop):  # the next iteration may use them again
            self._count += 1
            self._last.update(dict.fromkeys(older, self._count))
        return older

    def outlives(self, buffer: ir.Buffer, node: ir.Node) -> bool:
        """Whether `buffer` may be used after a construct or a "copies" operation."""
        return self._last.get(buffer, -1) > self._ends[node]
