"""Gives the tables memory, which makes a program of a draft."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import analyse_divergence, group_scope
from manycore.compiler.analysis.uses import outer_targets, regions_in
from manycore.compiler.expansion.expander import Expander, Values
from manycore.compiler.frontend.passes.pipeline import declare
from manycore.compiler.ir import BOOL, I32, I64, U32, Buffer, Const, If, Loop, Op, Type, Value, opcodes
from manycore.compiler.passes.autodiff.reverse.tables import Column, Extent, Table, Tally, stored_as
from manycore.compiler.passes.autodiff.shadows import add_array
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.rewriter import simplify
from manycore.compiler.passes.scalar.dead_code import remove_dead_code
from manycore.compiler.signature import GRID_WORD
from manycore.compiler.stack import deep_stack
from manycore.compiler.stages import observe

_ZERO = Const(I64, 0)
_OVERRUN = "this loop took more iterations for its gradient than when they were counted. Has the kernel a data race?"


class Placement(NamedTuple):
    """Where some tables are. A program takes these further arguments for those in global memory:

    - For each of their types, in order of first use, an array with a row for each element and a column for each
      work-item. If `ragged`, it has only one column.
    - For each table, its first element and its number of rows. If `ragged`, these are the rows of one array of that
      type, with a column for each work-item.
    """

    capacities: tuple[int, ...] = ()  # for each table, the rows that it has in local memory, or 0 if it is global
    ragged: Type | None = None
    on_overrun: Literal["fault", "skip"] | None = None  # what saving to a missing row does


@deep_stack()
def place(
    draft: ir.Program, groups: Sequence[tuple[Sequence[Table], Placement]], tallied: Sequence[Extent]
) -> ir.Program:
    """If any extents are `tallied`, the last argument is an array of int32s with a row for each."""
    placer = _Placer(program := replace(draft))
    for tables, placement in groups:
        placer.add(tables, placement)
    epilogue = placer.count(tallied) if tallied else []
    program = placer.rewrite(program)
    program.body.body.nodes = [*placer.prologue.region.nodes, *program.body.body.nodes, *epilogue]
    program = declare(remove_dead_code(simplify(program)))
    if program.cooperative:
        _keep_group_together(program)
    observe("reverse", program)
    return program


class _Home(NamedTuple):
    """The element `n` of a row of a column is at `start + row * width + n`, and in global memory in column `item`."""

    buffer: Buffer
    start: Value
    width: int
    rows: Value
    item: Value
    on_overrun: str | None


class _Placer(Expander):
    build: ControlBuilder

    def __init__(self, program: ir.Program) -> None:
        super().__init__()
        self.program, self.build, self.prologue = program, ControlBuilder(ir.Region()), ir.Builder(ir.Region())
        self.homes: dict[Buffer, _Home] = {}
        self.tallies: dict[Extent, Buffer] = {}
        self.sites: dict[Extent, ir.Site] = {}
        self.item, emit = Value(I64), self.prologue.op
        for axis in range(3 - program.rank, 3):
            own, length = emit("global_id", attribute=axis), emit("argument", type=I64, attribute=GRID_WORD + axis)
            self.item = emit("add", emit("mul", self.item, length), own) if self.item.op else own

    def array(self, type: Type) -> Buffer:
        return add_array(self.program, Buffer("scratch", type, "global", type.size, ndim=2, is_dense=True))

    def add(self, tables: Sequence[Table], placement: Placement) -> None:
        pairs, build = list(zip(tables, placement.capacities, strict=True)), self.prologue
        for table, capacity in (pair for pair in pairs if pair[1]):
            buffer = Buffer("scratch", table.type, "local", table.type.size, length=capacity * table.width)
            for column, first in table.columns.items():
                at, room = Const(I64, first), Const(I64, capacity)
                self.homes[column] = _Home(buffer, at, table.width, room, _ZERO, placement.on_overrun)
        outside = [table for table, capacity in pairs if not capacity]
        arrays = {type: self.array(type) for type in dict.fromkeys(table.type for table in outside)}
        bounds = self.array(placement.ragged) if placement.ragged else None
        for number, table in enumerate(outside):
            start, rows = (self._bound(bounds, 2 * number + side) for side in range(2))
            for column, first in table.columns.items():
                own, item = build.add(start, Const(I64, first)), _ZERO if bounds else self.item
                self.homes[column] = _Home(arrays[table.type], own, table.width, rows, item, placement.on_overrun)

    def count(self, tallied: Sequence[Extent]) -> list[ir.Node]:
        """Gives each tally a cell, and returns the nodes that hand those to the host."""
        counts, build = self.array(I32), ir.Builder(ir.Region())
        for number, extent in enumerate(tallied):
            cell = self.tallies[extent] = Buffer("", I32, "local", I32.size, length=1)
            self.prologue.effect("store", _ZERO, Const(I32, 0), attribute=cell)
            at = build.op("element", Const(I64, number), self.item, attribute=counts)
            build.effect("store", at, build.op("load", _ZERO, attribute=cell), attribute=counts)
        return build.region.nodes

    def _bound(self, bounds: Buffer | None, number: int) -> Value:
        emit = self.prologue.op
        if bounds is None:
            self.program.words += 1
            return emit("argument", type=I64, attribute=self.program.words - 1)
        at = emit("element", Const(I64, number), self.item, attribute=bounds)
        return emit("cast", emit("load", at, attribute=bounds), type=I64)

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        build, given = self.build, [values[0] for values in operands]
        if isinstance(op.attribute, Tally):
            cell = self.tallies[op.attribute.extent]
            build.effect(
                "store", _ZERO, build.op("max", build.op("load", _ZERO, attribute=cell), *given), attribute=cell
            )
            return ()
        if not isinstance(column := op.attribute, Column):
            return super().expand(op, operands)
        home, parts = self.homes[column], stored_as(column.type, self.program.has_float64)[1]
        first = build.add(build.multiply(given[0], Const(I64, home.width)), build.multiply(given[1], Const(I64, parts)))
        offsets = [build.add(home.start, build.add(first, Const(I64, part))) for part in range(parts)]
        if home.buffer.space == "global":
            offsets = [build.op("element", offset, home.item, attribute=home.buffer) for offset in offsets]
        if op.result:
            return (_joined(build, [build.op("load", at, attribute=home.buffer) for at in offsets], column.type),)
        fits = build.op("lt", given[0], home.rows) if home.on_overrun else Const(BOOL, True)
        if home.on_overrun == "fault" and (loop := column.extent.loop):
            site = self.sites.setdefault(column.extent, ir.Site((_OVERRUN,), loop.position or ir.NOWHERE))
            build.effect("check", fits, attribute=site)
        with build.when(fits if home.on_overrun == "skip" else Const(BOOL, True)):
            for at, part in zip(offsets, _split(build, given[2], home.buffer.type, parts), strict=True):
                build.effect("store", at, part, attribute=home.buffer)
        return ()


def _split(build: ir.Builder, value: Value, type: Type, parts: int) -> list[Value]:
    if parts == 1:
        return [value if value.type is type else build.op("cast", value, type=type)]
    bits = build.op("bitcast", value, type=I64)
    return [build.op("cast", half, type=I32) for half in (bits, build.op("shr", bits, Const(I64, 32)))]


def _joined(build: ir.Builder, parts: Sequence[Value], type: Type) -> Value:
    emit = build.op
    if type is BOOL:
        return emit("ne", parts[0], Const(I32, 0))
    if len(parts) == 1:
        return parts[0] if parts[0].type is type else emit("cast", parts[0], type=type)
    low, high = emit("cast", emit("cast", parts[0], type=U32), type=I64), emit("cast", parts[1], type=I64)
    return emit("bitcast", emit("or", low, emit("shl", high, Const(I64, 32))), type=type)


def _keep_group_together(program: ir.Program) -> None:
    """Shows later passes that all items reach each barrier, where a condition that comes from a table hides that."""
    divergence = analyse_divergence(program.body, group_scope(program))
    joint = {x for x in ir.constructs(program.body) if any(op.code in opcodes.GROUP for op in ir.operations(x))}
    for region in regions_in(program.body):
        build = ir.Builder(ir.Region())
        for node in region.nodes:
            if not isinstance(node, Op) and divergence.splits(node) and joint & {node, *outer_targets(node)}:
                if isinstance(node, If):
                    flag = build.op("group_broadcast", build.op("cast", node.condition, type=I32), _ZERO)
                    node.condition = build.op("ne", flag, Const(I32, 0))
                elif isinstance(node, Loop) and node.count:
                    node.count = build.op("group_broadcast", node.count, _ZERO)
            build.append(node)
        region.nodes = build.region.nodes
