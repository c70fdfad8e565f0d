"""The range of each integer, in terms of the launch, under the conditions that lead to where it is used."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, reduce

from manycore.compiler import ir
from manycore.compiler.analysis.bounds import LAUNCHES, MARGIN, Algebra, Bound
from manycore.compiler.ir import BOOL, I64, Const, Type, Value
from manycore.compiler.ir.constants import made_by
from manycore.compiler.signature import GRID_WORD, MAX_EXTENT

# How many operations back a range is worked out afresh, to profit from conditions met since its definition.
_REFRESH_DEPTH = 4
_MAX_SIZE = 40
GUARD_SLACK = 2**48  # keeps the constants of a claim about all of I64 small enough for a guard's steps
_MIDDLING_LAUNCH = len(LAUNCHES) - 1

Sources = frozenset[tuple[object, int]]
# Stands among a range's sources when it comes from memory or a loop, so that its limits are unlikely to be reached.
DATA: Sources = frozenset({("data", 1), ("data", -1)})


@dataclass(frozen=True, slots=True)
class ValueRange:
    low: Bound
    high: Bound
    needs: frozenset[Bound] = frozenset()  # it holds provided that none of these is negative
    sources: Sources = frozenset()  # the positions and counters that it rises (1) and falls (-1) with

    @property
    def is_tight(self) -> bool:
        """Whether some work-item is likely to reach both limits."""
        return not any((source, -sign) in self.sources for source, sign in self.sources)

    @property
    def follows_position(self) -> bool:
        return any(isinstance(source, int) for source, _ in self.sources)

    def __neg__(self) -> ValueRange:
        return ValueRange(
            -self.high, -self.low, self.needs, frozenset((source, -sign) for source, sign in self.sources)
        )

    def __add__(self, other: ValueRange) -> ValueRange:
        return _joint(self.low + other.low, self.high + other.high, self, other)

    def __sub__(self, other: ValueRange) -> ValueRange:
        return self + -other


# By value; and by pair of values, the least that the second exceeds the first by, as `low`.
Facts = dict[Value | tuple[Value, Value], ValueRange]


def exactly(number: int) -> ValueRange:
    return ValueRange(Bound(number), Bound(number))


@cache
def anything(type: Type) -> ValueRange:
    return ValueRange(Bound(type.lowest), Bound(type.highest), sources=DATA)


def _joint(low: Bound, high: Bound, a: ValueRange, b: ValueRange) -> ValueRange:
    return ValueRange(low, high, a.needs | b.needs, a.sources | b.sources)


class Ranges:
    """Finds the range of each integer in a program.

    With `speculative`, a range may come with needs, for a guard to test. With `boxed`, positions lie in its box.
    """

    def __init__(self, program: ir.Program, speculative: bool, boxed: bool) -> None:
        self.algebra = Algebra()
        self.speculative, self.boxed = speculative, boxed
        self.group, self._known, self._likely = program.group, program.known_words, program.likely_words
        self.axes = program.axes
        self.defined: dict[Value, ValueRange] = {}
        self.facts: Facts = {}
        self._is_supposing = False
        self._fresh: dict[Value, ValueRange] = {}
        # For the result of an `If`: a condition that holds whenever that result is true, and whenever it is false.
        self.implied: dict[tuple[Value, bool], list[tuple[Value, bool]]] = {}
        axes = [axis for buffer in program.buffers for axis in buffer.axes]
        self._sizes = {*range(GRID_WORD, GRID_WORD + 3), *(axis.length_word for axis in axes)}
        self._strides = {axis.stride_word for axis in axes}

    def of(self, value: Value, depth: int = 0) -> ValueRange:
        if isinstance(value, Const):
            return exactly(int(value.number))
        if known := self.facts.get(value) or self._fresh.get(value):
            return known
        if value in self.defined and (not value.op or not self.facts or depth >= _REFRESH_DEPTH):
            return self.defined[value]
        if not value.op or depth > _REFRESH_DEPTH:
            return anything(value.type)
        self._fresh[value] = self.limited(self._compute(value.op, depth + 1), value.type)
        return self._fresh[value]

    def define(self, value: Value, range: ValueRange | None = None) -> None:
        """Records a range where `value` is defined, so that it holds wherever `value` can be used."""
        if value.type.is_integer:
            self.defined[value] = range or self.of(value)

    def restore(self, facts: Facts) -> None:
        if facts is not self.facts:
            self.facts, self._fresh = facts, {}

    def learn(self, condition: Value, holds: bool, depth: int = 0) -> None:
        """Narrows ranges by a condition. `facts` is replaced, never changed, so that it can be restored."""
        if depth > 8:
            return
        for other, truth in self.implied.get((condition, holds), ()):
            self.learn(other, truth, depth + 1)
        op = condition.op
        if op is None:
            return
        if op.code == "not":
            self.learn(op.operands[0], not holds, depth)
        elif op.code == ("and" if holds else "or"):
            for operand in op.operands:
                self.learn(operand, holds, depth + 1)
        elif op.code in ir.opcodes.COMPARISONS and op.operands[0].type.is_integer:
            a, b = op.operands
            if op.code in ("lt", "le"):
                self._learn_order(*((a, b) if holds else (b, a)), gap=int((op.code == "lt") == holds))
            elif (op.code == "eq") == holds:
                self._learn_order(a, b, 0)
                self._learn_order(b, a, 0)
            elif (difference := self.of(a) - self.of(b)).needs:
                return
            elif difference.low.is_never_negative():
                self._learn_order(b, a, 1)
            elif (-difference.high).is_never_negative():
                self._learn_order(a, b, 1)

    def _learn_order(self, a: Value, b: Value, gap: int) -> None:
        """Notes that a + gap <= b."""
        below, above = self.of(a), self.of(b)
        # The newest facts matter most, and keeping few holds the time in proportion to the kernel's size.
        facts = dict(list(self.facts.items())[-48:])
        needs = below.needs | above.needs
        if above.high.lowest - gap < below.high.highest and DATA.isdisjoint(above.sources):
            self._note(facts, a, replace(below, high=self.algebra.minimum(below.high, above.high - gap), needs=needs))
        if below.low.highest + gap > above.low.lowest and DATA.isdisjoint(below.sources):
            self._note(facts, b, replace(above, low=self.algebra.maximum(above.low, below.low + gap), needs=needs))
        for (smaller, its_needs), (larger, other_needs) in itertools.product(self._same_as(a), self._same_as(b)):
            facts[smaller, larger] = ValueRange(Bound(gap), Bound(gap), its_needs | other_needs)
        self.restore(facts)

    def _same_as(self, value: Value) -> Iterator[tuple[Value, frozenset[Bound]]]:
        """`value`, and what it was cast from where the cast keeps the number, each with what that needs."""
        yield value, frozenset()
        for source in made_by(value, "cast"):
            needs = self.needs_to_fit(self.of(source), value.type) if source.type.is_integer else None
            if needs is not None:
                yield from ((same, needs | more) for same, more in self._same_as(source))

    def _note(self, facts: Facts, value: Value, range: ValueRange) -> None:
        if isinstance(value, Const) or range.low.size + range.high.size + len(range.needs) > _MAX_SIZE:
            return
        for same, needs in self._same_as(value):
            facts.pop(same, None)
            facts[same] = replace(range, needs=range.needs | needs)

    def word(self, number: int, type: Type = I64) -> Bound:
        if number in self._known:
            return Bound(int(type.wrap(self._known[number])))
        if number in self._sizes or number in self._strides:
            is_grid = GRID_WORD <= number < GRID_WORD + 3  # an empty grid runs nothing
            lowest = int(is_grid) if number in self._sizes else -MAX_EXTENT
            sizes = (self._likely.get(number, launch.size) for launch in LAUNCHES)
            return self.algebra.input("word", (number, 64), lowest, MAX_EXTENT, sizes)
        samples = (int(type.wrap(self._likely.get(number, min(launch.scalar, type.highest)))) for launch in LAUNCHES)
        return self.algebra.input("word", (number, type.bits), type.lowest, type.highest, samples)

    def union(self, a: ValueRange, b: ValueRange) -> ValueRange:
        return _joint(self.algebra.minimum(a.low, b.low), self.algebra.maximum(a.high, b.high), a, b)

    def needs_to_fit(self, range: ValueRange, type: Type) -> frozenset[Bound] | None:
        """What must hold for `range` to lie within `type`, or None if that is not to be expected."""
        # One short of the lowest value, so that a guard can write the limit.
        margins = (range.low - max(type.lowest, -I64.highest), -range.high + min(type.highest, I64.highest))
        if type.lowest <= range.low.lowest and range.high.highest <= type.highest:
            return range.needs
        doubtful = [margin for margin in margins if not margin.is_never_negative()]
        if doubtful and not (self.speculative and all(margin.sample(_MIDDLING_LAUNCH) >= 0 for margin in doubtful)):
            return None
        return range.needs.union(need - GUARD_SLACK if need.constant > I64.highest else need for need in doubtful)

    def limited(self, range: ValueRange | None, type: Type) -> ValueRange:
        """What is left of the range of an exact result, once it may have wrapped."""
        if range is None or range.low.size + range.high.size + len(range.needs) > _MAX_SIZE:
            return anything(type)
        needs = self.needs_to_fit(range, type)
        if needs is None:
            return anything(type)
        return range if needs is range.needs else replace(range, needs=needs)

    def _position(self, axis: int) -> ValueRange:
        sources = frozenset({(axis, 1)})
        if not self.boxed:
            return ValueRange(Bound(0), self.word(GRID_WORD + axis) - 1, sources=sources)
        highest = self._known.get(GRID_WORD + axis, MAX_EXTENT + 1) - 1
        sizes = [self._likely.get(GRID_WORD + axis, launch.size) for launch in LAUNCHES]
        margin = min(MARGIN, sizes[0] // 5)
        first = self.algebra.input("first", (axis,), 0, highest, (margin for _ in sizes))
        last = self.algebra.input("last", (axis,), 0, highest, (size - 1 - margin for size in sizes))
        return ValueRange(first, last, sources=sources)

    def _compute(self, op: ir.Op, depth: int) -> ValueRange | None:
        assert op.result
        code, type = op.code, op.result.type
        if code in ir.opcodes.ARGUMENTS:
            return ValueRange(word := self.word(op.word, type), word) if type.is_signed else None
        if code == "global_id":
            return self._position(self.axes[op.axis])
        if code == "local_id":
            return ValueRange(Bound(0), Bound(self.group[op.axis] - 1), sources=frozenset({(f"local{op.axis}", 1)}))
        if code == "group_id":
            return self._quotient(self._position(op.axis), exactly(self.group[op.axis]))
        if code == "popcount":
            return ValueRange(Bound(0), Bound(type.bits), sources=DATA)
        if code == "select":
            return self._select(op.operands, depth)
        if code not in ir.opcodes.PURE | {"index"} or code == "bitcast" or op.operands[0].type.is_float:
            return None
        if op.operands[0].type is BOOL:
            return anything(BOOL)
        a = self.of(op.operands[0], depth)
        if len(op.operands) == 1:
            return {"cast": a, "neg": -a}.get(code)
        b = self.of(op.operands[1], depth)
        if code == "sub" and (order := self.facts.get((op.operands[1], op.operands[0]))):
            difference = a - b
            return replace(
                difference, low=self.algebra.maximum(difference.low, order.low), needs=difference.needs | order.needs
            )
        if code == "bounded":
            return self._bounded(a, b, self.of(op.operands[2], depth))
        return self.unwrapped(code, a, b, type)

    def unwrapped(self, code: str, a: ValueRange, b: ValueRange, type: Type) -> ValueRange | None:
        """The range of an operation's result before it wraps."""
        algebra = self.algebra
        if code in ("shl", "shr"):
            if not 0 <= b.low.lowest <= b.high.highest < type.bits:
                return None
            powers = Bound(1 << b.low.lowest), Bound(1 << b.high.highest)
            code, b = "mul" if code == "shl" else "floordiv", replace(b, low=powers[0], high=powers[1])
        if code == "add":
            return a + b
        if code in ("sub", "sub_sat"):
            return a - b
        if code == "mul":
            return self._product(a, b)
        if code in ("min", "max"):
            pick = algebra.minimum if code == "min" else algebra.maximum
            return _joint(pick(a.low, b.low), pick(a.high, b.high), a, b)
        if code == "index":
            return ValueRange(Bound(0), b.high - 1, b.needs, DATA)
        if code == "and":
            masks = [x for x in (b, a) if x.low.is_never_negative()]
            return ValueRange(Bound(0), masks[0].high, masks[0].needs, DATA) if masks else None
        if code in ("or", "xor") and a.low.is_never_negative() and b.low.is_never_negative():
            return ValueRange(
                Bound(0), Bound(2 ** max(a.high.highest, b.high.highest, 0).bit_length() - 1), a.needs | b.needs, DATA
            )
        if code in ("quot", "rem") and not a.low.is_never_negative():
            if not self.speculative or a.low.sample(_MIDDLING_LAUNCH) < 0:
                return None
            a = replace(a, needs=a.needs | {a.low})
        if code not in ("floordiv", "quot", "mod", "rem"):
            return None
        if not (b.low - 1).is_never_negative():
            if not self.speculative or not b.is_tight or b.low.sample(_MIDDLING_LAUNCH) < 1:
                return None
            b = replace(b, needs=b.needs | {b.low - 1})
        if code in ("floordiv", "quot"):
            return self._quotient(a, b)
        needs = b.needs | a.needs if code == "rem" else b.needs
        return ValueRange(Bound(0), b.high - 1, needs, frozenset({(b.high, 1)}) if a.follows_position else DATA)

    def _bounded(self, value: ValueRange, lowest: ValueRange, highest: ValueRange) -> ValueRange:
        promised = _joint(lowest.low, highest.high, lowest, highest)
        # A loop that takes larger steps stops short of its limit. That is worth the needs: a tile may just fit.
        stops_short = any(
            abs(weight) > 1 and atom.code == "floordiv" for atom, weight in (value.high - value.low).terms
        )
        if not value.is_tight or (value.needs - promised.needs and not stops_short):
            return replace(promised, sources=promised.sources | DATA) if value.sources >= DATA else promised
        low, high = self.algebra.maximum(value.low, promised.low), self.algebra.minimum(value.high, promised.high)
        return _joint(low, high, value, promised)

    def _select(self, operands: tuple[Value, ...], depth: int) -> ValueRange:
        condition, *arms = operands
        if self.speculative and (chosen := self._chosen_by_launch(condition, arms, depth)):
            return chosen
        if depth > 1 or self._is_supposing:  # or a chain of selections would take exponential time
            return self.union(*(self.of(arm, depth) for arm in arms))
        facts, fresh, ranges = self.facts, self._fresh, []
        for arm, holds in zip(arms, (True, False), strict=True):
            self._is_supposing = True
            self.learn(condition, holds)
            self._is_supposing = False
            ranges.append(self.of(arm, depth))
            self.facts, self._fresh = facts, fresh
        return self.union(*ranges)

    def _chosen_by_launch(self, condition: Value, arms: list[Value], depth: int) -> ValueRange | None:
        """The one value of a selection that the launch alone decides, such as the end of `x[:n]`."""
        sides = made_by(condition, "lt")
        if not sides or not sides[0].type.is_signed:
            return None
        a, b, yes, no = ranges = [self.of(value, depth) for value in (*sides, *arms)]
        if any(range.low != range.high or range.sources for range in ranges) or not (yes.low.terms or no.low.terms):
            return None
        algebra = self.algebra
        holds = algebra.minimum(algebra.maximum(b.low - a.low, Bound(0)), Bound(1))
        # The arms' own limits hold too, and say more to a proof.
        value = no.low + algebra.product(holds, yes.low - no.low)
        value = algebra.minimum(
            algebra.maximum(value, Bound(min(yes.low.lowest, no.low.lowest))),
            Bound(max(yes.low.highest, no.low.highest)),
        )
        return ValueRange(value, value, a.needs | b.needs | yes.needs | no.needs)

    def _product(self, a: ValueRange, b: ValueRange) -> ValueRange:
        algebra = self.algebra
        if b.high.highest <= 0 and b.low.lowest < 0:
            return -self._product(a, -b)
        if b.low.lowest >= 0 and (a.low.lowest >= 0 or b.low == b.high):
            return _joint(algebra.product(a.low, b.low), algebra.product(a.high, b.high), a, b)
        corners = [algebra.product(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        return _joint(reduce(algebra.minimum, corners), reduce(algebra.maximum, corners), a, b)

    def _quotient(self, a: ValueRange, b: ValueRange) -> ValueRange:
        """The range of `a // b`, for a positive `b`."""
        algebra = self.algebra
        low = algebra.minimum(algebra.quotient(a.low, b.low), algebra.quotient(a.low, b.high))
        high = algebra.maximum(algebra.quotient(a.high, b.low), algebra.quotient(a.high, b.high))
        return _joint(low, high, a, -b)
