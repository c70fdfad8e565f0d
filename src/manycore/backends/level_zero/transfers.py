"""Copies between the host and the device.

The specification lets a command touch only memory that the device can reach, so the bytes pass through pinned buffers.
A large copy has two, and the host works on one while the device works on the other.
"""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from manycore.backends.level_zero.commands import Commands
from manycore.backends.level_zero.context import ZeContext
from manycore.backends.level_zero.events import ZeFence

STAGE_BYTES = 4 * 2**20


class ZeTransfers:
    def __init__(self, context: ZeContext) -> None:
        self._context = context
        self._spare: list[int] = []

    @contextmanager
    def _chunks(self, commands: Commands, size: int) -> Iterator[list[tuple[int, int, int]]]:
        """The buffer's address, the start and the length of each."""
        stages: list[int] = []
        try:
            for _ in range(1 + (size > STAGE_BYTES)):
                stages.append(self._take())
            starts = enumerate(range(0, size, STAGE_BYTES))
            yield [(stages[number % 2], start, min(STAGE_BYTES, size - start)) for number, start in starts]
        except BaseException:
            commands.drain()  # the runtime knows nothing of a copy that is still running
            raise
        finally:
            self._spare += stages

    def _take(self) -> int:
        try:
            return self._spare.pop()
        except IndexError:
            return self._context.allocate(STAGE_BYTES, "pinned")

    def write(self, commands: Commands, target: int, host_address: int, size: int) -> None:
        running: deque[ZeFence] = deque()
        with self._chunks(commands, size) as chunks:
            for stage, start, length in chunks:
                if len(running) == 2:
                    running.popleft().wait()
                ctypes.memmove(stage, host_address + start, length)
                running.append(commands.fenced_copy(target + start, stage, length))
            for fence in running:
                fence.wait()

    def read(self, commands: Commands, host_address: int, source: int, size: int) -> None:
        with self._chunks(commands, size) as chunks:
            requests = (commands.fenced_copy(stage, source + start, length) for stage, start, length in chunks)
            running = deque(islice(requests, 2))
            for stage, start, length in chunks:
                running.popleft().wait()
                ctypes.memmove(host_address + start, stage, length)
                running.extend(islice(requests, 1))

    def close(self) -> None:
        while self._spare:
            self._context.free(self._spare.pop())
