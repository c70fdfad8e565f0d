"""How each value differs between the work-items of a gang, and which control flow splits them.

A gang is a run of neighbours on the last axis, its lanes, in one or several neighbouring rows.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.ir import Const, If, Loop, Op, Value, opcodes
from manycore.compiler.ir.constants import made_by, number_of

_MAX_STRIDE = 64
# A guess is followed through at most this many operations: each use repeats them for the gangs where it is wrong.
_MAX_GUESS_AGE = 12
# A shorter period wraps in most gangs.
_MIN_PERIOD = 32
_MAX_SMOOTH_DEPTH = 12
_GENTLE = frozenset({"add", "sub", "neg", "cast", "min", "max", "quot", "shr", "and", "index", "select"})
_GENTLE_FOR_FLOATS = frozenset({"mul", "div", "muladd", "fma", "sqrt", "abs", "floor", "ceil", "rint", "trunc"})


class Pattern(NamedTuple):
    stride: int | None  # the step from one lane to the next; None if there is no such thing
    guess_age: int = 0  # if not 0, the stride holds in most gangs, and a scalar test tells which
    by_row: bool = False

    @property
    def is_uniform(self) -> bool:
        """Across lanes; it may still differ by row."""
        return self.stride == 0 and not self.guess_age


UNIFORM, VARYING = Pattern(0), Pattern(None)


@dataclass
class Divergence:
    patterns: dict[Value, Pattern]
    masked: set[ir.Construct]  # those that lanes reach the end of at different times

    def __getitem__(self, value: Value) -> Pattern:
        return UNIFORM if isinstance(value, Const) else self.patterns[value]

    def splits(self, node: ir.Construct) -> bool:
        """Whether the construct's own condition or count differs between lanes."""
        deciding = _deciding(node)
        return deciding is not None and not self[deciding].is_uniform


def analyse_lanes(root: ir.Block, in_scalars: bool = False, given: Iterable[Value] = ()) -> Divergence:
    """`in_scalars` is for gangs of one work-item, in which nothing differs. The `given` values are uniform."""

    class ScalarAnalysis(_Analysis):
        def op(self, op: Op) -> Pattern:
            return UNIFORM

    analysis = ScalarAnalysis() if in_scalars else _Analysis()
    analysis.lanes.patterns.update(dict.fromkeys(given, UNIFORM))
    return analysis.run(root)


def analyse_function(root: ir.Block) -> Divergence:
    """Its arguments differ from lane to lane."""

    class FunctionAnalysis(_Analysis):
        def op(self, op: Op) -> Pattern:
            return VARYING if op.code == "argument" else super().op(op)

    return FunctionAnalysis().run(root)


def analyse_group(program: ir.Program, cells: frozenset[ir.Buffer]) -> Divergence:
    """With a whole group for a gang: values are uniform or not. All items read the same from `cells`."""
    changing = program.written - cells

    class GroupAnalysis(_Analysis):
        def op(self, op: Op) -> Pattern:
            if op.code in ("global_id", "local_id"):
                return VARYING
            return VARYING if op.code == "load" and op.attribute in changing else super().op(op)

    return GroupAnalysis().run(program.body)


def _deciding(node: ir.Construct) -> Value | None:
    return node.condition if isinstance(node, If) else node.count if isinstance(node, Loop) else None


