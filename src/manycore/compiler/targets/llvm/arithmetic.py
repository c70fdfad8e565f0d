"""Emits the operations that work lane by lane, for scalars and for vectors."""

from __future__ import annotations

from manycore.compiler.ir import BOOL, F64, I32, Const, Op, Type
from manycore.compiler.targets.llvm.code import LlvmFunction, suffix, vector_of

# Infinities and NaNs keep their meaning: kernels start a minimum at infinity, with fastmath too.
_RELAXED = "reassoc contract arcp afn nsz "
_FUNCTIONS = {"abs": "fabs", "rint": "roundeven", "muladd": "fmuladd", "popcount": "ctpop"} | {
    name: name for name in ("copysign", "sqrt", "floor", "ceil", "trunc", "fma")
}
_FLOAT_COMPARISONS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}


def compute(code: LlvmFunction, op: Op) -> str:
    assert op.result
    name, lanes, type = op.code, op.result.lanes, op.operands[-1].type
    llvm_type, sign = code.type(type, lanes), "s" if type.is_signed else "u"
    operands = [code.of(value, lanes) for value in op.operands]
    a, b, flags = operands[0], operands[-1], _RELAXED if op.relaxed and type.is_float else ""
    if name == "select" or (name == "cast" and type is BOOL):
        llvm_type = code.type(op.result.type, lanes)
        yes, no = operands[1:] or [code.number(op.result.type, number, lanes) for number in (1, 0)]
        test = f"{vector_of('i1', lanes)} {code.bits(op.operands[0], lanes)}"
        return code.value(f"select {test}, {llvm_type} {yes}, {llvm_type} {no}")
    if name in _FLOAT_COMPARISONS:
        test = f"fcmp {_FLOAT_COMPARISONS[name]}" if type.is_float else f"icmp {sign * (name[0] == 'l')}{name}"
        return code.mask(code.value(f"{test} {llvm_type} {a}, {b}"), lanes)
    if name in ("cast", "bitcast", "pack_half", "unpack_half"):
        return _convert(code, name, a, type, op.result.type, lanes)
    if name in _FUNCTIONS or name in ("min", "max"):
        function = f"{_FUNCTIONS.get(name, sign + name)}.{suffix(type, lanes)}"
        return code.value(code.intrinsic(function, llvm_type, [(llvm_type, x) for x in operands], flags))
    if type.is_float:
        return code.value(f"f{name} {flags}{llvm_type} {', '.join(operands)}")
    if name in ("quot", "rem"):
        name = sign + ("div" if name == "quot" else "rem")
    elif name in ("shl", "shr"):
        if isinstance(count := op.operands[1], Const):
            b = code.number(type, count.number % type.bits, lanes)
        else:
            b = code.value(f"and {llvm_type} {b}, {code.number(type, type.bits - 1, lanes)}")
        name = "shl" if name == "shl" else "ashr" if type.is_signed else "lshr"
    elif name == "neg":
        name, a = "sub", code.number(type, 0, lanes)
    elif name == "not":
        name, b = "xor", code.number(type, 1 if type is BOOL else -1, lanes)
    return code.value(f"{name} {llvm_type} {a}, {b}")


def _convert(code: LlvmFunction, name: str, value: str, source: Type, target: Type, lanes: int) -> str:
    before, after, half = code.type(source, lanes), code.type(target, lanes), vector_of("half", lanes)
    if name == "pack_half":
        return code.value(f"bitcast {half} {code.value(f'fptrunc {before} {value} to {half}')} to {after}")
    if name == "unpack_half":
        return code.value(f"fpext {half} {code.value(f'bitcast {before} {value} to {half}')} to {after}")
    if before == after:
        return value
    if name == "bitcast":
        how = "bitcast"
    elif source.is_float and target.is_float:
        how = "fpext" if target is F64 else "fptrunc"
    elif source.is_float:
        if target.bits < 32:
            return _convert(code, name, _convert(code, name, value, source, I32, lanes), I32, target, lanes)
        whole = code.value(f"fpto{'s' if target.is_signed else 'u'}i {before} {value} to {after}")
        return code.value(f"freeze {after} {whole}")  # out of range it is poison, which a mask would not hold back
    elif target.is_float:
        how = "sitofp" if source.is_signed else "uitofp"
    else:
        how = "trunc" if target.bits < source.bits else "sext" if source.is_signed else "zext"
    return code.value(f"{how} {before} {value} to {after}")
