"""Conversions between 16-bit floats and float32 in integer steps, for targets that have no instruction for them."""

from __future__ import annotations

from manycore.compiler.ir import F32, U16, U32, Builder, Const, Value

_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL = _REBIAS + (1 << 23)  # of float16, as float32 bits
_INFINITY, _HALF_INFINITY = 0x7F80_0000, 0x7C00


def _bits(number: int) -> Const:
    return Const(U32, number)


def unpack(build: Builder, half: Value) -> Value:
    emit, build.relaxed = build.op, False
    bits = emit("cast", half, type=U32)
    magnitude = emit("and", bits, _bits(0x7FFF))
    shifted = emit("shl", magnitude, _bits(13))
    finite = emit("lt", magnitude, _bits(_HALF_INFINITY))
    normal = emit("select", finite, emit("add", shifted, _bits(_REBIAS)), emit("or", shifted, _bits(_INFINITY)))
    denormal = emit("bitcast", emit("mul", emit("cast", magnitude, type=F32), Const(F32, 2.0**-24)), type=U32)
    unsigned = emit("select", emit("lt", magnitude, _bits(0x400)), denormal, normal)
    return emit("bitcast", emit("or", unsigned, emit("shl", emit("xor", bits, magnitude), _bits(16))), type=F32)


def pack(build: Builder, value: Value) -> Value:
    emit, build.relaxed = build.op, False
    bits = emit("bitcast", value, type=U32)
    magnitude = emit("and", bits, _bits(0x7FFF_FFFF))
    odd = emit("and", emit("shr", magnitude, _bits(13)), _bits(1))
    rounded = emit("shr", emit("add", emit("add", magnitude, _bits(0xFFF - _REBIAS)), odd), _bits(13))
    normal = emit("min", rounded, _bits(_HALF_INFINITY))
    # The last place of a float32 near 0.5 is that of a float16 denormal, so the addition does the rounding.
    aligned = emit("add", emit("bitcast", magnitude, type=F32), Const(F32, 0.5))
    denormal = emit("and", emit("bitcast", aligned, type=U32), _bits(0x7FF))
    number = emit("select", emit("lt", magnitude, _bits(_SMALLEST_NORMAL)), denormal, normal)
    nan = emit("or", emit("and", emit("shr", magnitude, _bits(13)), _bits(0x1FF)), _bits(0x7E00))
    unsigned = emit("select", emit("le", magnitude, _bits(_INFINITY)), number, nan)
    return emit("cast", emit("or", unsigned, emit("shr", emit("xor", bits, magnitude), _bits(16))), type=U16)


def round_to_bfloat16(build: Builder, value: Value) -> Value:
    emit, build.relaxed = build.op, False
    bits = emit("bitcast", value, type=U32)
    odd = emit("and", emit("shr", bits, _bits(16)), _bits(1))
    nearest = emit("add", bits, emit("add", odd, _bits(0x7FFF)))
    chosen = emit("select", emit("ne", value, value), emit("or", bits, _bits(0x40_0000)), nearest)
    return emit("bitcast", emit("and", chosen, _bits(0xFFFF_0000)), type=F32)
