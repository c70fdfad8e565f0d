"""Spells the group's collectives, with shared memory and barriers, and with shuffles where the dialect has them.

They all use one shared array of unsigned words, `scratch`. Each may be called again at once: no slot is written
before a barrier has passed since it was last read.
"""

from __future__ import annotations

import math

from manycore.compiler import ir
from manycore.compiler.targets.c.dialect import TYPE_NAMES
from manycore.compiler.targets.c.memory import combine
from manycore.compiler.targets.c.unit import Unit

KINDS = {
    **{"group_sum": "add", "group_scan": "add"},
    **{"group_min": "min", "group_all": "min", "group_max": "max", "group_any": "max"},
}

_HEAD = "$inline $T $name(${shared}$W *scratch, int me, $T value"

_BROADCAST = """, i64 source) {
    if (me == source) scratch[0] = $put(value);
    $barrier;
    value = $get(scratch[0]);
    $barrier;
    return value;
}"""

# The first few items each take a run of the values, then item 0 takes the runs' totals.
_BY_RUNS = """) {
    ${shared}$W *totals = scratch + $items;
    scratch[me] = $put(value);
    $barrier;
    if (me < $runs) {
        int first = me * $run;
        $T total = $get(scratch[first]);
        for (int n = first + 1; n < first + $run && n < $items; n++) {
            total = $combine(total, $get(scratch[n]));
            scratch[n] = $put(total);
        }
        totals[me] = $put(total);
    }
    $barrier;
    value = $get(scratch[me]);
    if (me == 0) {
        for (int n = 1; n < $runs; n++) totals[n] = $put($combine($get(totals[n - 1]), $get(totals[n])));
    }
    $barrier;
"""
_REDUCE_RUNS = """\
    return $get(totals[$runs - 1]);
}"""
_SCAN_RUNS = """\
    return me < $run ? value : $combine($get(totals[me / $run - 1]), value);
}"""

_REDUCE_WARPS = """) {
    for (int step = $warp / 2; step; step /= 2) value = $combine(value, $shuffle_xor);
    if (me % $warp == 0) scratch[me / $warp] = $put(value);
    $barrier;
    value = $get(scratch[0]);
    for (int n = 1; n < $items / $warp; n++) value = $combine(value, $get(scratch[n]));
    $barrier;
    return value;
}"""

_SCAN_WARPS = """) {
    for (int step = 1; step < $warp; step *= 2) {
        $T earlier = $shuffle_up;
        if (me % $warp >= step) value = $combine(earlier, value);
    }
    if (me % $warp == $warp - 1) scratch[me / $warp] = $put(value);
    $barrier;
    $T before = $get(scratch[0]);
    for (int n = 1; n < me / $warp; n++) before = $combine(before, $get(scratch[n]));
    $barrier;
    return me < $warp ? value : $combine(before, value);
}"""


class Collectives:
    def __init__(self, unit: Unit, program: ir.Program) -> None:
        self.unit = unit
        self.dialect = unit.dialect
        self.items = math.prod(program.group)
        self.by_warps = self.dialect.warp is not None and self.items % self.dialect.warp == 0
        self.run = math.isqrt(self.items) | 1  # odd, so that runs start in different banks of shared memory
        self.runs = -(-self.items // self.run)
        ops = [op for op in ir.operations(program.body) if op.code in ir.opcodes.GROUP and op.operands]
        self.word = ir.U64 if any(op.operands[0].type.size == 8 for op in ops) else ir.U32
        self.slots = max((self._slots(op) for op in ops), default=0)

    def _slots(self, op: ir.Op) -> int:
        if op.code == "group_broadcast":
            return 1
        return self.items // self.dialect.warp if self.by_warps and self.dialect.warp else self.items + self.runs

    @property
    def shared_bytes(self) -> int:
        return self.slots * self.word.size

    def declarations(self) -> list[str]:
        return [f"{self.dialect.shared} {TYPE_NAMES[self.word]} scratch[{self.slots}];"] if self.slots else []

    def spell(self, op: ir.Op, operands: list[str]) -> str:
        type = op.operands[0].type
        if self.dialect.vote and op.code == "group_all":
            return self.dialect.vote.format(operands[0])
        if self.dialect.vote and op.code == "group_any":
            return "!" + self.dialect.vote.format(f"!{operands[0]}")
        # Narrow integers and bools ride in an I32, whose low bits are the right sum.
        function = self._function(op.code, type if type.size >= 4 else ir.I32)
        call = f"{function}(scratch, me, {', '.join(operands)})"
        return call if type.size >= 4 else f"({TYPE_NAMES[type]}){call}"

    def _function(self, code: str, type: ir.Type) -> str:
        unit, name, word = self.unit, TYPE_NAMES[type], TYPE_NAMES[self.word]
        fields: dict[str, object] = {"T": name, "W": word}
        put, get = unit.widen("value", type, self.word), unit.narrow("word", type)
        fields["put"] = unit.helper(f"mc_{name}_to_{word}", f"$inline $W $name($T value) {{ return {put}; }}", **fields)
        fields["get"] = unit.helper(f"mc_{name}_of_{word}", f"$inline $T $name($W word) {{ return {get}; }}", **fields)
        if code == "group_broadcast":
            return unit.helper(f"mc_{code}_{name}_{word}", _HEAD + _BROADCAST, **fields)
        kind = KINDS[code]
        template = f"$inline $T $name($T a, $T b) {{ return {combine(kind, type)}; }}"
        fields["combine"] = unit.helper(f"mc_{kind}_{name}", template, **fields)
        if self.by_warps:
            body = _SCAN_WARPS if code == "group_scan" else _REDUCE_WARPS
        else:
            body = _BY_RUNS + (_SCAN_RUNS if code == "group_scan" else _REDUCE_RUNS)
        return unit.helper(
            f"mc_{code}_{name}_{word}",
            _HEAD + body,
            items=self.items,
            run=self.run,
            runs=self.runs,
            warp=self.dialect.warp,
            shuffle_xor=self.dialect.shuffle_xor.format("value", "step"),
            shuffle_up=self.dialect.shuffle_up.format("value", "step"),
            **fields,
        )
