"""Scratch memory: tables with a row for each iteration of a loop, and a column for each value that is kept.

Until `placing` has given them memory, a `load` and a `store` of a `Column` take a row and a place within the column.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.ir import F32, F64, I32, I64, Buffer, Const, Loop, Op, Type, Value
from manycore.compiler.passes.autodiff.reverse.survey import Journal

_FIRST = Const(I64, 0)


class Extent(NamedTuple):
    """What a table's rows stand for."""

    loop: Loop | None  # None for the one row of what is in no loop
    journal: Journal | None  # None for checkpoints, which are of one run of the loop. A journal is of all its runs


@dataclass(eq=False)
class Column(Buffer):
    """Each row has `length` values of it."""

    extent: Extent = Extent(None, None)  # noqa: RUF009


@dataclass(eq=False)
class Tally(Buffer):
    """A `store` of a count to it says that the work-item needs at least so many rows."""

    extent: Extent = Extent(None, None)  # noqa: RUF009


@dataclass(eq=False)
class Table:
    """The columns of one extent that are stored as one type."""

    extent: Extent
    type: Type
    width: int = 0  # the elements of a row
    columns: dict[Column, int] = field(default_factory=dict)  # each with its first element in a row


def save(build: ir.Builder, column: Column, row: Value, value: Value, place: Value = _FIRST) -> None:
    build.effect("store", row, place, value, attribute=column)


def recall(build: ir.Builder, column: Column, row: Value, place: Value = _FIRST, result: Value | None = None) -> Value:
    result = result or Value(column.type)
    build.append(Op("load", (row, place), result, column, position=build.position))
    return result


def stored_as(type: Type, has_float64: bool) -> tuple[Type, int]:
    """The type of the elements that hold a value, which every device has, and their number.

    Floats stay floats, so that a derivative of the derivative can follow them.
    """
    if type.is_float and (has_float64 or type is not F64):
        return F64 if type is F64 else F32, 1
    return I32, 1 + (type.size == 8)


def tabulate(columns: Iterable[Column], has_float64: bool) -> list[Table]:
    tables: dict[tuple[Extent, Type], Table] = {}
    for column in columns:
        type, parts = stored_as(column.type, has_float64)
        table = tables.setdefault((column.extent, type), Table(column.extent, type))
        table.columns[column] = table.width
        table.width += column.length * parts
    return list(tables.values())
