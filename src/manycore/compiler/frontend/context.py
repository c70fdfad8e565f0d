"""The state of one translation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend import kinds, limits
from manycore.compiler.frontend.kinds import Kind
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.outside import Outside
from manycore.compiler.frontend.terms import Number, Static, Term, is_python_number
from manycore.compiler.signature import Options

Message = Sequence[str | Number]
Inliner = Callable[["Context", Any, Sequence[Term], dict[str, Term]], Term]


class Diverted(Exception):
    """Control has left the region that is being built, so what follows in it is never reached."""


class LoopMemory:
    """What the passes so far have found for one loop. A helper's loop has one of these for each call."""

    def __init__(self) -> None:
        self.heads: dict[object, dict[str, Term]] = {}  # by the types with which it was entered
        self.inner: dict[tuple[object, int], LoopMemory] = {}
        self.met: dict[object, int] = {}  # how often this pass has met each inner loop
        self.copied: set[Hashable] = set()  # where its head has needed a copy of an array

    def enter(self, statement: object) -> LoopMemory:
        self.met[statement] = self.met.get(statement, 0) + 1
        return self.inner.setdefault((statement, self.met[statement]), LoopMemory())


class Context:
    def __init__(self, options: Options, outside: Outside, inliner: Inliner, call: Inliner) -> None:
        self.outside = outside
        self.inliner = inliner
        self.call = call  # of any term that can be called
        self.checked = options.checked
        self.float32 = options.float32
        self.relaxed = options.fastmath
        self.is_kernel = True  # rather than a function that gives a number
        self.rank = 1
        self.group = (1, 1, 1)

        self.region = ir.Region()
        self.dissolved: dict[ir.Region, ir.Region] = {}  # the bodies of needless blocks, and where they went
        self.position: ir.Position | None = None
        self.variables: dict[str, Term] = {}  # those of the function that is being translated
        self.calls: list[object] = []  # the functions that are being inlined, outermost first
        self.first_argument = ""  # the words for it, in the call that is being made
        self.in_prelude = False
        self.ints_wrap = False  # as they do in most of the prelude
        self.nesting = 0
        self.steps = 0

        # The order in which values were made tells whether one is visible after a construct. Arguments aren't listed.
        self.births: dict[ir.Value, int] = {}
        self.magnitudes = outside.magnitudes
        self.narrow_sums: dict[ir.Value, ir.Position | None] = {}  # results of + and - in 8 or 16 bits
        self.python_ints: set[ir.Value] = set()  # see `int_op`
        self.huge_constants: dict[ir.Value, int] = {}  # those of them that stand for a constant beyond int64
        self.sentinels: dict[ir.Value, Message] = {}  # see `merged_ints`
        self.loop = LoopMemory()  # that of the innermost loop

        self.made: set[ir.Buffer] = set()  # those of the arrays that NumPy would have made
        # What such a buffer holds and in which loop it was made, until it may have changed or paths have met.
        self.untouched: dict[ir.Buffer, tuple[LoopMemory, Kind, Sequence[Number]]] = {}
        self.by_reference: Collection[Hashable] = ()  # see `copies`

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > limits.MAX_STEPS:
            raise limits.too_large()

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

    def int_op(self, kind: Kind, code: str, *operands: ir.Value, type: ir.Type | None = None) -> ir.Value:
        """An operation on integers of `kind`. One on Python's ints has Python's meaning, which `overflow` adds."""
        result = self.op(code, *operands, type=type)
        if kind is kinds.INT and not self.ints_wrap:
            self.python_ints.add(result)
        return result

    def effect(self, code: str, *operands: ir.Value, attribute: ir.Attribute = None) -> None:
        self.step()
        self.region.nodes.append(ir.Op(code, operands, None, attribute, False, self.position))

    def site(self, parts: Sequence[str | ir.Field]) -> ir.Site:
        assert self.position is not None
        return ir.Site(tuple(parts), self.position)

    def report(self, message: Message) -> tuple[ir.Site, list[ir.Value]]:
        parts = [part if isinstance(part, str) else ir.Field(part.kind.dtype, True) for part in message]
        return self.site(parts), [value for part in message if isinstance(part, Number) for value in part.parts]

    def check(self, holds: ir.Value, *message: str | Number) -> None:
        """Faults unless `holds`. `checked=False` drops it."""
        if self.checked and holds != ir.Const(ir.BOOL, True):
            site, values = self.report(message)
            self.effect("check", holds, *values, attribute=site)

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
        except Diverted:
            pass
        finally:
            self.region = outer
            self.nesting -= nests

    @contextmanager
    def exactly(self) -> Iterator[None]:
        """For steps that `fastmath` must leave alone."""
        outer, self.relaxed = self.relaxed, False
        try:
            yield
        finally:
            self.relaxed = outer

    def expand(self, function: Callable[..., object], *arguments: Term, ints_wrap: bool = True) -> Term:
        """Inlines a function of the prelude. It sees no options, and its code counts as the caller's line."""
        outer = self.checked, self.float32, self.relaxed, self.in_prelude, self.ints_wrap
        self.checked, self.float32, self.relaxed, self.in_prelude = False, False, False, True
        self.ints_wrap |= ints_wrap
        try:
            return self.inliner(self, function, arguments, {})
        finally:
            self.checked, self.float32, self.relaxed, self.in_prelude, self.ints_wrap = outer

    @property
    def float(self) -> Kind:
        """The kind of Python's float."""
        return kinds.NARROW_FLOAT if self.float32 else kinds.FLOAT

    def kind(self, term: Term) -> Kind:
        if isinstance(term, Number):
            return term.kind
        assert isinstance(term, Static) and is_python_number(term.value), term
        value = term.value
        if isinstance(value, np.generic):
            return kinds.kind_of(value.dtype)
        if isinstance(value, int):
            return kinds.BOOL if isinstance(value, bool) else kinds.INT
        return self.float.complex if isinstance(value, complex) else self.float

    def promote(self, *given: Kind) -> Kind:
        return kinds.promote(*given, float32=self.float32)

    def constant(self, value: object) -> Static:
        """`value`, with a Python float rounded as `float32=True` asks."""
        if self.float32 and (type(value) is float or type(value) is complex):
            with np.errstate(all="ignore"):
                value = (np.float32(value) if isinstance(value, float) else np.complex64(value)).item()
        return Static(value)
