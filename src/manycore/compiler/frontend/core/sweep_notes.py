"""What `arrays.sweeps` tells the fusion of arrays about the loops that it has emitted."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from manycore.compiler import ir
from manycore.compiler.frontend.types.symbolic import ArrayView
from manycore.compiler.signature import DISJOINT_WORD

Indices = tuple[ir.Value, ...]
Scope = tuple[object, int]  # the innermost of the kernel's own loops, and the number of its branches and loops
_NAMING_DEPTH = 6


@dataclass(eq=False)
class Sweep:
    """Nested loops that store to each element of `view`. They are its definition if they make the array."""

    view: ArrayView
    counters: Indices
    loop: ir.Loop  # the outermost
    body: ir.Region  # the innermost
    tail: set[ir.Node]  # the nodes of `body` that do the storing
    scope: Scope
    is_definition: bool


@dataclass(eq=False)
class Reading:
    """One operation's use of an array."""

    view: ArrayView
    scope: Scope
    is_repeated: bool  # whether it reads each element several times


@dataclass
class SweepNotes:
    words: Sequence[int] | None = None  # the argument block of the launch to compile for, if one is known
    ranges: dict[int, tuple[int, int]] = field(default_factory=dict)  # what the program assumes of some such words
    sweeps: dict[ir.Loop, Sweep] = field(default_factory=dict)
    loads: dict[ir.Op, tuple[Reading, Indices]] = field(default_factory=dict)
    shapes: dict[ir.Buffer, list[Indices]] = field(default_factory=dict)  # all that each scratch buffer must hold
    fills: set[ir.Node] = field(default_factory=set)  # the stores that give an array's copy its elements
    # For the length of a slice: that of its axis, and its start and its stop if it is known to rise.
    slices: dict[ir.Value, tuple[ir.Value, ir.Value | None, ir.Value | None]] = field(default_factory=dict)
    names: dict[ir.Value, Hashable] = field(default_factory=dict)

    @property
    def may_overlap(self) -> bool:
        """Whether an argument that the kernel writes may share memory with another, or with itself."""
        return self.words is not None and not self.words[DISJOINT_WORD]

    def assume_range(self, word: int, low: int, high: int) -> None:
        least, most = self.ranges.get(word, (low, high))
        self.ranges[word] = max(low, least), min(high, most)

    def assume_overlap(self) -> None:
        """Notes that the program is only for launches that agree with `may_overlap`."""
        self.ranges[DISJOINT_WORD] = (int(not self.may_overlap),) * 2

    def name(self, value: ir.Value, depth: int = _NAMING_DEPTH) -> Hashable:
        """Equal only for values that are."""
        op = value.op
        if value in self.names:
            return self.names[value]
        if op is None or not depth or (op.code not in ir.opcodes.PURE and op.code != "index"):
            return value
        operands, attribute = (op.operands[:2], None) if op.code == "index" else (op.operands, op.attribute)
        return op.code, attribute, value.type, *(self.name(operand, depth - 1) for operand in operands)

    def are_equal(self, a: ir.Value, b: ir.Value) -> bool:
        return a == b or self.name(a) == self.name(b)
