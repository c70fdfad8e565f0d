"""Finds what keeps a group together at its barriers after one of its work-items has faulted.

Such an item can't leave, since the others would wait for it. It runs on as an inactive item: it touches no memory, its
loads give 0, and its own loops end early. So some of its values are *tainted*: they differ from what it would have
computed. That matters only in the *deciding* constructs, whose outcome decides which barriers are reached.
"""

from __future__ import annotations

from collections.abc import Iterable

from manycore.compiler import ir


def relies_on_checks(op: ir.Op) -> bool:
    """Tells whether `op` is safe only where the checks before it have passed."""
    if op.code in ("quot", "rem"):
        divisor = op.operands[1]
        return not isinstance(divisor, ir.Const) or divisor.number in (0, -1)
    return op.code in ir.opcodes.MEMORY or op.code == "print"


def exit_target(region: ir.Region) -> ir.Construct | None:
    """Finds where an inactive item goes from the end of a region that has no exit: where the last active ones went.

    It is None if every item that enters the region faults.
    """
    inside = {inner for node in region.nodes for inner in ir.walk(node)}
    for node in reversed(region.nodes):
        for exit in ir.exits(node):
            if exit.target not in inside:
                return exit.target
    return None


class InactiveItems:
    """Finds a program's deciding constructs and tainted values."""

    def __init__(self, program: ir.Program) -> None:
        self.deciding: set[ir.Node] = set()
        self.tainted: set[ir.Value] = set()
        self._synchronising: set[ir.Node] = set()  # the group's operations, and the constructs around them
        self._outcomes: dict[ir.Construct, set[ir.Construct]] = {}
        # The group operation or deciding construct that comes next after an exit to each construct.
        self._futures: dict[ir.Construct, object] = {}
        self._survey(program.body)
        self._mark(program.body, "the end")
        known = -1
        while self.deciding and known != len(self.tainted):
            known = len(self.tainted)
            self._taint(program.body)

    def _survey(self, construct: ir.Construct) -> None:
        """Finds the constructs whose end this one may go on from: itself, and those around it."""
        outcomes = {region.exit.target for region in construct.regions if region.exit}
        for node in (node for region in construct.regions for node in region.nodes):
            if not isinstance(node, ir.Op):
                self._survey(node)
                outcomes |= self._outcomes[node] - {node}
            elif node.code in ir.opcodes.GROUP:
                self._synchronising.add(node)
            if node in self._synchronising:
                self._synchronising.add(construct)
        if isinstance(construct, ir.Loop):
            outcomes = outcomes | {construct} if construct.count is not None else outcomes - {construct}
        self._outcomes[construct] = outcomes

    def _mark(self, construct: ir.Construct, after: object) -> object:
        """Gives the future of an item that comes to `construct`. A future of None is a certain fault."""
        self._futures[construct] = after
        futures = {self._futures[target] for target in self._outcomes[construct]} - {None}
        if construct not in self._synchronising and len(futures) < 2:
            return next(iter(futures), None)
        self.deciding.add(construct)
        if isinstance(construct, ir.Loop):
            self._futures[construct] = construct
        for region in construct.regions:
            future = self._futures[region.exit.target] if region.exit else None
            for node in reversed(region.nodes):
                if not isinstance(node, ir.Op):
                    future = self._mark(node, future)
                elif node in self._synchronising:
                    future = node
        return construct

    def _taint(self, construct: ir.Construct) -> bool:
        """Marks the tainted values, and tells whether an inactive item may take a wrong path through `construct`."""
        strays = isinstance(construct, ir.Loop)
        if isinstance(construct, ir.Loop):
            self._flow(construct.initial, construct.parameters)
        elif isinstance(construct, ir.If):
            strays = construct.condition in self.tainted
        for region in construct.regions:
            for node in region.nodes:
                if not isinstance(node, ir.Op):
                    strays |= self._taint(node)
                elif node.result and self._goes_wrong(node):
                    self.tainted.add(node.result)
            if region.exit:
                target = region.exit.target
                self._flow(region.exit.values, target.parameters if isinstance(target, ir.Loop) else target.results)
            elif destination := exit_target(region):
                self.tainted.update(destination.results)
        if isinstance(construct, ir.Loop) and construct.results:
            self._flow(construct.parameters, construct.results)
        if strays and construct not in self.deciding:
            for reached in self._outcomes[construct]:
                self.tainted.update(reached.results)
        return strays

    def _goes_wrong(self, op: ir.Op) -> bool:
        if op in self._synchronising:  # a collective gives every item the same
            return False
        return relies_on_checks(op) or not self.tainted.isdisjoint(op.operands)

    def _flow(self, values: Iterable[ir.Value], places: Iterable[ir.Value]) -> None:
        self.tainted.update(place for value, place in zip(values, places, strict=True) if value in self.tainted)
