"""Computes in 32 bits each 64-bit integer of which only the low half is ever used."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.ir import I32, I64, Const, Loop, Op, Value
from manycore.compiler.passes.rewriter import Rewriter

# The low half of the result depends only on the low halves of the operands.
_MODULAR = frozenset({"add", "sub", "mul", "neg", "and", "or", "xor", "not", "select"})


def narrow_integers(program: ir.Program) -> ir.Program:
    return _Narrower(_needed_whole(program)).rewrite(program)


def _needed_whole(program: ir.Program) -> set[Value]:
    flows = ir.inflows(program.body)
    pending = list(program.body.results)
    for node in ir.walk(program.body):
        if isinstance(node, Loop):
            pending += [node.count] if node.count else []
            for parameter, result in zip(node.parameters, node.results, strict=False):
                flows[parameter].append(result)  # the two must keep one type
        elif isinstance(node, Op):
            type = node.result.type if node.result else None
            cuts = node.code == "cast" and type is not None and type.is_integer and type.bits <= 32
            if not cuts and not (node.code in _MODULAR and type is I64):
                pending += node.operands
    whole: set[Value] = set()
    while pending:
        value = pending.pop()
        if value.type is I64 and value not in whole:
            whole.add(value)
            pending += value.op.operands if value.op and value.op.code in _MODULAR else flows.get(value, ())
    return whole


class _Narrower(Rewriter):
    def __init__(self, whole: set[Value]) -> None:
        super().__init__()
        self.whole = whole

    def rewrite(self, program: ir.Program) -> ir.Program:
        # Retype what the constructs define, and cut what flows into them; the copy then does the rest.
        for node in ir.walk(program.body):
            if not isinstance(node, Op):
                for value in (*node.results, *(node.parameters if isinstance(node, Loop) else ())):
                    value.type = I32 if self._is_narrow(value) else value.type
        for node in list(ir.walk(program.body)):
            for region in () if isinstance(node, Op) else node.regions:
                self._cut_inflows(region)
        return super().rewrite(program)

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        if op.code in _MODULAR and op.result and self._is_narrow(op.result):
            cut = (self.build.op("cast", value, type=I32) if value.type is I64 else value for value in operands)
            return self.build.op(op.code, *cut)
        return super().op(op, operands)

    def _is_narrow(self, value: Value) -> bool:
        return value.type is I64 and value not in self.whole

    def _cut_inflows(self, region: ir.Region) -> None:
        nodes: list[ir.Node] = []

        def cut(value: Value, receiver: Value) -> Value:
            if value.type is receiver.type:
                return value
            if isinstance(value, Const):
                return Const(I32, value.number)
            result = Value(I32)
            nodes.append(Op("cast", (value,), result))
            return result

        for node in region.nodes:
            if isinstance(node, Loop):
                node.initial = tuple(map(cut, node.initial, node.parameters))
            nodes.append(node)
        if region.exit:
            region.exit.values = tuple(map(cut, region.exit.values, region.exit.receivers))
        region.nodes = nodes
