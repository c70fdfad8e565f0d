"""Strided copies and fills, as kernels that move words."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from manycore.compiler.signature import Options
from manycore.lang import global_id
from manycore.runtime import recording
from manycore.runtime.launch.kernels import Kernel
from manycore.runtime.memory import allocation, host_copies, layout
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.views import View
from manycore.runtime.streams.state import StreamState
from manycore.runtime.streams.stream import stream_of


def _copy_kernel(function: Any) -> Kernel:
    return Kernel(function, Options(checked=False), category="copy")


@_copy_kernel
def strided_copy(target: Any, source: Any) -> None:
    if target.ndim == 1:
        target[global_id(0)] = source[global_id(0)]
    elif target.ndim == 2:
        target[global_id(0), global_id(1)] = source[global_id(0), global_id(1)]
    else:
        target[global_id(0), global_id(1), global_id(2)] = source[global_id(0), global_id(1), global_id(2)]


@_copy_kernel
def many_axes_copy(target: Any, source: Any, origin: int, axes: Any) -> None:
    rest, to = global_id(0), 0
    for length, target_stride, source_stride in axes:
        to += rest % length * target_stride
        origin += rest % length * source_stride
        rest //= length
    target[to] = source[origin]


@_copy_kernel
def strided_fill(target: Any, even: Any, odd: Any) -> None:
    if target.ndim == 1:
        target[global_id(0)] = odd if global_id(0) & 1 else even
    elif target.ndim == 2:
        target[global_id(0), global_id(1)] = odd if global_id(1) & 1 else even
    else:
        target[global_id(0), global_id(1), global_id(2)] = odd if global_id(2) & 1 else even


def _as_words(size: int, *arrays: View) -> list[View]:
    """Views of unsigned words, with an element's words on the last axis."""
    count = arrays[0].itemsize // size
    split = [Layout(array._address, (*array.shape, count), (*array.strides, size)) for array in arrays]
    places = [place if place.shape else Layout(place.address, (1,), (size,)) for place in layout.merged(*split)]
    return [array._with(place, np.dtype(f"u{size}")) for array, place in zip(arrays, places, strict=True)]


def _widest_word(state: StreamState) -> int:
    return 8 if state.device.has("int64") else 4


def _flat(array: View) -> View:
    return array._with(Layout(array._low, ((array._high - array._low) // array.itemsize,), (array.itemsize,)))


def copy(target: View, source: View, state: StreamState) -> None:
    """Launches a strided copy. The arrays must not overlap, and the target's strides must not be negative."""
    size = math.gcd(
        _widest_word(state), target.itemsize, target._address, source._address, *target.strides, *source.strides
    )
    target, source = _as_words(size, target, source)
    if target.ndim <= 3:
        strided_copy(target, source, grid=target.shape, stream=stream_of(state))
        return
    axes = zip(target.shape, target.strides, source.strides, strict=True)
    steps = tuple((length, to // size, origin // size) for length, to, origin in axes)[::-1]
    first = (source._address - source._low) // size
    many_axes_copy(_flat(target), _flat(source), first, steps, grid=target.size, stream=stream_of(state))


def fill(target: View, element: bytes, state: StreamState) -> None:
    if target.dtype.names:
        return _broadcast(target._with(layout.in_memory_order(target._layout)[0]), element, state)
    if target._is_dense and target.itemsize <= _widest_word(state):
        word = np.frombuffer(element, f"u{target.itemsize}")[0]
        words = target._with(Layout(target._address, (target.size,), (target.itemsize,)), word.dtype)
        strided_fill(words, word, word, grid=words.shape, stream=stream_of(state))
        return
    (place,) = layout.in_memory_order(target._layout)
    size = min(target.itemsize, _widest_word(state))
    (words,) = _as_words(size, target._with(place))
    pattern = np.frombuffer(element, words.dtype)
    if words.ndim <= 3 and len(pattern) <= 2:
        strided_fill(words, pattern[0], pattern[-1], grid=words.shape, stream=stream_of(state))
        return
    _broadcast(target._with(place), element, state)


def _broadcast(target: View, element: bytes, state: StreamState) -> None:
    with recording.paused() as aside:  # a graph keeps the element
        one = allocation.allocate(aside or state, (), target.dtype)
        host_copies.write(one, np.frombuffer(element, target.dtype).reshape(()), aside or state)
    copy(target, one._with(layout.broadcast(one._layout, target.shape)), state)
