"""What an atomic does to an element, as plain operations."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler.ir import Builder, Type, Value


def as_bits(build: Builder, value: Value) -> Value:
    return build.op("bitcast", value, type=Type.integer(value.type.bits, signed=False))


def combine(build: Builder, kind: str, old: Value, operands: Sequence[Value]) -> Value:
    """What an atomic of that kind leaves in place of `old`."""
    emit, new = build.op, operands[-1]
    if kind == "exchange":
        return new
    if kind == "cas":
        return emit("select", emit("eq", as_bits(build, old), as_bits(build, operands[0])), new, old)
    if kind in ("min", "max") and old.type.is_float:
        better = emit("lt", *((new, old) if kind == "min" else (old, new)))
        return emit("select", emit("or", better, emit("ne", new, new)), new, old)
    return emit(kind, old, new)
