"""Emits a translation's operations and checks."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.core.merge_notes import MergeNotes
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import Coordinates, Number, Static, Symbolic, i64, is_python_number
from manycore.compiler.signature import Options

Message = Sequence[str | Number]


class Diverted(Exception):
    """Control has left the region that is being built, so what follows in it is never reached."""


class Tracer(ir.Builder):
    """The options and the current place of a translation. New operations go to the end of `region`."""

    def __init__(self, options: Options) -> None:
        super().__init__(ir.Region())
        self.options = options  # the kernel's own. The next three are turned off in the prelude
        self.checked = options.checked
        self.float32 = options.float32
        self.relaxed = options.fastmath
        self.is_kernel = True  # rather than a function that gives a number
        self.rank = 1
        self.group = (1, 1, 1)

        self.dissolved: dict[ir.Region, ir.Region] = {}  # the bodies of needless blocks, and where they went
        self.variables: dict[str, Symbolic] = {}  # those of the function that is being translated
        self.calls: list[object] = []  # the functions that are being inlined, outermost first
        self.first_argument = ""  # the words for it, in the call that is being made
        self.notes = MergeNotes()
        self.in_prelude = False
        self.ints_wrap = False  # as they do in most of the prelude
        self.nesting = 0
        self.steps = self.retraced_steps = 0

        # The order in which values were made tells whether one is visible after a construct. Arguments aren't listed.
        self.births: dict[ir.Value, int] = {}
        self.new_objects: set[Symbolic] = set()  # see `identity`
        self.narrow_sums: dict[ir.Value, ir.Position | None] = {}  # results of + and - in 8 or 16 bits

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > limits.MAX_STEPS:
            raise limits.too_large()

    def discard_steps(self, kept: int) -> None:
        """Takes a trace that will be made again out of the kernel's size."""
        self.retraced_steps += self.steps - kept
        self.steps = kept
        if self.retraced_steps > limits.MAX_RETRACED_STEPS:
            raise Refusal(
                f"the types in these loops take over {limits.MAX_RETRACED_STEPS:,} steps to find",
                "Give variables their final types before the loops, or split the kernel",
            )

    def fresh(self, type: ir.Type) -> ir.Value:
        value = ir.Value(type)
        self.births[value] = len(self.births)
        return value

    def op(
        self, code: str, *operands: ir.Value, type: ir.Type | None = None, attribute: ir.Attribute = None
    ) -> ir.Value:
        self.step()
        result = self.fresh(type or ir.builder.result_type(code, operands, attribute))
        self.region.nodes.append(ir.Op(code, operands, result, attribute, self.relaxed, self.position))
        return result

    def int_op(
        self,
        kind: NumberType,
        code: str,
        *operands: ir.Value,
        type: ir.Type | None = None,
        attribute: ir.Attribute = None,
    ) -> ir.Value:
        """An operation on integers of `kind`. One on Python's ints has Python's meaning, which a pass adds."""
        result = self.op(code, *operands, type=type, attribute=attribute)
        assert result.op
        result.op.unbounded = kind is scalars.INT and not self.ints_wrap
        return result

    def from_stored(self, kind: NumberType, *parts: ir.Value) -> Number:
        """The number that memory holds as these."""
        if kind.is_bool:
            return Number(kind, self.op("ne", parts[0], ir.Const(ir.U8, 0)))
        return Number(kind, self.from_parts(*parts) if kind.is_complex else parts[0])

    def to_stored(self, number: Number) -> tuple[ir.Value, ...]:
        return (self.op("cast", number.value, type=ir.U8),) if number.kind.is_bool else self.parts(number.value)

    def moved(self, origin: Coordinates, stride: Coordinates, count: ir.Value) -> Coordinates:
        """`origin + count * stride`."""
        zero, pairs = i64(0), zip(origin, stride, strict=True)
        return tuple([at if step is zero else self.add(at, self.multiply(count, step)) for at, step in pairs])

    def scaled(self, stride: Coordinates, factor: ir.Value) -> Coordinates:
        return tuple([self.multiply(step, factor) for step in stride])

    def effect(self, code: str, *operands: ir.Value, attribute: ir.Attribute = None) -> None:
        self.step()
        self.region.nodes.append(ir.Op(code, operands, None, attribute, False, self.position))

    def site(self, parts: Sequence[str | ir.Field]) -> ir.Site:
        assert self.position is not None
        return ir.Site(tuple(parts), self.position)

    def report(self, message: Message) -> tuple[ir.Site, list[ir.Value]]:
        parts = [part if isinstance(part, str) else ir.Field(part.kind.dtype, True) for part in message]
        return self.site(parts), [part.value for part in message if isinstance(part, Number)]

    def check(self, holds: ir.Value, *message: str | Number) -> None:
        """Faults unless `holds`. `checked=False` drops it."""
        if self.checked and holds != ir.Const(ir.BOOL, True):
            site, values = self.report(message)
            self.effect("check", holds, *values, attribute=site)

    def require(self, code: str, value: ir.Value, *message: str | Number) -> None:
        """Faults unless 0 is "ne", "lt" or "le" the integer `value`."""
        if isinstance(value, ir.Const):
            self.check(ir.Const(ir.BOOL, getattr(operator, code)(0, value.number)), *message)
        elif self.checked and (code != "le" or value.type.is_signed):
            zero = ir.Const(value.type, 0)
            self.check(self.op(code, value, zero) if code == "ne" else self.op(code, zero, value), *message)

    def fault(self, site: ir.Site, *values: ir.Value) -> NoReturn:
        self.effect("check", ir.Const(ir.BOOL, False), *values, attribute=site)
        raise Diverted

    @contextmanager
    def inside(self, region: ir.Region, nests: bool = True) -> Iterator[None]:
        """Builds `region`, until the end of the `with` or until control leaves it."""
        outer, self.region = self.region, region
        self.nesting += nests
        if nests and self.nesting > limits.MAX_NESTING and not self.in_prelude:
            raise Refusal(
                f"branches and loops are nested over {limits.MAX_NESTING} deep, counting those of helpers",
                "Flatten them with early returns, or split the kernel",
            )
        try:
            yield
        except Diverted as diverted:
            # From Python 3.12 its frames form a cycle, which would keep the launch's arrays until a collection.
            diverted.__traceback__ = None
        finally:
            self.region = outer
            self.nesting -= nests

    @contextmanager
    def exactly(self) -> Iterator[None]:
        """Turns `fastmath` off for the operations that are emitted in the block."""
        outer, self.relaxed = self.relaxed, False
        try:
            yield
        finally:
            self.relaxed = outer

    @property
    def float(self) -> NumberType:
        """The kind of Python's float."""
        return scalars.NARROW_FLOAT if self.float32 else scalars.FLOAT

    def kind(self, symbolic: Symbolic) -> NumberType:
        if isinstance(symbolic, Number):
            return symbolic.kind
        assert isinstance(symbolic, Static) and is_python_number(symbolic.value), symbolic
        value = symbolic.value
        if isinstance(value, np.generic):
            return scalars.kind_of(value.dtype)
        if isinstance(value, int):
            return scalars.BOOL if isinstance(value, bool) else scalars.INT
        return self.float.complex if isinstance(value, complex) else self.float

    def promote(self, *given: NumberType) -> NumberType:
        return scalars.promote(*given, float32=self.float32)

    def constant(self, value: object) -> Static:
        """`value`, with a Python float rounded as `float32=True` asks."""
        if self.float32 and (type(value) is float or type(value) is complex):
            with np.errstate(all="ignore"):
                value = (np.float32(value) if isinstance(value, float) else np.complex64(value)).item()
        return Static(value)
