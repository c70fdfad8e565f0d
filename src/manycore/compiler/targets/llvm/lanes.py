"""Emits the operations that move values between lanes, and those that only some processors have."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from manycore.compiler.ir import BOOL, F32, I32, Const, Op, Value
from manycore.compiler.targets.llvm.code import LlvmFunction, listed, scalar_type


def _splat(code: LlvmFunction, op: Op, result: Value) -> str:
    (value,), lanes = op.operands, result.lanes
    if isinstance(value, Const):
        return code.of(value, lanes)
    vector, element, scalar = code.type(value.type, lanes), code.element(value.type, lanes), code.of(value)
    if element != scalar_type(value.type):
        scalar = code.value(f"sext i1 {scalar} to {element}")
    first = code.value(f"insertelement {vector} poison, {element} {scalar}, i32 0")
    return code.value(f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer")


def _packed(code: LlvmFunction, scalars: Sequence[str], like: Value) -> str:
    vector, element, result = code.type(like.type, like.lanes), scalar_type(like.type), "poison"
    for lane, scalar in enumerate(scalars):
        result = code.value(f"insertelement {vector} {result}, {element} {scalar}, i32 {lane}")
    return result


def _extract(code: LlvmFunction, op: Op, result: Value) -> str:
    vector, lane = op.operands
    name = code.bits(vector, vector.lanes) if vector.type is BOOL else code.of(vector)
    return code.value(f"extractelement <{vector.lanes} x {scalar_type(vector.type)}> {name}, i64 {code.of(lane)}")


def _shuffle(code: LlvmFunction, op: Op, result: Value) -> str:
    (vector, first), second = code.typed(op.operands[0]), code.of(op.operands[1]) if op.operands[1:] else "poison"
    return code.value(
        f"shufflevector {vector} {first}, {vector} {second}, <{result.lanes} x i32> {listed(I32, op.numbers)}"
    )


def _permute(code: LlvmFunction, op: Op, result: Value) -> str:
    (indices, picks), (vector, table), type = *map(code.typed, op.operands), result.type
    if op.operands[1].lanes == 2 * result.lanes:  # only AVX-512 has this, and LLVM would not find it
        lanes, own = result.lanes, code.type(type, result.lanes)
        low, high = (
            code.value(f"shufflevector {vector} {table}, {vector} poison, <{lanes} x i32> {listed(I32, numbers)}")
            for numbers in (range(lanes), range(lanes, 2 * lanes))
        )
        if type.bits == 64:
            indices, picks = f"<{lanes} x i64>", code.value(f"zext {indices} {picks} to <{lanes} x i64>")
        kind = ("d", "q", "ps", "pd")[2 * type.is_float + (type.bits == 64)]
        return code.value(
            code.intrinsic(f"x86.avx512.vpermi2var.{kind}.512", own, [(own, low), (indices, picks), (own, high)])
        )
    # LLVM makes one instruction of this.
    places = [code.value(f"extractelement {indices} {picks}, i32 {lane}") for lane in range(result.lanes)]
    return _packed(code, [code.value(f"extractelement {vector} {table}, i32 {place}") for place in places], result)


def _reduce(code: LlvmFunction, op: Op, result: Value) -> str:
    lanes, how = op.operands[0].lanes, "or" if op.code == "any" else "and"
    bits = f"<{lanes} x i1>", code.bits(op.operands[0], lanes)
    return code.value(code.intrinsic(f"vector.reduce.{how}.v{lanes}i1", "i1", [bits]))


def _mask_bits(code: LlvmFunction, op: Op, result: Value) -> str:
    lanes = op.operands[0].lanes
    packed = code.value(f"bitcast <{lanes} x i1> {code.bits(op.operands[0], lanes)} to i{lanes}")
    return packed if lanes == 64 else code.value(f"zext i{lanes} {packed} to i64")


def _estimate_root(code: LlvmFunction, op: Op, result: Value) -> str:
    lanes, vector = result.lanes, code.type(F32, result.lanes)
    name, arguments = "sse.rsqrt.ps" if lanes == 4 else "avx.rsqrt.ps.256", [code.typed(op.operands[0])]
    if code.machine.has_mask_registers:
        name = f"avx512.rsqrt14.ps.{32 * lanes}"
        arguments += [(vector, "zeroinitializer"), (f"i{max(lanes, 8)}", "-1")]
    return code.value(code.intrinsic(f"x86.{name}", vector, arguments))


def _add_pairs(code: LlvmFunction, op: Op, result: Value) -> str:
    (sums, *pairs), halves = map(code.typed, op.operands), "<32 x bfloat>"
    factors = [(halves, code.value(f"bitcast {type} {words} to {halves}")) for type, words in pairs]
    return code.value(code.intrinsic("x86.avx512bf16.dpbf16ps.512", sums[0], [sums, *factors]))


EMITTERS: dict[str, Callable[[LlvmFunction, Op, Value], str]] = {
    "splat": _splat,
    "constant": lambda code, op, result: listed(result.type, op.numbers),
    "pack": lambda code, op, result: _packed(code, [code.of(value) for value in op.operands], result),
    "extract": _extract,
    "shuffle": _shuffle,
    "permute": _permute,
    "reinterpret": lambda code, op, result: code.value(
        f"bitcast {' '.join(code.typed(op.operands[0]))} to {code.type(result.type, result.lanes)}"
    ),
    "any": _reduce,
    "all": _reduce,
    "mask_bits": _mask_bits,
    "lowest_bit": lambda code, op, result: code.value(
        code.intrinsic("cttz.i64", "i64", [code.typed(op.operands[0]), ("i1", "false")])
    ),
    "estimate_root": _estimate_root,
    "add_pairs": _add_pairs,
}
