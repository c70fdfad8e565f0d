"""Sizes and allocates the tables in which reverse mode keeps values, for one launch."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from manycore.compiler import ir
from manycore.compiler.passes.autodiff.reverse.derivation import Draft
from manycore.compiler.passes.autodiff.reverse.placing import Placement
from manycore.compiler.passes.autodiff.reverse.sizes import Bounds
from manycore.compiler.passes.autodiff.reverse.tables import Extent, Table
from manycore.errors import LaunchError
from manycore.runtime import creation, recording
from manycore.runtime.copies import transfer
from manycore.runtime.devices.device import Device
from manycore.runtime.launch.launches import CompiledLaunch
from manycore.runtime.memory.views import View

_HOST_LOCAL_BYTES, _GPU_LOCAL_BYTES = 64 * 1024, 512  # of one work-item's tables in local memory
_SMALL_BYTES = 2**24  # so much is allocated without asking how much of it is needed
_LEAST_CAPACITY = 64

Rows = Mapping[Extent, Any]  # for each, an int, or an array with a count for each work-item


class Scratch(NamedTuple):
    placement: Placement = Placement()
    arrays: tuple[View, ...] = ()
    bounds: tuple[int, ...] = ()  # the arguments after those
    rows: Rows = {}  # noqa: RUF012 (those that there is room for)


class Counts(NamedTuple):
    tallied: Sequence[Extent]
    array: View  # with a row for each of those, and a column for each work-item


class Sizer:
    """Finds room for some tables. If they need not outlast the launch, small ones go to local memory."""

    def __init__(
        self, launch: CompiledLaunch, device: Device, tables: Sequence[Table], bounds: Bounds, outlast: bool
    ) -> None:
        self.launch, self.device, self.tables, self.bounds = launch, device, tables, bounds
        self.items = math.prod(launch.grid)
        is_host = device.backend in ("cpu", "debug")
        self.local_bytes = 0 if outlast else _HOST_LOCAL_BYTES if is_host else _GPU_LOCAL_BYTES

    def bounded(self, get_words: Callable[[], Sequence[int]]) -> Rows | None:
        """The rows, unless the launch's arguments give no bound, or a large one that may be far too large."""
        rows = {table.extent: self.bounds.constant(table.extent) for table in self.tables}
        if None not in rows.values():
            return rows
        words, is_tight = get_words(), True
        for extent in [extent for extent, count in rows.items() if not count]:
            least, rows[extent] = self.bounds.range_of(extent, words)
            self._check_limit(extent, least)
            is_tight &= least == rows[extent]
        if any(count is None or count >= ir.I32.highest for count in rows.values()):
            return None
        return rows if is_tight or self.is_small(rows) or recording.current() else None

    def _check_limit(self, extent: Extent, rows: int) -> None:
        if rows >= ir.I32.highest:
            where = (extent.loop.position if extent.loop else None) or ir.NOWHERE
            raise LaunchError(
                f"the gradient of kernel {self.launch.name} must keep values of each iteration of this loop, and one "
                f"work-item runs 2**31 or more. Split the loop among launches, with mc.checkpoint\n{where.traceback()}"
            )

    def new_counts(self, draft: Draft) -> Counts:
        recording.refuse(f"counting the iterations of kernel {self.launch.name} for its gradient", "Bound its loops")
        return Counts(draft.tallied, creation.empty((len(draft.tallied), self.items), np.int32, device=self.device))

    def rows_in(self, counts: Counts) -> Rows:
        """It waits for the launch that counts."""
        found = dict(zip(counts.tallied, transfer.download(counts.array), strict=True))
        return {table.extent: found.get(table.extent, 1) for table in self.tables}

    def is_small(self, rows: Rows) -> bool:
        size = sum(_most(rows[table.extent]) * _row_bytes(table) for table in self.tables)
        return size <= self.local_bytes or size * self.items <= _SMALL_BYTES

    def arranged(self, rows: Rows, on_overrun: Literal["fault", "skip"] | None) -> Scratch:
        most = {extent: max(_most(counts), 1) for extent, counts in rows.items()}
        for extent, count in most.items():
            self._check_limit(extent, count)
        capacities = self._capacities(most)
        outside = [table for table, capacity in zip(self.tables, capacities, strict=True) if not capacity]
        even = sum(most[table.extent] * _row_bytes(table) for table in outside) * self.items
        is_ragged = even > _SMALL_BYTES and even > 2 * sum(self._total(rows[x.extent]) * _row_bytes(x) for x in outside)
        ends, bounds = dict[ir.Type, int](), list[Any]()
        for table in outside:
            start = ends.get(table.type, 0)
            own: Any = (
                np.broadcast_to(rows[table.extent], self.items).astype(np.int64) if is_ragged else most[table.extent]
            )
            stops = start + (np.cumsum(own) if is_ragged else own) * table.width
            bounds += [stops - own * table.width, own]
            ends[table.type] = _most(stops)
        columns = 1 if is_ragged else self.items
        arrays = [creation.empty((max(end, 1), columns), type.dtype, device=self.device) for type, end in ends.items()]
        if not is_ragged:
            return Scratch(Placement(capacities, None, on_overrun), tuple(arrays), tuple(bounds), most)
        index = ir.I32 if max(ends.values()) <= ir.I32.highest else ir.I64
        arrays.append(creation.asarray(np.array(bounds, index.dtype), device=self.device))
        return Scratch(Placement(capacities, index, on_overrun), tuple(arrays), (), rows)

    def _total(self, rows: Any) -> int:
        return int(np.broadcast_to(rows, self.items).sum(dtype=np.int64))

    def _capacities(self, most: Mapping[Extent, int]) -> tuple[int, ...]:
        """Local memory has a fixed size, so each capacity is compiled for. They go up in steps of eight."""
        left, found = self.local_bytes, {}
        for table in sorted(self.tables, key=lambda table: most[table.extent] * _row_bytes(table)):
            rows, size = most[table.extent], _row_bytes(table)
            roomy = _LEAST_CAPACITY * 8 ** math.ceil(math.log2(max(rows / _LEAST_CAPACITY, 1)) / 3)
            tight = 1 << (rows - 1).bit_length()
            choices = [rows] if self.bounds.constant(table.extent) else [roomy, tight]
            shares = [left // len(self.tables), left][-len(choices) :]
            fitting = (choice for choice, share in zip(choices, shares, strict=True) if choice * size <= share)
            found[table] = next(fitting, 0)
            left -= found[table] * size
        return tuple(found[table] for table in self.tables)


def _row_bytes(table: Table) -> int:
    return table.width * table.type.size


def _most(rows: Any) -> int:
    return rows if isinstance(rows, int) else int(rows.max())
