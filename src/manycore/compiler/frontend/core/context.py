"""The state of one translation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from manycore.compiler import ir
from manycore.compiler.frontend.core.captures import Captures
from manycore.compiler.frontend.core.tracer import Tracer
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import Number, Symbolic
from manycore.compiler.signature import Options

Call = Callable[["Context", Any, Sequence[Symbolic], dict[str, Symbolic]], Symbolic]


class Callbacks(NamedTuple):
    """The parts of the front end that the layers below them recurse into."""

    inline: Call  # of a Python function
    call: Call  # of any symbolic value that can be called
    copies: Callable[[Context], Any]  # makes a `joins.ArrayMerger`


class LoopMemory:
    """What the passes so far have found for one loop. A helper's loop has one of these for each call."""

    def __init__(self) -> None:
        self.heads: dict[object, dict[str, Symbolic]] = {}  # by the types with which it was entered
        self.inner: dict[tuple[object, int], LoopMemory] = {}
        self.met: dict[object, int] = {}  # how often this pass has met each inner loop
        self.copied: set[Hashable] = set()  # where its head has needed a copy of an array

    def enter(self, statement: object) -> LoopMemory:
        self.met[statement] = self.met.get(statement, 0) + 1
        return self.inner.setdefault((statement, self.met[statement]), LoopMemory())


class Context(Tracer):
    def __init__(self, options: Options, captures: Captures, callbacks: Callbacks) -> None:
        super().__init__(options)
        self.captures, self.callbacks = captures, callbacks
        self.inliner, self.call = callbacks.inline, callbacks.call
        self.magnitudes = captures.magnitudes
        self.loop = LoopMemory()  # that of the innermost loop

        self.made: set[ir.Buffer] = set()  # those of the arrays that NumPy would have made
        # What such a buffer holds and in which loop it was made, until it may have changed or paths have met.
        self.untouched: dict[ir.Buffer, tuple[LoopMemory, NumberType, Sequence[Number]]] = {}
        self.by_reference: Collection[Hashable] = ()  # see `copies`

    def expand(self, function: Callable[..., object], *arguments: Symbolic, ints_wrap: bool = True) -> Symbolic:
        """Inlines a function of the prelude. It sees no options, and its code counts as the caller's line."""
        outer = self.checked, self.float32, self.relaxed, self.in_prelude, self.ints_wrap
        self.checked, self.float32, self.relaxed, self.in_prelude = False, False, False, True
        self.ints_wrap |= ints_wrap
        try:
            return self.inliner(self, function, arguments, {})
        finally:
            self.checked, self.float32, self.relaxed, self.in_prelude, self.ints_wrap = outer
