"""The state of one translation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from manycore.compiler import ir
from manycore.compiler.frontend.core.captures import Captures
from manycore.compiler.frontend.core.doubts import Doubts
from manycore.compiler.frontend.core.sweep_notes import SweepNotes
from manycore.compiler.frontend.core.tracer import Tracer
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import Number, Static, Symbolic, Tuple
from manycore.compiler.signature import ConstantType, Options, constant

Call = Callable[["Tracing", Any, Sequence[Symbolic], dict[str, Symbolic]], Symbolic]


class Callbacks(NamedTuple):
    """The parts of the front end that the layers below them recurse into."""

    inline: Call  # of a Python function, or of a `Closure`
    call: Call  # of any symbolic value that can be called
    copies: Callable[[Tracing], Any]  # makes a `joins.ArrayMerger`
    walk: Callable[..., None]  # `loops.walk`


class LoopMemory:
    """What earlier attempts at tracing one loop have found. A helper's loop has one of these for each call."""

    def __init__(self) -> None:
        self.heads: dict[object, Any] = {}  # a `Precedent`, by the types with which it was entered
        self.inner: dict[tuple[object, int], LoopMemory] = {}
        self.met: dict[object, int] = {}  # how often this attempt has met each inner loop
        self.copied: set[Hashable] = set()  # where its head has needed a copy of an array
        self.changed: set[str] = set()  # the cells that it carries
        self.position: ir.Position | None = None

    def enter(self, statement: object) -> LoopMemory:
        self.met[statement] = self.met.get(statement, 0) + 1
        return self.inner.setdefault((statement, self.met[statement]), LoopMemory())


class Tracing(Tracer):
    """One translation in progress: a `Tracer`, with the kernel's captures and variables."""

    def __init__(self, options: Options, captures: Captures, callbacks: Callbacks) -> None:
        super().__init__(options)
        self.captures, self.callbacks = captures, callbacks
        self.inliner, self.call = callbacks.inline, callbacks.call
        self.loop = self.outside_loops = LoopMemory()  # that of the innermost loop, and the kernel's own
        self.cells: dict[Hashable, int] = {}  # their numbers, by where they are made. See `heap`
        self.suspended: list[dict[str, Symbolic]] = []  # the variables of the callers, outermost first
        self.fitted: list[tuple[ir.Region, Number, NumberType]] | None = None  # see `sweeps.elementwise`
        self.advice = ""  # goes before the hint of a refusal that is about an array

        # The calls with the user's own derivative, and what traces it. None while such a rule is traced.
        self.rules: dict[ir.Callee, Callable[[Tracing, Sequence[ir.Value]], Sequence[ir.Value]]] | None = {}

        # What a temporary buffer holds and in which loop it was made, until it may have changed or paths have merged.
        self.untouched: dict[ir.Buffer, tuple[LoopMemory, NumberType, Sequence[Number]]] = {}
        self.by_reference: Collection[Hashable] = ()  # see `copies`
        self.sweeps, self.doubts = SweepNotes(), Doubts()
        self.cuts_windows = self.has_cut_windows = False  # whether `windows` may, and whether it has
        self.window_tests: list[ir.Value] = []  # that a window fits, for those that would otherwise be a fault
        self.window_ends: dict[ir.Value, tuple[ir.Value, ...]] = {}  # by its length: its start, stop and axis's length

    def expand(self, function: Callable[..., object], *arguments: Symbolic, ints_wrap: bool = True) -> Symbolic:
        """Calls a function of the prelude. It sees no options, and its code counts as the caller's line.

        It is inlined at once where that may give a constant, or where "check-overflow" must see its Python ints.
        """
        numbers = [each for each in arguments if isinstance(each, Number)]
        constants = [each for each in arguments if isinstance(each, Static)]
        is_plain = len(numbers) + len(constants) == len(arguments) and all(map(_is_plain, numbers))
        if numbers and is_plain and ints_wrap and self.is_kernel and not self.in_prelude:
            types = (each.kind if isinstance(each, Number) else constant(each.value) for each in arguments)  # type: ignore[attr-defined]
            callee, results, is_tuple, steps = translate_prelude(self.callbacks, function, *types)
            if callee and all(map(_is_plain, results)):
                self.step(steps)
                with self.exactly():
                    values = self.invoke(callee, *(number.value for number in numbers))
                items = tuple(Number(result.kind, value) for result, value in zip(results, values, strict=True))
                return Tuple(items) if is_tuple else items[0]
        return self.inline_prelude(function, *arguments, ints_wrap=ints_wrap)

    def inline_prelude(self, function: Callable[..., object], *arguments: Symbolic, ints_wrap: bool = True) -> Symbolic:
        outer = self.checked, self.float32, self.relaxed, self.in_prelude, self.ints_wrap
        self.checked, self.float32, self.relaxed, self.in_prelude = False, False, False, True
        self.ints_wrap |= ints_wrap
        try:
            return self.inliner(self, function, arguments, {})
        finally:
            self.checked, self.float32, self.relaxed, self.in_prelude, self.ints_wrap = outer


def _is_plain(number: Number) -> bool:
    return number.kind is not scalars.INT and not number.classes


class PreludeFunction(NamedTuple):
    function: ir.Callee | None  # None if it can't be one, since it has effects or gives more than run-time numbers
    results: Sequence[Number]
    is_tuple: bool
    steps: int


@lru_cache(maxsize=1024)
def translate_prelude(
    callbacks: Callbacks, function: Callable[..., object], *types: NumberType | ConstantType
) -> PreludeFunction:
    """A function of the prelude, for arguments of these types. Constants are no parameters of the result."""
    context, body = Tracing(Options(), Captures(), callbacks), ir.Block()
    context.region, context.position = body.body, ir.NOWHERE
    arguments = [Number(t, ir.Value(t.type)) if isinstance(t, NumberType) else Static(t.value) for t in types]
    result = context.inline_prelude(function, *arguments)
    items = result.items if isinstance(result, Tuple) else [result]
    numbers = [item for item in items if isinstance(item, Number)]
    body.results = tuple(ir.Value(number.value.type) for number in numbers)
    body.body.exit = ir.Exit(body, tuple(number.value for number in numbers))
    name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    made = ir.Callee(name, tuple(each.value for each in arguments if isinstance(each, Number)), body)
    is_callable = len(numbers) == len(items) and made.codes <= ir.opcodes.IN_FUNCTIONS
    return PreludeFunction(made if is_callable else None, numbers, isinstance(result, Tuple), context.steps)
