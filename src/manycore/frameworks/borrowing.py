"""Lets a function read a framework's arrays where they lie, and hands its results over."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from manycore._native import launch as native
from manycore.array.array import Array
from manycore.frameworks.calls import Arrays
from manycore.runtime.memory.host import HostArray
from manycore.runtime.streams.state import wait_for

_T = TypeVar("_T")


def run_borrowed(work: Callable[[Arrays], _T], arrays: Arrays, written: set[int]) -> _T:
    """Gives `work` the borrowed arrays, but copies of those in `written`.

    A write to a borrowed array fails, and its `Borrowed` adds its number to `written`. Then the work starts again.
    """
    while True:
        known = len(written)
        given = arrays
        if known:
            given = [each.copy() if n in written else each for n, each in enumerate(arrays)]
        try:
            result = work(given)
        except Exception:
            if len(written) == known:
                raise
        else:
            if len(written) == known:
                return result


def taken(results: Arrays) -> Arrays:
    """Empties the list. Gives dense arrays that nothing else can reach, and copies only where it must."""
    found: Arrays = []
    while results:
        array = results.pop(0)
        block = array._block
        array = array._over(block, array.dtype, array._address, array.shape, array.strides)  # lets the given one go
        is_alone = block.arrays == 1 and array._address == block.address and array._is_dense and not block.borrowers
        found.append(array if is_alone else array.copy())
    return found


def on_host(array: Array) -> HostArray:
    """The elements of an array that `taken` gave, without a copy if it is on the CPU."""
    block = array._block
    if block.device.backend != "cpu":
        return array.numpy()
    if native.recorders or block.uses():
        wait_for(array, writes=True)
    return native.host_array(array._address, array.shape, array.strides, array.dtype, array, True)
