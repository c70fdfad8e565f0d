"""Stands device copies in for the host arrays of a launch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from manycore.runtime import host, imports, layout, transfer
from manycore.runtime.allocation import allocate
from manycore.runtime.arrays import Array
from manycore.runtime.host import HostArray
from manycore.runtime.lanes import Lane
from manycore.runtime.layout import Layout

_BYTE = np.dtype(np.uint8)
_MAX_WORK = 1000  # for NumPy's exact test of overlap


def _may_overlap(a: HostArray, b: HostArray) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_MAX_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _without_repeats(array: HostArray) -> HostArray:
    """One element of each axis that is broadcast."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]


def _may_overlap_itself(array: HostArray) -> bool:
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def _families(arrays: dict[int, HostArray], written: Sequence[bool]) -> list[list[int]]:
    """The arrays that must share memory on the device: those that overlap, directly or through others."""
    families: list[list[int]] = []
    for number, array in arrays.items():
        related = [
            family
            for family in families
            if any(
                _may_overlap(array, arrays[other]) and (written[number] or written[other] or array is arrays[other])
                for other in family
            )
        ]
        families = [family for family in families if family not in related]
        families.append([*(other for family in related for other in family), number])
    return families


class Stage:
    """`arrays` are those of the launch, with each host array replaced by one on the device that has its elements."""

    def __init__(self, arrays: Sequence[Array | HostArray], written: Sequence[bool], lane: Lane) -> None:
        self.lane = lane
        self._results: list[tuple[HostArray, Array]] = []
        placed = {n: array if isinstance(array, Array) else self._in_place(array) for n, array in enumerate(arrays)}
        staged = {n: array for n, array in enumerate(arrays) if placed[n] is None and not isinstance(array, Array)}
        found = {n: array for n, array in placed.items() if array is not None}
        for family in _families(staged, written):
            copies = self._upload([staged[number] for number in family])
            found.update(zip(family, copies, strict=True))
            self._results += [(staged[number], found[number]) for number in family if written[number]]
        self.arrays = [found[number] for number in range(len(arrays))]

    def _in_place(self, array: HostArray) -> Array | None:
        """A view of the device's own pinned or unified memory needs no copy."""
        block = imports.borrowed_block(self.lane.device, *host.span_of(array), on_host=True)
        if block is None or block.host_address is None:
            return None
        address, shape, strides = host.layout_of(array)
        return Array._over(block, array.dtype, address - block.host_address + block.address, shape, strides)

    def _upload(self, family: list[HostArray]) -> list[Array]:
        first = family[0]
        distinct = _without_repeats(first)
        low, high = min(host.span_of(array)[0] for array in family), max(host.span_of(array)[1] for array in family)
        is_alone = all(
            host.layout_of(array) == host.layout_of(first) and array.dtype == first.dtype for array in family
        )
        if not first.size or (is_alone and high - low > 2 * distinct.nbytes and not _may_overlap_itself(distinct)):
            packed = allocate(self.lane, distinct.shape, first.dtype)
            transfer.write(packed, distinct, self.lane)
            return [packed._with(layout.broadcast(packed._layout, first.shape))] * len(family)
        # The arrays stay as aligned as they were, since the kernel was compiled for that.
        lead = low % max(array.dtype.alignment for array in family)
        mirror = allocate(self.lane, (lead + high - low,), _BYTE)[lead:]
        transfer.write(mirror, host.view_at(Layout(low, (high - low,), (1,)), _BYTE, family), self.lane)
        places = [host.layout_of(array) for array in family]
        moved = [place._replace(address=place.address - low + mirror._address) for place in places]
        return [mirror._with(place, array.dtype) for place, array in zip(moved, family, strict=True)]

    def write_back(self) -> None:
        """Only the elements of the views that the kernel may write."""
        for array, copy in self._results:
            distinct = _without_repeats(array)
            transfer.read(distinct, copy._with(copy._layout._replace(shape=distinct.shape)), self.lane)
