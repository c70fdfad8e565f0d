"""Lowers a GPU's collectives to shared memory and barriers, and to shuffles where it has them. It works in place.

They all use one shared array of unsigned words. Each may be followed by another at once, because no slot is written
before a barrier has passed since it was last read.
"""

from __future__ import annotations

import math
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.ir import BOOL, I32, U32, U64, Const, Op, Region, Type, Value, opcodes
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.target_info import TargetInfo

_COMBINERS = {
    **{"group_sum": "add", "group_scan": "add"},
    **{"group_min": "min", "group_all": "min", "group_max": "max", "group_any": "max"},
}


def lower_collectives(program: ir.Program, target: TargetInfo) -> ir.Program:
    nodes = list(ir.walk(program.body))
    collectives = {node for node in nodes if isinstance(node, Op) and node.code in opcodes.COLLECTIVES}
    if not collectives:
        return program
    opening, is_wide = Region(), any(op.operands[0].type.size == 8 for op in collectives)
    expander = _CollectiveBuilder(opening, program, target, U64 if is_wide else U32)
    for region in (region for node in nodes if not isinstance(node, Op) for region in node.regions):
        old, region.nodes = region.nodes, []
        with expander.inside(region):
            for node in old:
                if node in collectives:
                    expander.expand(node)
                else:
                    expander.append(node)
    if not expander.slots.length:
        return program
    program.body.body.nodes[:0] = opening.nodes
    return replace(program, buffers=(*program.buffers, expander.slots))


def _int(number: int) -> Const:
    return Const(I32, number)


