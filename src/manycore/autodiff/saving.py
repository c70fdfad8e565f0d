"""Keeps arrays as they are now, for the way back. One is copied only when something is about to overwrite it."""

from __future__ import annotations

from collections.abc import Hashable
from threading import get_ident
from typing import Any

import numpy as np

from manycore.autodiff.places import ALIGNMENT, Extent, Place
from manycore.autodiff.watches import is_private, watched
from manycore.runtime import recording
from manycore.runtime.copies import transfer
from manycore.runtime.devices.device import Device
from manycore.runtime.memory import host, layout
from manycore.runtime.memory.allocation import allocate
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.tensors import Borrowed
from manycore.runtime.memory.views import View, without_repeats


class Keeper:
    """Keeps arrays for one tape. Its copies go to what lies below the tape, for as long as that is `open`."""

    def __init__(self, is_open: bool) -> None:
        self.thread = get_ident() if is_open else None
        self.below, self.capture = recording.watcher() or recording.current(), recording.current()
        self._snapshots: dict[Hashable, tuple[bytes, Kept]] = {}

    def close(self) -> None:
        self.thread = self.below = None
        self._snapshots.clear()

    def redirection(self) -> recording.Redirection:
        if self.thread == get_ident():
            return recording.Redirection(self.below)
        capture = recording.current()
        return recording.Redirection(recording.watcher() or capture if capture is self.capture else None)

    def keep(self, array: View | HostArray, device: Device) -> Kept:
        """`device` is where a host array is needed."""
        if not isinstance(array, View):
            return self._snapshot(array, array, device)
        if not array.size or isinstance(array._keeper, Borrowed):
            return Kept(self, array)
        if not is_private(array):
            if array._block.host_address is None or self.capture is not None:
                return Kept(self, array).saved()
            with recording.paused():
                return self._snapshot(array, transfer._reach(array, array.device._current_state(), False), device)
        watch, key = watched(array), (self, array.dtype, array._address, array.shape, array.strides)
        known = watch.kept.get(key)
        if known is None or (kept := known()) is None:
            watch.add_kept(key, kept := Kept(self, array, key), array)
        return kept

    def _snapshot(self, array: Any, elements: HostArray, device: Device) -> Kept:
        """Copies at once what the host could change unseen, unless the last copy is still right."""
        key, contents = (device, elements.dtype, host.layout_of(elements)), without_repeats(elements).tobytes()
        known = self._snapshots.get(key)
        if known is None or known[0] != contents:
            known = self._snapshots[key] = contents, Kept(self, array, device=device).saved()
        return known[1]


class Kept:
    """The elements that an array had when it was kept."""

    __slots__ = ("__weakref__", "_array", "_device", "_keeper", "_key", "_packed", "_place")

    def __init__(self, keeper: Keeper, array: Any, key: Hashable = None, device: Device | None = None) -> None:
        self._keeper, self._array, self._key = keeper, array, key
        self._device = array.device if device is None else device
        self._packed: View | None = None  # the copy, if the array has so many gaps that they are left out

    def __del__(self) -> None:
        self._leave_watch()

    def _leave_watch(self) -> None:
        key, self._key = self._key, None
        if key is not None and (watch := self._array._block.watch) is not None:
            watch.kept.pop(key, None)
            self._array._block.is_kept = bool(watch.kept)

    def save_before(self, written: View) -> None:
        array = self._array
        if self._key is None or array._low >= written._high or written._low >= array._high:
            return
        if not (array._is_dense and written._is_dense):
            extent = Extent(self._device, 0, 0)
            if not extent.place(array).overlaps(extent.place(written)):
                return
        self.saved()

    def saved(self) -> Kept:
        array = self._array
        if isinstance(array, View) and array._is_dense and not array._address % ALIGNMENT:
            with self._keeper.redirection():
                copy = array.copy()  # type: ignore[attr-defined]
            self._leave_watch()
            self._array = copy
            return self
        where = host.layout_of(array) if isinstance(array, np.ndarray) else array._layout
        extent = Extent(self._device, *layout.span(where, array.itemsize))
        place = Place(extent, array.dtype, where.address - extent.start, where.shape, where.strides)
        distinct, packed, copy = without_repeats(array), None, None
        with self._keeper.redirection():
            if extent.size > 2 * distinct.nbytes + 64:
                target = packed = allocate(self._device._current_state(), distinct.shape, array.dtype)
            else:
                target = without_repeats(copy := place.within(extent.new_memory()))
            transfer._copy(target, distinct, None)
        self._leave_watch()
        self._array, self._packed, self._place = copy, packed, place
        return self

    def get(self, sweep: Any = None) -> Any:
        """An array that is not to be written, with the shape, the strides and the alignment of the original."""
        if self._packed is None:
            return self._array
        array = self._place.within(self._place.extent.new_memory())
        transfer._copy(without_repeats(array), self._packed, None)
        return array
