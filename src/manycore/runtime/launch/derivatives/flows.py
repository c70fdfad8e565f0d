"""Which of a launch's arrays may hold tracked values after it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from manycore.compiler import ir
from manycore.compiler.passes.autodiff.activity import Activity, analyse
from manycore.errors import LaunchError
from manycore.runtime.launch.derivatives.derived import cached, compiled
from manycore.runtime.launch.launches import CompiledLaunch
from manycore.runtime.memory import host
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.views import View


class Flow(NamedTuple):
    tracked_after: tuple[bool, ...]


def flow(launch: CompiledLaunch, tracked: Sequence[bool]) -> Flow:
    """Both lists go by `launch.arrays`. Raises `CompileError`, at the user's line, for what has no derivative."""
    return Flow(tuple(map(bool.__or__, map(bool, tracked), _settle(launch, tracked)[1])))


def activity_of(launch: CompiledLaunch, tracked: Sequence[bool]) -> Activity:
    """The same object for all launches of a program in which the same arrays are tracked, or overlap tracked ones."""
    return _settle(launch, tracked)[0]


def _settle(launch: CompiledLaunch, tracked: Sequence[bool]) -> tuple[Activity, tuple[bool, ...]]:
    """The activity, and the float arrays that are tracked before or after the launch."""
    buffers = compiled(launch).program.buffers[: len(launch.arrays)]
    floats = [buffer.type.is_float for buffer in buffers]
    sources = tuple(bool(is_tracked) and is_float for is_tracked, is_float in zip(tracked, floats, strict=True))
    pairs = [
        pair
        for pair in itertools.combinations(range(len(buffers)), 2)
        if (floats[pair[0]] or floats[pair[1]]) and overlap(launch.arrays[pair[0]], launch.arrays[pair[1]])
    ]
    while True:
        activity = cached(launch, ("activity", sources), lambda program: analyse(program, sources))  # noqa: B023
        after = [is_source or buffer in activity.buffers for is_source, buffer in zip(sources, buffers, strict=True)]
        wider = list(sources)
        for one, other in (*pairs, *(pair[::-1] for pair in pairs)):
            if after[one] and floats[one]:
                _check_types(launch, buffers[one], buffers[other])
                wider[other] = True
        if tuple(wider) == sources:
            return activity, tuple(map(bool.__and__, after, floats))
        sources = tuple(wider)


def overlap(one: Any, other: Any) -> bool:
    if isinstance(one, View) and isinstance(other, View):
        if one._block is not other._block or one._low >= other._high or other._low >= one._high:
            return False
        one, other = outline(one), outline(other)
    elif isinstance(one, View) or isinstance(other, View):
        return False
    return host.share_bytes(one, other)


def outline(array: View) -> Any:
    """A host array with the same layout, which is never read. An address may be 0, so all are moved."""
    return host.view_at(Layout(array._address + 4096, array.shape, array.strides), array.dtype, array)


def _check_types(launch: CompiledLaunch, tracked: ir.Buffer, other: ir.Buffer) -> None:
    if other.type.is_float and other.type is not tracked.type:
        raise LaunchError(
            f"`{other.name}` of kernel {launch.name} views the tracked {tracked.type.value}s of `{tracked.name}` as "
            f"{other.type.value}s, which have no derivative. Convert them with `.astype`"
        )
