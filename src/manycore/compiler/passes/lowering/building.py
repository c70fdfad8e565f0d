"""A builder of branches and loops, for passes that expand operations in place."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from manycore.compiler import ir
from manycore.compiler.ir import I32, Const, Exit, If, Loop, Value


class ControlBuilder(ir.Builder):
    @contextmanager
    def when(self, condition: Value) -> Iterator[If]:
        """Builds a branch that runs only if `condition` holds. The caller may give it other exits."""
        branch = If(condition)
        branch.then.exit, branch.otherwise.exit = Exit(branch), Exit(branch)
        with self.inside(branch.then):
            yield branch
        self.append(branch)

    def fold(self, first: Value, count: Value, step: Callable[[Value, Value], Value]) -> Value:
        """Builds a loop that takes `first` through `step(value, counter)`, `count` times."""
        parameter, counter = Value(first.type), Value(count.type)
        loop = Loop((first,), (parameter,), count, counter, results=(Value(first.type),))
        with self.inside(loop.body):
            loop.body.exit = Exit(loop, (step(parameter, counter),))
        self.append(loop)
        return loop.results[0]

    def local_index(self, group: Sequence[int]) -> Value:
        """Computes the work-item's place in its group, in C order, as an I32."""
        index: Value | None = None
        for axis in (axis for axis, size in enumerate(group) if size > 1):
            term = self.op("cast", self.op("local_id", attribute=axis), type=I32)
            if (stride := math.prod(group[axis + 1 :])) > 1:
                term = self.op("mul", term, Const(I32, stride))
            index = self.op("add", index, term) if index else term
        return index or Const(I32, 0)
