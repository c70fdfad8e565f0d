"""What every part of the emitter needs to know of the gang being written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import Divergence
from manycore.compiler.analysis.uses import used_values
from manycore.compiler.targets.llvm import abi
from manycore.compiler.targets.llvm.arithmetic import LlvmArithmetic
from manycore.compiler.targets.llvm.code import LlvmFunction
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.vectors import Gang, Mask, Part, Parts, Vectors, literal

T = TypeVar("T")
# Bytes around what is reserved, so that lanes that are off may load and store back what lies beside an array.
SCRATCH_MARGIN = 1024
DEOPTIMISE = "deoptimise"  # the label that hands the gang over to the general version
FINISH = "finish"  # the label that ends the function


class GangState:
    """The emitted values and the mask. Whenever code with an effect runs, at least one lane of `mask` is on."""

    def __init__(
        self,
        program: ir.Program,
        divergence: Divergence,
        machine: Machine,
        gang: Gang,
        summed: Sequence[ir.Buffer] = (),
    ) -> None:
        self.program, self.machine, self.gang = program, machine, gang
        self.code = LlvmFunction()
        self.vectors = Vectors(self.code, machine, gang.width)
        self.scalar, self.wide = LlvmArithmetic(self.vectors, wide=False), LlvmArithmetic(self.vectors, wide=True)
        self.divergence = divergence
        self.used = used_values(program.body)
        self.values: dict[ir.Value, Parts] = {}
        self.mask: Mask = None
        self.last_lane = str(gang.width - 1)  # an i64: no lane of a part beyond it is ever on
        self.item = ("0", "0", "0")  # the position of the gang's first work-item
        self.group = ("0", "0", "0")  # and of its group's first, in a cooperative kernel
        self.local = ("0", "0", "0")  # the difference
        self.summed = summed  # the arrays of which the pool may give each thread a copy
        self.deoptimises = False
        self.scratch_size = SCRATCH_MARGIN

    def __getitem__(self, value: ir.Value) -> Parts:
        if isinstance(value, ir.Const):
            return self.uniform(value.type, literal(value.type, value.number))
        parts = self.values[value]
        # What a group computes once is used by gangs of several shapes.
        return parts if len(parts) == self.gang.parts else [parts[0]] * self.gang.parts

    def only_stores(self, op: ir.Op) -> bool:
        """Whether it is a store, or an addition to this thread's own memory whose old value nothing uses."""
        if op.code == "atomic_add":
            return op.result not in self.used and (op.buffer.space == "shared" or op.attribute in self.summed)
        return op.code == "store"

    def has_own_copy(self, buffer: ir.Buffer) -> str:
        copied = self.code.pure(f"load i32, ptr {self.offset('%context', abi.COPIED_FIELD)}")
        return self.scalar("ne", ir.I32, self.scalar("and", ir.I32, copied, str(1 << self.summed.index(buffer))), "0")

    def uniform(self, type: ir.Type, scalar: str) -> Parts:
        return [Part(type, scalar)] * self.gang.parts

    def linear(self, type: ir.Type, bases: Sequence[str], stride: int) -> Parts:
        """Makes a value with a stride, from lane 0 of each row."""
        step, columns = stride * self.gang.width, range(self.gang.columns)
        rows = {base: [Part(type, base, stride, column * step) for column in columns] for base in bases}
        return [rows[base][column if stride else 0] for base in bases for column in columns]

    def per_part(self, function: Callable[..., T], *operands: Sequence[object]) -> list[T]:
        """Calls `function` once for each different combination of parts."""
        keys = list(zip(*operands, strict=True))
        results = {key: function(*key) for key in dict.fromkeys(keys)}
        return [results[key] for key in keys]

    @property
    def masks(self) -> Sequence[str | None]:
        return self.mask or [None] * self.gang.parts

    def mask_beyond(self, count: str) -> None:
        """Turns off all lanes but the first `count`, an i64 above zero."""
        self.last_lane = self.scalar("sub", ir.I64, self.scalar("min", ir.I64, count, str(self.gang.width)), "1")
        last = self.vectors.splat(ir.I32, self.scalar("cast", ir.I64, self.last_lane, to=ir.I32))
        self.mask = [self.wide("le", ir.I32, self.vectors.constant(ir.I32, range(self.gang.width)), last)]

    def word(self, number: int, type: str) -> str:
        return self.code.pure(f"load {type}, ptr {self.offset('%words', 8 * number)}")

    def offset(self, pointer: str, size: int) -> str:
        return self.code.pure(f"getelementptr i8, ptr {pointer}, i64 {size}") if size else pointer

    def reserve(self, size: int) -> str:
        """The address of memory that belongs to this thread."""
        start, self.scratch_size = self.scratch_size, self.scratch_size + (size + 63) // 64 * 64
        return self.offset("%scratch", start)
