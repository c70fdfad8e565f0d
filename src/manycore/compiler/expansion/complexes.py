"""Replaces each complex number by its two parts."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler import ir
from manycore.compiler.expansion.calls import CallInliner
from manycore.compiler.expansion.expander import Expander, Values, types_in
from manycore.compiler.ir import Const, Op, Type


def lower_complex(program: ir.Program) -> ir.Program:
    has_complex = any(type.is_complex for type in types_in(program))
    return _Parts().rewrite(program) if has_complex else program


class _Parts(Expander):
    def types(self, type: Type) -> tuple[Type, ...]:
        return (type.part,) * (1 + type.is_complex)

    def constant(self, constant: Const) -> Values:
        return self.build.parts(constant)

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        emit, code = self.build.op, op.code
        if code == "complex":
            return (*operands[0], *operands[1])
        if op.result is None or all(len(values) == 1 for values in operands):
            return super().expand(op, operands)
        if code in ("real", "imag"):
            return (operands[0][code == "imag"],)
        if code == "mul":
            (a, b), (c, d) = operands
            return emit("sub", emit("mul", a, c), emit("mul", b, d)), emit("add", emit("mul", a, d), emit("mul", b, c))
        # The rest work on each part alone. An operand that isn't complex, such as a condition, serves both.
        real, imag = (self.copy(op, [values[part] for values in operands])[0] for part in (0, -1))
        return (emit("and" if code == "eq" else "or", real, imag),) if code in ("eq", "ne") else (real, imag)


class Scalariser(CallInliner, _Parts):
    """Inlines the calls too, for an analysis that must follow each real number by itself."""
