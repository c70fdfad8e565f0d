"""Holds back an adjoint's writes to the end of each straight stretch, merges them, and sorts them by their indices.

An adjoint comes to the coordinates of a particle last to first, with a write after each read. In order and together,
they make one interleaved access where they would have made a gather and a scatter each.
"""

from __future__ import annotations

from collections.abc import Collection, Container, Hashable
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.affine import AffineForm, affine_form
from manycore.compiler.analysis.uses import outer_targets, regions_in, used_values
from manycore.compiler.ir import Buffer, Const, Op, Value, opcodes
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.rewriter import simplify
from manycore.compiler.passes.scalar.dead_code import remove_dead_code

_MAX_HELD = 64  # of one buffer, since each takes a register


def batch_writes(program: ir.Program, shadows: Container[Buffer], apart: Collection[Buffer]) -> ir.Program:
    """The shadows in `apart` overlap neither themselves nor others, and no shadow overlaps another kind of array."""
    program = simplify(program)
    used = used_values(program.body)
    for region in regions_in(program.body):
        nodes, region.nodes, batch = region.nodes, [], _Batch(ir.Builder(region), apart)
        for node in nodes:
            if isinstance(node, Op) and node.code in opcodes.MEMORY and node.buffer in shadows:
                batch.access(node, node.code == "store" or (node.code == "atomic_add" and node.result not in used))
                continue
            inside = [op for op in ir.operations(node) if op.code != "element"]
            is_in_the_way = any(op.code == "barrier" or op.attribute in shadows for op in inside)
            if is_in_the_way or outer_targets(node) or ir.never_ends(node):
                batch.flush_all()
            region.nodes.append(node)
        batch.flush_all()
    return remove_dead_code(simplify(program))


class _Index(NamedTuple):
    form: AffineForm
    may_wrap: bool  # whether it counts from the end if it is negative


class _Write(NamedTuple):
    op: Op
    indices: tuple[_Index, ...]


class _Batch:
    def __init__(self, build: ir.Builder, apart: Collection[Buffer]) -> None:
        self.build, self.apart = build, apart
        self.held: dict[Buffer, dict[Value, _Write]] = {}  # by their elements
        self.ranks: dict[Hashable, int] = {}

    def access(self, op: Op, is_held: bool) -> None:
        buffer, (element, *given) = op.buffer, op.operands
        own, indices = self.held.setdefault(buffer, {}), tuple(map(_index, made_by(element, "element")))
        if buffer not in self.apart and (op.code != "atomic_add" or not is_held):
            self.flush_all()
            return self.build.append(op)
        same = own.get(element)
        if same and same.op.code == "store" and op.code == "load" and op.result:
            return self.build.append(Op("select", (Const(ir.BOOL, True), *[same.op.operands[1]] * 2), op.result))
        if same and is_held and same.op.code == op.code:
            if op.code == "atomic_add":
                op.operands = element, self.build.op("add", same.op.operands[1], *given)
        elif len(own) >= _MAX_HELD or not all(_commute(op, indices, is_held, write) for write in own.values()):
            self.flush(buffer)
        if not is_held:
            return self.build.append(op)
        own[element] = _Write(op, indices)
        return None

    def flush(self, buffer: Buffer) -> None:
        def place(write: _Write) -> list[tuple[int, int]]:
            return [(self.ranks.setdefault(x.form.base, len(self.ranks)), x.form.constant) for x in write.indices]

        for write in sorted(self.held[buffer].values(), key=place):
            self.build.append(write.op)
        self.held[buffer].clear()

    def flush_all(self) -> None:
        for buffer in self.held:
            self.flush(buffer)


def _index(value: Value) -> _Index:
    given = next(iter(made_by(value, "index")), value)
    return _Index(affine_form(given), given is not value and not (isinstance(given, Const) and given.number >= 0))


def _commute(op: Op, indices: tuple[_Index, ...], is_held: bool, write: _Write) -> bool:
    if is_held and op.code == write.op.code == "atomic_add":
        return True
    return any(
        a.form.terms == b.form.terms and a.form.constant != b.form.constant and not (a.may_wrap or b.may_wrap)
        for a, b in zip(indices, write.indices, strict=True)
    )
