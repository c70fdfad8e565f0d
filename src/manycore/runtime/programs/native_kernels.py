"""Launches the kernels of native programs."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any, NamedTuple

from manycore import hal
from manycore._native.launch import ready_state
from manycore.errors import LaunchError
from manycore.runtime.dynamo import untraced
from manycore.runtime.launch import commands, extents, operands
from manycore.runtime.memory.imports import ArrayImporter
from manycore.runtime.memory.views import View
from manycore.runtime.programs import native_arguments
from manycore.runtime.streams.stream import Stream, state_of

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device
    from manycore.runtime.devices.workspace import Workspace
    from manycore.runtime.programs.program import Build, Program
    from manycore.runtime.streams.state import StreamState

_MAX_SHORTCUTS = 256


class _Shortcut(NamedTuple):
    """What is known of a launch on `Array`s that has been checked: its grid, its group and its arguments' types."""

    workspace: Workspace
    build: Build
    kernel: hal.Kernel
    grid: hal.Triple
    group: hal.Triple
    positions: list[int]  # of the arrays
    written: bytes
    packers: list[Callable[[Any], Any]]


class NativeKernel:
    """A kernel of a `Program`. It is launched like a `Kernel`, in whole groups. The last axis of the grid is x."""

    __module__ = "manycore"

    def __init__(self, program: Program, name: str, shared_memory: int = 0) -> None:
        self.program = program
        self.name = name
        self.shared_memory = shared_memory
        self._shortcuts: dict[object, _Shortcut] = {}

    def __call__(
        self,
        *args: Any,
        grid: Any = None,
        group: Any = None,
        device: str | Device | None = None,
        stream: Stream | None = None,
    ) -> None:
        try:
            workspace, build, kernel, items, shape, positions, written, packers = self._shortcuts[
                grid, group, type(grid), type(group), *map(type, args)
            ]
            arguments = [pack(value) for pack, value in zip(packers, args, strict=True)]
        except (KeyError, TypeError, OverflowError, struct.error, LaunchError):
            pass
        else:
            arrays = [args[position] for position in positions]
            workspace.users.add(get_ident())
            state = ready_state(stream, device, arrays, written)
            if state is not None and state.home is workspace and build.live:
                try:
                    state.queue.launch_native(kernel, arguments, items, shape)
                finally:
                    state.note(arrays, written)
                return
        self._launch(args, grid, group, device, stream)

    @untraced
    def _launch(self, args: tuple[Any, ...], grid: Any, group: Any, device: Any, stream: Any) -> None:
        items, shape = extents.read(grid, group)
        shape = extents.whole_groups(items, shape, f"kernel {self.name} is native")
        named = None if stream is None else state_of(stream)
        importer = ArrayImporter(named)
        operands.check_size(args)
        values = [operands.plain(value, importer, for_python=False) for value in args]
        numbered = [found for n, value in enumerate(values) for found in operands.arrays_in(str(n), value)]
        state = operands.choose_state(numbered, device, named)
        state.check_open()
        _check_limits(items, shape, state.device)
        build = self.program._built(state.workspace)
        kernel, language = build.kernel(self.name, self.shared_memory), self.program.language
        scalars, arrays, written = native_arguments.check(self.name, language, kernel.parameters, values)
        operands.check_devices(self.name, arrays, state)
        operands.check_writable(self.name, arrays, written)
        if not math.prod(items):
            return
        sizes = extents.padded(items), extents.padded(shape)
        launch = NativeLaunch(self, scalars, [array for _, array in arrays], written, sizes)
        with importer:
            commands.issue(launch, state, explicit=named is not None)
        positions = [n for n, value in enumerate(args) if isinstance(value, View)]
        if len(positions) == len(arrays) and isinstance(grid, int | tuple) and isinstance(group, int | tuple):
            if len(self._shortcuts) >= _MAX_SHORTCUTS:
                self._shortcuts.clear()
            packers = native_arguments.packers(language, kernel, args)
            shortcut = _Shortcut(state.workspace, build, kernel, *sizes, positions, bytes(written), packers)
            self._shortcuts[grid, group, type(grid), type(group), *map(type, args)] = shortcut

    def __repr__(self) -> str:
        return f"<NativeKernel {self.name} of {self.program._name}>"


class NativeLaunch(commands.Command):
    """A launch of a native kernel.

    `scalars` has each scalar's bytes, and None in the place of an array. `sizes` are the grid and the group.
    """

    def __init__(
        self,
        kernel: NativeKernel,
        scalars: list[bytes | None],
        arrays: Sequence[Any],
        written: Sequence[bool],
        sizes: tuple[hal.Triple, hal.Triple],
    ) -> None:
        super().__init__("kernel", kernel.name, arrays, written)
        self._program, self._scalars, self._sizes = kernel.program, scalars, sizes
        self._shared_memory = kernel.shared_memory

    def run(self, state: StreamState) -> None:
        try:
            state.call(state.queue.launch_native, *self.lower(state.workspace, {}))
        finally:
            state.note(self.arrays, self.written)

    def lower(self, workspace: Workspace, loaded: commands.Loaded) -> hal.NativeLaunchCommand:
        build = loaded[self._program] = self._program._built(workspace)
        kernel = build.kernel(self.name, self._shared_memory)
        locate: Callable[[Any], Any] = native_arguments.span if kernel.takes_spans else native_arguments.locate
        places = map(locate, self.arrays)
        arguments = [next(places) if scalar is None else scalar for scalar in self._scalars]
        return hal.NativeLaunchCommand(kernel, arguments, *self._sizes)


def _check_limits(grid: extents.Extent, group: extents.Extent, device: Device) -> None:
    extents.check_group_fits(group, device)
    most = device.limits.group_counts[3 - len(grid) :]
    if any(size // step > limit for size, step, limit in zip(grid, group, most, strict=True)):
        raise LaunchError(
            f"the grid {extents.shown(grid)} has too many groups for a native kernel: "
            f"{device} allows {extents.shown(most)}"
        )
