"""Drops what no effect depends on. It works in place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from manycore.compiler import ir
from manycore.compiler.ir import If, Loop, Op, Value, opcodes

_QUIET = opcodes.PURE | {name for name, opcode in opcodes.TABLE.items() if opcode.effect is opcodes.Effect.READS}


def remove_dead_code(program: ir.Program) -> ir.Program:
    live = _live_values(program)

    def kept(values: Sequence[Value], receivers: Iterable[Value]) -> tuple[Value, ...]:
        return tuple(value for value, receiver in zip(values, receivers, strict=False) if receiver in live)

    for exit in ir.exits(program.body):
        exit.values = kept(exit.values, exit.receivers)
    for node in reversed(list(ir.walk(program.body))):
        if isinstance(node, Op):
            continue
        if isinstance(node, Loop):
            node.initial, node.results = kept(node.initial, node.parameters), kept(node.results, node.parameters)
            node.parameters = kept(node.parameters, node.parameters)
        else:
            node.results = kept(node.results, node.results)
        for region in node.regions:
            region.nodes = [inner for inner in region.nodes if _is_needed(inner, live)]
    return program


def _has_effect(op: Op) -> bool:
    return op.attribute is not None if op.code == "index" else op.code not in _QUIET


def _is_needed(node: ir.Node, live: set[Value]) -> bool:
    if isinstance(node, Op):
        return _has_effect(node) or node.result in live
    if isinstance(node, Loop) and node.count is None:
        return True
    return bool(node.results) or any(r.nodes or not r.exit or r.exit.target is not node for r in node.regions)


def _live_values(program: ir.Program) -> set[Value]:
    flows = ir.inflows(program.body)
    pending = list(program.body.results)
    for node in ir.walk(program.body):
        if isinstance(node, Op):
            pending += node.operands if _has_effect(node) else ()
        elif isinstance(node, If):
            pending.append(node.condition)
        elif isinstance(node, Loop) and node.count:
            pending.append(node.count)
    live: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in live:
            live.add(value)
            pending += value.op.operands if value.op else flows.get(value, ())
    return live
