"""Appends operations to a region, working out their types."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.nodes import Node, Op, Region, Value
from manycore.compiler.ir.sites import Position
from manycore.compiler.ir.types import BOOL, F32, I64, U16, Type

_WITHOUT_RESULT = frozenset({"store", "clear", "check", "print", "barrier"})
_FIXED_RESULTS = {
    **dict.fromkeys(opcodes.COMPARISONS | opcodes.OVERFLOW_TESTS, BOOL),
    **dict.fromkeys(("global_id", "local_id", "group_id"), I64),
    "unpack_half": F32,
    "pack_half": U16,
}


def result_type(code: str, operands: tuple[Value, ...], detail: Any) -> Type:
    """The type that an operation gives, for those that imply one."""
    if code in _FIXED_RESULTS:
        return _FIXED_RESULTS[code]
    if code in opcodes.MEMORY:
        element: Type = detail.type
        return element
    return operands[1 if code == "select" else 0].type


class Builder:
    """New operations go to the end of `region`, marked with the current `position` and `relaxed`."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.position: Position | None = None
        self.relaxed = False

    def op(self, code: str, *operands: Value, type: Type | None = None, detail: Any = None) -> Value:
        """An operation with a result. `argument`, `cast`, `bitcast` and `saturate` need its `type`."""
        assert code not in _WITHOUT_RESULT, code
        result = Value(type or result_type(code, operands, detail))
        self.append(Op(code, operands, result, detail, self.relaxed, self.position))
        return result

    def effect(self, code: str, *operands: Value, detail: Any = None) -> None:
        """An operation without a result."""
        assert code in _WITHOUT_RESULT, code
        self.append(Op(code, operands, None, detail, False, self.position))

    def append(self, node: Node) -> None:
        self.region.nodes.append(node)

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        outer, self.region = self.region, region
        try:
            yield
        finally:
            self.region = outer
