"""A command as the nodes of a driver's graph, in which every parameter is fixed."""

from __future__ import annotations

import struct
from typing import NamedTuple

from manycore import hal
from manycore._native import cudalike as native
from manycore.backends.common.cudalike.context import CudalikeContext, KernelNode, address_of
from manycore.backends.common.cudalike.modules import CompiledKernel, CudalikeNativeKernel

# A header starts with the serial of the latest launch that faulted. Each run of a graph has the same serials, so it
# must first clear these bytes, or a launch that once faulted would end at once and in silence ever after.
SERIAL_BYTES = 4
_REPORTING = struct.Struct("<3Q")  # the end of a trailer


class Reporting(NamedTuple):
    """Where a launch reports its fault."""

    counters: int
    page: int
    serial: int


class FixedLaunch(NamedTuple):
    pieces: list[KernelNode]  # those of a compiled kernel lack the end of their trailer
    number: int | None = None  # of a compiled kernel
    faults: bool = False

    def nodes(self, reporting: Reporting | None) -> list[KernelNode]:
        if self.number is None:
            return self.pieces
        counters, page, serial = reporting if reporting and self.faults else (0, 0, 1)
        end = _REPORTING.pack(self.number << 32 | serial, counters, page)
        return [piece._replace(parameters=piece.parameters + end) for piece in self.pieces]


class FixedCopy(NamedTuple):
    target: int
    source: int
    size: int
    faults: bool = False


Fixed = FixedLaunch | FixedCopy


def fix(context: CudalikeContext, command: hal.Command) -> Fixed | None:
    """None for a launch that prints, which the host waits for, or whose grid is vast."""
    if isinstance(command, hal.CopyCommand):
        target, target_offset, source, source_offset, size = command
        return FixedCopy(address_of(target, target_offset), address_of(source, source_offset), size)
    kernel = command.kernel
    if isinstance(command, hal.NativeLaunchCommand):
        assert isinstance(kernel, CudalikeNativeKernel)
        return FixedLaunch([kernel.node(context, command.arguments, command.grid, command.group)])
    assert isinstance(kernel, CompiledKernel)
    if kernel.prints or not (found := native.describe(kernel.launcher, command.words, command.group)):
        return None
    function, faults, block, pieces = found
    return FixedLaunch([KernelNode(function, each, blocks, block) for blocks, each in pieces], kernel.number, faults)
