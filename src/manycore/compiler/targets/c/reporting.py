"""The device's side of `reports`: the functions that record a fault or a print."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.targets.c.unit import CUnit
from manycore.compiler.targets.gpu import reports

_HEAD = "$cold void $name(${global}u32 *report, u64 tag,$counter u32 site, i64 z, i64 y, i64 x$parameters) {\n"

_CLAIM_FAULT = """\
    if ($faulted == (u32)tag || $exchange(report, (u32)tag) == (u32)tag) return;
    u32 slot = $add(report + 1, 1U);
    ${global}u64 *record = (${global}u64 *)$slots_in + $first_slot + $slot_words * (slot % $slots);
"""

# Looking before adding keeps the counters from wrapping.
_CLAIM_PRINT = """\
    u32 start = $claimed < $room ? $add(report + 2, ${length}U) : $room;
    ${global}u64 *record = (${global}u64 *)report + $first_print + start;
    if (start + $length > $room) {
        if (start < $room) record[0] = 0;
        if ($dropped < 0x80000000U) $add(report + 3, 1U);
        return;
    }
"""

_FILL = """\
    record[0] = tag;
    record[1] = site | (u64)$count << 32;
    record[2] = z; record[3] = y; record[4] = x;
$values$publish}"""


def has_faulted(unit: CUnit) -> str:
    """Whether any work-item of this launch has faulted."""
    return f"{unit.peek('report', ir.U32)} == (u32)tag"


def report(unit: CUnit, is_fault: bool, site: int, values: list[tuple[str, ir.Type]]) -> str:
    """Emits the call that records a fault or a print."""
    count, has_counter = len(values), is_fault and unit.dialect.publish is not None
    assert count <= ir.MAX_REPORT_VALUES
    function = unit.helper(
        f"mc_{'fault' if is_fault else 'print'}{count}",
        _HEAD + (_CLAIM_FAULT if is_fault else _CLAIM_PRINT) + _FILL,
        slots_in="(completed ? completed : report)" if has_counter else "report",
        counter=" volatile u32 *completed," * has_counter,
        publish=f"    if (completed) {{ {unit.dialect.publish.format('slot + 1')}; }}\n"
        if has_counter and unit.dialect.publish
        else "",
        parameters="".join(f", u64 value{n}" for n in range(count)),
        values="".join(f"    record[{reports.RECORD_WORDS + n}] = value{n};\n" for n in range(count)),
        count=count,
        length=reports.RECORD_WORDS + count,
        faulted=unit.peek("report", ir.U32),
        claimed=unit.peek("report + 2", ir.U32),
        dropped=unit.peek("report + 3", ir.U32),
        exchange=unit.atomic("exchange", ir.U32),
        add=unit.atomic("add", ir.U32),
        first_slot=reports.HEADER_BYTES // 8,
        slot_words=reports.SLOT_WORDS,
        slots=reports.FAULT_SLOTS,
        first_print=reports.QUIET_BYTES // 8,
        room=reports.PRINT_WORDS,
    )
    arguments = ["report", "tag", *["completed"] * has_counter, str(site), "global_id0", "global_id1", "global_id2"]
    arguments += [unit.widen(text, type, ir.U64) for text, type in values]
    return f"{function}({', '.join(arguments)})"
