"""One call of a Python function, as it is being inlined."""

from __future__ import annotations

import ast
import copy
from dataclasses import dataclass
from types import FunctionType

from manycore.compiler.bindings import Binding
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.core import heap
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.control import MergePoint
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.source.lookup import FunctionSource, is_internal
from manycore.compiler.frontend.types.objects import Closure, cell_name
from manycore.compiler.frontend.types.symbolic import UNSET, Partial, Symbolic, Unusable, storable


@dataclass
class LoopExits:
    on_break: MergePoint
    on_continue: MergePoint


class Frame:
    def __init__(
        self, context: Tracing, function: FunctionType | Closure, source: FunctionSource, on_return: MergePoint
    ) -> None:
        self.context = context
        self.outer: Frame | None = function.owner if isinstance(function, Closure) else None
        self.function: FunctionType = function.owner.function if isinstance(function, Closure) else function
        self.source = source
        self.on_return = on_return
        self.caller = context.position if len(context.calls) > 1 else None
        self.is_kernel = context.is_kernel and len(context.calls) == 1 and not context.in_prelude
        self.loops: list[LoopExits] = []
        self.depth = 0  # of the expression that is being evaluated
        self.targets: dict[str, Symbolic] = {}  # those of the comprehension that this is the frame of
        self.final: dict[str, Symbolic] | None = None  # the variables once it has returned
        self._level = len(context.suspended)
        self._cells = {name: heap.allocate(context, context.variables.pop(name, UNSET)) for name in source.shared}
        self._is_internal = is_internal(self.function.__globals__)
        self._around: Frame | None = None

    def with_targets(self, names: frozenset[str]) -> Frame:
        """The frame of a comprehension, which has these variables of its own."""
        inner = copy.copy(self)
        inner.targets, inner._around = dict.fromkeys(names, UNSET), self
        return inner

    def quickly(self, name: str) -> Symbolic | None:
        """One of the function's own variables, as it is held."""
        return None if self._around else self.context.variables.get(name)

    def holder(self, name: str) -> tuple[dict[str, Symbolic], str] | None:
        """Where a variable is kept, and by what name. None if it is from outside the kernel."""
        context = self.context
        if self._around:
            return (self.targets, name) if name in self.targets else self._around.holder(name)
        if name in self._cells:
            return context.variables, cell_name(self._cells[name])
        if name not in self.source.locals:
            return self.outer.holder(name) if self.outer else None
        if self.final is not None:
            return self.final, name
        return context.suspended[self._level] if self._level < len(context.suspended) else context.variables, name

    def at(self, node: ast.expr | ast.stmt) -> None:
        """What is emitted or refused from now on points at `node`."""
        if not self.context.in_prelude:
            self.context.position = self.source.position(node, self.caller, self._is_internal)
            self.context.notes.node = node

    def read(self, name: str) -> Symbolic:
        holder = self.holder(name)
        if holder is None:
            if found := self.captured(name):
                return found
            hint = limits.PARALLEL_LOOP if name == "prange" else "Check its spelling, or define it before the launch"
            raise Refusal(f"the name `{name}` is not defined", hint)
        context = self.context
        symbolic = holder[0].get(holder[1], UNSET)
        if holder[0] is not context.variables:
            context.doubts.keep(symbolic)
        if isinstance(symbolic, Partial) and not symbolic.strict:
            message = f"`{name}` was never set, since its loop ran no iterations"
            if symbolic.symbolic is None:
                context.fault(context.site([message]))
            context.check(symbolic.is_set, message)
            return symbolic.symbolic
        if isinstance(symbolic, Unusable) and symbolic.refusal:
            raise Refusal(f"`{name}` can't be read here: {symbolic.refusal.problem}", symbolic.refusal.hint)
        if isinstance(symbolic, Unusable | Partial):
            raise Refusal(
                f"`{name}` may be unset here: some path reaches this line without assigning it",
                "Give it a value before the branch or loop",
            )
        return symbolic

    def captured(self, name: str) -> Symbolic | None:
        """A closure value, a global or a built-in."""
        function, free = self.function, self.function.__code__.co_freevars
        if name in free:
            bindings = [Binding(function, free.index(name))]
        else:
            builtins = getattr(function, "__builtins__")  # noqa: B009 (some stubs lack it)
            bindings = [Binding(function.__globals__, name), Binding(builtins, name)]
        for binding in bindings:
            if symbolic := self.context.captures.read(self.context, binding, name):
                return symbolic
        return None

    def write(self, name: str, symbolic: Symbolic) -> None:
        holder = self.holder(name)
        if holder is None:
            raise Refusal(
                f"a kernel can't assign to `{name}`, which belongs to the code around it",
                "Write the result to an array instead",
            )
        holder[0][holder[1]] = storable(symbolic)


def know_set(context: Tracing, names: set[str]) -> None:
    """Takes these variables as set from here on, which the path so far proves."""
    for name in names:
        if isinstance(symbolic := context.variables.get(name), Partial) and symbolic.symbolic is not None:
            context.variables[name] = symbolic.symbolic
