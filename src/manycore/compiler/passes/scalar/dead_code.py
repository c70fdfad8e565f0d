"""Drops what no effect depends on. It works in place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from manycore.compiler import ir
from manycore.compiler.ir import If, Loop, Op, Value, opcodes

_QUIET = opcodes.PURE | {name for name, opcode in opcodes.TABLE.items() if opcode.effect is opcodes.Effect.READS}


def remove_dead_code(program: ir.Program) -> ir.Program:
    constructs = ir.constructs(program.body)
    live, effects = _live_values(program, constructs)

    def kept(values: Sequence[Value], receivers: Iterable[Value]) -> tuple[Value, ...]:
        return tuple([value for value, receiver in zip(values, receivers, strict=False) if receiver in live])

    # An exit comes before its target here, so that still has all its receivers.
    for node in reversed(constructs):
        for region in node.regions:
            region.nodes = [
                inner
                for inner in region.nodes
                if (inner.result in live or inner in effects if isinstance(inner, Op) else _is_needed(inner))
            ]
            if region.exit and region.exit.values:
                region.exit.values = kept(region.exit.values, region.exit.receivers)
        if isinstance(node, Loop):
            node.initial, node.results = kept(node.initial, node.parameters), kept(node.results, node.parameters)
            node.parameters = kept(node.parameters, node.parameters)
        elif node.results:
            node.results = kept(node.results, node.results)
    return program


def _is_needed(node: ir.Construct) -> bool:
    if node.results or (isinstance(node, Loop) and node.count is None):
        return True
    return any(r.nodes or not r.exit or r.exit.target is not node for r in node.regions)


def _live_values(program: ir.Program, constructs: Sequence[ir.Construct]) -> tuple[set[Value], set[Op]]:
    """And the operations that have an effect."""
    effects = {
        op
        for node in constructs
        for region in node.regions
        for op in region.nodes
        if isinstance(op, Op) and (op.attribute is not None if op.code == "index" else op.code not in _QUIET)
    }
    flows = ir.inflows(program.body)
    pending = [*program.body.results, *[operand for op in effects for operand in op.operands]]
    for node in constructs:
        if isinstance(node, If):
            pending.append(node.condition)
        elif isinstance(node, Loop) and node.count:
            pending.append(node.count)
    live: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in live:
            live.add(value)
            pending += value.op.operands if value.op else flows.get(value, ())
    return live, effects
