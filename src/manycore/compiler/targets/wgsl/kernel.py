"""Writes one program as one shader, but for its bindings and entry point."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from manycore.compiler import ir
from manycore.compiler.targets.wgsl.arithmetic import WgslArithmetic
from manycore.compiler.targets.wgsl.code import FunctionBody
from manycore.compiler.targets.wgsl.memory import WgslMemory, block_word
from manycore.compiler.targets.wgsl.plan import WgslEntry
from manycore.compiler.targets.wgsl.reporting import HAS_FAULTED, Reporting
from manycore.compiler.targets.wgsl.unit import WgslTarget, WgslUnit

# Braces let a driver skip code, but few may nest: see `code`, and allow for 32 more where it unrolls a loop. They go
# around what follows a jump down to one depth, around any arm down to another, and beyond that around low arms only.
_DEEPEST_REST, _DEEPEST_ARM, _LOW = 8, 16, 4

_LAUNCH = "fn launch(global_id: vec3<u32>, local_id: vec3<u32>, group_id: vec3<u32>) {"

Place = ir.Construct | None


class WgslKernelEmitter:
    def __init__(self, program: ir.Program, target: WgslTarget) -> None:
        self.program = program
        self.unit = unit = WgslUnit(target)
        self.arithmetic = WgslArithmetic(unit)
        self.memory = WgslMemory(unit, program)
        self.reporting = Reporting(unit)
        codes = {op.code for op in ir.operations(program.body)}
        self.faults, self.prints = "fault" in codes, "print" in codes
        self.sites = {site: number for number, site in enumerate(program.sites)}
        self.code = FunctionBody()
        self.names: dict[ir.Value, str] = {}
        self.places: dict[ir.Construct, ir.Construct] = {program.body: program.body}
        self.preset: set[ir.Exit | None] = set()  # the exits whose values are in place already
        self.position: tuple[str, int] | None = None
        for line in self.memory.declarations("global") + self.memory.declarations("local"):
            self.code.line(line)
        with self.code.ending_at(program.body):
            self.region(program.body.body, program.body)

    def entry(self) -> WgslEntry:
        program = self.program
        inside = " & ".join(f"(item.{'zyx'[axis]} < block.extent{axis})" for axis in range(3 - program.rank, 3))
        main = [
            "zero = block.zero;",
            "item = global_id;",
            *["fault = 0u;"] * self.faults,
            "run(local_id, group_id);" if program.cooperative else f"if {inside} {{ run(local_id, group_id); }}",
            *(self.reporting.ending() if self.faults else ()),
        ]
        lines = [
            "var<private> zero: u32;",
            "var<private> item: vec3<u32>;",
            *(self.reporting.declarations() if self.faults else ()),
            *self.memory.declarations("shared"),
            "\nfn run(local_id: vec3<u32>, group_id: vec3<u32>) {",
            *self.code.lines,
            "}\n",
            _LAUNCH,
            *(f"    {line}" for line in main),
            "}",
        ]
        text, scratch_bytes = self.unit.source("\n".join(lines)), 4 * self.memory.scratch.words
        return WgslEntry(self.faults, self.prints, text, program.words, self.memory.arrays(), scratch_bytes)

    # Values

    def use(self, value: ir.Value) -> str:
        return self.unit.literal(value.type, value.number) if isinstance(value, ir.Const) else self.names[value]

    def let(self, text: str) -> str:
        name = self.code.name()
        self.code.line(f"let {name} = {text};")
        return name

    def variable(self, value: ir.Value, text: str | None = None) -> str:
        name = self.names[value] = self.code.name()
        self.code.line(f"var {name} = {text or self.unit.type(value.type) + '()'};")
        return name

    def assign(self, places: Sequence[ir.Value], values: Sequence[ir.Value]) -> None:
        """Sets them all at once."""
        pairs = [(self.names[place], self.use(value)) for place, value in zip(places, values, strict=True)]
        pairs = [(place, text) for place, text in pairs if place != text]
        changed = {place for place, _ in pairs}
        for place, text in [(place, self.let(text) if text in changed else text) for place, text in pairs]:
            self.code.line(f"{place} = {text};")

    # Control

    def region(self, region: ir.Region, end: Place) -> None:
        """Emits a region. Running off its end reaches the place `end`."""
        exit = region.exit
        with ExitStack() as rest:
            for node in region.nodes:
                if self.code.depth < _DEEPEST_REST:
                    rest.enter_context(self.code.guarded())
                if isinstance(node, ir.Op):
                    self.op(node)
                elif node is region.nodes[-1] and self.ends_at(node, exit, end):
                    if exit and exit.values:
                        self.names.update(zip(node.results, map(self.use, exit.target.results), strict=True))
                    self.construct(node, end)
                    return
                else:
                    self.construct(node, None)
            if exit:
                self.leave(exit, end)

    def leave(self, exit: ir.Exit, end: Place) -> None:
        target, jumps = exit.target, self.places[exit.target] is not end
        if exit.values or jumps:
            with self.code.guarded():
                if exit.values:
                    self.assign(target.parameters if isinstance(target, ir.Loop) else target.results, exit.values)
                if jumps:
                    self.code.jump(self.places[target])

    def ends_at(self, last: ir.Construct, exit: ir.Exit | None, end: Place) -> bool:
        """Whether nothing happens between the end of a region's last construct and the place after the region."""
        if end is None or isinstance(end, ir.Loop):
            return False
        if exit is None:
            return True
        forwards = not exit.values or (exit.values == last.results and not isinstance(last, ir.Loop))
        return self.places[exit.target] is end and forwards

    def construct(self, node: ir.Construct, end: Place) -> None:
        if isinstance(node, ir.Loop):
            self.loop(node)
            return
        # Results start with the values of an arm that does nothing else, which then needs no code.
        exit = next((arm.exit for arm in node.regions if not arm.nodes and arm.exit and arm.exit.target is node), None)
        if exit and node.results and node.results[0] not in self.names:
            for result, value in zip(node.results, exit.values, strict=True):
                self.variable(result, self.use(value))
            self.preset.add(exit)
        for result in node.results:
            if result not in self.names:
                self.variable(result)
        place = self.places[node] = end or node
        with self.code.ending_at(node):
            if isinstance(node, ir.If):
                self.branch(node, place)
            else:
                self.region(node.body, place)

    def branch(self, node: ir.If, end: ir.Construct) -> None:
        code, condition = self.code, self.use(node.condition)
        tests = {node.then: condition, node.otherwise: f"!{condition}"}
        arms = [arm for arm in node.regions if not self.is_idle(arm, end)]
        if len(arms) == 2 and not code.conditions and all(map(self.may_nest, arms)):
            for arm, head in zip(arms, (f"if {condition}", "else"), strict=True):
                with code.braces(head):
                    self.region(arm, end)
        else:
            for arm in arms:
                self.arm(arm, tests[arm], end)

    def arm(self, region: ir.Region, test: str, end: Place) -> None:
        with self.code.guarded(test) if self.may_nest(region) else self.code.assuming(test):
            self.region(region, end)

    def may_nest(self, arm: ir.Region) -> bool:
        return self.code.depth < _DEEPEST_ARM or _is_lower(arm, _LOW)

    def is_idle(self, arm: ir.Region, end: Place) -> bool:
        if arm.exit in self.preset:
            return True
        return not arm.nodes and not (arm.exit and (arm.exit.values or self.places[arm.exit.target] is not end))

    def loop(self, node: ir.Loop) -> None:
        emit, counter = self.arithmetic.emit, node.counter
        self.places[node] = node
        for parameter, value in zip(node.parameters, node.initial, strict=True):
            self.variable(parameter, self.use(value))
        tests = (
            [emit("lt", counter.type, self.variable(counter), self.use(node.count))] if counter and node.count else []
        )
        # A test that starts the body joins the loop's own, so that no flag need guard the rest of the body.
        leading = _leading_test(node.body)
        with self.code.loop(*tests, *([self.use(leading.condition)] if leading else [])):
            self.region(ir.Region(node.body.nodes[bool(leading) :], node.body.exit), node)
            if counter:
                name, one = self.use(counter), self.unit.literal(counter.type, 1)
                self.code.line(f"{name} = {emit('add', counter.type, name, one)};")
        if leading:
            self.arm(leading.otherwise, " & ".join([*tests, f"!{self.use(leading.condition)}"]), None)
        self.names.update(zip(node.results, map(self.use, node.parameters), strict=False))

    # Operations

    def op(self, op: ir.Op) -> None:
        if op.position and self.position != (op.position.file, op.position.line):
            self.position = op.position.file, op.position.line
            self.code.line(f"// line {op.position.line}")
        text = self.emit(op, self.operands(op))
        if op.result and op.code not in ir.opcodes.WRITES:  # no load or division can trap, so it needs no guard
            self.names[op.result] = self.let(text)
            return
        if op.result:
            text = f"{self.variable(op.result)} = {text};"
        with self.code.guarded():
            self.code.line(text)

    def operands(self, op: ir.Op) -> list[str]:
        """Names the operands. WGSL refuses constant expressions that overflow, divide by 0 or index out of range."""
        texts = [self.use(value) for value in op.operands]
        constant = [isinstance(value, ir.Const) for value in op.operands]
        if texts and constant[0] and (all(constant) or op.code in ir.opcodes.MEMORY):
            texts[0] = self.let(texts[0])
        if op.code in ("quot", "rem") and op.operands[1] == ir.Const(op.operands[1].type, 0):
            texts[1] = self.let(texts[1])
        return texts

    def emit(self, op: ir.Op, operands: list[str]) -> str:
        if op.code in ir.opcodes.MEMORY:
            return self.memory.emit(op, operands)
        if op.code == "barrier":
            return "mc_barrier();"
        if op.code == "launch_faulted":
            return HAS_FAULTED
        if op.code in ir.opcodes.REPORTS:
            report = self.reporting.fault if op.code == "fault" else self.reporting.print
            return report(self.sites[op.site], [self.unit.pair(self.use(value), value.type) for value in op.operands])
        assert op.result is not None
        if op.code in ir.opcodes.INPUTS:
            return self.input(op, op.result.type)
        first, type = op.operands[0], op.result.type
        if op.code == "cast" and type.is_integer and type.size <= 4 and first.op and first.op.code.endswith("_id"):
            return self.input(first.op, type)  # drivers don't narrow the sum themselves
        if op.code in ("cast", "bitcast"):
            convert = self.arithmetic.cast if op.code == "cast" else self.arithmetic.bitcast
            return convert(operands[0], first.type, type)
        return self.arithmetic.emit(op.code, op.operands[-1].type, *operands, relaxed=op.relaxed)

    def input(self, op: ir.Op, type: ir.Type) -> str:
        unit = self.unit
        if op.code in ir.opcodes.ARGUMENTS:
            return unit.of_pair(block_word(op.word), type)
        axis, letter = op.axis, "zyx"[op.axis]
        native = f"item.{letter}" if op.code == "global_id" else f"{op.code}.{letter}"
        if op.code == "local_id":
            return self.arithmetic.cast(native, ir.U32, type)
        origin = f"block.origin{axis}"
        if op.code == "group_id":
            size = unit.literal(ir.U64, self.program.group[axis])
            origin = unit.pair(self.arithmetic.emit("quot", ir.U64, unit.of_pair(origin, ir.U64), size), ir.U64)
        if type.size < 8:
            return unit.of_word(f"({origin}.x + {native})", type)
        return unit.of_pair(f"mc_add({origin}, vec2({native}, 0u))", type)


def _leading_test(body: ir.Region) -> ir.If | None:
    """Finds the `If` that starts a loop's body and does nothing but leave the loop unless its condition holds."""
    first = body.nodes[0] if body.nodes else None
    if not isinstance(first, ir.If) or first.results or any(arm.nodes for arm in first.regions):
        return None
    return (
        first if [arm.exit is not None and arm.exit.target is first for arm in first.regions] == [True, False] else None
    )


def _is_lower(region: ir.Region, height: int) -> bool:
    """Whether its constructs nest less than `height` deep."""
    inner = (arm for node in region.nodes if not isinstance(node, ir.Op) for arm in node.regions)
    return height > 0 and all(_is_lower(arm, height - 1) for arm in inner)
