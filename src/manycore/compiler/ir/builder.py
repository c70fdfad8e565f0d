"""Appends operations to a region, working out their types."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.constants import made_by, number_of
from manycore.compiler.ir.nodes import Attribute, Buffer, Callee, Const, Node, Op, Region, Value
from manycore.compiler.ir.sites import Position
from manycore.compiler.ir.types import Type


def result_type(code: str, operands: tuple[Value, ...], attribute: Attribute) -> Type:
    """The type that an operation gives, for those whose signature implies one."""
    source = _RESULT_SOURCES[code]
    if isinstance(source, int):
        return operands[source].type
    if source == "element":
        assert isinstance(attribute, Buffer)
        return attribute.type
    return operands[0].type.part if source == "part" else Type(source)


# The operand whose type the result has, or else the signature's word for it.
_RESULT_SOURCES = {
    code: opcode.operands.index(opcode.result) if opcode.result in opcode.operands else opcode.result
    for code, opcode in opcodes.TABLE.items()
}


class Builder:
    """New operations go to the end of `region`, marked with the current `position` and `relaxed`."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.position: Position | None = None
        self.relaxed = False

    def op(self, code: str, *operands: Value, type: Type | None = None, attribute: Attribute = None) -> Value:
        """An operation with a result. It needs `type` where its signature has a question mark."""
        assert opcodes.TABLE[code].result, code
        result = Value(type or result_type(code, operands, attribute))
        self.append(Op(code, operands, result, attribute, self.relaxed, self.position))
        return result

    def effect(self, code: str, *operands: Value, attribute: Attribute = None) -> None:
        """An operation without a result."""
        assert not opcodes.TABLE[code].result, code
        self.append(Op(code, operands, None, attribute, False, self.position))

    def add(self, a: Value, b: Value) -> Value:
        """The sum of two integers. Like `multiply`, it emits nothing for constants, or for a zero or a one."""
        x, y = number_of(a), number_of(b)
        return (
            b if x == 0 else a if y == 0 else self.op("add", a, b) if x is None or y is None else Const(a.type, x + y)
        )

    def multiply(self, a: Value, b: Value) -> Value:
        x, y = number_of(a), number_of(b)
        if x in (0, 1) or y in (0, 1):
            return b if x == 1 or y == 0 else a
        return self.op("mul", a, b) if x is None or y is None else Const(a.type, x * y)

    def invoke(self, function: Callee, *operands: Value) -> tuple[Value, ...]:
        """The results of a call."""
        first, *others = function.body.results
        call = self.op("call", *operands, type=first.type, attribute=function)
        return call, *(self.op("result", call, type=other.type, attribute=n) for n, other in enumerate(others, 1))

    def parts(self, value: Value) -> tuple[Value, ...]:
        """The real and the imaginary part of a complex number, or else `value` alone."""
        if not value.type.is_complex:
            return (value,)
        if isinstance(value, Const):
            return Const(value.type.part, value.number.real), Const(value.type.part, value.number.imag)
        return made_by(value, "complex") or (self.op("real", value), self.op("imag", value))

    def from_parts(self, real: Value, imag: Value) -> Value:
        type = Type(f"complex{2 * real.type.bits}")
        if isinstance(real, Const) and isinstance(imag, Const):
            return Const(type, complex(real.number, imag.number))
        return self.op("complex", real, imag, type=type)

    def append(self, node: Node) -> None:
        self.region.nodes.append(node)

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        outer, self.region = self.region, region
        try:
            yield
        finally:
            self.region = outer
