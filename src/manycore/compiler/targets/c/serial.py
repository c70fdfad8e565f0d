"""Writes a kernel in which one native work-item runs a whole group, for a CPU driver whose barriers can't be trusted.

The program becomes a function that runs one item from one barrier to the next, and names the barrier that it stopped
at. The kernel calls it for every item, phase by phase. What an item needs after a barrier is kept in `state`.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator

from manycore.compiler import ir
from manycore.compiler.targets.c.dialect import STACK_BYTES, TYPE_NAMES
from manycore.compiler.targets.c.kernel import TRAILER, CKernelEmitter
from manycore.compiler.targets.c.unit import CUnit
from manycore.errors import CompileError

_VARIABLE = re.compile(r"\bv\d+\b")
_DEFINITION = re.compile(r"^(\s*)\w+ (?=state->)")


class SerialKernel(CKernelEmitter):
    finish, abort = "return 0", "return -1"

    def __init__(self, unit: CUnit, program: ir.Program, name: str, disjoint: bool) -> None:
        super().__init__(unit, program, name, disjoint)
        self.items = math.prod(program.group)
        self.types: dict[str, ir.Type] = {}
        self.repeated: set[ir.Value] = set()  # cheaper to work out again in each phase than to keep
        self.prologue: list[str] = []
        self.cuts = [0]  # the lines at which a phase may start or repeat
        self.phases = 1
        self.fields: dict[str, tuple[ir.Type, str, int]] = {}  # of the state: type, dimensions and length

    def text(self) -> str:
        self.region(self.program.body.body, frozenset({self.program.body}))
        body = self.keep_across_phases()
        state, shared = f"{self.entry.name}_state", self.memory.declared("shared")
        for buffer, name in self.memory.declared("local").items():
            length = max(1, buffer.length)
            self.fields[name] = buffer.type, f"[{self.items}][{length}]", self.items * length
            self.prologue.append(f"    {TYPE_NAMES[buffer.type]} *{name} = state->{name}[me];")
        for buffer in [buffer for buffer in shared if not buffer.name]:  # the passes added these
            name = shared.pop(buffer)
            self.fields[name] = buffer.type, f"[{buffer.length}]", buffer.length
            self.prologue.append(f"    {TYPE_NAMES[buffer.type]} *{name} = state->{name};")
        self.check_size()
        fields = [f"    {TYPE_NAMES[type]} {name}{shape};" for name, (type, shape, _) in self.fields.items()]
        passed = [*self.parameters(), *(f"local {TYPE_NAMES[b.type]} *{name}" for b, name in shared.items())]
        own = f"{state} *restrict state, int phase, i64 local_id0, i64 local_id1, i64 local_id2"
        arguments = ", ".join(re.findall(r"(\w+)$", "\n".join(passed), re.MULTILINE))
        lines = ["typedef struct {", *(fields or ["    int nothing;"]), f"}} {state};", ""]
        lines.append(f"static inline __attribute__((always_inline)) int {self.entry.name}_step(")
        lines += [*(f"    {parameter}," for parameter in passed), f"    {own}) {{", *self.arithmetic.pragmas]
        lines += [f"    {line}" for line in (*self.memory.declarations("global"), *self.opening(), *self.hoisted)]
        lines += self.prologue
        lines += [f"    if (phase == {phase}) goto resume{phase};" for phase in range(1, self.phases)]
        lines += [*body, "    return 0;", "}", "", self.head((1, 1, 1))]
        lines += [f"    {line}" for line in (*map(self.memory.declaration, shared), *self.driver(state, arguments))]
        return "\n".join([*lines, "}"])

    def opening(self) -> Iterator[str]:
        _, height, width = group = self.program.group
        yield f"const i64 {', '.join(f'{name} = block.{name}' for name in TRAILER)};"
        yield f"const i64 me = (local_id0 * {height} + local_id1) * {width} + local_id2;"
        for axis in range(3):
            first = f"origin{axis} + (i64){self.native('group_id', axis)} * {group[axis]}"
            yield f"const i64 global_id{axis} = {first} + local_id{axis};"

    def driver(self, state: str, arguments: str) -> Iterator[str]:
        sizes = zip("zyx", self.program.group, strict=True)
        each_item = " ".join(f"for (i64 {axis} = 0; {axis} < {size}; {axis}++)" for axis, size in sizes)
        yield f"{state} state;"
        yield "int next = 0;"
        for phase in range(self.phases):
            yield from [f"phase{phase}:"] * bool(phase)
            yield f"{each_item} {{"
            yield f"    next = {self.entry.name}_step({arguments}, &state, {phase}, z, y, x);"
            yield from ["    if (next < 0) return;"] * self.entry.faults
            yield "}"
            yield "goto onward;"
        yield "onward:"
        yield from (f"if (next == {phase}) goto phase{phase};" for phase in range(1, self.phases))
        yield "return;"

    def keep_across_phases(self) -> list[str]:
        """The body, with each variable that is named between more than one pair of cuts moved into the state."""
        stretches = zip(self.cuts, [*self.cuts[1:], len(self.lines)], strict=True)
        seen = Counter(name for a, b in stretches for name in set(_VARIABLE.findall("\n".join(self.lines[a:b]))))
        in_prologue = {self.names[value] for value in self.repeated}
        kept = {name: f"state->{name}[me]" for name in self.types if seen[name] > 1 and name not in in_prologue}
        self.fields |= {name: (self.types[name], f"[{self.items}]", self.items) for name in kept}
        lines = (_VARIABLE.sub(lambda match: kept.get(match[0], match[0]), line) for line in self.lines)
        return [_DEFINITION.sub(r"\1", line) for line in lines]

    def check_size(self) -> None:
        size = sum(type.size * length for type, _, length in self.fields.values())
        if size > STACK_BYTES:
            raise CompileError(
                f"the work-items of a group of kernel {self.program.name} keep {size} bytes of variables and local "
                f"arrays, and {self.unit.target.name} allows {STACK_BYTES}. Use a smaller group"
            )

    def native(self, code: str, axis: int) -> str:
        return f"local_id{axis}" if code == "local_id" else super().native(code, axis)

    def define(self, value: ir.Value, text: str) -> None:
        super().define(value, text)
        self.types[self.names[value]] = value.type

    def enter_loop(self, node: ir.Loop) -> None:
        if any(op.code in ir.opcodes.GROUP for op in ir.operations(node)):
            self.cuts.append(len(self.lines))
        super().enter_loop(node)

    def barrier(self) -> None:
        self.line(f"return {self.phases};")
        self.cuts.append(len(self.lines))
        self.line(f"resume{self.phases}:;")
        self.phases += 1

    def op(self, op: ir.Op) -> None:
        if op.result is None or not self.is_repeatable(op, op.result):
            super().op(op)
            return
        place = self.lines, self.depth
        self.lines, self.depth = self.prologue, 1
        self.define(op.result, self.emit(op))
        self.lines, self.depth = place
        self.repeated.add(op.result)

    def is_repeatable(self, op: ir.Op, result: ir.Value) -> bool:
        is_cheap = op.code in ir.opcodes.PURE - ir.opcodes.PINNED and not result.type.is_float
        known = all(isinstance(value, ir.Const) or value in self.repeated for value in op.operands)
        return op.code in ir.opcodes.INPUTS or (is_cheap and known)
