"""The pool of one workspace's memory.

A block goes back to its bin as soon as its last array is gone, even with work pending: it remembers that work, which
then orders whatever its next array is used for.
"""

from __future__ import annotations

import bisect
import gc
import operator
from contextlib import suppress
from typing import TYPE_CHECKING

from manycore import hal
from manycore._native import launch as native
from manycore.errors import Error, OutOfMemoryError
from manycore.runtime.locks import exclusive, new_lock

if TYPE_CHECKING:
    from manycore.runtime.devices.workspace import Workspace
    from manycore.runtime.streams.state import StreamState

# With this many blocks of one size waiting for other streams, a new array takes one anyway and waits behind them.
MAX_BUSY = 4
# Blocks that other libraries have borrowed are reused only after the whole device is idle, so they come back in bulk.
MAX_QUARANTINE = 64 * 2**20
MAX_QUARANTINED_BLOCKS = 256
# The host never says that it is full, and other programs want a device's memory too. So before it grows, a pool gives
# back what it has cached if that is beyond both of these.
SPARE_BYTES = 256 * 2**20
SPARE_TIMES_PEAK = 2
MAX_ATTEMPTS = 8  # to allocate on a full device


_start = operator.itemgetter(0)


class MemoryBlock(native.BlockBase):
    """One allocation of a driver's, with the work that may still be using it."""

    def __init__(self, workspace: Workspace, storage: hal.Memory, is_own: bool = True) -> None:
        self.workspace = workspace
        self.device = workspace.device
        self.storage = storage
        self.memory = storage if is_own else None  # as a launch names it to the back end
        self.address = storage.pointer or 0
        self.host_address = storage.host_pointer
        self.has_pointers = storage.pointer is not None
        self.is_plain = storage.kind == "device"
        self.borrowers = 0  # the views that other libraries have of it
        self.own_bin: list[MemoryBlock] = []  # its bin whenever it is not lent
        self.remains: object = None  # host memory that must outlast its context

    def check_open(self) -> None:
        self.workspace.admit()

    def __repr__(self) -> str:
        return f"<{self.storage.size} bytes on {self.device}>"


