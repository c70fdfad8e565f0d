"""Sums in a local array what a work-item's loop adds to one element or one short row over and over."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.uses import is_movable, outer_targets, used_values
from manycore.compiler.expansion.expander import Expander, Values
from manycore.compiler.ir import I64, Buffer, Const, Exit, Loop, Op, Value
from manycore.compiler.passes.autodiff.accumulation.indices import Access, Indices, is_in_range, wrapped
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.rewriter import simplify

_MAX_ROW, _MAX_ELEMENTS = 32, 96
_MAX_DEPTH = 8
_ZERO = Const(I64, 0)


class _Row(NamedTuple):
    buffer: Buffer
    indices: tuple[Value | None, ...]  # with None for the axis that it runs along
    length: int


def sum_rows_locally(program: ir.Program, apart: Container[Buffer]) -> ir.Program:
    """The shadows in `apart` overlap neither themselves nor others."""
    top = program.body.body
    if program.cooperative or top.exit is None or outer_targets(*top.nodes):
        return program
    indices, used = Indices(program), used_values(program.body)
    outside = {op.result for op in top.nodes if isinstance(op, Op)}
    homes, taken = dict[_Row, Buffer](), dict[Op, _Row]()
    for buffer, accesses in indices.accesses.items():
        if buffer in apart and all(each.op.code == "atomic_add" and each.op.result not in used for each in accesses):
            for access in accesses:
                row = _row_of(access, indices, outside)
                if row and sum(each.length for each in {*homes, row}) <= _MAX_ELEMENTS:
                    homes.setdefault(row, Buffer("", buffer.type, "local", buffer.type.size, length=row.length))
                    taken[access.op] = row
    if not taken:
        return program
    return simplify(_Summer(homes, taken, outside).run(replace(program, buffers=(*program.buffers, *homes.values()))))


def _row_of(access: Access, indices: Indices, outside: set[Value | None]) -> _Row | None:
    if not access.indices or access.op.buffer.is_complex:
        return None
    fixed = tuple(index if _is_steady(index, outside, _MAX_DEPTH) else None for index in access.indices)
    moving = [indices.exact(index) for index, own in zip(access.indices, fixed, strict=True) if own is None]
    ends, loops = [0], [*access.loops]
    if moving:
        (counter, factor), *others = moving[0].terms.items() or [(_ZERO, 0)]
        loop = indices.loops.get(counter)
        if others or len(moving) > 1 or loop not in loops or not loop or not isinstance(loop.count, Const):
            return None
        ends = [moving[0].constant, moving[0].constant + factor * (loop.count.number - 1)]
        loops.remove(loop)
    return _Row(access.op.buffer, fixed, max(ends) + 1) if loops and min(ends) >= 0 and max(ends) < _MAX_ROW else None


def _is_steady(value: Value, outside: set[Value | None], depth: int) -> bool:
    """Whether it can be computed at the program's end."""
    if isinstance(value, Const) or value in outside:
        return True
    op = value.op
    is_plain = op is not None and depth > 0 and not value.type.is_float and (is_movable(op) or op.code == "index")
    return bool(op and is_plain and all(_is_steady(operand, outside, depth - 1) for operand in op.operands))


class _Summer(Expander):
    def __init__(self, homes: dict[_Row, Buffer], taken: dict[Op, _Row], outside: set[Value | None]) -> None:
        super().__init__()
        self.homes, self.taken, self.outside = homes, taken, outside
        self.relaxed = all(op.relaxed for op in taken)

    def run(self, program: ir.Program) -> ir.Program:
        body = (program := self.rewrite(program)).body.body
        body.nodes[:0] = [Op("clear", (), None, home) for home in self.homes.values()]
        build = ControlBuilder(body)
        build.relaxed = self.relaxed
        for row, home in self.homes.items():
            loop = Loop(count=Const(I64, row.length), counter=(counter := Value(I64)))
            loop.body.exit = Exit(loop)
            at = [self._again(build, index) if index else counter for index in row.indices]
            # An index may be out of range, if the work-item never came to use it.
            with build.inside(loop.body), build.when(is_in_range(build, row.buffer.axes, at)):
                element = build.op("element", *at, attribute=row.buffer)
                build.op("atomic_add", element, build.op("load", counter, attribute=home), attribute=row.buffer)
            build.append(loop)
        return program

    def _again(self, build: ir.Builder, value: Value) -> Value:
        if not (op := value.op) or value in self.outside:
            return self._of(value)[0]
        operands = [self._again(build, operand) for operand in op.operands]
        if op.code == "index":
            return wrapped(build, *operands[:2])
        return build.op(op.code, *operands, type=value.type, attribute=op.attribute)

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        if (row := self.taken.get(op)) is None:
            return super().expand(op, operands)
        build, home, element = self.build, self.homes[row], op.operands[0].op
        assert element
        at = self._of(element.operands[row.indices.index(None)])[0] if None in row.indices else _ZERO
        old = build.op("load", at, attribute=home)
        build.effect("store", at, build.op("add", old, operands[1][0]), attribute=home)
        return (old,)
