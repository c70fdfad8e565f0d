"""Describes the accesses of a program of the high level by their indices, as sums over positions and counters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from manycore.compiler import ir
from manycore.compiler.analysis.affine import AffineForm, affine_form
from manycore.compiler.analysis.divergence import POSITIONS
from manycore.compiler.analysis.uses import is_movable
from manycore.compiler.ir import I64, Const, Loop, Op, Value, opcodes
from manycore.compiler.ir.constants import made_by, number_of
from manycore.compiler.signature import GRID_WORD

# These give one of their operands, or mostly do: an index is clamped or wraps only at the borders.
_MOSTLY_AN_OPERAND = {"index": (0,), "bounded": (0,), "mod": (0,), "min": (0, 1), "max": (0, 1), "select": (1, 2)}
_MAX_DEPTH = 16
_MIN_PERIOD = 32


@dataclass(eq=False)
class Access:
    op: Op
    loops: tuple[Loop, ...]  # around it, outermost first
    number: int  # in program order

    @cached_property
    def indices(self) -> tuple[Value, ...] | None:
        """One for each axis, and then the part of a complex number. None if its offset comes from elsewhere."""
        source = self.op.operands[0].op
        return source.operands if source and source.code == "element" else None


class Indices:
    def __init__(self, program: ir.Program) -> None:
        self.accesses: dict[ir.Buffer, list[Access]] = {}  # of global memory
        self.loops: dict[Value, Loop] = {}  # by their counters
        self.order: dict[Value | Loop, int] = {}  # the place in the program of each loop and each uniform value
        for number, (op, loops) in enumerate(self._walk(program.body, ())):
            if op.code in opcodes.MEMORY and op.buffer.space == "global":
                self.accesses.setdefault(op.buffer, []).append(Access(op, loops, number))
            is_plain = (is_movable(op) or op.code == "index") and op.code not in POSITIONS
            if op.result and is_plain and all(map(self.is_uniform, op.operands)):
                self.order[op.result] = len(self.order)

    def _walk(self, construct: ir.Construct, loops: tuple[Loop, ...]) -> Iterator[tuple[Op, tuple[Loop, ...]]]:
        if isinstance(construct, Loop):
            loops, self.order[construct] = (*loops, construct), len(self.order)
            self.loops.update({construct.counter: construct} if construct.counter else {})
        for node in (node for region in construct.regions for node in region.nodes):
            yield from [(node, loops)] if isinstance(node, Op) else self._walk(node, loops)

    def is_uniform(self, value: Value) -> bool:
        """Whether it follows from the argument block alone."""
        return isinstance(value, Const) or value in self.order

    def exact(self, index: Value) -> AffineForm:
        """The index as a sum, without the steps from the end that it never takes."""
        return self._form(index, False, _MAX_DEPTH)

    def usual(self, index: Value) -> AffineForm:
        """What the index is away from the borders."""
        return self._form(index, True, _MAX_DEPTH)

    def _form(self, index: Value, guesses: bool, depth: int) -> AffineForm:
        form = affine_form(index)
        terms, constant = Counter[Value](), form.constant
        for value, factor in form.terms.items():
            inner = self._behind(value, guesses, depth - 1) if depth else None
            own, offset = inner or AffineForm({value: 1}, 0)
            terms.update({term: factor * each for term, each in own.items()})
            constant += factor * offset
        return AffineForm({value: factor for value, factor in terms.items() if factor}, constant)

    def _behind(self, value: Value, guesses: bool, depth: int) -> AffineForm | None:
        op = value.op
        if op is None or op.code not in _MOSTLY_AN_OPERAND or value.type is not I64:
            return None
        if self.is_uniform(value):
            number = number_of(op.operands[0]) if op.code == "index" else None
            return AffineForm({}, number) if number is not None and number >= 0 else None
        varying = [op.operands[n] for n in _MOSTLY_AN_OPERAND[op.code] if not self.is_uniform(op.operands[n])]
        if len(varying) != 1:
            return None
        form = self._form(varying[0], guesses, depth)
        if op.code == "mod":
            return _near_zero(form, op.operands[1]) if guesses and self.is_uniform(op.operands[1]) else None
        return form if guesses or op.code == "bounded" or (op.code == "index" and self.is_natural(form)) else None

    def is_natural(self, form: AffineForm) -> bool:
        """Whether it is never negative."""
        terms, constant = Counter(form.terms), form.constant
        for value, factor in form.terms.items():
            if factor < 0 and value in self.loops and (count := self.loops[value].count):  # it is least at the last
                last = affine_form(count)
                terms.update({value: -factor} | {term: factor * each for term, each in last.terms.items()})
                constant += factor * (last.constant - 1)
        is_small = all(factor <= 2**12 for factor in terms.values())  # so that the sum can't wrap
        return is_small and constant >= 0 and all(not f or (f > 0 and self._is_count(v)) for v, f in terms.items())

    def _is_count(self, value: Value) -> bool:
        if value.op is None:
            return value in self.loops
        if factors := made_by(value, "mul"):
            return all(map(self._is_count, factors))
        return value.op.code in (*POSITIONS, "length", "index") or grid_axis(value) is not None


def _near_zero(form: AffineForm, modulus: Value) -> AffineForm | None:
    """Without its multiples of the modulus, as in `(i + n - 1) % n`. None for a short period, which wraps often."""
    if (period := number_of(modulus)) is None:
        return AffineForm(
            {value: factor for value, factor in form.terms.items() if value is not modulus}, form.constant
        )
    if period < _MIN_PERIOD:
        return None
    return AffineForm(form.terms, (form.constant + period // 2) % period - period // 2)


def grid_axis(value: Value) -> int | None:
    """The axis of the grid whose length this is."""
    op = value.op
    return op.word - GRID_WORD if op and op.code == "argument" and GRID_WORD <= op.word < GRID_WORD + 3 else None


def position_axis(value: Value) -> int | None:
    return value.op.axis if value.op and value.op.code == "global_id" else None


def wrapped(build: ir.Builder, index: Value, length: Value) -> Value:
    """What the operation `index` gives, without its promise to be in range."""
    return build.op("select", build.op("lt", index, Const(index.type, 0)), build.add(index, length), index)


def is_in_range(build: ir.Builder, axes: Iterable[ir.ArrayAxis], indices: Sequence[Value]) -> Value:
    """Tests the indices of these axes."""
    found: Value = Const(ir.BOOL, True)
    for axis in axes:
        index = indices[axis.number]
        is_below = build.op("lt", index, build.op("length", attribute=axis))
        found = build.op("and", found, build.op("and", build.op("le", Const(I64, 0), index), is_below))
    return found
