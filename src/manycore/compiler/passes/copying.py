"""Copies parts of a program, for the passes that make a second form of a loop."""

from __future__ import annotations

from collections.abc import Container
from functools import cache

from manycore.compiler.analysis.uses import is_movable
from manycore.compiler.ir import Const, Exit, If, Loop, Region, Value
from manycore.compiler.passes.folding import Folder
from manycore.compiler.passes.rewriter import Rewriter, values_like

_MAX_DEPTH = 32


class _Unchanged(dict[Value, Value]):
    def __missing__(self, value: Value) -> Value:
        return value


class Copier(Rewriter):
    """The values that come from outside what it copies stand for themselves."""

    def __init__(self, build: Folder | None = None) -> None:
        super().__init__()
        self.build, self.values = build or self.build, _Unchanged()


def in_first_iteration(build: Folder, value: Value, loop: Loop, inside: Container[Value | None]) -> Value | None:
    """Computes ahead of a loop what `value` is in its first iteration, if that takes only arithmetic."""

    @cache
    def copy(value: Value, depth: int) -> Value | None:
        if value is loop.counter:
            return Const(value.type, 0)
        if value not in inside:
            return value
        if not value.op or not depth or not is_movable(value.op):
            return None
        operands = list(filter(None, [copy(operand, depth - 1) for operand in value.op.operands]))
        if len(operands) < len(value.op.operands):
            return None
        return build.op(value.op.code, *operands, type=value.type, attribute=value.op.attribute)

    return copy(value, _MAX_DEPTH)


def either_form(test: Value, quick: Region, results: tuple[Value, ...], loop: Loop) -> If:
    """Runs `quick`, which has these results, in place of the loop if `test` holds. The branch takes its results."""
    branch = If(test, quick, Region([loop]), loop.results, loop.position, rarely=False)
    loop.results = values_like(loop.results)
    quick.exit, branch.otherwise.exit = Exit(branch, results), Exit(branch, loop.results)
    return branch
