"""Launches kernels that were compiled from IR."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from manycore import hal
from manycore.backends.common.reports import Sender
from manycore.backends.wgpu.batch import LARGEST_BLOCK, USAGE, CommandBatch
from manycore.backends.wgpu.failures import attempt
from manycore.backends.wgpu.pipelines import ComputePipeline, storage, whole
from manycore.backends.wgpu.transport import WgpuChannel
from manycore.compiler.targets.gpu.grids import largest_piece, pick_group, split_grid
from manycore.compiler.targets.wgsl import FIRST_SLOT, TRAILER, WgslEntry, WgslPlan
from manycore.errors import Error, LaunchError, OutOfMemoryError

_GRID, _WORD = struct.Struct("<3q"), struct.Struct("<q")
_GROUP_ITEMS, _GROUP_WIDTH = 256, 32
# A piece of a grid has at most this many items, so that a fault in a vast grid is seen soon.
_PIECE_ITEMS = 2**27
_SCRATCH_BYTES = 2**27  # of a piece: the least that WebGPU allows a binding
# A launch of this many items is worth a submission of its own, so that it starts at once.
_URGENT_ITEMS = 2**16
_MOST_READY = 1024
# A launch of one group that has followed itself this often is worth a second shader, which runs many in one dispatch.
_REPEATS_TO_CHAIN = 256


class WgpuKernel(hal.Module, hal.Kernel):
    """A module that was compiled from IR, which is also its one kernel."""

    def __init__(self, plan: WgslPlan, launcher: WgpuLauncher) -> None:
        self.plan = plan
        self.pipelines: dict[tuple[WgslEntry, tuple[int, ...], hal.Triple, bool], ComputePipeline] = {}
        self._launcher = launcher

    def kernel(self, name: str | None = None) -> hal.Kernel:
        return self

    def unload(self) -> None:
        self.pipelines.clear()
        self._launcher.forget()


class _PieceDispatch(NamedTuple):
    fields: tuple[int, ...]  # of the trailer, but for the tag
    counts: hal.Triple  # of groups, x first


@dataclass(slots=True)
class _Ready:
    """All that a launch of one piece needs, for one entry, grid and set of allocations."""

    pipeline: Any
    bindings: Any
    piece: _PieceDispatch
    items: int
    chained: bool
    repeats: int = 0


def _can_chain(plan: WgslPlan, entry: WgslEntry, piece: _PieceDispatch) -> bool:
    """Tells whether a barrier can keep repeats in order: they are one group, and have no barriers of their own."""
    return piece.counts == (1, 1, 1) and plan.group is None and entry.chain_bytes <= LARGEST_BLOCK


class WgpuLauncher:
    def __init__(
        self, batch: CommandBatch, channel: WgpuChannel, limits: hal.Limits, bindings: int, is_cpu: bool
    ) -> None:
        self._batch, self._channel, self._limits = batch, channel, limits
        self._widest = _GROUP_ITEMS if is_cpu else _GROUP_WIDTH  # long rows suit a CPU's caches
        self._slots = bindings - 1  # one is for reports
        self._ready: dict[object, _Ready] = {}
        self._scratch: Any = None

    def forget(self) -> None:
        """Lets go of every buffer and pipeline."""
        self._ready.clear()
        self._scratch = None

    @functools.cached_property
    def _nothing(self) -> Any:
        """Stands for an empty array."""
        return self._batch.device.create_buffer(size=16, usage=USAGE)

    def launch(
        self,
        sender: Sender,
        kernel: WgpuKernel,
        words: bytes,
        memories: Sequence[hal.Memory | None],
        holds: bool = False,
    ) -> None:
        """`holds` is that of `CommandBatch.start`."""
        entry, batch = kernel.plan.choose(words), self._batch
        key = (entry, words[:24], *memories)
        with batch.lock:
            ready = self._ready.get(key)
            if ready is None:
                with attempt("launch the kernel"):
                    ready = self._launch_anew(sender, kernel, entry, words, memories)
                if ready is None:
                    return
                if len(self._ready) >= _MOST_READY:
                    self.forget()
                self._ready[key] = ready
            elif ready.bindings is batch.latest and not ready.chained:
                ready.repeats += 1
                if ready.repeats == _REPEATS_TO_CHAIN and _can_chain(kernel.plan, entry, ready.piece):
                    # A driver that can't build the second shader goes on with the first.
                    with suppress(Error), attempt("chain launches"):
                        ready = self._launch_anew(sender, kernel, entry, words, memories, chained=True) or ready
                    self._ready[key] = ready
            fields, counts = ready.piece
            block = TRAILER.pack(*fields, self._channel.admit(sender)[1] if entry.faults else 0) + words
            if ready.chained:
                batch.chain(ready.pipeline, ready.bindings, block.ljust(entry.block_bytes, b"\0"))
                return
            batch.dispatch(ready.pipeline, ready.bindings, block, counts)
            if ready.items >= _URGENT_ITEMS:
                batch.start(ready.items, holds)

    def _launch_anew(
        self,
        sender: Sender,
        kernel: WgpuKernel,
        entry: WgslEntry,
        words: bytes,
        memories: Sequence[hal.Memory | None],
        chained: bool = False,
    ) -> _Ready | None:
        """Gives what an ordinary launch needs, or runs one that prints, has several pieces or has too many arrays."""
        grid: hal.Triple = _GRID.unpack_from(words)
        group = kernel.plan.group or self._group(grid, kernel.plan.rank)
        pieces = self._pieces(entry, grid, group)
        first, second = next(pieces), next(pieces, None)
        watched = entry.prints or (entry.faults and second is not None)

        buffers = [memory.handle if (memory := memories[array.number]) else self._nothing for array in entry.arrays]
        homes = self._homes(list(dict.fromkeys(buffers)), self._slots - bool(entry.scratch_bytes))
        slots = {buffer: slot for slot, buffer in enumerate(dict.fromkeys(homes[buffer][0] for buffer in buffers))}
        pipeline = self._pipeline(kernel, entry, tuple(slots[homes[buffer][0]] for buffer in buffers), group, chained)
        places = {FIRST_SLOT + slot: whole(buffer) for buffer, slot in slots.items()}
        places[0] = self._batch.blocks, 0, entry.chain_bytes if chained else entry.block_bytes
        if entry.reports:
            places[1] = whole(self._channel.buffer(watched))
        if entry.scratch_bytes:
            places[2] = whole(self._scratch_of(entry.scratch_bytes * math.prod(first.fields[3:])))
        bindings = pipeline.bind(places)
        guests = {buffer: home for buffer, home in homes.items() if home[0] is not buffer}
        if not (watched or second or guests):
            return _Ready(pipeline.native, bindings, first, math.prod(grid), chained)

        block = bytearray(words)
        for array, buffer in zip(entry.arrays, buffers, strict=True):
            _WORD.pack_into(block, 8 * array.word, _WORD.unpack_from(words, 8 * array.word)[0] + homes[buffer][1])
        for buffer, (home, offset) in guests.items():
            self._batch.commands().copy_buffer_to_buffer(buffer, 0, home, offset, buffer.size)
        tag = self._channel.start_watched() if watched else self._channel.admit(sender)[1] if entry.faults else 0
        for number, (fields, counts) in enumerate(self._pieces(entry, grid, group)):
            if number and watched and self._channel.watched_has_faulted():
                break
            self._batch.dispatch(pipeline.native, bindings, TRAILER.pack(*fields, tag) + block, counts)
        written = {buffer for array, buffer in zip(entry.arrays, buffers, strict=True) if array.written}
        for buffer, (home, offset) in guests.items():
            if buffer in written:
                self._batch.commands().copy_buffer_to_buffer(home, offset, buffer, 0, buffer.size)
        self._batch.submit()
        if watched:
            self._channel.finish_watched(sender)
        return None

    def _scratch_of(self, size: int) -> Any:
        """Dispatches run one after another, so all share one buffer."""
        scratch = self._scratch
        if scratch is None or scratch.size < size:
            self.forget()
            with attempt(f"allocate {size:,} bytes for local arrays", OutOfMemoryError):
                scratch = self._scratch = self._batch.device.create_buffer(size=size, usage=USAGE)
        return scratch

    def _group(self, grid: hal.Triple, rank: int) -> hal.Triple:
        """Picks a group. Each shape is another shader, so small grids share those of larger ones."""
        items = min(_GROUP_ITEMS, self._limits.group_items)
        if rank == 1:
            return 1, 1, min(items, self._limits.group_shape[2])
        (z, y, x), width = grid, self._widest
        while width > _GROUP_WIDTH and -x % width > x // 8:  # few of a row's last group should idle
            width //= 2
        return pick_group((z, max(y, 8) if y > 1 else 1, max(x, 8)), items, self._limits.group_shape, width, 0)

    def _pieces(self, entry: WgslEntry, grid: hal.Triple, group: hal.Triple) -> Iterator[_PieceDispatch]:
        """Cuts the grid into dispatches, of which none is larger than the first."""
        items = _SCRATCH_BYTES // entry.scratch_bytes if entry.scratch_bytes else _PIECE_ITEMS
        items = min(items, self._batch.most_groups * math.prod(group))
        for origin, counts in split_grid(grid, group, largest_piece(grid, group, self._limits.group_counts, items)):
            extents = (min(grid[axis] - origin[axis], counts[axis] * group[axis]) for axis in range(3))
            yield _PieceDispatch((*origin, *extents), counts[::-1])

    def _homes(self, buffers: list[Any], slots: int) -> dict[Any, tuple[Any, int]]:
        """The buffer and offset at which each is bound. Where slots are too few, the smallest go into shared ones."""
        homes = {buffer: (buffer, 0) for buffer in buffers}
        waiting, bound = sorted(buffers, key=lambda buffer: -buffer.size), len(buffers)
        while bound > slots:
            offsets: dict[Any, int] = {}
            size = 0
            while waiting and bound - len(offsets) >= slots and size + waiting[-1].size <= self._limits.allocation:
                offsets[waiting[-1]] = size
                size += waiting.pop().size
            if len(offsets) < 2:
                raise LaunchError(
                    f"the kernel uses {len(buffers)} separate arrays, which don't fit in the device's {slots} "
                    f"bindings of {self._limits.allocation:,} bytes. Split it into kernels that use fewer"
                )
            home = self._batch.device.create_buffer(size=size, usage=USAGE)
            homes |= {buffer: (home, offset) for buffer, offset in offsets.items()}
            bound -= len(offsets) - 1
        return homes

    def _pipeline(
        self, kernel: WgpuKernel, entry: WgslEntry, slots: tuple[int, ...], group: hal.Triple, chained: bool
    ) -> ComputePipeline:
        key = entry, slots, group, chained
        if key not in kernel.pipelines:
            written = {slot for array, slot in zip(entry.arrays, slots, strict=True) if array.written}
            kinds = {0: "block"} | ({1: storage(True)} if entry.reports else {})
            kinds |= {2: storage(True)} if entry.scratch_bytes else {}
            kinds |= {FIRST_SLOT + slot: storage(slot in written) for slot in slots}
            text = entry.link(slots, group, chained)
            kernel.pipelines[key] = ComputePipeline(self._batch.device, text, kinds, bounds_loops=False)
        return kernel.pipelines[key]