class Pool:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.bins: dict[object, list[MemoryBlock]] = {}
        self.blocks: set[MemoryBlock] = set()
        self._lock = new_lock()
        self.reserved = 0
        self._peak = 0  # of the bytes in use
        # The blocks in order of the device's addresses, and in order of the host's.
        self._by_address: tuple[list[tuple[int, MemoryBlock]], ...] = ([], [])
        self.lent: set[MemoryBlock] = set()  # another library may have work on them that we don't know of
        self.quarantine: list[MemoryBlock] = []  # the bin of those
        # All memory of other libraries counts as one block, so that its work is ordered however it was imported.
        on_host = workspace.device.has("host_memory")
        self.foreign = MemoryBlock(
            workspace, hal.Memory(None, 2**63 - 1, "device", 0, 0 if on_host else None), is_own=False
        )
        self.foreign.exposed = int(on_host)

    def _bin(self, size: int, kind: hal.MemoryKind) -> list[MemoryBlock]:
        return self.bins.setdefault(size if kind == "device" else (size, kind), [])

    def cached(self) -> int:
        in_bins = sum(len(bin) * block.storage.size for bin in list(self.bins.values()) for block in bin[:1])
        return in_bins + self._quarantined()

    def _quarantined(self) -> int:
        return sum(block.storage.size for block in tuple(self.quarantine))

    def borrowed_block(self, low: int, high: int, on_host: bool) -> MemoryBlock | None:
        """The block that holds a range of the host's or the device's addresses, if another library was given it."""
        with self._lock:
            places = self._by_address[on_host]
            if after := bisect.bisect(places, low, key=_start):
                start, block = places[after - 1]
                if start <= low < high <= start + block.storage.size and (block.borrowers or block in self.lent):
                    return block
        return None

    def _starts(self, block: MemoryBlock) -> list[tuple[list[tuple[int, MemoryBlock]], int]]:
        starts = zip(self._by_address, (block.storage.pointer, block.storage.host_pointer), strict=True)
        return [(places, start) for places, start in starts if start is not None]

    def take(self, size: int, kind: hal.MemoryKind, state: StreamState) -> MemoryBlock:
        """A block of at least `size` bytes, preferably one that work on `state` needn't wait for."""
        self.workspace.admit()
        limits = self.workspace.device.limits
        if size > limits.allocation:
            raise OutOfMemoryError(
                f"{self.workspace.device} can't allocate {size:,} bytes: the most at once is {limits.allocation:,}"
            )
        rounded = min(native.size_class(size), limits.allocation)
        block = self._reuse(self._bin(rounded, kind), state)
        if block is None and (len(self.quarantine) > MAX_QUARANTINED_BLOCKS or self._quarantined() > MAX_QUARANTINE):
            self._end_quarantine()
            block = self._reuse(self._bin(rounded, kind), state)
        if block is None:
            block = self._allocate(max(size, 1), rounded, kind)
        if self.workspace.interprets:
            self.workspace.driver.reuse(block.storage)
        return block

    def _reuse(self, bin: list[MemoryBlock], state: StreamState) -> MemoryBlock | None:
        # The native path takes blocks without a lock, so a block is ours only once it is out of the bin.
        busy: list[MemoryBlock] = []
        try:
            while len(busy) < MAX_BUSY:
                try:
                    block = bin.pop(0)
                except IndexError:
                    return None
                busy.append(block)
                if all(other is state or other.poll(ticket) for other, ticket in block.uses()):
                    return busy.pop()
            return None if self.workspace.is_captured() else busy.pop(0)
        finally:
            bin[:0] = busy

    def _allocate(self, size: int, rounded: int, kind: hal.MemoryKind) -> MemoryBlock:
        device, driver = self.workspace.device, self.workspace.driver
        cached = self.cached()
        self._peak = max(self._peak, self.reserved - cached + rounded)
        is_tight = device._adapter.knows_memory and self.reserved + rounded > device.limits.memory * 3 // 4
        if cached > (SPARE_BYTES if is_tight else max(SPARE_BYTES, SPARE_TIMES_PEAK * self._peak)):
            self.empty(wait=False)
        try:
            storage = driver.allocate(rounded, kind)
        except OutOfMemoryError:
            storage = self._allocate_when_full(size, kind)
        block = MemoryBlock(self.workspace, storage)
        block.bin = block.own_bin = self._bin(min(storage.size, rounded), kind)
        with self._lock:
            self.blocks.add(block)
            self.reserved += storage.size
            for places, start in self._starts(block):
                bisect.insort(places, (start, block), key=_start)
        return block

    def _allocate_when_full(self, size: int, kind: hal.MemoryKind) -> hal.Memory:
        """Empties the device's pools, and again if other threads or the garbage collector put blocks back."""
        device, attempt = self.workspace.device, 0
        with exclusive((device, "full")):
            while True:
                attempt += 1
                for workspace in device._workspaces:
                    workspace.pool.empty()
                try:
                    return self.workspace.driver.allocate(size, kind)
                except OutOfMemoryError:
                    if attempt == 1:
                        gc.collect()
                    elif attempt == MAX_ATTEMPTS or not any(each.pool.cached() for each in device._workspaces):
                        raise

    def lend(self, block: MemoryBlock) -> None:
        foreign = self.workspace.device._workspace().pool.foreign
        with self._lock:
            if block in self.blocks and block not in self.lent:
                self.lent.add(block)
                block.bin = self.quarantine
                foreign.lent_low = min(foreign.lent_low or block.address, block.address)
                foreign.lent_high = max(foreign.lent_high, block.address + block.storage.size)

    def _end_quarantine(self) -> None:
        if self.workspace.is_captured():
            return
        with self._lock:
            returned = self.quarantine[:]
            if returned:
                self.workspace.driver.synchronize()
            del self.quarantine[: len(returned)]
            for block in returned:
                self.lent.remove(block)
                block.bin = block.own_bin
                block.own_bin.append(block)
            if not any(workspace.pool.lent for workspace in self.workspace.device._workspaces):
                self.foreign.lent_low = self.foreign.lent_high = 0

    def empty(self, wait: bool = True) -> None:
        """Gives the cached blocks back to the driver: all of them, or those whose work is done."""
        if self.workspace.is_captured():  # freeing may wait for the whole device
            return
        if wait:
            self._end_quarantine()
            self._peak = 0
        for bin in list(self.bins.values()):
            for _ in range(len(bin)):
                try:
                    block = bin.pop(0)
                except IndexError:
                    break
                is_idle = False
                try:
                    for state, ticket in block.uses() if wait else ():
                        state.finish(ticket)
                    is_idle = all(state.poll(ticket) for state, ticket in block.uses())
                finally:
                    if is_idle:
                        self._release(block)
                    else:
                        bin.append(block)

    def _release(self, block: MemoryBlock) -> None:
        block.bin, block.closed = None, True
        block.forget()
        with self._lock:
            self.blocks.remove(block)
            self.reserved -= block.storage.size
            for places, start in self._starts(block):
                del places[bisect.bisect_left(places, start, key=_start)]
        self.workspace.driver.release(block.storage)

    def has_borrowers(self) -> bool:
        return any(block.borrowers for block in tuple(self.blocks))

    def close(self) -> None:
        """Frees every block, those of live arrays too."""
        blocks = tuple(self.blocks)
        with suppress(Error):  # a device that is lost runs nothing more
            if self.lent:
                self.workspace.driver.synchronize()
            for block in (*blocks, self.foreign):
                for state, ticket in block.uses():
                    state.finish(ticket)
        # Another thread may be in the middle of a launch or a copy, which on the host leaves nothing to wait for.
        is_in_doubt = self.workspace.device.has("host_memory") and len(native.stacks(0)) > 1
        for block in blocks:
            block.remains = block.storage.handle if is_in_doubt else None
            self._release(block)
        self.foreign.closed = True
        self.foreign.forget()
        for bin in [*self.bins.values(), self.quarantine]:
            bin.clear()
        self.lent.clear()
