"""Declares a program's buffers, and emits its loads, stores and atomics."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.targets.c.dialect import TYPE_NAMES
from manycore.compiler.targets.c.unit import CUnit, unsigned
from manycore.errors import CompileError

_LOAD_BYTES = """\
$inline $T $name(${global}const u8 *place) {
    $U bits = 0;
    for (int n = 0; n < $size; n++) bits |= ($U)place[n] << 8 * n;
    return $value;
}"""

_STORE_BYTES = """\
$inline void $name(${global}u8 *place, $T value) {
    $U bits = $bits;
    for (int n = 0; n < $size; n++) place[n] = (u8)(bits >> 8 * n);
}"""

_BY_COMPARE_AND_SWAP = """\
$inline $T $name(${space}$U *place, $T b) {
    $U seen = $peek, expected;
    do {
        expected = seen;
        $T a = $expected, wanted = $combined;
        if ($wanted != expected) seen = $cas(place, expected, $wanted);
    } while (seen != expected);
    return $expected;
}"""

# The bits of positive floats are ordered as signed integers, and those of negative ones in reverse as unsigned.
# A NaN is given the sign that makes it win in both orders, and one that was there before is found by looking first.
# Only the zeros, which tie, take the loop. Nothing but this function may change the element meanwhile.
_BY_INTEGER_ORDER = """\
$inline $T $name(${space}$U *place, $T b) {
    $U seen = $peek, bits = $bits, sign = ($U)1 << $sign;
    $T a = $seen;
    if ($keeps_a || a != a) return a;
    if (b == 0) return $loop(place, b);
    if (b != b) bits $as_winner;
    seen = bits & sign ? $unsigned(place, bits) : ($U)$signed((${space}$S *)place, ($S)bits);
    return $seen;
}"""

# It swaps the aligned word around the element, and tries again only if the other half of that has changed.
_SWAP_HALF_WORD = """\
$inline u16 $name(${space}u16 *place, u32 expected, u32 value) {
    u32 upper = (u32)((u64)place >> 1) & 1, shift = 16 * upper, mask = 0xffff0000U >> shift, other;
    ${space}u32 *word = (${space}u32 *)(place - upper);
    u32 seen = $peek;
    do {
        other = seen & mask;
        seen = $cas(word, other | expected << shift, other | value << shift);
    } while ((seen & mask) != other);
    return (u16)(seen >> shift);
}"""

_KEEPS_A = {"min": "a <= b", "max": "a >= b"}


def _combine(kind: str, type: ir.Type) -> str:
    """The "add", "min" or "max" of `a` and `b`. A NaN wins, and integers wrap."""
    if kind == "add":
        return "a + b" if type.is_float else f"({TYPE_NAMES[type]})(({TYPE_NAMES[unsigned(type)]})a + b)"
    return f"{_KEEPS_A[kind]} || a != a ? a : b" if type.is_float else f"{_KEEPS_A[kind]} ? a : b"


class CMemory:
    def __init__(self, unit: CUnit, program: ir.Program, disjoint: bool) -> None:
        """Surveys the accesses. If `disjoint`, no array that is written overlaps another."""
        self.unit = unit
        self.dialect = unit.dialect
        self.disjoint = disjoint
        self.names = {b: f"{'own.' * self._is_field(b)}{b.space}{number}" for number, b in enumerate(program.buffers)}
        accesses = [op for op in ir.operations(program.body) if op.code in ir.opcodes.MEMORY]
        self.used = {op.buffer for op in accesses}
        self.arrays = list(dict.fromkeys(buffer.word for buffer in program.buffers if buffer.space == "global"))
        self.written = {op.buffer.word for op in accesses if op.code in ir.opcodes.WRITES} - {-1}
        # `restrict` would let the compiler move accesses to these across a barrier or an atomic.
        self.exchanged = {op.buffer.word for op in accesses if op.code in ir.opcodes.ATOMICS}
        self.atomics = {
            (self._overlap(op.buffer), op.code, op.buffer.type) for op in accesses if op.code in ir.opcodes.ATOMICS
        }
        self.in_words = {op.buffer for op in accesses if op.code == "atomic_cas" and op.buffer.type is ir.U16}
        if program.cooperative:
            self.exchanged |= self.written
        loaded = {op.buffer.word for op in accesses if op.code == "load" and op.buffer.space == "global"}
        is_mixed = disjoint and self.dialect.read_only_load and not loaded.isdisjoint(self.written)
        self.marked = loaded - self.written if is_mixed else set()  # these take `read_only_load`
        views = {(buffer.word if disjoint else 0, buffer.type) for buffer in self.used if buffer.space == "global"}
        self.punned = bool(self.written) and len(views) > len({word for word, _ in views})

    def _overlap(self, buffer: ir.Buffer) -> object:
        """Equal for buffers that may share memory."""
        return buffer if buffer.space != "global" else buffer.word if self.disjoint else "global"

    def parameter(self, word: int) -> str:
        """The kernel's parameter for the array whose address is in `word`."""
        restrict = f"{self.dialect.restrict} " if self.disjoint and word not in self.exchanged | self.marked else ""
        return f"{self._qualifiers(word)}u8 *{restrict}memory{word}"

    def declared(self, *spaces: str) -> dict[ir.Buffer, str]:
        """The buffers of these spaces that the program uses, with their names."""
        return {buffer: name for buffer, name in self.names.items() if buffer in self.used and buffer.space in spaces}

    def sizes(self, *spaces: str) -> dict[ir.Buffer, int]:
        return {buffer: self._length(buffer) * buffer.type.size for buffer in self.declared(*spaces)}

    def _length(self, buffer: ir.Buffer) -> int:
        return buffer.length + (buffer.length % 2 if buffer in self.in_words else 0)

    def declarations(self, *spaces: str) -> list[str]:
        buffers = self.declared(*spaces)
        fields = " ".join(self.declaration(buffer) for buffer in buffers if self._is_field(buffer))
        apart = [self.declaration(buffer) for buffer in buffers if not self._is_field(buffer)]
        return [*apart, f"struct {{ {fields} }} own;"] if fields else apart

    def _is_field(self, buffer: ir.Buffer) -> bool:
        return buffer.space == "local" and self.unit.target.joins_local_arrays

    def declaration(self, buffer: ir.Buffer) -> str:
        name = self.names[buffer].removeprefix("own.")
        if buffer.space != "global":
            prefix = f"{self.dialect.shared} " if buffer.space == "shared" else ""
            suffix = " __attribute__((aligned(4)))" if buffer in self.in_words else ""
            return f"{prefix}{TYPE_NAMES[buffer.type]} {name}[{max(1, self._length(buffer))}]{suffix};"
        pointer = f"{self._qualifiers(buffer.word)}{self._element(buffer)} *"
        offset = f" + block.word[{buffer.word}]" if self.dialect.binds_buffers else ""
        return f"{pointer}{name} = ({pointer})(memory{buffer.word}{offset});"

    def _qualifiers(self, word: int) -> str:
        return self.dialect.pointers["global"] + ("" if word in self.written else "const ")

    def _element(self, buffer: ir.Buffer) -> str:
        if _is_unaligned(buffer):
            return "u8"
        name = TYPE_NAMES[buffer.type]
        if self.punned:  # C assumes that pointers to different types never meet
            return self.unit.helper(f"any_{name}", "typedef $T __attribute__((may_alias)) $name;", T=name)
        return name

    def emit(self, op: ir.Op, operands: list[str]) -> str:
        """An expression if `op` has a result, else a statement without its semicolon."""
        buffer = op.buffer
        name, type = self.names[buffer], buffer.type
        if op.code == "clear":
            return f"for (int n = 0; n < {buffer.length}; n++) {name}[n] = 0"
        if op.code in ir.opcodes.ATOMICS:
            return self._atomic(op, f"({name} + ({operands[0]}))", operands[1:])
        if not _is_unaligned(buffer):
            element = f"{name}[{operands[0]}]"
            if op.code == "store":
                return f"{element} = {operands[1]}"
            return self.dialect.read_only_load.format(element) if buffer.word in self.marked else element
        bits = unsigned(type)
        function = self.unit.helper(
            f"mc_{op.code}_{TYPE_NAMES[type]}",
            _LOAD_BYTES if op.code == "load" else _STORE_BYTES,
            T=TYPE_NAMES[type],
            U=TYPE_NAMES[bits],
            size=type.size,
            value=self.unit.bitcast("bits", bits, type),
            bits=self.unit.bitcast("value", type, bits),
        )
        return f"{function}({', '.join([f'{name} + ({operands[0]})', *operands[1:]])})"

    def starts_run(self, buffer: ir.Buffer, offset: str) -> str:
        return f"((u32)(u64){self.names[buffer]} + (u32){offset} * {buffer.type.size}) % {_alignment(buffer)} == 0"

    def emit_in_run(self, op: ir.Op, start: str, number: int, values: list[str]) -> str:
        """Emits a load or a store of one element of an aligned run. The compiler joins those of a run."""
        buffer = op.buffer
        pointer = f"{self._qualifiers(buffer.word)}{self._element(buffer)} *"
        run = f"({pointer})__builtin_assume_aligned({self.names[buffer]} + {start}, {_alignment(buffer)})"
        return " = ".join([f"({run})[{number}]", *values])

    def _atomic(self, op: ir.Op, place: str, values: list[str]) -> str:
        buffer = op.buffer
        type, space = buffer.type, self.dialect.pointers[buffer.space]
        if _is_unaligned(buffer) or (type.size < 4 and buffer not in self.in_words) or buffer.space == "local":
            where = f"\n{op.position.traceback()}" if op.position else ""
            raise CompileError(
                f"`{buffer.name}` can't take atomics on {self.unit.target.name}: "
                f"they need a global or shared array of aligned 32- or 64-bit elements{where}"
            )
        if buffer in self.in_words:
            peek, cas = self.unit.peek("word", ir.U32, buffer.space), self.unit.atomic("cas", ir.U32)
            function = self.unit.helper(f"mc_cas_{buffer.space}_u16", _SWAP_HALF_WORD, space=space, peek=peek, cas=cas)
            return f"{function}(({space}u16 *){place}, {', '.join(values)})"
        if (op.code, type) not in self.dialect.atomics:
            kind, overlap = op.code.removeprefix("atomic_"), self._overlap(buffer)
            function = self._by_compare_and_swap(kind, buffer)
            if kind in _KEEPS_A and sum(where == overlap for where, _, _ in self.atomics) == 1:
                function = self._by_integer_order(kind, buffer, function)
            return f"{function}(({space}{TYPE_NAMES[unsigned(type)]} *){place}, {values[0]})"
        function, native = self.dialect.atomics[op.code, type]
        arguments = ", ".join(self.unit.bitcast(value, type, native) for value in values)
        return self.unit.bitcast(f"{function}(({space}{TYPE_NAMES[native]} *){place}, {arguments})", native, type)

    def _by_compare_and_swap(self, kind: str, buffer: ir.Buffer) -> str:
        type, bits = buffer.type, unsigned(buffer.type)
        return self.unit.helper(
            f"mc_atomic_{kind}_{buffer.space}_{TYPE_NAMES[type]}",
            _BY_COMPARE_AND_SWAP,
            T=TYPE_NAMES[type],
            U=TYPE_NAMES[bits],
            space=self.dialect.pointers[buffer.space],
            peek=self.unit.peek("place", bits, buffer.space),
            expected=self.unit.bitcast("expected", bits, type),
            combined=_combine(kind, type),
            wanted=self.unit.bitcast("wanted", type, bits),
            cas=self.unit.atomic("cas", bits),
        )

    def _by_integer_order(self, kind: str, buffer: ir.Buffer, loop: str) -> str:
        type, bits, signed = buffer.type, unsigned(buffer.type), ir.Type.integer(buffer.type.bits, signed=True)
        return self.unit.helper(
            f"{loop}_alone",
            _BY_INTEGER_ORDER,
            T=TYPE_NAMES[type],
            U=TYPE_NAMES[bits],
            S=TYPE_NAMES[signed],
            space=self.dialect.pointers[buffer.space],
            peek=self.unit.peek("place", bits, buffer.space),
            bits=self.unit.bitcast("b", type, bits),
            seen=self.unit.bitcast("seen", bits, type),
            sign=type.bits - 1,
            keeps_a=_KEEPS_A[kind],
            loop=loop,
            as_winner="|= sign" if kind == "min" else "&= ~sign",
            signed=self.unit.atomic(kind, signed),
            unsigned=self.unit.atomic("max" if kind == "min" else "min", bits),
        )


def _alignment(buffer: ir.Buffer) -> int:
    return min(ir.opcodes.RUN * buffer.type.size, ir.opcodes.WIDEST_ACCESS)


def _is_unaligned(buffer: ir.Buffer) -> bool:
    return buffer.unit != buffer.type.size
