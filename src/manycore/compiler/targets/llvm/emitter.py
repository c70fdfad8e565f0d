"""Emits a vectorised program as one function of LLVM IR, an instruction or so for each operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from manycore.compiler import ir
from manycore.compiler.ir import BOOL, MAX_REPORT_VALUES, Block, Const, If, Loop, Op, Region, Type, Value, opcodes
from manycore.compiler.passes.lowering.composites import whole_function
from manycore.compiler.passes.vectorize.boxes import vectorize_function
from manycore.compiler.passes.vectorize.memory.tiles import transposing_copy
from manycore.compiler.targets.llvm import abi, arithmetic, lanes
from manycore.compiler.targets.llvm.accesses import LlvmMemory
from manycore.compiler.targets.llvm.code import LlvmFunction, scalar_type
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.traits import target_info

_FINISH = "finish"
PARAMETERS = "ptr noalias readonly %words, ptr %start, ptr %stop, ptr %context, ptr noalias align 64 %scratch"


class LlvmEmitter:
    def __init__(self, program: ir.Program, machine: Machine, is_disjoint: bool = False) -> None:
        self.program, self.machine, self.code = program, machine, LlvmFunction(machine)
        self.memory = LlvmMemory(self.code, is_disjoint)
        self.arguments: Sequence[str] = ()  # of a function that takes them by value
        self.arrivals: dict[ir.Construct, list[tuple[str, list[str]]]] = {}  # each with the block that it comes from
        self.ends: dict[ir.Construct, str] = {}
        self.slots: dict[int, str] = {}
        self.sites = {site: number for number, site in enumerate(program.sites)}
        memory, code = self.memory, self.code
        self.values: dict[str, Callable[[Op, Value], str]] = {
            **dict.fromkeys(opcodes.ARGUMENTS, self._argument),
            **dict.fromkeys(("read", "reread", "gather"), memory.read),
            **dict.fromkeys(opcodes.ATOMICS, memory.atomic),
            "address": lambda op, result: code.at_entry(f"ptrtoint ptr {memory.start(op.buffer)} to i64"),
            "box_start": lambda op, result: code.field("%start", 8 * op.axis, "i64"),
            "box_stop": lambda op, result: code.field("%stop", 8 * op.axis, "i64"),
            "is_copied": lambda op, result: self._has_bit(abi.COPIED_FIELD, 1 << op.axis),
            "may_stream": lambda op, result: self._has_bit(abi.STREAMS_FIELD, -1),
            "math": self._call_library,
        }
        self.effects: dict[str, Callable[[Op], None]] = {
            **dict.fromkeys(("write", "stream", "scatter"), memory.write),
            **dict.fromkeys(("read_rows", "write_rows"), self._transpose),
            "prefetch": memory.prefetch,
            "poll": self._poll,
            "report": self._report,
            "run_box": self._run_box,
        }

    def function(self, head: str) -> str:
        code, body = self.code, self.program.body
        self.construct(body)
        code.jump(_FINISH)
        code.place(_FINISH)
        if self.memory.has_streamed:
            code.do(code.intrinsic("x86.sse.sfence", "void", []))
        code.do(f"ret {' '.join(code.typed(body.results[0])) if body.results else 'void'}")
        return code.function(head)

    def region(self, region: Region) -> bool:
        """Tells whether it ends in its loop's next iteration. Else it has closed its last block."""
        code = self.code
        for node in region.nodes:
            if not isinstance(node, Op):
                self.construct(node)
            elif not (result := node.result):
                self.effects[node.code](node)
            elif node.code in self.values:
                code.values[result] = self.values[node.code](node, result)
            elif node.code in lanes.EMITTERS:
                code.values[result] = lanes.EMITTERS[node.code](code, node, result)
            else:
                code.values[result] = arithmetic.compute(code, node)
        if not region.exit:
            code.do("unreachable")
        elif not isinstance(region.exit.target, Loop):
            self._arrive(region.exit.target, region.exit.values)
            code.jump(self.ends[region.exit.target])
        return region.exit is not None and isinstance(region.exit.target, Loop)

    def _arrive(self, target: ir.Construct, values: Sequence[Value]) -> None:
        names = [self.code.of(value, result.lanes) for value, result in zip(values, target.results, strict=True)]
        self.arrivals[target].append((self.code.label, names))

    def _phi(self, value: Value, sources: Sequence[tuple[str, str]]) -> str:
        choices = ", ".join(f"[{name}, %{label}]" for label, name in sources)
        return f"{self.code.values[value]} = phi {self.code.type(value.type, value.lanes)} {choices}"

    def construct(self, node: ir.Construct) -> None:
        code = self.code
        end, arrivals = self.ends.setdefault(node, code.name("end")), self.arrivals.setdefault(node, [])
        if isinstance(node, Block):
            self.region(node.body)
        elif isinstance(node, If):
            labels = code.name("then"), code.name("else")
            code.branch(code.of(node.condition), *labels, None if node.rarely is None else not node.rarely)
            for label, arm in zip(labels, node.regions, strict=True):
                code.place(label)
                self.region(arm)
        else:
            self._loop(node, end)
        code.place(end)
        for number, result in enumerate(node.results):
            code.values[result] = code.name("%v") if arrivals else "poison"
            if arrivals:
                code.do(self._phi(result, [(label, names[number]) for label, names in arrivals]))

    def _loop(self, loop: Loop, end: str) -> None:
        code, top = self.code, self.code.name("loop")
        carried, initial = [*loop.parameters, *filter(None, [loop.counter])], list(loop.initial)
        if loop.count:
            initial.append(Const(loop.count.type, 0))
            self._arrive(loop, loop.initial)
            code.branch(code.value(f"icmp sgt {' '.join(code.typed(loop.count))}, 0"), top, end)
        else:
            code.jump(top)
        sources = [[(code.label, code.of(first, value.lanes))] for first, value in zip(initial, carried, strict=True)]
        code.values.update({value: code.name("%v") for value in carried})
        code.place(top)
        head = len(code.lines) - 1
        if self.region(loop.body):
            assert loop.body.exit
            following = [code.of(x, y.lanes) for x, y in zip(loop.body.exit.values, loop.parameters, strict=True)]
            if loop.count and loop.counter:
                type = scalar_type(loop.count.type)
                following.append(code.value(f"add nuw nsw {type} {code.of(loop.counter)}, 1"))
                self._arrive(loop, loop.body.exit.values)
                code.branch(code.value(f"icmp slt {type} {following[-1]}, {code.of(loop.count)}"), top, end)
            else:
                code.jump(top)
            for each, name in zip(sources, following, strict=True):
                each.append((code.label, name))
        code.lines[head] = "\n  ".join([code.lines[head], *map(self._phi, carried, sources)])

    def _argument(self, op: Op, result: Value) -> str:
        if self.arguments:
            return self.arguments[op.word]
        word = self.code.field("%words", 8 * op.word, "i8" if result.type is BOOL else scalar_type(result.type))
        return self.code.at_entry(f"icmp ne i8 {word}, 0") if result.type is BOOL else word

    def _has_bit(self, field: int, bits: int) -> str:
        code, word = self.code, self.code.field("%context", field, "i32")
        return code.at_entry(f"icmp ne i32 {code.at_entry(f'and i32 {word}, {bits}')}, 0")

    def _spilled(self, values: Sequence[Value], room: int) -> str:
        """The address of so many words of the stack, which start with these values."""
        code, place = self.code, 0
        if room not in self.slots:
            self.slots[room] = code.at_entry(f"alloca [{room} x i64]")
        for value in values:
            address = code.value(f"getelementptr i64, ptr {self.slots[room]}, i64 {place}")
            code.do(f"store {' '.join(code.typed(value))}, ptr {address}, align 8")
            place += max(1, value.lanes)
        return self.slots[room]

    def _poll(self, op: Op) -> None:
        """Lets signal handlers run when they are due, and ends the function once the launch has been stopped."""
        code, heed, onward = self.code, self.code.name("heed"), self.code.name("on")
        flags = f"load volatile i32, ptr {code.value(f'getelementptr i8, ptr %context, i64 {abi.FLAGS_FIELD}')}"
        code.branch(code.value(f"icmp ne i32 {code.value(flags)}, 0"), heed, onward, likely=False)
        code.place(heed)
        code.declarations[_heed(self.machine)] = None
        code.do("call preserve_allcc void @heed(ptr %context) cold nounwind")
        stop = code.value(f"and i32 {code.value(flags)}, {abi.STOP_FLAG}")
        code.branch(code.value(f"icmp eq i32 {stop}, 0"), onward, _FINISH, likely=False)
        code.place(onward)

    def _report(self, op: Op) -> None:
        code, (is_fault, *words) = self.code, op.operands
        assert isinstance(is_fault, Const)
        record = self._spilled(words, 3 + MAX_REPORT_VALUES)
        function = code.value(f"load ptr, ptr {code.value(f'getelementptr i8, ptr %context, i64 {abi.REPORT_FIELD}')}")
        arguments = f"i32 {self.sites[op.site]}, i32 {int(is_fault.number)}, ptr {record}, i32 {len(words) - 3}"
        code.do(f"call void {function}(ptr %context, {arguments}) cold nounwind")

    def _run_box(self, op: Op) -> None:
        code, start = self.code, self._spilled(op.operands, 6)
        stop, is_rare = code.value(f"getelementptr i64, ptr {start}, i64 3"), op.function == "general"
        arguments = f"ptr %words, ptr {start}, ptr {stop}, ptr %context, ptr %scratch"
        code.do(f"call void @manycore_{op.function}({arguments}) noinline{' cold' * is_rare}")

    def _call_library(self, op: Op, result: Value) -> str:
        code, type = self.code, self.code.type(result.type, result.lanes)
        name, texts = _library(op.function, result.type, len(op.operands), op.relaxed, self.machine, result.lanes)
        code.declarations.update(dict.fromkeys(texts))
        return code.value(f"call {type} {name}({', '.join(f'{type} {code.of(x, result.lanes)}' for x in op.operands)})")

    def _transpose(self, op: Op) -> None:
        code, (rows, length) = self.code, op.operands
        name, texts = _transposer(op.code, op.buffer.type.bits, self.machine, rows.lanes)
        code.declarations.update(dict.fromkeys(texts))
        code.values[tile := Value(ir.I64)] = code.value(f"ptrtoint ptr {self.memory.start(op.buffer)} to i64")
        code.do(f"call void {name}(ptr {self._spilled([rows, tile, length], rows.lanes + 2)})")


