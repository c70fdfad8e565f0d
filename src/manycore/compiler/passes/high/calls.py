"""Inlines every call."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler import ir
from manycore.compiler.ir import Op, Value
from manycore.compiler.passes.high.expander import Expander, Values


def inline_calls(program: ir.Program) -> ir.Program:
    has_calls = any(op.code == "call" for op in ir.operations(program.body))
    return _Inliner().rewrite(program) if has_calls else program


class _Inliner(Expander):
    def __init__(self) -> None:
        super().__init__()
        self.results: dict[Value | None, Values] = {}  # of each call

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        if op.code == "call":
            self.results[op.result] = self.inline(op.callee, *(value for (value,) in operands))
            return self.results[op.result][:1]
        if op.code == "result":
            return (self.results[op.operands[0]][op.axis],)
        return super().expand(op, operands)
