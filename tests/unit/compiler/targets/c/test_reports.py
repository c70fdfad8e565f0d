import struct

import pytest

from manycore.compiler.targets.c import CEntry, CPlan
from manycore.compiler.targets.gpu import reports


def record(tag, site, item, values):
    return struct.pack(f"<{5 + len(values)}Q", tag, site | len(values) << 32, *item, *values)


def decode(faults=(), prints=(), claimed=None, dropped=0):
    slots = b"".join(fault.ljust(8 * reports.SLOT_WORDS, b"\xff") for fault in faults)
    printed = b"".join(prints)
    header = struct.pack("<4I", 0, len(faults), claimed or len(printed) // 8, dropped)
    buffer = (header + slots).ljust(reports.QUIET_BYTES, b"\xff") + printed
    return reports.decode(header, lambda offset, size: buffer[offset : offset + size])


@pytest.mark.parametrize("first", [0, 2**32 - 2])
def test_records_come_launch_by_launch_with_the_fault_last(first):
    earlier, later = reports.tag(7, first), reports.tag(8, first + 1)
    found = decode(
        faults=[record(earlier, 1, (0, 0, 5), [2**64 - 1]), record(later, 3, (1, 2, 3), [])],
        prints=[record(earlier, 0, (0, 0, 4), [10, 11]), record(later, 2, (0, 0, 0), [12])],
    )
    assert [(r.kernel, r.site, r.item, r.values, r.is_fault) for r in found] == [
        (7, 0, (0, 0, 4), (10, 11), False),
        (7, 1, (0, 0, 5), (2**64 - 1,), True),
        (8, 2, (0, 0, 0), (12,), False),
        (8, 3, (1, 2, 3), (), True),
    ]


def test_no_serial_is_that_of_a_clear_header():
    assert all(reports.tag(0, launch) % 2**32 for launch in (0, 2**32 - 2, 2**32 - 1, 2**32))


def test_dropped_prints_are_counted_in_a_warning():
    with pytest.warns(RuntimeWarning, match="1 prints are shown and 3 were dropped"):
        found = decode(prints=[record(1, 0, (0, 0, 0), [9]), bytes(8)], claimed=reports.PRINT_WORDS + 4, dropped=3)
    assert [r.values for r in found] == [(9,)]


@pytest.mark.parametrize("group", [None, (1, 4, 8)])
def test_a_plan_survives_the_cache(group):
    plan = CPlan(CEntry(True, False, "a"), CEntry(False, True, "b"), bytes(range(48)), True, group, 11, b"\n")
    assert CPlan.unpack(plan.pack(b"\0binary\n")) == (plan, b"\0binary\n")
