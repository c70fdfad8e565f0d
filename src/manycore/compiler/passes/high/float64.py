"""Emulates float64 with integer operations on its bits, exactly, for a device that lacks the type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manycore.compiler import ir
from manycore.compiler.expansion.expander import Expander, Values
from manycore.compiler.frontend.prelude import doubles
from manycore.compiler.frontend.syntax.inlining import prelude_function
from manycore.compiler.ir import F64, U64, Const, Op, Type


def lower_float64(program: ir.Program) -> ir.Program:
    return program if program.has_float64 else replace(_OnBits().rewrite(program), has_float64=True)


class _OnBits(Expander):
    def types(self, type: Type) -> tuple[Type, ...]:
        return (U64 if type is F64 else type,)

    def constant(self, constant: Const) -> Values:
        return (Const(U64, int(np.float64(constant.number).view(np.uint64))) if constant.type is F64 else constant,)

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        if op.result is None or all(value.type is not F64 for value in (*op.operands, op.result)):
            return super().expand(op, operands)
        values, type = [value for (value,) in operands], op.result.type
        if op.code in ("cast", "saturate") and type.is_integer:
            return self.inline(prelude_function(doubles.saturate, U64, type.dtype.type), *operands)[0]
        function = doubles.OPERATIONS.get(op.code)
        if op.code == "cast":
            function = doubles.from_number if type is F64 else doubles.to_single
        if function is None:
            return self.copy(op, values)
        return self.inline(prelude_function(function, *(value.type for value in values)), *operands)[0]
