"""Writes one program as one kernel function."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from manycore.compiler import ir
from manycore.compiler.signature import GRID_WORD
from manycore.compiler.targets.c import addresses, reporting
from manycore.compiler.targets.c.arithmetic import CArithmetic
from manycore.compiler.targets.c.dialect import TYPE_NAMES
from manycore.compiler.targets.c.memory import CMemory
from manycore.compiler.targets.c.plan import CEntry
from manycore.compiler.targets.c.unit import CUnit

# Compilers refuse braces that nest some 256 deep, as a long `elif` chain's would. Past this depth, branches are gotos.
_DEEPEST = 48
_MOST_UNROLLED = 512  # operations
TRAILER = ("origin0", "origin1", "origin2", "tag")

Targets = frozenset[ir.Construct]


class CKernelEmitter:
    # How an item leaves when it is done, and after a fault.
    finish = abort = "return"
    attribute = ""  # before its name

    def __init__(self, unit: CUnit, program: ir.Program, name: str, disjoint: bool, ragged: bool = True) -> None:
        """Prepares the kernel. It is `ragged` if its last groups may reach beyond the grid."""
        self.unit = unit
        self.dialect = unit.dialect
        self.program = program
        codes = {op.code for op in ir.operations(program.body)}
        self.entry = CEntry(not codes.isdisjoint(("check", "fault")), "print" in codes, name)
        self.cooperative = program.cooperative
        self.ragged = ragged and not self.cooperative
        self.arithmetic = CArithmetic(unit, program, self.use)
        self.memory = CMemory(unit, program, disjoint)
        self.sites = {site: number for number, site in enumerate(program.sites)}
        self.names: dict[ir.Value, str] = {}
        self.labels: dict[ir.Construct, str] = {}
        self.numbers = itertools.count()
        self.hoisted: list[str] = []
        self.lines: list[str] = []
        self.depth = 1
        self.position: tuple[str, int] | None = None
        self.breaks: Targets = frozenset()  # the constructs whose end a `break` would reach
        self.innermost: ir.Loop | None = None

    def text(self) -> str:
        self.region(self.program.body.body, frozenset({self.program.body}))
        head = self.head(self.program.group if self.cooperative else None)
        opening = [*self.memory.declarations("global", "shared", "local"), *self.opening(), *self.hoisted]
        return "\n".join([head, *self.arithmetic.pragmas, *(f"    {line}" for line in opening), *self.lines, "}"])

    def block_type(self) -> str:
        fields = f"i64 word[{self.program.words}]; i64 {', '.join(TRAILER)};"
        return self.unit.helper(f"mc_block{self.program.words}", "typedef struct { $fields } $name;", fields=fields)

    def parameters(self) -> list[str]:
        memory, words = self.memory, self.program.words
        report = f"{self.dialect.pointers['global']}u32 *report"
        if self.dialect.binds_buffers:
            parameters = [f"const {self.block_type()} block", report, *map(memory.parameter, memory.arrays)]
        else:
            parameters = [memory.parameter(n) if n in memory.arrays else f"i64 word{n}" for n in range(words)]
            parameters += [
                *(f"i64 {name}" for name in TRAILER),
                report,
                *["u32 *completed"] * bool(self.dialect.publish),
            ]
        return parameters

    def head(self, group: tuple[int, int, int] | None) -> str:
        words = [*filter(None, [self.dialect.kernel, self.attribute, self.entry.name])]
        if group:
            words.insert(1, self.dialect.fixed_group.format(z=group[0], y=group[1], x=group[2], items=math.prod(group)))
        return " ".join(words) + "(\n    " + ",\n    ".join(self.parameters()) + ") {"

    def opening(self) -> Iterator[str]:
        """Works out where the item is, and sends it away if that is beyond the grid."""
        if self.dialect.binds_buffers:
            yield f"const i64 {', '.join(f'{name} = block.{name}' for name in TRAILER)};"
        for axis in range(3):
            if axis < 3 - self.program.rank:
                yield f"const i64 global_id{axis} = 0;"
                continue
            native = self.native("global_id", axis)
            if self.ragged:
                yield f"if ({native} >= (u64)({self.word(GRID_WORD + axis)} - origin{axis})) return;"
            yield f"const i64 global_id{axis} = origin{axis} + (i64){native};"

    def native(self, code: str, axis: int) -> str:
        return self.dialect.positions[code].format(axis=2 - axis, letter="zyx"[axis])

    def word(self, number: int) -> str:
        if self.dialect.binds_buffers:
            return f"block.word[{number}]"
        return f"(i64)memory{number}" if number in self.memory.arrays else f"word{number}"

    # Values and lines

    def use(self, value: ir.Value) -> str:
        return self.unit.literal(value) if isinstance(value, ir.Const) else self.names[value]

    def define(self, value: ir.Value, text: str) -> None:
        name = self.names[value] = f"v{next(self.numbers)}"
        if self.depth < _DEEPEST:
            self.line(f"{TYPE_NAMES[value.type]} {name} = {text};")
        else:  # C++ lets no goto pass over a definition
            self.hoisted.append(f"{TYPE_NAMES[value.type]} {name} = 0;")
            self.line(f"{name} = {text};")

    def variable(self, type: ir.Type, text: str) -> str:
        value = ir.Value(type)
        self.define(value, text)
        return self.names[value]

    def assign(self, places: Sequence[ir.Value], values: Sequence[ir.Value]) -> None:
        """Sets them all at once."""
        pairs = [(place, value) for place, value in zip(places, values, strict=True) if place is not value]
        changed = {place for place, _ in pairs}
        texts = [self.rotated(v) if v in changed else self.use(v) for _, v in pairs]
        for (place, _), text in zip(pairs, texts, strict=True):
            self.line(f"{self.names[place]} = {text};")

    def rotated(self, value: ir.Value) -> str:
        """A copy of a loop's parameter, which is about to change, for another of them."""
        text = self.use(value)
        if self.unit.target.hides_rotations:
            word = ir.U64 if value.type.size == 8 else ir.U32
            zero = f"({TYPE_NAMES[word]})((u64)origin2 >> 63)"
            text = self.unit.narrow(f"({self.unit.widen(text, value.type, word)} ^ {zero})", value.type)
        return self.variable(value.type, text)

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    # Control

    def region(self, region: ir.Region, ends: Targets) -> None:
        """Emits a region. Running off its end reaches the end of each construct in `ends`."""
        exit = region.exit
        last_ends = ends if exit is None or (exit.target in ends and not exit.values) else frozenset()
        for node in region.nodes:
            if isinstance(node, ir.Op):
                self.op(node)
            else:
                self.construct(node, last_ends if node is region.nodes[-1] else frozenset())
        if exit is None:
            return
        target = exit.target
        if exit.values:
            self.assign(target.parameters if isinstance(target, ir.Loop) else target.results, exit.values)
        if target in ends:
            return
        if target is self.program.body:
            self.line(f"{self.finish};")
        elif target in self.breaks:
            self.line("break;")
        else:
            self.line(f"goto {self.labels.setdefault(target, f'after{next(self.numbers)}')};")

    def construct(self, node: ir.Construct, ends: Targets) -> None:
        if isinstance(node, ir.Loop):
            self.loop(node, ends)
            return
        for result in node.results:
            self.define(result, "0")
        if isinstance(node, ir.If):
            self.branch(node, ends | {node})
        elif self.depth < _DEEPEST:
            with self.braces(""):
                self.region(node.body, ends | {node})
        else:
            self.region(node.body, ends | {node})
        if node in self.labels:
            self.line(f"{self.labels[node]}:;")

    def branch(self, node: ir.If, ends: Targets) -> None:
        condition = self.use(node.condition)
        if self.depth >= _DEEPEST:
            otherwise = f"otherwise{next(self.numbers)}"
            self.line(f"if (!{condition}) goto {otherwise};")
            self.region(node.then, ends)
            self.line(f"goto {self.labels.setdefault(node, f'after{next(self.numbers)}')};")
            self.line(f"{otherwise}:;")
            self.region(node.otherwise, ends)
            return
        start = len(self.lines)
        with self.braces(f"if ({condition})"):
            self.region(node.then, ends)
        head = "else"
        if len(self.lines) == start + 2:
            del self.lines[start:]
            head = f"if (!{condition})"
        start = len(self.lines)
        with self.braces(head):
            self.region(node.otherwise, ends)
        if len(self.lines) == start + 2:
            del self.lines[start:]

    def loop(self, node: ir.Loop, ends: Targets) -> None:
        for parameter, value in zip(node.parameters, node.initial, strict=True):
            self.define(parameter, self.use(value))
        head = "for (;;)"
        if node.count is not None and node.counter is not None:
            self.define(node.counter, "0")
            head = f"for (; {self.use(node.counter)} < {self.use(node.count)}; {self.use(node.counter)}++)"
        self.enter_loop(node)
        outer, self.breaks, self.innermost = (self.breaks, self.innermost), ends, node
        with self.braces(head):
            self.region(node.body, frozenset({node}))
        self.breaks, self.innermost = outer
        self.names.update(zip(node.results, (self.names[value] for value in node.parameters), strict=False))

    def enter_loop(self, node: ir.Loop) -> None:
        """Emits what precedes a loop. A CPU driver vectorises best without inner loops, so short ones are unrolled."""
        if not self.unit.target.is_cpu or not isinstance(node.count, ir.Const):
            return
        inside = list(ir.walk(node))[1:]
        is_plain = all(isinstance(op, ir.Op) and op.code not in ir.opcodes.GROUP | ir.opcodes.REPORTS for op in inside)
        if is_plain and node.count.number * len(inside) <= _MOST_UNROLLED:
            self.line("#pragma unroll")

    def barrier(self) -> None:
        self.line(f"{self.dialect.barrier};")

    # Operations

    def op(self, op: ir.Op) -> None:
        if op.position and self.position != (op.position.file, op.position.line):
            self.position = op.position.file, op.position.line
            self.line(f"// line {op.position.line}")
        if op.result:
            self.define(op.result, self.emit(op))
        elif op.code == "barrier":
            self.barrier()
        elif op.code == "poll":
            self.line(f"if ({self.use(op.operands[0])} && {reporting.has_faulted(self.unit)}) {self.abort};")
        elif op.code == "check":
            with self.braces(f"if (!{self.use(op.operands[0])})"):
                self.line(f"{self.emit(op)};")
                self.line(f"{self.abort};")
        else:
            self.line(f"{self.emit(op)};")

    def emit(self, op: ir.Op) -> str:
        if op.code in ir.opcodes.MEMORY:
            operands = [self.use(value) for value in op.operands]
            if op.code in ("load", "store") and (run := addresses.place_in_run(op)):
                return self.memory.emit_in_run(op, self.use(run[0]), run[1], operands[1:])
            if operands and not self.unit.target.is_cpu:
                operands[0] = addresses.widened(op, self.innermost, self.use, self.dialect)
            return self.memory.emit(op, operands)
        if op.code in ir.opcodes.RUNS:
            offset = self.use(op.operands[0])
            return offset if op.code == "run_start" else self.memory.starts_run(op.buffer, offset)
        if op.code in ir.opcodes.GROUP:
            return self.dialect.group_instructions[op.code].format(*map(self.use, op.operands))
        if op.code == "launch_faulted":
            return reporting.has_faulted(self.unit)
        if op.code in ir.opcodes.REPORTS:
            values = [(self.use(value), value.type) for value in op.operands[op.code == "check" :]]
            return reporting.report(self.unit, op.code != "print", self.sites[op.site], values)
        if op.code not in ir.opcodes.INPUTS:
            return self.arithmetic.emit(op)
        assert op.result is not None
        if op.code in ir.opcodes.ARGUMENTS:
            word = self.word(op.word)
            return word if op.result.type is ir.I64 else self.unit.narrow(word, op.result.type)
        axis, size = op.axis, self.program.group[op.axis]
        if op.code == "global_id" or (op.code == "group_id" and size == 1):
            return f"global_id{axis}"
        if size == 1:
            return "0"
        if not self.cooperative:  # the native group may be another one
            return f"(i64)((u64)global_id{axis} {'%' if op.code == 'local_id' else '/'} {size})"
        first = f"(i64)((u64)origin{axis} / {size}) + " if op.code == "group_id" else ""
        return f"{first}(i64){self.native(op.code, axis)}"
