"""Copies between the host and a device that need no kernel: of dense memory, or of memory that the host can reach."""

from __future__ import annotations

import numpy as np

from manycore._native.launch import host_address
from manycore.hal import Memory
from manycore.runtime.memory import host, layout
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.views import View
from manycore.runtime.streams import profiling
from manycore.runtime.streams.state import StreamState

_READ, _WRITTEN = bytes([False]), bytes([True])


def is_direct(array: View) -> bool:
    """Whether `write` and `read` take it."""
    return array._is_dense or array._block.host_address is not None


def touch(array: View, view: HostArray) -> None:
    """Tells the debug device that the host may have written an array, through a view."""
    if array._block.workspace.interprets:
        array._block.workspace.driver.touch(view)


def copy_at_once(target: HostArray, source: HostArray) -> None:
    """As if the source were read first, which NumPy misses for overlapping lines whose steps differ."""
    is_uneven = target.ndim == 1 and target.strides != source.strides
    np.copyto(target, source.copy() if is_uneven and np.may_share_memory(target, source) else source)


def located(array: View) -> tuple[Memory, int]:
    return array._block.storage, array._address - array._block.address


def in_device_order(array: View, partner: HostArray) -> tuple[View, HostArray]:
    """Views that pair the same elements, with the device's as nearly dense as it can be."""
    if is_direct(array):
        return array, partner
    there, here = layout.in_memory_order(array._layout, host.layout_of(partner))
    return array._with(there), host.view_at(here, partner.dtype, partner)


def write(target: View, source: HostArray, state: StreamState) -> None:
    """Queues a copy from the host, and returns once the source may change."""
    if not target.size:
        return
    state.order((), (target,))
    if target._block.host_address is not None:
        state.drain()
        view = target._on_host()
        with profiling.timed(state, "copy", "host to device", target.nbytes):
            copy_at_once(view, source)
        touch(target, view)
        return
    source = np.ascontiguousarray(source)
    try:
        with profiling.timed(state, "copy", "host to device", target.nbytes):
            state.queue.write(*located(target), host_address(source), target.nbytes)
    except BaseException as error:  # the copy may still be going on
        state.note([target], _WRITTEN)
        state.hold(source)
        state.note_failure(error)
        raise
    else:
        state.note([target], _WRITTEN)


def read(target: HostArray, source: View, state: StreamState) -> None:
    """Copies to the host, and returns once the bytes are there."""
    if not source.size:
        return
    state.order((source,), ())
    if source._block.host_address is not None:
        state.drain()
        with profiling.timed(state, "copy", "device to host", source.nbytes):
            copy_at_once(target, source._on_host())
        return
    is_alike = target.flags.c_contiguous and target.dtype == source.dtype
    landing = target if is_alike else host.empty(source.shape, source.dtype)
    ticket = state.issued
    try:
        with profiling.timed(state, "copy", "device to host", source.nbytes):
            state.queue.read(host_address(landing), *located(source), source.nbytes)
    except BaseException as error:  # the copy may still be going on
        state.note([source], _READ)
        state.hold(landing)
        state.note_failure(error)
        raise
    if not is_alike:
        np.copyto(target, landing)
    state.finish(ticket)
