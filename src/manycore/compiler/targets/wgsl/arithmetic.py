"""Emits the pure operations.

A WGSL compiler may reorder floats and assume that none is NaN. The maths library and Python's own rules depend on
both, so unless an operation is relaxed, its result is hidden from the optimiser and NaN is found by its bits.

A driver may also take denormals for zero. So comparisons, conversions, `floor`, `ceil`, `sqrt` and division look at the
bits too. So does a product with a large constant, which is how the maths library makes a denormal normal.
"""

from __future__ import annotations

import numpy as np

from manycore.compiler import ir
from manycore.compiler.targets.wgsl.unit import WgslUnit

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "quot": "/", "and": "&", "or": "|", "xor": "^"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "shl": "<<", "shr": ">>"},
}
_FUNCTIONS = {"sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "round", "abs": "abs"}

# WGSL's own `fma` may round twice. This one splits the product and the sum into what is kept and what is lost, and
# adds the lost parts rounded to odd, which can't make a false tie.
_FMA = """\
fn ${name}_lost(a: $T, b: $T, sum: $T) -> $T {
    let part = $r(sum - a);
    return $r($r(a - $r(sum - part)) + $r(b - part));
}
fn ${name}_high(a: $T) -> $T { return bitcast<$T>((bitcast<$U>(a) + $half) & $mask); }
fn $name(a: $T, b: $T, c: $T) -> $T {
    let a1 = ${name}_high(a); let a0 = $r(a - a1);
    let b1 = ${name}_high(b); let b0 = $r(b - b1);
    let product = $r(a * b);
    let tail = $r($r($r($r(a1 * b1 - product) + a1 * b0) + a0 * b1) + a0 * b0);
    let sum = $r(product + c);
    let lost = ${name}_lost(product, c, sum);
    let rest = $r(tail + lost);
    let error = bitcast<$U>(${name}_lost(tail, lost, rest));
    let bits = bitcast<$U>(rest);
    let odd = select(bits, (bits - ((bits ^ error) >> ${sign}u)) | $U(1), (error << 1u) != $U(0));
    let is_plain = ((bits << 1u) == $U(0)) | ((bits << 1u) >= $infinity);
    return select($r(sum + bitcast<$T>(odd)), sum, is_plain);
}"""


class WgslArithmetic:
    """Operands are names or literals, which may be repeated."""

    def __init__(self, unit: WgslUnit) -> None:
        self.unit = unit

    def emit(self, code: str, type: ir.Type, *operands: str, relaxed: bool = False) -> str:
        """Emits an operation whose last operand has that `type`."""
        if code == "select":
            return f"select({operands[2]}, {operands[1]}, {operands[0]})"
        if code == "rem":  # Vulkan leaves the remainder of a negative number undefined
            whole = self.emit("quot", type, *operands)
            return self.emit("sub", type, operands[0], self.emit("mul", type, whole, operands[1]))
        if type is ir.BOOL:
            return f"!{operands[0]}" if code == "not" else self._infix("ne" if code == "xor" else code, *operands)
        if type.is_float:
            return self._float(code, type, *operands, relaxed=relaxed)
        return self._pair(code, type, *operands) if self.unit.is_pair(type) else self._integer(code, type, *operands)

    def combine(self, kind: str, type: ir.Type, a: str, b: str) -> str:
        """The "add", "min" or "max" of an atomic, in which a NaN wins."""
        if kind == "add" or not type.is_float:
            return self.emit(kind, type, a, b)
        keeps_a = self.emit("le", type, *((a, b) if kind == "min" else (b, a)))
        return f"select({b}, {a}, {keeps_a} | !mc_is_number_{self.unit.type(type)}({a}))"

    def _infix(self, code: str, a: str, b: str) -> str:
        return f"({a} {_OPERATORS[code]} {b})"

    def _float(self, code: str, type: ir.Type, a: str, b: str = "", c: str = "", *, relaxed: bool) -> str:
        name = self.unit.type(type)
        if code in ir.opcodes.COMPARISONS:
            if relaxed and a != b:
                return self._infix(code, a, b)
            numbers = [f"mc_is_number_{name}({text})" for text in dict.fromkeys((a, b)) if not _is_literal(text)]
            if len(numbers) == 2:  # a literal is normal, and so compares alike with a denormal and with zero
                a, b = f"mc_rank_{name}({a})", f"mc_rank_{name}({b})"
            holds = " & ".join([self._infix("eq" if code == "ne" else code, a, b), *numbers])
            return f"{'!' * (code == 'ne')}({holds})"
        if code == "copysign" or (code in ("neg", "abs") and not relaxed):
            return f"mc_rounded_{name}({self._sign(code, type, a, b)})"
        if code == "neg":
            return f"-{a}"
        if code == "fma":
            return f"{self._fma(type)}({a}, {b}, {c})"
        if code == "rint" and type is ir.F64:
            return f"mc_rint_f64({a})"
        if code in ("floor", "ceil") and not relaxed:
            a = f"mc_raised_{name}({a})"
        if code == "mul" and not relaxed:
            small, large = sorted((a, b), key=_known_size)
            if _known_size(large) >= 2.0 ** np.finfo(type.dtype).nmant:
                return f"mc_rounded_{name}(mc_scaled_{name}({small}, {large}))"
        if code in ("floor", "ceil", "trunc") and type is ir.F64:  # lavapipe loses the sign of a zero
            return self._sign("copysign", type, f"{code}({a})", a)
        if a == b and code in ("sub", "div") and not relaxed:  # of infinity, these are NaN
            b = f"mc_rounded_{name}({b})"
        if not relaxed and (code == "sqrt" or (code == "div" and _known_size(b) < 1)):
            text = f"mc_{code}_{name}({a}, {b})" if b else f"mc_{code}_{name}({a})"
        elif code in _FUNCTIONS:
            text = f"{_FUNCTIONS[code]}({a})"
        else:
            text = f"fma({a}, {b}, {c})" if c else self._infix(code, a, b)
        return text if relaxed else f"mc_rounded_{name}({text})"

    def _fma(self, type: ir.Type) -> str:
        word, name = ir.Type.integer(type.bits, signed=False), self.unit.type(type)
        cut, exponent_bits = (12, 8) if type is ir.F32 else (27, 11)
        numbers = {"half": 1 << cut - 1, "mask": -1 << cut, "infinity": -1 << type.bits - exponent_bits}
        fields = {key: self.unit.literal(word, word.wrap(number)) for key, number in numbers.items()}
        fields |= {"T": name, "U": self.unit.type(word), "r": f"mc_rounded_{name}"}
        return self.unit.helper(f"mc_fma_{name}", _FMA, sign=type.bits - 1, **fields)

    def _sign(self, code: str, type: ir.Type, a: str, b: str) -> str:
        word = ir.Type.integer(type.bits, signed=False)
        sign, rest = (self.unit.literal(word, number) for number in (1 << type.bits - 1, word.highest >> 1))
        a, b = (f"bitcast<u{type.bits}>({text})" for text in (a, b))
        bits = {"neg": f"{a} ^ {sign}", "abs": f"{a} & {rest}", "copysign": f"({a} & {rest}) | ({b} & {sign})"}[code]
        return f"bitcast<f{type.bits}>({bits})"

    def _integer(self, code: str, type: ir.Type, a: str, b: str = "") -> str:
        unit = self.unit
        hides = unit.target.loses_negations and type.size < 8
        if code in ("min", "max"):
            return f"{code}({self._hidden(a, type)}, {self._hidden(b, type)})" if hides else f"{code}({a}, {b})"
        if code == "popcount":
            if type.size == 8:
                return unit.of_pair(f"mc_popcount({unit.pair(a, type)})", type)
            return unit.of_word(f"countOneBits({unit.word(a, type)} & {(1 << type.bits) - 1}u)", type)
        if code == "not":
            text = f"(~{a})"
        elif code == "neg":
            text = self._infix("sub", unit.literal(type, 0), a)
            text = self._hidden(text, type) if hides else text  # a driver makes `max` of a branch too
        elif code in ("shl", "shr"):
            text = self._infix(code, a, f"({unit.word(b, type)} & {max(32, type.bits) - 1}u)")
        else:
            text = self._infix(code, a, b)
        overflows = type.size < 4 and code in ("add", "sub", "mul", "neg", "not", "shl")
        return unit.of_word(unit.word(text, type), type) if overflows else text

    def _hidden(self, text: str, type: ir.Type) -> str:
        return f"({text} ^ {self.unit.type(type)}(zero))"

    def _pair(self, code: str, type: ir.Type, a: str, b: str = "") -> str:
        sign = type.dtype.kind
        forms = {
            **{name: f"mc_{name}({a}, {b})" for name in ("add", "sub", "mul")},
            **{name: f"mc_{name}({a})" for name in ("neg", "popcount")},
            **{name: self._infix(name, a, b) for name in ("and", "or", "xor")},
            "not": f"(~{a})",
            "quot": f"mc_quot_{sign}({a}, {b})",
            "shl": f"mc_shl({a}, {b}.x)",
            "shr": f"mc_shr_{sign}({a}, {b}.x)",
            "eq": f"all({a} == {b})",
            "ne": f"any({a} != {b})",
            "lt": f"mc_lt_{sign}({a}, {b})",
            "le": f"!mc_lt_{sign}({b}, {a})",
            "min": f"select({b}, {a}, mc_lt_{sign}({a}, {b}))",
            "max": f"select({a}, {b}, mc_lt_{sign}({a}, {b}))",
        }
        return forms[code]

    def bitcast(self, text: str, source: ir.Type, result: ir.Type) -> str:
        unit = self.unit
        if source.size < 8:
            return unit.of_word(unit.word(text, source), result)
        return text if unit.type(source) == unit.type(result) else f"bitcast<{unit.type(result)}>({text})"

    def cast(self, text: str, source: ir.Type, result: ir.Type) -> str:
        unit, name = self.unit, self.unit.type(result)
        if result.is_float and source.is_float and result is not source:
            return f"mc_rounded_{name}({'mc_widen' if result is ir.F64 else 'mc_narrow'}({text}))"
        if result.is_float:
            if source is ir.BOOL:
                text = f"u32({text})"
            plain = f"mc_to_f32_{source.dtype.kind}({text})" if unit.is_pair(source) else f"{name}({text})"
            return f"mc_rounded_{name}({plain})"
        if source.is_float:
            if result.size < 4:
                return unit.of_word(f"bitcast<u32>(i32({text}))", result)
            return f"mc_of_f32({text})" if unit.is_pair(result) else f"{name}({text})"
        if result.size < 8:
            return unit.of_word(unit.word(text, source), result)
        if source.size == 8:
            return self.bitcast(text, source, result)
        if unit.is_pair(result):
            return f"mc_extend({text})" if source.is_signed else unit.pair(text, source)
        if source.is_signed:
            return self.bitcast(f"i64({text})", ir.I64, result)
        return self.bitcast(f"u64({unit.word(text, source)})", ir.U64, result)


def _is_literal(text: str) -> bool:
    return text.lstrip("(-")[0].isdigit()


def _known_size(text: str) -> float:
    """Gives the magnitude of a float's literal, and 0 for any other text."""
    return abs(float(text.strip("(lf)"))) if _is_literal(text) else 0
