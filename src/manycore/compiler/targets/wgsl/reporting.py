"""The device's side of `gpu.reports`, whose buffer is an array of 32-bit words here.

Drivers inline every call, so a failed check only notes its values. The record is written once, as the item ends.
"""

from __future__ import annotations

from manycore.compiler.targets.gpu import reports
from manycore.compiler.targets.wgsl.unit import WgslUnit

HAS_FAULTED = "(atomicLoad(&report[0]) == block.serial)"

_PUT = """\
fn $name(at: u32, pair: vec2<u32>) {
    atomicStore(&report[2u * at], pair.x);
    atomicStore(&report[2u * at + 1u], pair.y);
}"""

_HEAD = """\
fn $name(at: u32, site: u32, count: u32) {
    mc_record(at, vec2(block.serial, block.kernel));
    mc_record(at + 1u, vec2(site, count));
    mc_record(at + 2u, mc_add(block.origin0, vec2(item.z, 0u)));
    mc_record(at + 3u, mc_add(block.origin1, vec2(item.y, 0u)));
    mc_record(at + 4u, mc_add(block.origin2, vec2(item.x, 0u)));
}"""

# Looking before adding keeps the counters from wrapping.
_PRINT = """\
fn $name(site: u32$parameters) {
    var start = ${room}u;
    if atomicLoad(&report[2]) < ${room}u { start = atomicAdd(&report[2], ${length}u); }
    let at = ${first}u + start;
    if start + ${length}u <= ${room}u {
        mc_record_head(at, site, ${count}u);
$values    } else {
        if start < ${room}u { mc_record(at, vec2(0u)); }
        if atomicLoad(&report[3]) < 0x80000000u { atomicAdd(&report[3], 1u); }
    }
}"""


class Reporting:
    def __init__(self, unit: WgslUnit) -> None:
        self.unit = unit
        self.most_values = 0  # of any fault

    def fault(self, site: int, pairs: list[str]) -> str:
        self.most_values = max(self.most_values, len(pairs))
        claim = f"fault = select(0u, {site + 1}u, atomicExchange(&report[0], block.serial) != block.serial);"
        return " ".join([claim, *(f"fault_value{n} = {pair};" for n, pair in enumerate(pairs))])

    def declarations(self) -> list[str]:
        values = (f"var<private> fault_value{n}: vec2<u32>;" for n in range(self.most_values))
        return ["var<private> fault: u32;  // one more than the site, in the first item that faults", *values]

    def ending(self) -> list[str]:
        self._define_records()
        slot = f"(atomicAdd(&report[1], 1u) % {reports.FAULT_SLOTS}u)"
        return [
            "if fault != 0u {",
            f"    let at = {reports.HEADER_BYTES // 8}u + {reports.SLOT_WORDS}u * {slot};",
            f"    mc_record_head(at, fault - 1u, {self.most_values}u);",
            *(f"    mc_record(at + {reports.RECORD_WORDS + n}u, fault_value{n});" for n in range(self.most_values)),
            "}",
        ]

    def print(self, site: int, pairs: list[str]) -> str:
        self._define_records()
        count = len(pairs)
        function = self.unit.helper(
            f"mc_print{count}",
            _PRINT,
            parameters="".join(f", value{n}: vec2<u32>" for n in range(count)),
            values="".join(f"        mc_record(at + {reports.RECORD_WORDS + n}u, value{n});\n" for n in range(count)),
            count=count,
            length=reports.RECORD_WORDS + count,
            first=reports.QUIET_BYTES // 8,
            room=reports.PRINT_WORDS,
        )
        return f"{function}({', '.join([f'{site}u', *pairs])});"

    def _define_records(self) -> None:
        self.unit.helper("mc_record", _PUT)
        self.unit.helper("mc_record_head", _HEAD)
