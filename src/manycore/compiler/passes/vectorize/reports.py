"""Checks, indices and prints for a gang."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from manycore.compiler.ir import BOOL, I64, U64, Const, Op, Value
from manycore.compiler.passes.folding import TRUE
from manycore.compiler.passes.vectorize.builder import ZERO
from manycore.compiler.passes.vectorize.state import GangState, Part, Parts, T, varying
from manycore.compiler.passes.vectorize.values import extremes, unsigned


class GangReports:
    def __init__(self, state: GangState) -> None:
        self.state, self.build = state, state.build

    def poll(self) -> None:
        """Lets signal handlers run when they are due, and ends the function once the launch has been stopped."""
        self.build.do("poll", TRUE)

    def print(self, op: Op) -> None:
        state, shown = self.state, [self.state[value] for value in op.operands]
        for number, mask in enumerate(state.masks):
            with self.build.each_lane(mask, state.width) as lane:
                self._report(op, False, Const(I64, number), lane, [self._word(parts[number], lane) for parts in shown])

    def check(self, op: Op) -> None:
        self._require(op, self.state.vectors(self.state[op.operands[0]]), op.operands[1:])

    def index(self, op: Op) -> Parts:
        assert op.result
        state, pattern = self.state, self.state.divergence[op.result]
        positions, lengths = state[op.operands[0]], state[op.operands[1]]
        shown = (op.operands[0], *op.operands[2:])
        # Where it can't count from the end, the accesses at it need no second form that gathers.
        wraps = op.operands[0] not in state.never_negative

        def each(function: Callable[[bool, Part, Part], T]) -> list[T]:
            return state.per_part(partial(function, wraps), positions, lengths)

        if op.attribute is not None and pattern.guess_age:
            with self.build.unless(state.all_hold(each(self._surely_inside)), False):
                self._require(op, each(self._inside), shown)
        elif op.attribute is not None:
            self._require(op, each(self._inside), shown)
        if pattern.guess_age:
            return each(self._guessed)
        return state.per_part(varying if pattern.stride is None else lambda x: Part(x.type, x), each(self._wrapped))

    def _wrapped(self, wraps: bool, position: Part, length: Part) -> Value:
        build, at = self.build, self.state.vector(position)
        if not wraps:
            return at
        return build.op("add", at, build.op("and", build.by("shr", at, at.type.bits - 1), self.state.vector(length)))

    def _inside(self, wraps: bool, position: Part, length: Part) -> Value:
        sides = self._wrapped(wraps, position, length), self.state.vector(length)
        return self.build.op("lt", *(self.build.cast(side, unsigned(side.type)) for side in sides))

    def _never_negative(self, wraps: bool, position: Part) -> Value:
        if not wraps:
            return position.test or TRUE
        low, _, ordered = extremes(self.state, position)
        return self.state.all_hold([position.test, ordered, self.build.op("le", Const(low.type, 0), low)])

    def _surely_inside(self, wraps: bool, position: Part, length: Part) -> Value:
        below = self.build.op("lt", extremes(self.state, position)[1], self.state.scalar(length))
        return self.build.op("and", self._never_negative(wraps, position), below)

    def _guessed(self, wraps: bool, position: Part, length: Part) -> Part:
        test, lanes = self._never_negative(wraps, position), partial(self._wrapped, wraps, position, length)
        return Part(position.type, position.base, position.stride, position.delta, test, lanes)

    def _require(self, op: Op, holds: Sequence[Value], shown: Sequence[Value]) -> None:
        state, build = self.state, self.build

        def failing() -> list[Value]:
            return state.within(state.masks, [build.op("not", mask) for mask in holds])

        # Some lane is on, so a scalar that all share decides by itself.
        is_shared = len(set(holds)) == 1 and not holds[0].lanes
        fails = build.op("not", holds[0]) if is_shared else build.any(*failing())
        with build.when(fails, likely=False):
            if op.code == "speculate":
                build.leave(state.deoptimise)
            else:
                self._fault(op, [build.bits(mask, state.width) for mask in failing()], shown)

    def _fault(self, op: Op, failing: Sequence[Value], shown: Sequence[Value]) -> None:
        """Reports the first lane that is set in `failing`."""
        state, emit = self.state, self.build.op

        def of_failing_part(choices: Sequence[Value]) -> Value:
            chosen = choices[-1]
            for bits, choice in zip(failing[-2::-1], choices[-2::-1], strict=True):
                chosen = emit("select", emit("ne", bits, ZERO), choice, chosen)
            return chosen

        lane = emit("lowest_bit", of_failing_part(failing)) if state.lanes else ZERO
        values = [of_failing_part(state.per_part(lambda part: self._word(part, lane), state[x])) for x in shown]
        self._report(op, True, of_failing_part([Const(I64, number) for number in range(len(failing))]), lane, values)
        self.build.leave(state.finish)

    def _word(self, part: Part, lane: Value) -> Value:
        """The bits of a lane. Signed integers keep their sign, since an index may have been cut to 32 bits."""
        value = self.state.lane(part, lane)
        if value.type.is_float:
            value = self.build.op("bitcast", value, type=unsigned(value.type))
        return self.build.cast(value, U64)

    def _report(self, op: Op, is_fault: bool, part: Value, lane: Value, values: Sequence[Value]) -> None:
        state, build, (plane, row, column) = self.state, self.build, self.state.item
        if not state.turn:
            down = build.by("quot", part, state.gang.columns) if state.gang.rows > 1 else ZERO
            across = build.op("sub", part, build.by("mul", down, state.gang.columns))
            row = build.op("add", row, down)
            column = build.op("add", column, build.op("add", build.by("mul", across, state.width), lane))
        build.do("report", Const(BOOL, is_fault), *state.in_grid((plane, row, column)), *values, attribute=op.site)
