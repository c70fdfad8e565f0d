"""Checks that every item of a group reaches each barrier and collective.

A value is varying if it may differ within a group. A branch on one splits the group: some items run on, while others
wait at the end of an enclosing construct. `Splits` holds those constructs, each with the branch that is to blame.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from manycore.compiler import ir
from manycore.compiler.frontend.limits import Refusal

Cause = ir.If | ir.Loop
Splits = dict[ir.Construct, Cause]

_UNIFORM = "Uniform are constants, scalar arguments, shapes, mc.group_id and collectives such as mc.group_any"


def check(program: ir.Program) -> None:
    _InGroup(program)


class Variation:
    """Follows varying values through the control flow. A subclass's `op` says where they come from."""

    def __init__(self, program: ir.Program) -> None:
        self.group = program.group
        self.written = program.written
        self.varying: set[ir.Value] = set()
        self.depths: dict[ir.Construct, int] = {}  # of the constructs around the current node
        self.after: dict[ir.Construct, Splits] = defaultdict(dict)  # or for a loop, at its head too
        self.brought: dict[ir.Value, set[ir.Value]] = defaultdict(set)  # to each result, by all exits
        for exit in ir.exits(program.body):
            for result, value in zip(exit.target.results, exit.values, strict=False):
                self.brought[result].add(value)
        self.changed = True
        while self.changed:
            self.changed = False
            self.construct(program.body, {})

    def op(self, op: ir.Op, splits: Splits) -> None:
        raise NotImplementedError

    def vary(self, values: Sequence[ir.Value]) -> None:
        if not self.varying.issuperset(values):
            self.varying.update(values)
            self.changed = True

    def flow(self, sources: Sequence[ir.Value], targets: Sequence[ir.Value]) -> None:
        self.vary([target for source, target in zip(sources, targets, strict=False) if source in self.varying])

    def construct(self, node: ir.Construct, splits: Splits) -> Splits:
        """The splits after `node`, given those before it."""
        self.depths[node] = len(self.depths)
        inside = dict(splits)
        if isinstance(node, ir.Loop):
            self.flow(node.initial, node.parameters)
            self.flow(node.parameters, node.results)
            inside = self.after[node] | inside
            if node.count in self.varying:
                inside[node] = node
                self.vary(node.results)
        elif isinstance(node, ir.If) and node.condition in self.varying:
            inside[node] = node
        for region in node.regions:
            self.region(region, inside)
        del self.depths[node]
        return self.after[node] | splits

    def region(self, region: ir.Region, splits: Splits) -> None:
        for node in region.nodes:
            if isinstance(node, ir.Op):
                self.op(node, splits)
            else:
                splits = self.construct(node, splits)
        # Items that wait at an inner construct will go on while those at the outer ones still wait.
        for inner in splits:
            self.carry(splits, inner)
        if region.exit:
            self.exit(region.exit, splits)

    def carry(self, splits: Splits, target: ir.Construct) -> None:
        for holder, cause in splits.items():
            if self.depths[holder] < self.depths[target] and holder not in self.after[target]:
                self.after[target][holder] = cause
                self.changed = True

    def exit(self, exit: ir.Exit, splits: Splits) -> None:
        target = exit.target
        self.carry(splits, target)
        if isinstance(target, ir.Loop):
            self.flow(exit.values, target.parameters)
            return
        self.flow(exit.values, target.results)
        within = {holder: cause for holder, cause in splits.items() if self.depths[holder] >= self.depths[target]}
        for holder, cause in within.items():
            self.carry({target: cause}, holder)
        if not within:
            return
        # Where every exit brings one value, the items agree on it, unless they leave in different rounds of a loop.
        crosses_loop = any(isinstance(node, ir.Loop) for node in list(self.depths)[self.depths[target] :])
        self.vary([result for result in target.results if crosses_loop or len(self.brought[result]) > 1])


class _InGroup(Variation):
    def op(self, op: ir.Op, splits: Splits) -> None:
        if op.code in ir.opcodes.GROUP:
            if splits:
                raise _not_reached(op, *max(splits.items(), key=lambda split: self.depths[split[0]]))
            if op.code == "group_broadcast" and op.operands[1] in self.varying:
                raise Refusal("mc.group_broadcast needs the same index in every item of a group", _UNIFORM, op.position)
        if op.result is not None and self.is_varying(op):
            self.vary([op.result])

    def is_varying(self, op: ir.Op) -> bool:
        if op.code in ("global_id", "local_id"):
            return bool(self.group[op.axis] > 1)
        if op.code in ir.opcodes.GROUP:
            return op.code == "group_scan"
        if op.code in ir.opcodes.MEMORY and op.attribute in self.written:
            return True
        return not self.varying.isdisjoint(op.operands[:2] if op.code == "index" else op.operands)


def _not_reached(op: ir.Op, holder: ir.Construct, cause: Cause) -> Refusal:
    assert op.position is not None
    what = f"the mc.{op.code} on line {op.position.line}"
    if op.position.caller:
        what += f" (in {op.position.function})"
    if isinstance(cause, ir.Loop):
        problem = f"this loop may run more rounds for some items of a group than for others, so not all reach {what}"
        cure = "Give every item the same rounds and guard the access instead, or loop while mc.group_any(...)"
    else:
        problem = f"this condition may differ between the items of a group, so not all of them reach {what}"
        cure = "Let every item reach it, and guard the access instead"
        if holder is not cause:
            cure = "Don't leave early: guard the access instead, or decide for the whole group with mc.group_any(...)"
    return Refusal(problem, f"{cure}. {_UNIFORM}", cause.position)
