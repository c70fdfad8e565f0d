"""Removes the checks, clamps and border tests that ranges settle, and cuts operands to 32 bits where they fit.

Without a guard, it uses only what is true of every launch. With one, it also assumes what is likely, and has the guard
test that. A wrong guess costs time and nothing else: the general version runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from manycore.compiler import ir
from manycore.compiler.analysis import induction
from manycore.compiler.analysis.accumulators import Accumulators
from manycore.compiler.analysis.bounds import Bound
from manycore.compiler.analysis.ranges import DATA, GUARD_SLACK, Ranges, ValueRange
from manycore.compiler.ir import BOOL, I32, I64, Const, Loop, Op, Region, Type, Value, opcodes
from manycore.compiler.ir.constants import made_by, number_of
from manycore.compiler.passes.folding import FALSE, TRUE
from manycore.compiler.passes.rewriter import Rewriter
from manycore.compiler.passes.speculation.guard import Guard

# An offset that is cut to 32 bits stays this far within their limits.
OFFSET_MARGIN = 2**20

# Indices into `bounds.LAUNCHES`: the same grid, with small and with large integer arguments.
_SMALL_GRIDS, _HUGE_GRIDS = (0, 1), (2, 3)
_SMALL_WHOLE_NUMBER = 2**29
_NARROWABLE = frozenset({"min", "max", "floordiv", "mod", "index", *opcodes.COMPARISONS})


@dataclass(frozen=True)
class Assumptions:
    guard: Guard
    boxed: bool  # whether the guard will be asked about parts of the grid
    conditions: dict[Value, bool] = field(default_factory=dict)  # the likely values of these
    words: dict[int, int] = field(default_factory=dict)  # and of these words of the argument block
    early: set[ir.Node] = field(default_factory=set)  # where the fast version may still deoptimise


def remove_checks(
    program: ir.Program, narrows: Callable[[Op | Loop], bool], assumptions: Assumptions | None = None
) -> ir.Program:
    """`narrows` picks what gains from 32 bits."""
    return _Prover(program, narrows, assumptions).rewrite(program)


class _Prover(Rewriter):
    def __init__(
        self, program: ir.Program, narrows: Callable[[Op | Loop], bool], assumptions: Assumptions | None
    ) -> None:
        super().__init__()
        self.narrows, self.assumptions, self.rank = narrows, assumptions, program.rank
        self.ranges = Ranges(
            program, speculative=assumptions is not None, boxed=assumptions is not None and assumptions.boxed
        )
        self.accumulators = Accumulators(self.ranges)
        self.divided = {op.operands for op in ir.operations(program.body) if op.code == "floordiv"}
        self.hinted = {op.operands[0] for op in ir.operations(program.body) if op.code == "likely"}
        self.hinted.update([inner for value in self.hinted for inner in made_by(value, "not")])
        self.arriving: dict[Value, ValueRange] = {}
        self.build.observer = self._define

    def assume(self, claims: Iterable[Bound], *ranges: ValueRange, likely: bool = False) -> bool:
        """Whether the claims, that bounds are not negative, may be relied on. Only `likely` ones go unproved."""
        doubtful = {claim for claim in claims if not claim.is_never_negative()}
        if doubtful and not likely:
            return False
        needs = doubtful.union(*(range.needs for range in ranges))
        return not needs or (self.assumptions is not None and self.assumptions.guard.require(needs))

    def _define(self, node: ir.Node) -> None:
        if not isinstance(node, Op):
            for result in node.results:
                self.ranges.define(result, self.arriving.get(result))
        elif node.result:
            self.ranges.define(node.result)

    def block(self, old: ir.Block | ir.If, body: Region) -> bool:
        facts = self.ranges.facts
        goes_on = super().block(old, body)
        self.ranges.restore(facts)
        return goes_on

    def arm(self, old: Region, new: Region, condition: Value, holds: bool) -> None:
        facts = self.ranges.facts
        self.ranges.learn(condition, holds)
        super().arm(old, new, condition, holds)
        self.ranges.restore(facts)

    def branch(self, old: ir.If) -> bool:
        goes_on = super().branch(old)
        new = self.targets[old]
        if not isinstance(new, ir.If):
            return goes_on
        arrivals = self.arrivals.get(new, [])
        for holds, arm, other in ((True, new.then, new.otherwise), (False, new.otherwise, new.then)):
            if arrivals == [arm.exit]:
                self.ranges.learn(new.condition, holds)
            if arm.exit and other.exit and len(arrivals) == 2 and arm.exit.target is other.exit.target is new:
                for result, mine, theirs in zip(new.results, arm.exit.values, other.exit.values, strict=True):
                    if theirs in (TRUE, FALSE):
                        truth = theirs == FALSE
                        self.ranges.implied[result, truth] = [(new.condition, holds), (mine, truth)]
        return goes_on

    def set_count(self, old: Loop, new: Loop, count: Value) -> None:
        assert old.counter
        iterations = self.ranges.of(count)
        if iterations.low == iterations.high and not iterations.low.terms and self.assume((), iterations):
            count = Const(count.type, iterations.low.constant)
        narrow = self.narrows(old) and self._cut([count])
        super().set_count(old, new, narrow[0] if narrow else count)
        assert new.counter
        self.ranges.define(
            new.counter, ValueRange(Bound(0), iterations.high - 1, iterations.needs, iterations.sources | {(new, 1)})
        )

    def loop_body(self, old: Loop, new: Loop) -> None:
        facts, known = self.ranges.facts, len(self.build.known)
        self._define_parameters(old, new)
        with self.build.inside(new.body):
            if old.counter and new.counter:
                self.values[old.counter] = self.build.op("cast", new.counter, type=old.counter.type)
            self.fill(old.body)
        self.build.forget(known)
        self.ranges.restore(facts)

    def _define_parameters(self, old: Loop, new: Loop) -> None:
        sequences = induction.constant_sequences(old)
        for number, (parameter, initial) in enumerate(zip(new.parameters, new.initial, strict=True)):
            itself = frozenset({(parameter, 1)})
            if numbers := sequences.get(old.parameters[number]):
                self.ranges.define(parameter, ValueRange(Bound(min(numbers)), Bound(max(numbers)), sources=itself))
            elif induction.only_shrinks(old, number) and (start := self.ranges.of(initial)).low.is_never_negative():
                self.ranges.define(parameter, ValueRange(Bound(0), start.high, start.needs, start.sources | itself))
            elif direction := induction.direction(old, number):
                start = self.ranges.of(initial)
                if max(-start.low.lowest, start.high.highest) < 2**62:
                    low, high = (start.low, Bound(I64.highest)) if direction > 0 else (Bound(I64.lowest), start.high)
                    self.ranges.define(parameter, ValueRange(low, high, start.needs, start.sources | itself))
            elif parameter.type is I64 and old.count:
                range = self.accumulators.range(old, number, self.ranges.of(initial))
                self.ranges.define(parameter, range)
                self.arriving[new.results[number]] = range

    def leave(self, target: ir.Construct, values: tuple[Value, ...]) -> None:
        super().leave(target, values)
        for result, value in zip(() if isinstance(target, Loop) else target.results, values, strict=False):
            if value.type.is_integer:
                range, earlier = self.ranges.of(value), self.arriving.get(result)
                self.arriving[result] = (
                    self.ranges.limited(self.ranges.union(range, earlier), value.type) if earlier else range
                )

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        if op.code in ir.opcodes.ARGUMENTS and self.assumptions and op.word in self.assumptions.words:
            surplus = self.ranges.word(op.word) - self.assumptions.words[op.word]
            if self.assume([surplus, -surplus], likely=True):
                return Const(I64, self.assumptions.words[op.word])
        is_early = self.assumptions is not None and op in self.assumptions.early
        if op.code in ("likely", "usual"):
            sides = operands[0].op.operands if operands[0].op and operands[0].op.code in opcodes.COMPARISONS else ()
            is_for_guard = op.code == "likely" and all(DATA.isdisjoint(self.ranges.of(side).sources) for side in sides)
            if not is_early or is_for_guard or isinstance(operands[0], Const):
                return operands[0]
            self.build.effect("speculate", operands[0])  # no guard could test it
            return TRUE
        truncates = op.code in ("saturate", "cast") and operands[0].type.is_float
        if truncates and op.result and op.result.type in (I32, I64) and is_early and self.narrows(op):
            return self._small_whole_number(op, operands[0])
        if op.code in ("lt", "le") and operands[0].type.is_float and self._is_far_from_small(*operands):
            return TRUE
        if op.code in opcodes.OVERFLOW_TESTS:
            return TRUE if self._fits(op.code.removesuffix("_fits"), *operands) else super().op(op, operands)
        if op.code in opcodes.CHECKS:
            if is_early:
                self.build.effect("speculate", operands[0])
            else:
                super().op(op, operands)
            self.ranges.learn(operands[0], True)
            return None
        if op.code in opcodes.MEMORY and operands and self.narrows(op) and self._offsets_fit(op.buffer):
            operands = (self.build.op("cast", operands[0], type=I32), *operands[1:])
        result = None
        if operands and operands[0].type.is_integer and op.code not in opcodes.MEMORY:
            result = (
                self._settle(op, operands)
                or (self._plain_index(op, *operands[:2]) if is_early and op.code == "index" else None)
                or self._narrow(op, operands)
                or self._divide(op.code, operands, operands)
            )
        return result or super().op(op, operands)

    def _small_whole_number(self, op: Op, real: Value) -> Value | None:
        """Speculates that `int(x)` is small, since vectors of floats convert quickly only to 32 bits."""
        assert op.result
        emit = self.build.op
        self.build.effect("speculate", self._is_small(real))
        limits = Const(I32, -_SMALL_WHOLE_NUMBER), Const(I32, _SMALL_WHOLE_NUMBER)
        return emit("cast", emit("bounded", emit("cast", real, type=I32), *limits), type=op.result.type)

    def _is_small(self, real: Value) -> Value:
        return self.build.op("lt", self.build.op("abs", real), Const(real.type, _SMALL_WHOLE_NUMBER))

    def _is_far_from_small(self, low: Value, high: Value) -> bool:
        """Whether one is a float that has been checked to be small, and the other a constant well beyond it."""
        for real, limit in ((low, number_of(high) or 0), (high, -(number_of(low) or 0))):
            if self.assumptions and limit >= I64.highest:
                return ("check", self._is_small(real)) in self.build.known
        return False

    def _fits(self, code: str, a: Value, b: Value) -> bool:
        range = self.ranges.unwrapped(code, self.ranges.of(a), self.ranges.of(b), I64)
        if range is None:
            return False
        margins = [range.low - I64.lowest, -range.high + I64.highest]
        claims = [margin - GUARD_SLACK for margin in margins if not margin.is_never_negative()]
        return self.assume(claims, range, likely=all(claim.sample(_SMALL_GRIDS[1]) >= 0 for claim in claims))

    def _plain_index(self, op: Op, position: Value, length: Value) -> Value | None:
        """An index is seldom negative, so one comparison does for it."""
        range = self.ranges.of(position)
        # Any other is left to the guard, if that tells the borders apart or the index seems always to be negative.
        if DATA.isdisjoint(range.sources) and (
            self.ranges.boxed or all(range.high.sample(n) < 0 for n in _SMALL_GRIDS)
        ):
            return None
        emit = self.build.op
        at, size = (self.narrows(op) and self._cut([position, length])) or (position, length)
        unsigned = Type.integer(at.type.bits, signed=False)
        self.build.effect("speculate", emit("lt", emit("cast", at, type=unsigned), emit("cast", size, type=unsigned)))
        return emit("cast", emit("bounded", at, Const(at.type, 0), emit("add", size, Const(at.type, -1))), type=I64)

    def _settle(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        code = op.code
        if code not in _NARROWABLE and code != "sub_sat":
            return None
        a, b = operands[:2]
        if code == "index":
            return self._index(op, a, b)
        if code == "mod":
            return self._modulo(op, a, b)
        if code == "floordiv":
            return None
        difference = self.ranges.of(b) - self.ranges.of(a)
        if code == "sub_sat":
            needs = self.ranges.needs_to_fit(-difference, I64)
            return self.build.op("sub", a, b) if needs is not None and self.assume(needs, likely=True) else None
        if self.assumptions and op.result in self.assumptions.conditions and difference.is_tight:
            holds = self.assumptions.conditions[op.result]
            if self._is_as_assumed(code, holds, difference, op.result in self.hinted):
                return Const(BOOL, holds)
        if code in ("eq", "ne"):
            if self._is_at_least(difference, 1) or self._is_at_least(-difference, 1):
                return Const(BOOL, code == "ne")
            return None
        if code in ("min", "max"):
            for chosen, other, lead in ((a, b, difference), (b, a, -difference)):
                # A clamp may bite at the borders, but it is no guess that it bites everywhere.
                is_clamp = self.ranges.of(other).follows_position and not self.ranges.of(chosen).follows_position
                lead = lead if code == "min" else -lead
                if self.assume([lead.low], lead) if is_clamp else self._is_at_least(lead, 0):
                    return chosen
            return None
        gap = int(code == "lt")
        if self._is_at_least(difference, gap):
            return TRUE
        return FALSE if self._is_at_least(-difference, 1 - gap) else None

    def _is_as_assumed(self, code: str, holds: bool, difference: ValueRange, is_hinted: bool) -> bool:
        """Tries to assume a comparison's outcome. `difference` is its right side less its left."""
        if code in ("lt", "le"):
            gap = int(code == "lt")
            margins = [difference.low - gap if holds else -difference.high - (1 - gap)]
        elif (code == "ne") == holds:
            margins = [-difference.high - 1, difference.low - 1]
        else:  # only of two lengths, which the launch alone decides
            both = [difference.low, -difference.high]
            return is_hinted and not difference.sources and self.assume(both, difference, likely=True)
        likely = (margin for margin in margins if is_hinted or any(margin.sample(n) >= 0 for n in _SMALL_GRIDS))
        return any(self.assume([margin], difference, likely=True) for margin in likely)

    def _is_at_least(self, range: ValueRange, least: int) -> bool:
        """Proved, or assumed because it fails only at the borders of the grid."""
        margin, most = range.low - least, range.high - least
        likely = self.ranges.boxed and range.is_tight and range.follows_position
        for launches in (_SMALL_GRIDS, _HUGE_GRIDS):
            likely = (
                likely and any(margin.sample(n) >= 0 for n in launches) and all(most.sample(n) >= 0 for n in launches)
            )
        return self.assume([margin], range, likely=likely)

    def _index(self, op: Op, position: Value, length: Value) -> Value | None:
        range, limit = self.ranges.of(position), self.ranges.of(length)
        if isinstance(position, Const) and position.number < 0 and limit.is_tight:  # as in x[-1]
            is_long = self.assume([limit.low + position.number], limit, likely=bool(limit.low.terms))
            return self.build.op("add", length, position) if is_long else None
        likely = range.is_tight and any(range.low.sample(n) >= 0 for n in _SMALL_GRIDS)
        if op.attribute is None:
            return position if self.assume([range.low], range, likely=likely) else None
        room = limit.low - range.high - 1
        # An array's length is expected to be enough. A fixed length is, unless it is too short for a small grid.
        roomy = limit.is_tight and (bool(limit.low.terms) or any(room.sample(n) >= 0 for n in _SMALL_GRIDS))
        if self.assume([range.low, room], range, limit, likely=likely and roomy):
            return position
        return None

    def _modulo(self, op: Op, a: Value, b: Value) -> Value | None:
        """`(i + 1) % n` wraps only at a border, but `i % n` of a flat position wraps all the time."""
        range, divisor = self.ranges.of(a), self.ranges.of(b)
        bare = self.rank == 1 and a.op is not None and a.op.code == "global_id"
        speculative = self.ranges.boxed and range.is_tight and range.follows_position and divisor.is_tight
        speculative = (
            speculative
            and not divisor.follows_position
            and not bare
            and op.operands not in self.divided
            and divisor.low.sample(1) >= 64
        )
        for turns in (0, 1):
            rest = range - divisor if turns else range
            claims = [rest.low, divisor.low - rest.high - 1]
            if self.assume(
                claims, range, divisor, likely=speculative and all(claim.sample(1) >= 0 for claim in claims)
            ):
                return self.build.op("sub", a, b) if turns else a
        return None

    def _cut(self, values: Iterable[Value]) -> list[Value] | None:
        """The values as I32, if they all fit."""
        values = list(values)
        needs = [self.ranges.needs_to_fit(self.ranges.of(value), I32) for value in values]
        if any(need is None for need in needs) or not self.assume(
            (n for need in needs for n in need or ()), likely=True
        ):
            return None
        return [self.build.op("cast", value, type=I32) for value in values]

    def _narrow(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        if not op.result or operands[0].type is not I64 or not self.narrows(op):
            return None
        type, code = op.result.type, op.code
        if code == "cast" and type.is_float:
            cut = self._cut(operands)
            return self.build.op("cast", cut[0], type=type) if cut else None
        if code == "index" and op.attribute is None and (length := self._cut(operands[1:2])):  # so it is in range
            return self.build.op(
                "cast", self.build.op(code, self.build.op("cast", operands[0], type=I32), *length), type=I64
            )
        shifts = code == "shr" and number_of(operands[1]) in range(32)
        if not (code in _NARROWABLE or shifts) or not (cut := self._cut(operands[:2])):
            return None
        if code == "floordiv" and not self.assume([self.ranges.of(operands[0]).low - I32.lowest - 1], likely=True):
            return None  # the lowest value over -1 would not fit
        result = self._divide(code, operands, tuple(cut)) or self.build.op(
            code, *cut, *operands[2:], attribute=op.attribute
        )
        return result if type is BOOL else self.build.op("cast", result, type=I64)

    def _divide(self, code: str, operands: tuple[Value, ...], using: tuple[Value, ...]) -> Value | None:
        """Floor division is the machine's own where no operand is negative."""
        if code not in ("floordiv", "mod"):
            return None
        a, b = map(self.ranges.of, operands)
        claims = [a.low, b.low - 1]
        likely = a.is_tight and b.is_tight and all(claim.sample(1) >= 0 for claim in claims)
        divisor = number_of(using[1])
        if (divisor and divisor & (divisor - 1) == 0) or not self.assume(claims, a, b, likely=likely):
            return None
        type, code = using[0].type, "quot" if code == "floordiv" else "rem"
        if divisor is None:
            return self.build.op(code, *using)
        unsigned = Type.integer(type.bits, signed=False)  # a constant divisor then needs no correction for the sign
        result = self.build.op(code, *(self.build.op("cast", value, type=unsigned) for value in using))
        return self.build.op("cast", result, type=type)

    def _offsets_fit(self, buffer: ir.Buffer) -> bool:
        """Every offset that is used lies within the array, so the array's extent is all that matters."""
        if buffer.space != "global":
            return True
        algebra, extent = self.ranges.algebra, Bound(0)
        for axis in buffer.axes:
            stride = self.ranges.word(axis.stride_word)
            extent += algebra.product(self.ranges.word(axis.length_word), algebra.maximum(stride, -stride))
        return self.assume([-extent + (I32.highest - OFFSET_MARGIN)], likely=True)
