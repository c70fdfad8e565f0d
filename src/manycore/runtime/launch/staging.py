"""Staging: gives a launch device copies of its host arrays, and writes the results back.

Other threads and processes may write other elements of those arrays meanwhile. So a written array is uploaded from a
snapshot, and only the elements that then differ from the snapshot are written back.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manycore._native.launch import may_overlap_itself, stacks
from manycore.runtime.memory import host, host_copies, imports, layout
from manycore.runtime.memory.allocation import allocate
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.pool import MemoryBlock
from manycore.runtime.memory.views import View
from manycore.runtime.streams.state import StreamState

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


def _clusters(arrays: dict[int, HostArray], written: Sequence[bool]) -> list[list[int]]:
    """The arrays that must share memory on the device: those that overlap, directly or through others."""
    clusters: list[list[int]] = []
    for number, array in arrays.items():
        related = [
            cluster
            for cluster in clusters
            if any(
                _may_overlap(array, arrays[other]) and (written[number] or written[other] or array is arrays[other])
                for other in cluster
            )
        ]
        clusters = [cluster for cluster in clusters if cluster not in related]
        clusters.append([*(other for cluster in related for other in cluster), number])
    return clusters


def _is_private(array: HostArray) -> bool:
    """Whether nothing else can write it during a launch: NumPy allocated it, and this is the only thread."""
    owner = array if array.base is None else array.base
    return isinstance(owner, np.ndarray) and owner.flags.owndata and len(stacks(0)) == 1


def _snapshot(array: HostArray) -> HostArray:
    copy = host.empty(array.shape, array.dtype)
    np.copyto(copy, array)
    return copy


def _words(array: HostArray, size: int) -> HostArray:
    return array[..., None].view(f"u{size}")


class _Result(NamedTuple):
    array: HostArray
    copy: View
    before: HostArray | None  # the array as it was uploaded, unless it is private
    grain: int  # the bytes that the kernel writes at once, at the least


class Stage:
    """Uploads a launch's host arrays. In `arrays` each of them is replaced by its copy on the device."""

    def __init__(self, arrays: Sequence[View | HostArray], written: Sequence[bool], state: StreamState) -> None:
        self.state = state
        self._results: list[_Result] = []
        self._mirrors: dict[MemoryBlock, View] = {}  # the copies of whole spans of host memory
        self._downloads: dict[MemoryBlock, HostArray] = {}  # of those mirrors, after the launch
        placed = {n: array if isinstance(array, View) else self._in_place(array) for n, array in enumerate(arrays)}
        staged = {n: array for n, array in enumerate(arrays) if placed[n] is None and not isinstance(array, View)}
        found = {n: array for n, array in placed.items() if array is not None}
        for cluster in _clusters(staged, written):
            outputs = [staged[number] for number in cluster if written[number]]
            is_shared = not all(map(_is_private, outputs))
            grain = math.gcd(8, *(array.itemsize for array in outputs))
            uploads = self._upload([staged[number] for number in cluster], is_shared)
            for number, (copy, source) in zip(cluster, uploads, strict=True):
                found[number] = copy
                if written[number] and copy.size:
                    self._results.append(_Result(staged[number], copy, source if is_shared else None, grain))
        self.arrays = [found[number] for number in range(len(arrays))]

    def _in_place(self, array: HostArray) -> View | None:
        """Gives a view if the array lies in the device's own pinned or unified memory, and so needs no copy."""
        block = imports.borrowed_block(self.state.device, *host.span_of(array), on_host=True)
        if block is None or block.host_address is None:
            return None
        address, shape, strides = host.layout_of(array)
        return View._over(block, array.dtype, address - block.host_address + block.address, shape, strides)

    def _upload(self, cluster: list[HostArray], takes_snapshot: bool) -> list[tuple[View, HostArray]]:
        """Gives the device copy of each array, with the host array that it was made from."""
        first = cluster[0]
        distinct = _without_repeats(first)
        low, high = min(host.span_of(array)[0] for array in cluster), max(host.span_of(array)[1] for array in cluster)
        is_alone = all(
            host.layout_of(array) == host.layout_of(first) and array.dtype == first.dtype for array in cluster
        )
        if not first.size or (is_alone and high - low > 2 * distinct.nbytes and not may_overlap_itself(distinct)):
            packed = allocate(self.state, distinct.shape, first.dtype)
            source = _snapshot(distinct) if takes_snapshot else distinct
            host_copies.write(packed, source, self.state)
            return [(packed._with(layout.broadcast(packed._layout, first.shape)), source)] * len(cluster)
        # The arrays stay as aligned as they were, since the kernel was compiled for that.
        lead = low % max(array.dtype.alignment for array in cluster)
        mirror = allocate(self.state, (lead + high - low,), _BYTE)[lead:]
        self._mirrors[mirror._block] = mirror
        span = host.view_at(Layout(low, (high - low,), (1,)), _BYTE, cluster)
        source = _snapshot(span) if takes_snapshot else span
        host_copies.write(mirror, source, self.state)

        def moved(array: HostArray, start: int) -> Layout:
            place = host.layout_of(array)
            return place._replace(address=place.address - low + start)

        start = host.layout_of(source).address
        return [
            (
                mirror._with(moved(array, mirror._address), array.dtype),
                host.view_at(moved(array, start), array.dtype, source),
            )
            for array in cluster
        ]

    def write_back(self) -> None:
        """Raises no fault of the launch, since what was written before one stays written."""
        for result in self._results:
            self._write_back(*result)

    def _read(self, target: HostArray, source: View) -> None:
        """An array with gaps is picked from its mirror on the host, so a mirror is read once for all its arrays."""
        source, target = host_copies.in_device_order(source, target)
        if host_copies.is_direct(source):
            host_copies.read(target, source, self.state)
            return
        mirror = self._mirrors[source._block]
        if (span := self._downloads.get(source._block)) is None:
            span = self._downloads[source._block] = host.empty(mirror.shape, _BYTE)
            host_copies.read(span, mirror, self.state)
        address = host.layout_of(span).address + source._address - mirror._address
        np.copyto(target, host.view_at(source._layout._replace(address=address), source.dtype, span))

    def _write_back(self, array: HostArray, copy: View, before: HostArray | None, grain: int) -> None:
        target = _without_repeats(array)
        source = copy._with(copy._layout._replace(shape=target.shape))
        if before is None:
            self._read(target, source)
            return
        # In the order of memory, the copy is dense and the comparison quick.
        axes = sorted(range(target.ndim), key=lambda axis: -abs(source.strides[axis]))
        target, source, before = (
            target.transpose(axes),
            source.transpose(axes),
            _without_repeats(before).transpose(axes),
        )
        after = host.empty(target.shape, target.dtype)
        self._read(after, source)
        words = _words(after, grain)
        changed = words != _words(before, grain)
        np.copyto(_words(target, grain), words, where=True if changed.all() else changed)
