"""Emits the operations that depend on their operands alone."""

from __future__ import annotations

from collections.abc import Callable

from manycore.compiler import ir
from manycore.compiler.targets.c.dialect import LIBRARY_FUNCTIONS, TYPE_NAMES
from manycore.compiler.targets.c.unit import CUnit, unsigned

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "quot": "/", "rem": "%"},
    **{"and": "&", "or": "|", "xor": "^", "eq": "==", "ne": "!=", "lt": "<", "le": "<="},
}
_TEMPLATES = {
    **{code: f"{{0}} {sign} {{1}}" for code, sign in _OPERATORS.items()},
    "neg": "-{0}",
    "not": "~{0}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} < {1} ? {1} : {0}",
    "select": "{0} ? {1} : {2}",
}
_FUNCTIONS = {
    **{name: name for name in ("copysign", "sqrt", "floor", "ceil", "trunc", "rint", "fma")},
    **LIBRARY_FUNCTIONS,
    "abs": "fabs",
}
_ROUNDING = frozenset({"add", "sub", "mul", "div", "fma", "muladd"})
# Rounding twice is harmless here, as float64 has more than twice the digits of float32.
_THROUGH_FLOAT64 = {"div": "(f32)((f64){0} / (f64){1})", "sqrt": "(f32)sqrt((f64){0})"}


class CArithmetic:
    def __init__(self, unit: CUnit, program: ir.Program, use: Callable[[ir.Value], str]) -> None:
        self.unit = unit
        self.dialect = unit.dialect
        self.use = use
        rounding = [op for op in ir.operations(program.body) if op.code in _ROUNDING and op.operands[0].type.is_float]
        all_relaxed = bool(rounding) and all(op.relaxed for op in rounding)
        # Reordering lets a compiler vectorise a sum over a loop. Elsewhere it tends to lengthen the critical path.
        counted = (node for node in ir.walk(program.body) if isinstance(node, ir.Loop) and node.count is not None)
        sums = any(value.type.is_float for loop in counted for value in loop.parameters)
        self.pragmas = self.dialect.relax_kernel.splitlines() if all_relaxed and sums else []

    def emit(self, op: ir.Op) -> str:
        assert op.result is not None
        type = op.operands[-1].type
        operands = [self.use(value) for value in op.operands]
        if op.code == "cast":
            if not type.is_float and type.size > op.result.type.size:
                return self._wrap(operands[0], op.result.type)
            return f"({TYPE_NAMES[op.result.type]}){operands[0]}"
        if op.code == "bitcast":
            return self.unit.bitcast(operands[0], type, op.result.type)
        if type.is_float:
            shortcut = self._shortcut(op, type) if op.relaxed else None
            return shortcut or self._float(op.function if op.code == "math" else op.code, type, operands, op.relaxed)
        if type is ir.BOOL and op.code == "not":
            return f"!{operands[0]}"
        if type is ir.BOOL and op.code == "and" and not self.unit.target.is_cpu:
            return " && ".join(operands)  # the second may come of a `cast` that C defines only where the first holds
        return self._integer(op, type, operands)

    def _integer(self, op: ir.Op, type: ir.Type, operands: list[str]) -> str:
        # Signed overflow is undefined in C, and narrow types promote to a signed one. So wrap in an unsigned type.
        wide = ir.U64 if type.size == 8 else ir.U32
        first = operands[0] if type is wide else f"({TYPE_NAMES[wide]}){operands[0]}"
        if op.code in ("shl", "shr"):
            amount = op.operands[1]
            count = amount.number % type.bits if isinstance(amount, ir.Const) else f"({operands[1]} & {type.bits - 1})"
            text = f"{first} << {count}" if op.code == "shl" else f"{operands[0]} >> {count}"
        elif op.code in ("add", "sub", "mul", "neg"):
            text = self.dialect.operations.get((op.code, wide), _TEMPLATES[op.code]).format(first, *operands[1:])
        elif op.code == "popcount":
            bits = f"({TYPE_NAMES[wide]})({TYPE_NAMES[unsigned(type)]}){operands[0]}"
            text = self.dialect.operations["popcount", wide].format(bits)
        else:
            text = (self.dialect.operations.get((op.code, type)) or _TEMPLATES[op.code]).format(*operands)
            if op.code != "quot":
                return text
        return text if type is wide else self._wrap(f"({text})", type)

    def _wrap(self, text: str, type: ir.Type) -> str:
        return self.dialect.operations.get(("wrap", type), f"({TYPE_NAMES[type]}){{0}}").format(text)

    def _float(self, code: str, type: ir.Type, operands: list[str], relaxed: bool) -> str:
        template = (relaxed and self.dialect.relaxed.get((code, type))) or self.dialect.operations.get((code, type))
        if not template and type is ir.F32 and not relaxed and self.unit.target.divides_in_float64:
            template = _THROUGH_FLOAT64.get(code)
        if template or code in _TEMPLATES:
            return (template or _TEMPLATES[code]).format(*operands)
        suffix = self.dialect.float_suffix if type is ir.F32 else ""
        return f"{_FUNCTIONS[code]}{suffix}({', '.join(operands)})"

    def _shortcut(self, op: ir.Op, type: ir.Type) -> str | None:
        """A cheaper form of a relaxed operation together with the one that feeds it."""
        inverts = op.code == "div" and op.operands[0] == ir.Const(type, 1) and not self.unit.target.is_cpu
        if inverts and (root := _relaxed(op.operands[1], "sqrt")):
            return self._float("rsqrt", type, [self.use(root.operands[0])], relaxed=True)
        if op.code not in ("add", "sub") or self.dialect.fuses:
            return None
        sign = "-" if op.code == "sub" else ""
        left, right = op.operands
        if product := _relaxed(right, "mul"):
            terms = [sign + self.use(product.operands[0]), self.use(product.operands[1]), self.use(left)]
        elif product := _relaxed(left, "mul"):
            terms = [*map(self.use, product.operands), sign + self.use(right)]
        else:
            return None
        if self.pragmas:
            return "{} * {} + {}".format(*terms)
        return self._float("muladd", type, terms, relaxed=True)


def _relaxed(value: ir.Value, code: str) -> ir.Op | None:
    """The operation that defines `value`, if it is a relaxed one of that code."""
    return value.op if value.op and value.op.code == code and value.op.relaxed else None
