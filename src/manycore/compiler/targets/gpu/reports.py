"""The buffer in which kernels leave their faults and prints.

It starts with a header of four 32-bit counters, which the host zeroes before use. The rest needs no clearing.

| Counter | Meaning |
|---|---|
| 0 | The serial of the latest launch that faulted. Its other work-items poll this, and later launches ignore it |
| 1 | The number of faults. Each launch adds at most one |
| 2 | The words of prints that have been claimed |
| 3 | The number of prints that found no room |

`FAULT_SLOTS` slots of `SLOT_WORDS` 64-bit words follow, then `PRINT_WORDS` words in which prints lie end to end. A
record is the launch's tag, `site | values << 32`, the work-item's three positions, then the values.

Launches that share a buffer must run one after another. So that nothing is lost, at most `FAULT_SLOTS` launches that
can fault may use it between one clearing and the next, and a launch that prints should have all the room for prints.
"""

from __future__ import annotations

import struct
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from manycore.compiler.ir import MAX_REPORT_VALUES

HEADER_BYTES = 16
RECORD_WORDS = 5  # before the values
SLOT_WORDS = RECORD_WORDS + MAX_REPORT_VALUES
FAULT_SLOTS = 256
PRINT_WORDS = 1 << 22

# The size of a buffer for entries that don't print, and for those that do.
QUIET_BYTES = HEADER_BYTES + 8 * FAULT_SLOTS * SLOT_WORDS
PRINTING_BYTES = QUIET_BYTES + 8 * PRINT_WORDS

_SERIALS = 2**32 - 1


@dataclass(frozen=True)
class ReportRecord:
    kernel: int  # as given to `tag`
    serial: int
    site: int
    item: tuple[int, int, int]
    values: tuple[int, ...]
    is_fault: bool


def tag(kernel: int, launch: int) -> int:
    """Names a launch: the back end's own 32-bit number for the kernel, above a serial that is never 0."""
    return kernel << 32 | launch % _SERIALS + 1


def has_faulted(header: bytes, tag: int) -> bool:
    """Tells whether the launch of that tag is the latest that has faulted."""
    return int.from_bytes(header[:4], "little") == tag % 2**32


def used_parts(header: bytes) -> list[tuple[int, int]]:
    """Lists the offset and size of the prints and then of the faults, leaving out either if there are none."""
    _, faults, claimed, _ = struct.unpack("<4I", header)
    parts = (QUIET_BYTES, 8 * min(claimed, PRINT_WORDS)), (HEADER_BYTES, 8 * SLOT_WORDS * faults)
    return [part for part in parts if part[1]]


def decode(header: bytes, read: Callable[[int, int], bytes]) -> list[ReportRecord]:
    """Reads the records of an idle buffer, launch by launch, each launch's fault after its prints.

    `read(offset, size)` fetches bytes of the buffer. Warns if prints were dropped.
    """
    _, faults, claimed, dropped = struct.unpack("<4I", header)
    assert faults <= FAULT_SLOTS, "too many launches shared a report buffer"
    records, parts = [], (memoryview(read(*part)).cast("Q") for part in used_parts(header))
    if claimed:
        words, start = next(parts), 0
        # A print that is cut off by the end of the buffer leaves a tag of 0.
        while start < len(words) and words[start]:
            records.append(_record(words[start:], is_fault=False))
            start += RECORD_WORDS + len(records[-1].values)
    if dropped:
        warnings.warn(
            f"a kernel printed more than the device's buffer of {8 * PRINT_WORDS >> 20} MiB holds: {len(records):,} "
            f"prints are shown and {dropped:,} were dropped. Print from fewer work-items, or launch a smaller grid",
            RuntimeWarning,
            stacklevel=2,
        )
    if faults:
        words = next(parts)
        records += [_record(words[slot * SLOT_WORDS :], is_fault=True) for slot in range(faults)]
    if not claimed:  # the slots are in order
        return records
    # Counting from half a cycle before any one of them keeps the order where serials wrap.
    base = records[0].serial - 2**31 if records else 0
    return sorted(records, key=lambda record: (record.serial - base) % 2**32)


def fault_in(slot: bytes) -> ReportRecord:
    return _record(memoryview(slot).cast("Q"), is_fault=True)


def _record(words: memoryview, is_fault: bool) -> ReportRecord:
    kernel, serial = divmod(words[0], 2**32)
    count, site = divmod(words[1], 2**32)
    values = tuple(words[RECORD_WORDS : RECORD_WORDS + count])
    return ReportRecord(kernel, serial, site, (words[2], words[3], words[4]), values, is_fault)
