"""Copies of any bytes. wgpu's own take only whole words, and never within one buffer."""

from __future__ import annotations

import functools
import struct
from typing import Any

from manycore.backends.common.memory import host_bytes
from manycore.backends.wgpu.batch import USAGE, CommandBatch
from manycore.backends.wgpu.pipelines import ComputePipeline, storage, whole

# Larger copies go in parts, which bounds the memory that is staged and the groups of a dispatch.
_PART = 2**24

# Each item makes one word of the target.
_SPLICE = """
struct Range { to: u32, origin: u32, size: u32, unused: u32 }
@group(0) @binding(0) var<uniform> range: Range;
@group(0) @binding(1) var<storage, read_write> sink: array<u32>;
@group(0) @binding(2) var<storage, read> source: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) item: vec3<u32>) {
    let word = range.to / 4u + item.x;
    if word > (range.to + range.size - 1u) / 4u { return; }
    var bits = sink[word];
    for (var byte = 0u; byte < 4u; byte++) {
        let n = 4u * word + byte - range.to;
        if n < range.size {
            let at = range.origin + n;
            bits = insertBits(bits, source[at / 4u] >> (8u * (at % 4u)), 8u * byte, 8u);
        }
    }
    sink[word] = bits;
}
"""
_LEAST_ITEMS = 2**16  # that a copy counts for, so that a submission has a bounded number


def _parts(size: int) -> list[tuple[int, int]]:
    return [(start, min(_PART, size - start)) for start in range(0, size, _PART)]


def _cover(offset: int, size: int) -> tuple[int, int]:
    """The start and size of the whole words around some bytes."""
    return offset & ~3, (offset % 4 + size + 3) & ~3


class WgpuTransfers:
    def __init__(self, batch: CommandBatch) -> None:
        self._batch = batch
        self._device = batch.device

    @functools.cached_property
    def _splicer(self) -> ComputePipeline:
        return ComputePipeline(self._device, _SPLICE, {0: "block", 1: storage(True), 2: storage(False)})

    def write(self, target: Any, offset: int, address: int, size: int) -> None:
        for start, length in _parts(size):
            data = host_bytes(address + start, length)
            with self._batch.lock:
                if (offset | length) % 4:
                    padded = bytes(data) + bytes(-length % 4)
                    staged = self._device.create_buffer_with_data(data=padded, usage=USAGE)
                    self._move(target, offset + start, staged, 0, length)
                else:
                    self._batch.submit()  # wgpu puts a write before all that hasn't been submitted
                    self._device.queue.write_buffer(target, offset + start, data)
                    self._batch.commands()
                self._batch.submit()

    def read(self, address: int, source: Any, offset: int, size: int) -> None:
        for start, length in _parts(size):
            words = self._batch.read(source, *_cover(offset + start, length))
            host_bytes(address + start, length)[:] = words[offset % 4 : offset % 4 + length]

    def copy(self, target: Any, to: int, source: Any, origin: int, size: int, holds: bool = False) -> None:
        with self._batch.lock:
            for start, length in _parts(size):
                if target is source:
                    first, span = _cover(origin + start, length)
                    staged = self._device.create_buffer(size=span, usage=USAGE)
                    self._move(staged, 0, source, first, span)
                    self._move(target, to + start, staged, origin % 4, length)
                else:
                    self._move(target, to + start, source, origin + start, length)
                self._batch.start(max(length // 4, _LEAST_ITEMS), holds)

    def _move(self, target: Any, to: int, source: Any, origin: int, size: int) -> None:
        if (to | origin) % 4 == 0 and size >= 4:
            self._batch.commands().copy_buffer_to_buffer(source, origin, target, to, size & ~3)
            to, origin, size = to + (size & ~3), origin + (size & ~3), size % 4
        if size:
            bindings = self._splicer.bind({0: (self._batch.blocks, 0, 16), 1: whole(target), 2: whole(source)})
            groups = -(-_cover(to, size)[1] // 1024)
            self._batch.dispatch(self._splicer.native, bindings, struct.pack("<3I4x", to, origin, size), (groups, 1, 1))