class _CollectiveBuilder(ControlBuilder):
    def __init__(self, opening: Region, program: ir.Program, target: TargetInfo, word: Type) -> None:
        super().__init__(opening)
        self.target, self.items = target, math.prod(program.group)
        self.me = self.local_index(program.group)
        self.slots = ir.Buffer("", word, "shared", word.size)
        # Those of the collective that is being expanded.
        self.type, self.combiner, self.is_relaxed = I32, "", False

    def expand(self, op: Op) -> None:
        self.position, value = op.position, op.operands[0]
        if self.target.votes and op.code in ("group_all", "group_any"):
            code, operand = "barrier_all", value
            if op.code == "group_any":
                code, operand = "not", self.op("barrier_all", self.op("not", value))
            self.append(Op(code, (operand,), op.result, position=op.position))
            return
        if value.type.size < 4:  # the low bits of a wider sum are right
            value = self.op("cast", value, type=I32)
        self.type, self.combiner, self.is_relaxed = value.type, _COMBINERS.get(op.code, ""), op.relaxed
        if op.code == "group_broadcast":
            value = self.broadcast(value, self.op("cast", op.operands[1], type=I32))
        elif self.target.sub_group and self.items % self.target.sub_group == 0:
            value = self.scan_sub_groups(value) if op.code == "group_scan" else self.reduce_sub_groups(value)
        else:
            value = self.by_runs(value, scans=op.code == "group_scan")
        is_bool = op.operands[0].type is BOOL
        code, operands = ("ne", (value, _int(0))) if is_bool else ("cast", (value,))
        self.append(Op(code, operands, op.result, position=op.position))

    def broadcast(self, value: Value, source: Value) -> Value:
        self.reserve(1)
        with self.when(self.op("eq", self.me, source)):
            self.put(_int(0), value)
        self.effect("barrier")
        value = self.get(_int(0))
        self.effect("barrier")
        return value

    def by_runs(self, value: Value, scans: bool) -> Value:
        """The first few items each scan a run of the values. Then item 0 scans the runs' totals, which lie behind."""
        me, items = self.me, self.items
        # An odd length makes the runs start in different banks of shared memory.
        length = items if self.target.serial_groups else math.isqrt(items) | 1
        runs = -(-items // length)
        self.reserve(items + runs)
        self.put(me, value)
        self.effect("barrier")
        with self.when(self.op("lt", me, _int(runs))):
            first = self.op("mul", me, _int(length))
            others = self.op("min", self.op("sub", _int(items - 1), first), _int(length - 1))
            self.put(self.op("add", me, _int(items)), self.accumulate(first, others, keeps_prefixes=scans))
        self.effect("barrier")
        value = self.get(me) if scans else value
        if runs > 1:
            with self.when(self.op("eq", me, _int(0))):
                self.accumulate(_int(items), _int(runs - 1), keeps_prefixes=True)
            self.effect("barrier")
        if not scans:
            return self.get(_int(items + runs - 1))
        if runs == 1:
            return value
        run = self.op("max", self.op("quot", me, _int(length)), _int(1))
        return self.after(self.get(self.op("add", run, _int(items - 1))), value, self.op("le", _int(length), me))

    def reduce_sub_groups(self, value: Value) -> Value:
        width = self.target.sub_group
        for power in reversed(range(width.bit_length() - 1)):
            value = self.combine(value, self.op("shuffle_xor", value, _int(1 << power)))
        self.share_totals(value, lane=0)
        value = self.accumulate(_int(0), _int(self.items // width - 1))
        self.effect("barrier")
        return value

    def scan_sub_groups(self, value: Value) -> Value:
        width = self.target.sub_group
        lane = self.op("and", self.me, _int(width - 1))
        for distance in (_int(1 << power) for power in range(width.bit_length() - 1)):
            value = self.after(self.op("shuffle_up", value, distance), value, self.op("le", distance, lane))
        sub_group = self.share_totals(value, lane=width - 1)
        before = self.accumulate(_int(0), self.op("sub", sub_group, _int(1)))
        self.effect("barrier")
        return self.after(before, value, self.op("le", _int(width), self.me))

    def share_totals(self, value: Value, lane: int) -> Value:
        """Puts the value of one lane of each sub-group in that sub-group's slot. Gives the item's sub-group."""
        width = self.target.sub_group
        self.reserve(self.items // width)
        sub_group = self.op("shr", self.me, _int(width.bit_length() - 1))
        with self.when(self.op("eq", self.op("and", self.me, _int(width - 1)), _int(lane))):
            self.put(sub_group, value)
        self.effect("barrier")
        return sub_group

    def accumulate(self, first: Value, others: Value, keeps_prefixes: bool = False) -> Value:
        """Combines slot `first` with the `others` that follow it."""
        second = self.op("add", first, _int(1))

        def step(total: Value, counter: Value) -> Value:
            slot = self.op("add", second, counter)
            total = self.combine(total, self.get(slot))
            if keeps_prefixes:
                self.put(slot, total)
            return total

        return self.fold(self.get(first), others, step)

    def after(self, earlier: Value, value: Value, has_earlier: Value) -> Value:
        return self.op("select", has_earlier, self.combine(earlier, value), value)

    def combine(self, a: Value, b: Value) -> Value:
        if self.type.is_float and self.combiner != "add":
            is_better = self.op("le", a, b) if self.combiner == "min" else self.op("le", b, a)
            return self.op("select", self.op("or", is_better, self.op("ne", a, a)), a, b)  # a NaN wins
        result = Value(self.type)
        self.append(Op(self.combiner, (a, b), result, relaxed=self.is_relaxed, position=self.position))
        return result

    def reserve(self, slots: int) -> None:
        self.slots.length = max(self.slots.length, slots)

    def put(self, slot: Value, value: Value) -> None:
        bits = self.convert("bitcast", value, Type.integer(value.type.bits, signed=False))
        self.effect("store", slot, self.convert("cast", bits, self.slots.type), attribute=self.slots)

    def get(self, slot: Value) -> Value:
        word = self.op("load", slot, attribute=self.slots)
        return self.convert("bitcast", self.convert("cast", word, Type.integer(self.type.bits, False)), self.type)

    def convert(self, code: str, value: Value, type: Type) -> Value:
        return value if value.type is type else self.op(code, value, type=type)
