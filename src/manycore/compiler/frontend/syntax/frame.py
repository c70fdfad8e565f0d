"""One call of a Python function, as it is being inlined."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from types import FunctionType

from manycore.compiler.bindings import Binding
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.control import MergePoint
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.source.lookup import FunctionSource
from manycore.compiler.frontend.types.symbolic import UNSET, Partial, Symbolic, Unusable, storable


@dataclass
class LoopExits:
    on_break: MergePoint
    on_continue: MergePoint


class Frame:
    def __init__(self, context: Tracing, function: FunctionType, source: FunctionSource, on_return: MergePoint) -> None:
        self.context = context
        self.function = function
        self.source = source
        self.on_return = on_return
        self.caller = context.position if len(context.calls) > 1 else None
        self.is_kernel = context.is_kernel and len(context.calls) == 1 and not context.in_prelude
        self.loops: list[LoopExits] = []
        self.depth = 0  # of the expression that is being evaluated

    def at(self, node: ast.expr | ast.stmt) -> None:
        """What is emitted or refused from now on points at `node`."""
        if not self.context.in_prelude:
            self.context.position = self.source.position(node, self.caller)
            self.context.notes.node = node

    def read(self, name: str) -> Symbolic:
        if name not in self.source.locals:
            if found := self.captured(name):
                return found
            raise Refusal(f"the name `{name}` is not defined", "Check its spelling, or define it before the launch")
        context = self.context
        symbolic = context.variables.get(name, UNSET)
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
        function, free = self.function, self.source.code.co_freevars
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
        if name not in self.source.locals:
            raise Refusal(
                f"a kernel can't assign to `{name}`, which belongs to the code around it",
                "Write the result to an array instead",
            )
        self.context.variables[name] = storable(symbolic)

    def know_set(self, names: set[str]) -> None:
        """Takes these variables as set from here on, which the path so far proves."""
        variables = self.context.variables
        for name in names:
            if isinstance(symbolic := variables.get(name), Partial) and symbolic.symbolic is not None:
                variables[name] = symbolic.symbolic
