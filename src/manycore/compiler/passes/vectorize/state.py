"""How a gang holds its values, and what every part of the vectoriser needs to know of the gang being built.

A value is a `Part` for each of the gang's vectors. Parts that are equal are the same object, so that what they share
is computed once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import Divergence
from manycore.compiler.analysis.induction import never_negative
from manycore.compiler.analysis.uses import used_values
from manycore.compiler.ir import BOOL, I32, I64, Const, Type, Value
from manycore.compiler.passes.folding import TRUE
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.passes.vectorize.builder import ZERO, VectorBuilder
from manycore.compiler.passes.vectorize.plan import Gang, GangPlan

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class Part:
    """One vector's worth of a value.

    With a `base`, lane n holds `base + delta + n * stride`, provided that `test` is true if there is one.
    """

    type: Type
    base: Value | None = None
    stride: int = 0
    delta: int = 0
    test: Value | None = None
    lanes: Value | Callable[[], Value] | None = None  # the vector, where there is no base or it has a test

    @property
    def is_uniform(self) -> bool:
        return self.base is not None and self.stride == 0 and self.test is None


Parts = Sequence[Part]
# For each part, its lanes that are running.
Masks = Sequence[Value]


def varying(lanes: Value) -> Part:
    return Part(lanes.type, lanes=lanes)


class Turn(NamedTuple):
    """The work-item for which a team runs: its place in the gang around, and that gang's values."""

    gang: Gang
    part: int
    lane: Value
    values: dict[Value, Parts]


class GangState:
    """Whenever code with an effect runs, at least one lane of `masks` is on."""

    def __init__(self, program: ir.Program, target: TargetInfo, plan: GangPlan, divergence: Divergence) -> None:
        self.program, self.target, self.plan, self.divergence = program, target, plan, divergence
        self.build = VectorBuilder(ir.Region())
        self.build.lookahead = plan.lookahead
        self.values: dict[Value, Parts] = {}
        self.item: Sequence[Value] = (ZERO, ZERO, ZERO)  # the position of the gang's first work-item
        self.group: Sequence[Value] = self.item  # and of its group's first, in a cooperative kernel
        self.local: Sequence[Value] = self.item  # the difference
        self.turn: Turn | None = None
        self.arguments: Sequence[Value] = ()  # of a function, which may differ from lane to lane
        self.finish = ir.Block()  # leaving it ends the function
        self.deoptimise = ir.Block()  # and leaving this hands the gang over to the general version
        self.regroup(plan.gang)

    def regroup(self, gang: Gang) -> None:
        """Goes on with another gang, all of whose lanes are on."""
        self.gang, self.width = gang, gang.width
        self.lanes = gang.width if gang.width > 1 else 0  # of the IR's values
        self.masks: Masks = [TRUE] * gang.parts
        self.last_lane: Value = Const(I64, gang.width - 1)  # no lane of a part beyond it is ever on

    def __getitem__(self, value: Value) -> Parts:
        if isinstance(value, Const):
            return self.uniform(value)
        if self.turn and value not in self.values:
            parts = self.turn.values[value]
            return self.uniform(self.lane(parts[self.turn.part % len(parts)], self.turn.lane, self.turn.gang.width))
        parts = self.values[value]
        # What a group computes once is used by gangs of several shapes.
        return parts if len(parts) == len(self.masks) else [parts[0]] * len(self.masks)

    @cached_property
    def used(self) -> dict[Value, None]:
        return used_values(self.program.body)

    @cached_property
    def never_negative(self) -> set[Value]:
        return never_negative(self.program.body)

    @property
    def is_masked(self) -> bool:
        return any(mask != TRUE for mask in self.masks)

    def only_stores(self, op: ir.Op) -> bool:
        """Whether it is a store, or an addition to this thread's own memory whose old value nothing uses."""
        if op.code == "atomic_add":
            return op.result not in self.used and (op.buffer.space == "shared" or op.attribute in self.plan.summed)
        return op.code == "store"

    def in_grid(self, position: Sequence[Value]) -> list[Value]:
        """A position with its axes in the grid's own order."""
        return [position[self.program.axes.index(axis)] for axis in range(3)]

    def has_own_copy(self, buffer: ir.Buffer) -> Value:
        return self.build.make("is_copied", (), BOOL, 0, self.plan.summed.index(buffer))

    def uniform(self, scalar: Value) -> Parts:
        return [Part(scalar.type, scalar)] * len(self.masks)

    def linear(self, bases: Sequence[Value], stride: int) -> Parts:
        """Makes a value with a stride, from lane 0 of each row."""
        if len(self.masks) == 1:
            return [Part(bases[0].type, bases[0], stride)]
        step, columns = stride * self.width, range(self.gang.columns)
        rows = {base: [Part(base.type, base, stride, column * step) for column in columns] for base in bases}
        return [rows[base][column if stride else 0] for base in bases for column in columns]

    def per_part(self, function: Callable[..., T], *operands: Sequence[object]) -> list[T]:
        """Calls `function` once for each different combination of parts."""
        if len(operands[0]) == 1:
            return [function(*[parts[0] for parts in operands])]
        keys = list(zip(*operands, strict=True))
        results = {key: function(*key) for key in dict.fromkeys(keys)}
        return [results[key] for key in keys]

    def scalar(self, part: Part) -> Value:
        """Lane 0 of a part that has a base."""
        assert part.base
        return self.build.by("add", part.base, part.delta) if part.delta else part.base

    def vector(self, part: Part, width: int = 0) -> Value:
        """All its lanes; as one scalar, if they are the same."""
        if isinstance(part.lanes, Value):
            return part.lanes
        if not part.lanes and not part.stride:
            return self.scalar(part)
        build = self.build
        if part not in build.known:
            if part.lanes:
                build.known[part] = part.lanes()
            else:
                assert part.base
                steps = (part.delta + lane * part.stride for lane in range(width or self.width))
                build.known[part] = build.op("add", part.base, build.constant(part.type, steps))
        return build.known[part]

    def vectors(self, parts: Parts) -> list[Value]:
        return [self.vector(part) for part in parts]

    def lane(self, part: Part, lane: Value, width: int = 0) -> Value:
        """The scalar in a lane, whose number is an I64."""
        build = self.build
        if part.base is None or part.test:
            return build.extract(self.vector(part, width), lane)
        step = build.by("mul", build.cast(lane, part.type), part.stride) if part.stride else None
        return build.op("add", self.scalar(part), step) if step else self.scalar(part)

    def within(self, outer: Masks, masks: Iterable[Value]) -> list[Value]:
        return [self.build.op("and", *pair) for pair in zip(outer, masks, strict=True)]

    def all_hold(self, tests: Iterable[Value | None]) -> Value:
        return self.build.reduce("and", [test for test in tests if test] or [TRUE])

    def mask_beyond(self, count: Value) -> None:
        """Turns off all lanes but the first `count`, an I64 above zero."""
        build = self.build
        self.last_lane = build.by("add", build.by("min", count, self.width), -1)
        self.masks = [build.op("le", build.constant(I32, range(self.width)), build.cast(self.last_lane, I32))]
