"""Moves loads out of the loops that repeat them, so that their adjoints are summed in registers and added once."""

from __future__ import annotations

from collections.abc import Container

from manycore.compiler import ir
from manycore.compiler.analysis.uses import defined_in, loops_in, regions_in
from manycore.compiler.ir import Buffer, Const, Loop, Op, Value
from manycore.compiler.ir.constants import made_by


def hoist_loads(program: ir.Program, steady: Container[Buffer]) -> ir.Program:
    """The global buffers in `steady` have their `likely_shape`, and nothing writes them. It works in place."""
    for region in reversed(regions_in(program.body)) if loops_in(program.body) else ():
        region.nodes = [new for node in region.nodes for new in (*_taken_from(node, steady), node)]
    return program


def _taken_from(loop: ir.Node, steady: Container[Buffer]) -> list[Op]:
    if not isinstance(loop, Loop):
        return []
    changing, taken = defined_in(loop), dict[Op, None]()
    for op in ir.operations(loop):
        if op.code == "load" and op.buffer in steady and (element := op.operands[0].op):
            indices = made_by(op.operands[0], "element")
            if indices and changing.isdisjoint(indices) and all(_is_safe(op.buffer, *x) for x in enumerate(indices)):
                taken.update(dict.fromkeys([element, op] if element.result in changing else [op]))
    for region in regions_in(loop) if taken else ():
        region.nodes = [node for node in region.nodes if node not in taken]
    return list(taken)


def _is_safe(buffer: Buffer, axis: int, index: Value) -> bool:
    """Whether the index is in range wherever it is defined."""
    fixed = buffer.likely_shape.get(axis, 0) if axis < buffer.ndim else 2  # or else it is a complex number's part
    if isinstance(index, Const):
        return bool(0 <= index.number < fixed)
    if not index.op or index.op.code != "index" or index.op.attribute is None:
        return False
    length = index.op.operands[1]
    if isinstance(length, Const):
        return bool(length.number <= fixed)
    return bool(length.op and length.op.code == "length" and length.op.attribute == ir.ArrayAxis(buffer, axis))
