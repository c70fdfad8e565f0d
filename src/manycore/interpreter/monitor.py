"""A launch on the debug device: the interpreter, with every access to shared and global memory watched."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from manycore import hal, lang
from manycore.errors import KernelError
from manycore.interpreter import races
from manycore.interpreter.groups import Group, WorkItem, format_point
from manycore.interpreter.interpreter import Interpreter
from manycore.interpreter.shadow import Shadow, Shadows, address_of
from manycore.interpreter.views import AccessKind, Array, CheckedView, Index, ViewFault

# A read of unset memory often means that the write comes too late. So the launch goes on for this many accesses, and
# if a race in the same array turns up, that is reported instead.
_PATIENCE = 200_000

_NOUNS = {
    "read": "read",
    "write": "write",
    "atomic": "atomic update",
    "exchange": "atomic exchange",
    "cas": "atomic swap",
}


@dataclass
class _UnsetRead:
    error: KernelError
    memory: _MemoryWatcher
    patience: int = _PATIENCE


class _Race(ViewFault):
    """Told apart from other faults, since it may explain a read of unset memory."""


class _MemoryWatcher:
    """Watches the views of some memory, in pieces of `grain` bytes."""

    def __init__(self, monitor: Monitor, histories: defaultdict[int, list[races.Access]], grain: int) -> None:
        self.monitor = monitor
        self.histories = histories
        self.grain = grain
        self.shadow: Shadow | None = None
        self.origin = ""  # what a report adds about where unset memory came from

    def access(self, kind: AccessKind, view: CheckedView, index: Index, value: Any = None) -> None:
        self.monitor.check(self, kind, view, index, value)


class Monitor(Interpreter):
    def __init__(self, call: hal.Call, shadows: Shadows) -> None:
        super().__init__(call.function, call.grid, call.group, call.options, call.device)
        self._shadows = shadows
        self._histories: defaultdict[int, list[races.Access]] = defaultdict(list)
        self._watched: list[tuple[Array, _MemoryWatcher]] = []
        self._groups = 0
        self._is_cooperative = call.program.cooperative
        self._unset_read: _UnsetRead | None = None

    def run(self, arguments: Sequence[Any]) -> None:
        try:
            super().run(arguments)
        except KernelError as error:
            cause = error.__cause__
            if self._unset_read is None or (isinstance(cause, _Race) and cause.view.watcher is self._unset_read.memory):
                raise
        if self._unset_read:
            raise self._unset_read.error

    def run_group(self, group: Group) -> None:
        self._groups += 1
        group.run()

    def view(self, array: Any, name: str) -> CheckedView:
        view = super().view(array, name)
        view.watcher = memory = _MemoryWatcher(self, self._histories, view.itemsize)
        memory.shadow = self._shadows.of(view.array)
        memory.origin = "Nothing has been written there since the array was allocated. mc.zeros sets every element."
        self._watched.append((view.array, memory))
        # Elements of overlapping arrays may cover each other in part, so they are watched in pieces that line up.
        overlapping = [pair for pair in self._watched if np.may_share_memory(pair[0], view.array)]
        steps = [step for other, _ in overlapping for step in (*other.strides, address_of(other) - view.address(()))]
        grain = math.gcd(*steps, *(other.grain for _, other in overlapping))
        for _, other in overlapping:
            other.grain = grain
        return view

    def shared_array(self, shape: Any, dtype: Any) -> CheckedView:
        view = super().shared_array(shape, dtype)
        view.watcher = memory = _MemoryWatcher(self, defaultdict(list), view.itemsize)
        memory.shadow = Shadow.unset(address_of(view.array), view.array.nbytes)
        frame = next(self.frames())
        declaration = self.position(frame.f_code, frame.f_lasti).traceback()
        memory.origin = f"Shared memory is unset until the group writes it. This comes from:\n{declaration}"
        return view

    def check(self, memory: _MemoryWatcher, kind: AccessKind, view: CheckedView, index: Index, value: Any) -> None:
        item: WorkItem = lang.work_item.get()
        frame = next(self.frames())
        address, size = view.address(index), view.itemsize
        stored = value.tobytes() if kind == "write" else None

        for offset in range(0, size, memory.grain):
            piece = stored and stored[offset : offset + memory.grain]
            access = races.Access(
                kind, item.position, self._groups, item.group.barriers, piece, frame.f_code, frame.f_lasti
            )
            if earlier := races.record(memory.histories[address + offset], access):
                raise self._race(view, index, earlier, access)

        if self._unset_read:
            self._unset_read.patience -= 1
            if self._unset_read.patience < 0:
                raise self._unset_read.error
        elif memory.shadow and kind not in ("write", "exchange") and not memory.shadow.is_set(address, size):
            fault = ViewFault(f"{_NOUNS[kind]} of {_element(index)}", view, ", which was never written")
            fault.add_note(memory.origin)
            frames = [(frame, frame.f_lasti) for frame in self.frames()]
            self._unset_read = _UnsetRead(self.error(fault, item, frames[::-1]), memory)
        if memory.shadow and kind != "read":
            memory.shadow.set(address, size)

    def _race(self, view: CheckedView, index: Index, earlier: races.Access, later: races.Access) -> _Race:
        def who(access: races.Access) -> str:
            return f"{_NOUNS[access.kind]} by work-item {format_point(access.item)}"

        race = _Race(f"data race on {_element(index)}", view, f": the {who(later)} conflicts with the {who(earlier)}")
        race.add_note(f"The {who(earlier)} is at:\n{self.position(earlier.code, earlier.instruction).traceback()}")
        if earlier.group == later.group and self._is_cooperative:
            race.add_note("Put mc.barrier() between the two, or make both atomic.")
        else:
            race.add_note("Nothing orders these work-items. Use atomics, a separate output array, or two launches.")
        return race


def _element(index: Index) -> str:
    return f"element {list(index)} of " if index else ""
