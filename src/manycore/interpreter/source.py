"""The syntax of a function, and the places in it."""

from __future__ import annotations

import ast
import functools
import itertools
import operator
from collections.abc import Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any

from manycore.compiler.frontend.source.lookup import FunctionSource, source_of
from manycore.compiler.ir.sites import Position
from manycore.interpreter.numbers import Operator
from manycore.lang.jitted import is_jitted

Definition = ast.FunctionDef | ast.Lambda
_SOURCE = "source in a kernel"

OPERATORS: dict[type, Operator] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Subscript: operator.getitem},
}


def is_users(function: Any) -> bool:
    """Whether a kernel that calls `function` runs its body under the kernel's rules."""
    if not isinstance(function, FunctionType):
        return False
    module = str(function.__globals__.get("__name__"))
    return not f"{module}.".startswith(
        ("manycore.lang.", "manycore.interpreter.", "numpy.", "pandas.", "xarray.", "collections.", "namedtuple_")
    )


def unbound(function: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """What a method, a partial or a callable object calls, and the arguments that it adds. Else `function` itself."""
    if isinstance(function, MethodType):
        return function.__func__, (function.__self__,), {}
    if is_jitted(function):
        return function.py_func, (), {}
    if isinstance(function, functools.partial):
        return function.func, function.args, function.keywords
    if callable(function) and is_users(method := type(function).__call__):
        return method, (function,), {}
    return function, (), {}


def getter(holder: object, name: str) -> FunctionType | None:
    """The user's function behind the attribute, if that is a property."""
    function: Any = getattr(getattr(type(holder), name, None), "fget", None)
    return function if is_users(function) else None


def of(function: FunctionType) -> FunctionSource:
    return inner(function) or source_of(function)


def marked(found: FunctionSource, function: FunctionType) -> FunctionType:
    """A function that a kernel has just defined, which from now on knows its source."""
    vars(function)[_SOURCE] = found
    return function


def inner(function: FunctionType) -> FunctionSource | None:
    return vars(function).get(_SOURCE)


def span(code: CodeType, instruction: int) -> tuple[int | None, ...]:
    return next(itertools.islice(code.co_positions(), instruction // 2, None))


def position(code: CodeType, instruction: int, file: Sequence[str], caller: Position | None) -> Position:
    """Where the instruction at that byte offset comes from."""
    line, end_line, start, end = span(code, instruction)
    line = line or code.co_firstlineno
    text = "".join(file[line - 1 : line]).rstrip()

    def characters(utf8_offset: int | None) -> int:
        return len(text.encode()[:utf8_offset].decode(errors="ignore"))

    first = characters(start) if start is not None else len(text) - len(text.lstrip())
    last = characters(end if end_line == line else None)
    return Position(code.co_filename, line, text, first, last, code.co_name, caller)
