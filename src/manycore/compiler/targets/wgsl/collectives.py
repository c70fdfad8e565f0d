"""Spells the group's collectives, with one shared array and barriers.

Each may be called again at once: no slot is written before a barrier has passed since it was last read.
"""

from __future__ import annotations

import math

from manycore.compiler import ir
from manycore.compiler.targets.c.collectives import KINDS
from manycore.compiler.targets.wgsl.arithmetic import Arithmetic
from manycore.compiler.targets.wgsl.unit import Unit

_BROADCAST = """\
fn $name(value: $T, source: u32) -> $T {
    if me == source { $put(0u, value); }
    workgroupBarrier();
    let chosen = $get(0u);
    workgroupBarrier();
    return chosen;
}"""

# The first few items each sum a run of the values, then item 0 sums the runs' totals, which lie after the values.
_BY_RUNS = """\
fn $name(value: $T) -> $T {
    $put(me, value);
    workgroupBarrier();
    if me < $runs {
        var total = $get(me * $run);
        for (var n = me * $run + 1u; n < min(me * $run + $run, $items); n++) {
            total = $combine(total, $get(n));
            $put(n, total);
        }
        $put($items + me, total);
    }
    workgroupBarrier();
    if me == 0u {
        for (var n = $items + 1u; n < $items + $runs; n++) { $put(n, $combine($get(n - 1u), $get(n))); }
    }
    workgroupBarrier();
"""
_TOTAL = "    return $get($items + $runs - 1u);\n}"
_PREFIX = "    return select($combine($get($items + me / $run - 1u), $get(me)), $get(me), me < $run);\n}"


class Collectives:
    def __init__(self, unit: Unit, program: ir.Program) -> None:
        self.unit = unit
        self.arithmetic = Arithmetic(unit)
        self.items = math.prod(program.group)
        self.run = math.isqrt(self.items) | 1  # odd, so that runs start in different banks of shared memory
        self.runs = -(-self.items // self.run)
        ops = [op for op in ir.operations(program.body) if op.code in ir.opcodes.GROUP and op.operands]
        self.wide = any(op.operands[0].type.size == 8 for op in ops)
        self.slots = max((1 if op.code == "group_broadcast" else self.items + self.runs for op in ops), default=0)

    @property
    def shared_bytes(self) -> int:
        return -(-self.slots * (8 if self.wide else 4) // 16) * 16

    def declarations(self) -> list[str]:
        element = "vec2<u32>" if self.wide else "u32"
        return [f"var<workgroup> scratch: array<{element}, {self.slots}>;"] if self.slots else []

    def spell(self, op: ir.Op, operands: list[str]) -> str:
        unit, type = self.unit, op.operands[0].type
        to_bits, of_bits = (unit.pair, unit.of_pair) if self.wide else (unit.word, unit.of_word)
        fields = {"T": unit.type(type), "bits": to_bits("value", type), "value": of_bits("scratch[n]", type)}
        put = unit.helper(f"mc_put_{type.value}", "fn $name(n: u32, value: $T) { scratch[n] = $bits; }", **fields)
        get = unit.helper(f"mc_get_{type.value}", "fn $name(n: u32) -> $T { return $value; }", **fields)
        name, fields = f"mc_{op.code}_{type.value}", fields | {"put": put, "get": get}
        if op.code == "group_broadcast":
            source = unit.word(operands[1], op.operands[1].type)
            return f"{unit.helper(name, _BROADCAST, **fields)}({operands[0]}, {source})"
        kind = KINDS[op.code]
        if type is ir.BOOL:
            combined = "a & b" if kind == "min" else "a | b"
        else:
            combined = self.arithmetic.combine(kind, type, "a", "b")
        template = "fn $name(a: $T, b: $T) -> $T { return $combined; }"
        fields["combine"] = unit.helper(f"mc_{kind}_{type.value}", template, combined=combined, **fields)
        fields |= {"items": f"{self.items}u", "run": f"{self.run}u", "runs": f"{self.runs}u"}
        unit.helper(name, _BY_RUNS + (_PREFIX if op.code == "group_scan" else _TOTAL), **fields)
        return f"{name}({operands[0]})"
