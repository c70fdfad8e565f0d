"""Inlines every call, and expands the operations that exist for the sake of derivatives."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler import ir
from manycore.compiler.expansion.expander import Expander, Values
from manycore.compiler.ir import Const, Op, Value

_EXPANDED = frozenset({"call", "surrogate", "scale", "differentiated", "active"})


def inline_calls(program: ir.Program) -> ir.Program:
    has_calls = any(op.code in _EXPANDED for op in ir.operations(program.body))
    return CallInliner().rewrite(program) if has_calls else program


class CallInliner(Expander):
    def __init__(self) -> None:
        super().__init__()
        self.results: dict[Value | None, list[Values]] = {}  # of each call

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        if op.code == "call":
            self.results[op.result] = self.inline(op.callee, *operands)
            return self.results[op.result][0]
        if op.code == "result":
            return self.results[op.operands[0]][op.axis]
        if op.code == "surrogate":
            return operands[0]
        if op.code in ("differentiated", "active"):
            return (Const(ir.BOOL, False),)
        if op.code == "scale":
            emit, ((a,), (b,)), zero = self.build.op, operands, Const(op.operands[0].type, 0)
            if op.relaxed:  # this product can be fused with a sum
                return (emit("mul", a, emit("select", emit("eq", a, zero), zero, b)),)
            return (emit("select", emit("eq", a, zero), zero, emit("mul", a, b)),)
        return super().expand(op, operands)
