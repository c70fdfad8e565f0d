"""Gives a count to each `while` loop that steps a variable towards a limit, so that it is as good as a `for`.

The counted loop has the iterations in which the test passes. After it stands what the body does once the test fails.
"""

from __future__ import annotations

from dataclasses import dataclass

from manycore.compiler import ir
from manycore.compiler.analysis.induction import step_of
from manycore.compiler.analysis.ranges import Ranges
from manycore.compiler.analysis.uses import defined_in, loops_in, outer_targets, regions_in
from manycore.compiler.ir import BOOL, I64, U64, Const, Loop, Op, Region, Value
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.copying import Copier
from manycore.compiler.passes.rewriter import Rewriter, values_like
from manycore.compiler.passes.scalar.hoisting import hoist_within

_MAX_LAST_NODES = 24
# From a start within the first, steps within the second would take years to wrap.
_FAR, _SMALL_STEP = 2**62, 2**8


@dataclass(frozen=True)
class _Count:
    number: int  # of the parameter
    step: Value
    is_subtracted: bool
    rises: bool
    test: Op  # compares the parameter plus `lead` with `limit`
    lead: int
    limit: Value
    passes: bool  # the test's result until the limit is reached
    is_strict: bool  # whether the limit itself is left out


def count_loops(program: ir.Program) -> ir.Program:
    """It may change `program`."""
    stepping = [loop for loop in loops_in(program.body) if not loop.count and _steps(loop)]
    if not stepping:
        return program
    for region in regions_in(program.body):
        for loop in (loop for loop in stepping if loop in region.nodes):
            hoist_within(around := Region([loop]))  # a limit such as `ends[i]` is read in the loop
            place = region.nodes.index(loop)
            region.nodes[place : place + 1] = around.nodes
    ranges = Ranges(program, speculative=False, boxed=False)
    counts = {loop: found for loop in stepping if (found := _count_of(loop, ranges))}
    return _Counter(counts).rewrite(program) if counts else program


def _steps(loop: Loop) -> bool:
    return any(step_of(loop, number) for number in range(len(loop.parameters)))


def _count_of(loop: Loop, ranges: Ranges) -> _Count | None:
    inside = defined_in(loop)
    for number, parameter in enumerate(loop.parameters):
        stepped = step_of(loop, number)
        if not stepped or stepped[0] in inside or parameter.type is U64:
            continue
        step, is_subtracted = stepped
        sizes = ranges.of(step)
        if sizes.low.lowest <= 0 <= sizes.high.highest:
            continue
        rises = (sizes.low.lowest > 0) != is_subtracted
        for test in (op for op in ir.operations(loop) if op.code in ("lt", "le")):
            for side, (moving, limit) in enumerate((test.operands, test.operands[::-1])):
                lead = _lead(moving, parameter)
                if lead is None or limit in inside:
                    continue
                passes = rises == (side == 0)
                count = _Count(
                    number, step, is_subtracted, rises, test, lead, limit, passes, passes == (test.code == "lt")
                )
                if _never_wraps(loop, count, ranges) and _ends_soon(loop, count):
                    return count
    return None


def _lead(value: Value, parameter: Value) -> int | None:
    terms = made_by(value, "add")
    if terms and terms[0] is parameter and isinstance(terms[1], Const) and abs(terms[1].number) <= _SMALL_STEP:
        return int(terms[1].number)
    return 0 if value is parameter else None


def _never_wraps(loop: Loop, count: _Count, ranges: Ranges) -> bool:
    """Whether the variable can't step over the limit and come round again, and the distance between them fits."""

    def size(value: Value) -> int:
        return max(-ranges.of(value).low.lowest, ranges.of(value).high.highest)

    type, step, first = count.limit.type, size(count.step), loop.initial[count.number]
    if step == 1 and count.is_strict:
        return True
    if type is I64 and size(first) < _FAR and step <= _SMALL_STEP:
        return True
    limit, start = ranges.of(count.limit), ranges.of(first)
    room = type.highest - limit.high.highest if count.rises else limit.low.lowest - type.lowest
    lower = start if count.rises else limit
    is_checked = not count.lead and any(
        isinstance(node, Op) and node.code == "check" and _tests_step(node.operands[0], loop, count)
        for node in loop.body.nodes
    )
    spans = (lower.low.lowest >= 0 and not count.lead) or size(first) + size(count.limit) < _FAR
    return (room >= step or is_checked) and spans and step < _FAR


