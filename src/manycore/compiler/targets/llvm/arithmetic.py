"""Emits the pure operations, for scalars and for vectors."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler.ir import BOOL, F32, F64, I32, Type
from manycore.compiler.targets.llvm.vectors import Vectors, literal, scalar_type, suffix

# Infinities and NaNs keep their meaning: kernels start a minimum at infinity, with fastmath too.
_RELAXED = "reassoc contract arcp afn nsz "
_FLOAT_FUNCTIONS = {"abs": "fabs", "rint": "roundeven", "muladd": "fmuladd"} | {
    name: name for name in ("copysign", "sqrt", "floor", "ceil", "trunc", "fma")
}
_FLOAT_COMPARISONS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}


class LlvmArithmetic:
    def __init__(self, vectors: Vectors, wide: bool) -> None:
        self.vectors, self.code, self.wide = vectors, vectors.code, wide
        self.width = vectors.width if wide else 0

    def type(self, type: Type) -> str:
        return self.vectors.type(type) if self.wide else scalar_type(type)

    def number(self, type: Type, number: float) -> str:
        return self.vectors.splat(type, literal(type, number)) if self.wide else literal(type, number)

    def __call__(self, code: str, type: Type, *operands: str, to: Type | None = None, relaxed: bool = False) -> str:
        """Emits an operation. `type` is that of the operands, and `to` that of a conversion's result."""
        pure, llvm_type, a, b = self.code.pure, self.type(type), operands[0], operands[-1]
        flags = _RELAXED if relaxed and type.is_float else ""
        if code == "select":
            if self.wide:
                return self.vectors.blend(type, *operands)
            return pure(f"select i1 {a}, {llvm_type} {operands[1]}, {llvm_type} {b}")
        if code in _FLOAT_COMPARISONS:
            sign = "" if code in ("eq", "ne") else "s" if type.is_signed else "u"
            test = f"fcmp {_FLOAT_COMPARISONS[code]}" if type.is_float else f"icmp {sign}{code}"
            bits = pure(f"{test} {llvm_type} {a}, {b}")
            return self.vectors.mask(bits) if self.wide else bits
        if code in ("cast", "bitcast", "pack_half", "unpack_half"):
            assert to
            return self._convert(code, a, type, to)
        if code in _FLOAT_FUNCTIONS:
            return self._call(_FLOAT_FUNCTIONS[code], type, operands, flags)
        if type.is_float:
            return pure(f"f{code} {flags}{llvm_type} {', '.join(operands)}")
        return self._integer(code, type, a, b)

    def _call(self, name: str, type: Type, operands: Sequence[str], flags: str = "") -> str:
        llvm_type = self.type(type)
        arguments = ((llvm_type, operand) for operand in operands)
        return self.code.pure(
            self.code.intrinsic(f"{name}.{suffix(type, self.width)}", llvm_type, *arguments, flags=flags)
        )

    def _integer(self, code: str, type: Type, a: str, b: str) -> str:
        sign = "s" if type.is_signed else "u"
        if code in ("min", "max"):
            return self._call(sign + code, type, (a, b))
        if code == "popcount":
            return self._call("ctpop", type, (a,))
        if code in ("quot", "rem"):
            if self.wide and type.bits <= 32 and b.startswith("%"):
                return self._divide_as_floats(code, type, a, b)
            code = sign + ("div" if code == "quot" else "rem")
        elif code in ("shl", "shr"):
            b = self("and", type, b, self.number(type, type.bits - 1))
            code = "shl" if code == "shl" else "ashr" if type.is_signed else "lshr"
        elif code == "neg":
            code, a = "sub", self.number(type, 0)
        elif code == "not":
            code, b = "xor", self.number(type, -1)
        return self.code.pure(f"{code} {self.type(type)} {a}, {b}")

    def _divide_as_floats(self, code: str, type: Type, a: str, b: str) -> str:
        """Divides vectors of integers, which no processor can, in floats of twice the bits. The quotient is exact."""
        real = F64 if type.bits == 32 else F32
        ratio = self("div", real, self("cast", type, a, to=real), self("cast", type, b, to=real))
        whole = self("cast", real, ratio, to=type)
        return whole if code == "quot" else self("sub", type, a, self("mul", type, whole, b))

    def _convert(self, code: str, value: str, source: Type, target: Type) -> str:
        pure, before, after = self.code.pure, self.type(source), self.type(target)
        half = f"<{self.width} x half>" if self.wide else "half"
        if code == "pack_half":
            return pure(f"bitcast {half} {pure(f'fptrunc {before} {value} to {half}')} to {after}")
        if code == "unpack_half":
            return pure(f"fpext {half} {pure(f'bitcast {before} {value} to {half}')} to {after}")
        if source is BOOL:
            return self("select", target, value, self.number(target, 1), self.number(target, 0))
        if before == after:
            return value
        if code == "bitcast":
            how = "bitcast"
        elif source.is_float and target.is_float:
            how = "fpext" if target is F64 else "fptrunc"
        elif source.is_float:
            if target.bits < 32:
                return self._convert(code, self._convert(code, value, source, I32), I32, target)
            whole = pure(f"fpto{'s' if target.is_signed else 'u'}i {before} {value} to {after}")
            return pure(f"freeze {after} {whole}")  # out of range it is poison, which a mask would not hold back
        elif target.is_float:
            how = "sitofp" if source.is_signed else "uitofp"
        else:
            how = "trunc" if target.bits < source.bits else "sext" if source.is_signed else "zext"
        return pure(f"{how} {before} {value} to {after}")