class _Analysis:
    """Starts from everything uniform, and widens until nothing changes."""

    def __init__(self) -> None:
        self.lanes = Divergence({}, set())
        self.path: list[ir.Construct] = []
        self.changed = True

    def run(self, root: ir.Block) -> Divergence:
        while self.changed:
            self.changed = False
            self.construct(root)
        return self.lanes

    def flow(self, receivers: tuple[Value, ...], values: tuple[Value, ...], masked: bool, revisit: bool) -> None:
        patterns = self.lanes.patterns
        for receiver, value in zip(receivers, values, strict=False):
            new, old = self.lanes[value], patterns.get(receiver)
            same = not masked and not new.guess_age and (old is None or old.stride == new.stride)
            joined = Pattern(new.stride if same else None, 0, new.by_row or masked or (old is not None and old.by_row))
            if joined != old:
                patterns[receiver] = joined
                self.changed |= revisit

    def construct(self, node: ir.Construct) -> None:
        lanes = self.lanes
        if lanes.splits(node):
            lanes.masked.add(node)
        if isinstance(node, Loop):
            self.flow(node.parameters, node.initial, False, revisit=False)
            if node.counter:
                lanes.patterns[node.counter] = UNIFORM
        self.path.append(node)
        for region in node.regions:
            for inner in region.nodes:
                if not isinstance(inner, Op):
                    self.construct(inner)
                elif inner.result:
                    lanes.patterns[inner.result] = self.op(inner)
            if region.exit:
                self.exit(region.exit)
        self.path.pop()
        if isinstance(node, Loop):
            self.flow(node.results, node.parameters, node in lanes.masked, revisit=False)
        for result in node.results:
            lanes.patterns.setdefault(result, UNIFORM)

    def exit(self, exit: ir.Exit) -> None:
        target, masked = exit.target, self.lanes.masked
        if isinstance(target, Loop):
            self.flow(target.parameters, exit.values, False, revisit=True)
            return
        if target not in masked and not masked.isdisjoint(self.path[self.path.index(target) :]):
            masked.add(target)
            self.changed = True
        self.flow(target.results, exit.values, target in masked, revisit=False)

    def op(self, op: Op) -> Pattern:
        code = op.code
        if code in ("global_id", "local_id"):
            return Pattern(int(op.axis == 2), 0, op.axis == 1)
        if code in opcodes.ATOMICS or code == "group_scan" or (code == "load" and op.buffer.space == "local"):
            return Pattern(None, 0, True)
        if code in opcodes.GROUP:
            return UNIFORM
        operands = [self.lanes[value] for value in (op.operands[:2] if code == "index" else op.operands)]
        by_row = any(pattern.by_row for pattern in operands)
        if all(pattern.is_uniform for pattern in operands):
            return Pattern(0, 0, by_row)
        stride, guessed = _stride(op, operands)
        age = max(pattern.guess_age for pattern in operands)
        age += bool(age or guessed)
        if stride is None or abs(stride) > _MAX_STRIDE or age > _MAX_GUESS_AGE:
            return Pattern(None, 0, by_row)
        return Pattern(stride, age, by_row)


def period_of(op: Op) -> int | None:
    """The constant that `op` divides by, or takes the remainder of."""
    number = number_of(op.operands[1])
    if number is None or op.code in ("quot", "rem", "floordiv", "mod"):
        return number  # type: ignore[no-any-return]
    if op.code == "shr":
        return 1 << int(number) if 0 <= number < op.operands[0].type.bits - 1 else None
    return int(number) + 1 if number & (number + 1) == 0 and number < op.operands[0].type.highest else None


def _stride(op: Op, operands: list[Pattern]) -> tuple[int | None, bool]:
    """The stride of the result, and whether it needs a test."""
    assert op.result
    code, type = op.code, op.result.type
    strides = [pattern.stride for pattern in operands if pattern.stride is not None]
    if not type.is_integer or len(strides) < len(operands) or not op.operands[-1].type.is_integer:
        return None, False
    a, b = strides[0], strides[-1]
    if code in ("add", "sub", "neg"):
        return {"add": a + b, "sub": a - b, "neg": -a}[code], False
    if code == "bounded":
        return a, False
    if code == "cast":
        source = op.operands[0].type
        return (a, False) if type.bits <= source.bits else (a, bool(a)) if source.bits >= 32 else (None, False)
    if code in ("mul", "shl") and (number := number_of(op.operands[1])) is not None:
        return a * (number if code == "mul" else 1 << number % 64), False
    if code == "mul" and a == b == 0:
        return 0, False
    if code == "select" and operands[0].is_uniform and strides[1] == b:
        return b, False
    if type.bits < 32:
        return None, False
    if code in ("min", "max") and 0 in (a, b):
        return a + b, True
    if code == "index" and operands[1].is_uniform:
        return a, True
    if code in ("quot", "rem", "floordiv", "mod", "and", "shr") and a >= 0 and operands[1].is_uniform:
        period = period_of(op)
        if (period or 0) >= _MIN_PERIOD or (code not in ("and", "shr") and period is None):
            return (a if code in ("rem", "mod", "and") else 0), True
    return None, False


def is_smooth(value: Value, lanes: Divergence) -> bool:
    """Whether it is likely to follow the work-item's position gently, as in resampling."""

    @cache
    def follows(value: Value, depth: int) -> bool:
        stride, op = lanes[value].stride, value.op
        if stride is not None or not op or not depth:
            return stride is not None and abs(stride) <= 2
        is_gentle = op.code in _GENTLE or (op.code in _GENTLE_FOR_FLOATS and value.type.is_float)
        return is_gentle and all(follows(operand, depth - 1) for operand in op.operands[op.code == "select" :])

    return follows(value, _MAX_SMOOTH_DEPTH)


def is_column(value: Value) -> bool:
    """Whether it is the work-item's position on its group's last axis."""
    if value.type not in (ir.I32, ir.I64):
        return False
    op: Op | None = next(iter(made_by(value, "cast")), value).op
    return op is not None and op.code == "local_id" and op.axis == 2