def _tests_step(condition: Value, loop: Loop, count: _Count) -> bool:
    operands = made_by(condition, "sub_fits" if count.is_subtracted else "add_fits")
    return operands == (loop.parameters[count.number], count.step)


def _ends_soon(loop: Loop, count: _Count) -> bool:
    """Whether the body leaves the loop, with little more to do, once the test has failed."""
    trial = _Trial(count)
    trial.targets.update((target, target) for target in outer_targets(loop))
    if trial.nodes(loop.body.nodes):
        return False
    nodes = [inner for node in trial.build.region.nodes for inner in ir.walk(node)]
    return len(nodes) <= _MAX_LAST_NODES and not any(isinstance(node, Loop) for node in nodes)


class _Trial(Copier):
    def __init__(self, count: _Count) -> None:
        super().__init__()
        self.count = count

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        return Const(BOOL, not self.count.passes) if op is self.count.test else super().op(op, operands)


class _Counter(Rewriter):
    def __init__(self, counts: dict[Loop, _Count]) -> None:
        super().__init__()
        self.counts = counts
        self.outcomes: dict[Op, Value] = {}

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        return self.outcomes.get(op) or super().op(op, operands)

    def loop(self, old: Loop) -> bool:
        if not (count := self.counts.get(old)):
            return super().loop(old)
        assert old.body.exit
        emit, variable, initial = self.build.op, old.parameters[count.number], self.mapped(old.initial)
        step, limit = (emit("cast", value, type=I64) for value in self.mapped((count.step, count.limit)))
        step = emit("neg", step) if count.is_subtracted else step
        first = emit("cast", emit("add", initial[count.number], Const(variable.type, count.lead)), type=I64)
        iterations = self._iterations(count, first, limit, step)

        def set_variable(value: Value) -> None:
            self.values[variable] = emit(
                "add", emit("cast", value, type=variable.type), Const(variable.type, -count.lead)
            )

        # The variable's own parameter stays, but nothing uses it.
        new = Loop(initial, values_like(initial), iterations, Value(I64), Region(), values_like(initial), old.position)
        assert new.counter
        self.targets[old], self.outcomes[count.test] = new, Const(BOOL, count.passes)
        self.values.update(zip(old.parameters, new.parameters, strict=True))
        for op in ir.operations(old):
            if op.code in ir.opcodes.WRITES or op.code == "barrier":
                self.build.clobber(op)
        known = len(self.build.known)
        with self.build.inside(new.body):
            value = emit("add", first, emit("mul", new.counter, step))
            last = emit("add", limit, Const(I64, count.is_strict * (-1 if count.rises else 1)))
            is_plain = isinstance(first, Const) and step == Const(I64, 1)
            set_variable(
                value if is_plain else emit("bounded", value, *((first, last) if count.rises else (last, first)))
            )
            self.fill(old.body)
        self.build.forget(known)
        self.build.append(new)
        self.values.update(zip(old.parameters, new.results, strict=True))
        set_variable(emit("add", first, emit("mul", emit("max", iterations, Const(I64, 0)), step)))
        self.outcomes[count.test] = Const(BOOL, not count.passes)
        goes_on = self.nodes(old.body.nodes)
        assert not goes_on
        return False

    def _iterations(self, count: _Count, first: Value, limit: Value, step: Value) -> Value:
        emit, one = self.build.op, Const(I64, 1)
        span = emit("sub_sat", limit, first) if count.rises else emit("sub_sat", first, limit)
        size = step if count.rises else emit("neg", step)
        if size == one:
            return span if count.is_strict else emit("sub_sat", span, Const(I64, -1))
        return emit(
            "sub_sat", emit("floordiv", emit("sub_sat", span, one) if count.is_strict else span, size), Const(I64, -1)
        )
