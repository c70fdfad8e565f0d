"""Builds wgpu's chains of a graph's small launches."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import Any

from manycore import hal
from manycore.backends.common.chains import LONGEST, Chain, Link
from manycore.backends.wgpu.batch import CommandBatch
from manycore.backends.wgpu.failures import attempt
from manycore.backends.wgpu.pipelines import ComputePipeline, storage, whole
from manycore.compiler.targets.wgsl import FIRST_SLOT, TRAILER, WgslEntry, chains

_CPU_GROUP = 8


class WgpuChainBuilder:
    def __init__(self, batch: CommandBatch, adapter: hal.Adapter, bindings: int) -> None:
        # A CPU runs a group's vectors one after another, so there a small group makes the barriers cheap.
        self._batch, self._group = batch, min(_CPU_GROUP if adapter.kind == "cpu" else 256, adapter.limits.group_items)
        self.most_items = 1024 if adapter.kind == "cpu" else self._group
        self.most_memories = bindings - 1  # one is for the table
        device = batch.device
        self._pipeline = functools.lru_cache(maxsize=64)(lambda text, kinds: ComputePipeline(device, text, dict(kinds)))

    @staticmethod
    def version(kernel: Any, launch: hal.LaunchCommand) -> tuple[WgslEntry, tuple[Any, ...], int] | None:
        """The entry, the memory of each array that it uses, and the rank of its grid."""
        entry = kernel.plan.choose(launch.words)
        memories = tuple(launch.memories[array.number] for array in entry.arrays)
        is_suited = kernel.plan.group is None and None not in memories and chains.is_brief(entry)
        return (entry, memories, kernel.plan.rank) if is_suited else None

    def chain(self, links: Sequence[Link]) -> Chain:
        batch, versions = self._batch, [*dict.fromkeys(version for _, version in links)]
        memories = [*dict.fromkeys(memory for _, used, _ in versions for memory in used)]
        cases = [(entry, tuple(map(memories.index, used)), rank) for entry, used, rank in versions]
        written = {slot for entry, slots, _ in cases for a, slot in zip(entry.arrays, slots, strict=True) if a.written}
        kinds = [(FIRST_SLOT + slot, storage(slot in written)) for slot in range(len(memories))]
        pipeline = self._pipeline(chains.link(cases, self._group), ((0, "block"), (1, storage(False)), *kinds))
        size = max(entry.block_bytes for entry, _, _ in cases)
        rows = (
            TRAILER.pack(0, 0, 0, *struct.unpack_from("<3q", launch.words), versions.index(version) << 32)
            + launch.words
            for launch, version in links
        )
        with attempt("chain launches"):
            table = batch.device.create_buffer_with_data(
                data=b"".join(row.ljust(size, b"\0") for row in rows), usage="STORAGE"
            )
            places = {FIRST_SLOT + slot: whole(memory.handle) for slot, memory in enumerate(memories)}
            bindings = pipeline.bind({0: (batch.blocks, 0, chains.COUNTS.size), 1: whole(table), **places})

        def run(count: int) -> None:
            with batch.lock:
                batch.dispatch(pipeline.native, bindings, chains.COUNTS.pack(count, len(links)), (1, 1, 1))
                if 2 * count >= LONGEST:  # worth starting at once
                    batch.submit()

        return run
