"""Places a vectorised program's buffers, and emits the operations on them."""

from __future__ import annotations

from manycore.compiler.ir import Buffer, Const, Op, Type, Value
from manycore.compiler.passes.folding import TRUE
from manycore.compiler.passes.vectorize.plan import SCRATCH_MARGIN
from manycore.compiler.targets.llvm.code import NONTEMPORAL, LlvmFunction, scalar_type, suffix, vector_of

_ALIAS_ROOT = 9  # the number of a node of metadata. Each array's two come after it


class LlvmMemory:
    """If `is_disjoint`, LLVM is told that no write to one global buffer changes another."""

    def __init__(self, code: LlvmFunction, is_disjoint: bool) -> None:
        self.code, self.is_disjoint = code, is_disjoint
        self.scratch_size = 0
        self.has_streamed = False
        self._starts: dict[Buffer, str] = {}

    def start(self, buffer: Buffer) -> str:
        if buffer not in self._starts:
            self._starts[buffer] = self._place(buffer)
        return self._starts[buffer]

    def _place(self, buffer: Buffer) -> str:
        code, size = self.code, buffer.length * buffer.type.size
        if buffer.space == "global":
            return code.field("%words", 8 * buffer.word, "ptr")
        if buffer.space == "local":
            align = min(code.machine.vector_bits // 8, size & -size or 1)
            return code.at_entry(f"alloca [{buffer.length} x {scalar_type(buffer.type)}], align {align}")
        first = max(self.scratch_size - SCRATCH_MARGIN, SCRATCH_MARGIN)
        self.scratch_size = first + (size + buffer.type.size + 63) // 64 * 64 + SCRATCH_MARGIN  # with a spare element
        return code.at_entry(f"getelementptr i8, ptr %scratch, i64 {first}")

    def _tag(self, buffer: Buffer) -> str:
        if not self.is_disjoint or buffer.space != "global":
            return ""
        node = _ALIAS_ROOT + 1 + 2 * buffer.word
        self.code.declarations[f'!{_ALIAS_ROOT} = !{{!"arrays"}}'] = None
        self.code.declarations[f'!{node} = !{{!"array{buffer.word}", !{_ALIAS_ROOT}, i64 0}}'] = None
        self.code.declarations[f"!{node + 1} = !{{!{node}, !{node}, i64 0}}"] = None
        return f", !tbaa !{node + 1}"

    def _address(self, buffer: Buffer, offset: Value, displacement: Value | None = None) -> str:
        code, start, size = self.code, self.start(buffer), displacement.number if isinstance(displacement, Const) else 0
        if isinstance(offset, Const):
            size += offset.number * buffer.unit
        elif not offset.lanes:
            start = code.value(f"getelementptr [{buffer.unit} x i8], ptr {start}, {' '.join(code.typed(offset))}")
        if size:
            start = code.value(f"getelementptr i8, ptr {start}, i64 {size}")
        if offset.lanes:
            return code.value(f"getelementptr [{buffer.unit} x i8], ptr {start}, {' '.join(code.typed(offset))}")
        return start

    def _masked(self, name: str, type: Type, lanes: int, op: Op, address: str) -> str:
        """The call of a masked load, store, gather or scatter."""
        code, vector, pointers = self.code, self.code.type(type, lanes), op.operands[0].lanes
        place = vector_of("ptr", pointers), f"align 1 {address}"
        mask = f"<{lanes} x i1>", code.bits(op.operands[-1], lanes)
        name = f"masked.{name}.{suffix(type, lanes)}.{f'v{pointers}' * bool(pointers)}p0"
        if op.result:
            return code.intrinsic(name, vector, [place, mask, (vector, "zeroinitializer")])
        return code.intrinsic(name, "void", [code.typed(op.operands[2]), place, mask])

    def read(self, op: Op, result: Value) -> str:
        code, address = self.code, self._address(op.buffer, *op.operands[:2])
        if op.code == "gather" or op.operands[2:] not in ((), (TRUE,)):
            name = "gather" if op.code == "gather" else "load"
            return code.value(self._masked(name, result.type, result.lanes, op, address))
        volatile, type = "volatile " * (op.code == "reread"), code.type(result.type, result.lanes)
        return code.value(f"load {volatile}{type}, ptr {address}, align 1{self._tag(op.buffer)}")

    def write(self, op: Op) -> None:
        code, address, (value, mask) = self.code, self._address(op.buffer, *op.operands[:2]), op.operands[2:]
        if op.code == "scatter" or mask != TRUE:
            code.do(self._masked("scatter" if op.code == "scatter" else "store", value.type, value.lanes, op, address))
            return
        self.has_streamed |= op.code == "stream"
        hint = f"{min(64, value.lanes * value.type.size)}{NONTEMPORAL}" if op.code == "stream" else "1"
        code.do(f"store {' '.join(code.typed(value))}, ptr {address}, align {hint}{self._tag(op.buffer)}")

    def prefetch(self, op: Op) -> None:
        arguments = [("ptr", self._address(op.buffer, *op.operands)), ("i32", "0"), ("i32", "3"), ("i32", "1")]
        self.code.do(self.code.intrinsic("prefetch.p0", "void", arguments))

    def atomic(self, op: Op, result: Value) -> str:
        code, address = self.code, self._address(op.buffer, op.operands[0])
        type, word = scalar_type(result.type), f"i{result.type.bits}"
        if op.code != "atomic_cas":
            how = "xchg" if op.code == "atomic_exchange" else op.code.removeprefix("atomic_")
            return code.value(f"atomicrmw {how} ptr {address}, {type} {code.of(op.operands[1])} monotonic")
        old, new = (code.value(f"bitcast {type} {code.of(value)} to {word}") for value in op.operands[1:])
        outcome = code.value(f"cmpxchg ptr {address}, {word} {old}, {word} {new} monotonic monotonic")
        return code.value(f"bitcast {word} {code.value(f'extractvalue {{{word}, i1}} {outcome}, 0')} to {type}")
