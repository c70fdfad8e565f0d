"""Appends operations to a region, working out their types."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.nodes import Attribute, Buffer, Node, Op, Region, Value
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
    return Type(source)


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

    def append(self, node: Node) -> None:
        self.region.nodes.append(node)

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        outer, self.region = self.region, region
        try:
            yield
        finally:
            self.region = outer