def _heed(machine: Machine) -> str:
    """Defines the function that polling calls. It saves all registers, so that the loop around needn't spill."""
    # On x86 the convention alone leaves out AVX-512's, and LLVM would clear their upper halves after restoring them.
    saves_all = f'"no_caller_saved_registers" "target-features"="{machine.feature_text},-vzeroupper"' * machine.is_x86
    return f"""define private preserve_allcc void @heed(ptr %context) cold noinline nounwind {saves_all} {{
  %field = getelementptr i8, ptr %context, i64 {abi.HEED_FIELD}
  %function = load ptr, ptr %field
  call void %function(ptr %context)
  ret void
}}"""


@cache
def _library(function: str, type: Type, arity: int, fast: bool, machine: Machine, width: int) -> tuple[str, list[str]]:
    """A function of the maths library, for where speed matters less than size: its name, and its texts."""
    target, name = target_info(machine), f"@{function}_{type.value}_{width}{'_fast' * fast}"
    program = vectorize_function(whole_function(function, type, arity, fast, target), arity, target, max(1, width))
    emitter = LlvmEmitter(program, machine)
    emitter.arguments, vector = [f"%x{number}" for number in range(arity)], emitter.code.type(type, width)
    head = f"internal {vector} {name}({', '.join(f'{vector} {x}' for x in emitter.arguments)}) noinline"
    return name, [emitter.function(head), *emitter.code.declarations]


@cache
def _transposer(code: str, bits: int, machine: Machine, width: int) -> tuple[str, list[str]]:
    name = f"@{code.removesuffix('_rows')}_{width}_rows_of_{bits}"
    emitter = LlvmEmitter(transposing_copy(code == "read_rows", Type.integer(bits, True), width), machine)
    return name, [emitter.function(f"internal void {name}(ptr noalias %words) noinline"), *emitter.code.declarations]
