"""Passes views to a native kernel. OpenCL has no pointer into a buffer, only sub-buffers.

What a kernel writes through one is undefined if it also takes the whole buffer, or a sub-buffer that overlaps it.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from manycore import hal
from manycore.backends.opencl.modules import ClNativeKernel
from manycore.errors import LaunchError


def bind(kernel: ClNativeKernel, arguments: Sequence[bytes | hal.Span], alignment: int) -> list[Any]:
    """The value of each argument: a scalar's bytes, a buffer, or None for an empty array."""
    values: list[Any] = [argument if isinstance(argument, bytes) else None for argument in arguments]
    families: dict[hal.Memory, dict[int, hal.Span]] = {}
    for index, span in enumerate(arguments):
        if isinstance(span, bytes) or not span.size:
            continue
        if span.offset % alignment:
            raise LaunchError(
                f"{_name(kernel, index)} of {kernel.name} starts {span.offset} bytes into its array, and OpenCL passes "
                f"only views that start at a multiple of {alignment}. Pass the whole array and an offset, or a copy"
            )
        families.setdefault(span.memory, {})[index] = span
    for memory, spans in families.items():
        buffers = {
            start: memory.handle if end - start == memory.size else memory.handle.get_sub_region(start, end - start)
            for start, end in _regions(kernel, memory, spans).items()
        }
        for index, span in spans.items():
            values[index] = buffers[span.offset]
    return values


def _regions(kernel: ClNativeKernel, memory: hal.Memory, spans: dict[int, hal.Span]) -> dict[int, int]:
    """The end of the buffer for each start. Views that start together share one."""
    ends: dict[int, int] = {}
    for span in spans.values():
        ends[span.offset] = max(ends.get(span.offset, 0), span.offset + span.size)
    if len(ends) == 1:
        return dict.fromkeys(ends, memory.size)
    for (first, low), (second, high) in itertools.permutations(spans.items(), 2):
        if low.offset < high.offset < ends[low.offset] and (_is_written(kernel, first) or _is_written(kernel, second)):
            raise LaunchError(
                f"{_name(kernel, first)} and {_name(kernel, second)} of {kernel.name} are views of one array that "
                "overlap, which OpenCL allows only if both are `const`. Pass the whole array and offsets, or a copy"
            )
    return ends


def _is_written(kernel: ClNativeKernel, index: int) -> bool:
    return not (kernel.parameters and kernel.parameters[index].constant)


def _name(kernel: ClNativeKernel, index: int) -> str:
    name = kernel.parameters[index].name if kernel.parameters else None
    return f"`{name}`" if name else f"argument {index}"
