"""Recompiles a function so that it keeps a kernel's rules.

Its file, lines and variables stay as they are, which is what debuggers and coverage tools go by. Only its operators and
calls are routed through its `Hooks`, to which the new code holds a weak reference as a constant.
"""

from __future__ import annotations

import ast
import functools
import operator
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any

import numpy as np

from manycore import lang
from manycore.compiler.merge_types import MergeTypes, Promotion, place
from manycore.compiler.stack import deep_stack
from manycore.interpreter import merges, overloads, source
from manycore.interpreter.composites import LabelledView
from manycore.interpreter.functions import Functions
from manycore.interpreter.instrumenter import PLACEHOLDER, Instrumenter, Tables
from manycore.interpreter.numbers import Arithmetic
from manycore.interpreter.records import RecordView
from manycore.interpreter.views import CheckedView, has_arrays
from manycore.lang.gradients import CustomDerivative, is_stop_gradient
from manycore.lang.namespaces import holder_in_kernel
from manycore.lang.vectorized import VectorizedHelper

_OPERATORS = tuple(source.OPERATORS.values())
# The functions of the `operator` module, each with its operator's number and whether it works in place.
_AS_FUNCTIONS = {
    function: (number, is_in_place)
    for number, plain in enumerate(_OPERATORS)
    for is_in_place, function in enumerate((plain, getattr(operator, f"i{plain.__name__.strip('_')}", None)))
    if function
} | {operator.inv: (_OPERATORS.index(operator.invert), False)}


class Rewriting:
    """The functions of one launch. `captured` gives what a kernel sees of a global or closure value."""

    def __init__(self, arithmetic: Arithmetic, captured: Callable[[Any, str], Any]) -> None:
        self.arithmetic, self.functions = arithmetic, Functions(arithmetic)
        self.captured = captured
        self.codes: dict[int, tuple[CodeType, Sequence[str]]] = {}  # by identity, each with its file's lines
        self._hooks: list[Hooks] = []

    def rewrite(self, function: FunctionType, types: MergeTypes) -> FunctionType:
        return self.remade(function, self.compile(function, types))

    @deep_stack()
    def compile(self, function: FunctionType, types: MergeTypes) -> CodeType:
        original, found = function.__code__, source.of(function)
        hooks = Hooks(self, types)
        node = Instrumenter(hooks.tables, found).rewrite()

        # Inside a function that takes them as parameters, its free variables stay free.
        outer = ast.parse("def outer(): pass")
        assert isinstance(outer.body[0], ast.FunctionDef)
        outer.body[0].args.args = [ast.arg(name) for name in original.co_freevars]
        outer.body[0].body = [node if isinstance(node, ast.FunctionDef) else ast.Expr(node)]
        module = compile(ast.fix_missing_locations(outer), original.co_filename, "exec", dont_inherit=True, optimize=0)
        code = _inner(_inner(module)).replace(co_name=original.co_name, co_qualname=original.co_qualname)
        self._hooks.append(hooks)
        return self._bind(code, hooks, found.lines)

    def remade(self, function: FunctionType, code: CodeType) -> FunctionType:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in code.co_freevars)
        defaults = self.captured(function.__defaults__, "a default")
        rewritten = FunctionType(code, function.__globals__, function.__name__, defaults, closure)
        rewritten.__kwdefaults__ = {name: self.captured(v, name) for name, v in (function.__kwdefaults__ or {}).items()}
        return rewritten

    def _bind(self, code: CodeType, hooks: Hooks, file: Sequence[str]) -> CodeType:
        def bound(constant: object) -> object:
            if isinstance(constant, CodeType):  # of a comprehension
                return self._bind(constant, hooks, file)
            # The garbage collector doesn't look inside code, so it would never free a cycle through a constant.
            return weakref.ref(hooks) if type(constant) is str and constant == PLACEHOLDER else constant

        code = code.replace(co_consts=tuple(map(bound, code.co_consts)))
        self.codes[id(code)] = code, file
        return code


class Hooks:
    """What the rewritten code of one function calls."""

    def __init__(self, rewriting: Rewriting, types: MergeTypes) -> None:
        self.types = types
        self.tables = Tables(types)
        self.calls = self.tables.calls
        self.captured = rewriting.captured
        self._rewriting = rewriting
        self._arithmetic = rewriting.arithmetic
        self._arrays = rewriting.functions.arrays
        self._callees: dict[tuple[int, Any], Any] = {}

    def unary(self, operation: int, operand: Any) -> Any:
        return self._arrays.unary(_OPERATORS[operation], operand)

    def binary(self, operation: int, left: Any, right: Any) -> Any:
        if type(left) is not list and type(right) is not list:
            return self._arrays.binary(_OPERATORS[operation], left, right)
        found = self.binary(operation, *(tuple(one) if type(one) is list else one for one in (left, right)))
        return list(found) if type(found) is tuple else found

    def in_place(self, operation: int, left: Any, right: Any) -> Any:
        left = left.values if type(left) is LabelledView else left
        result = self.binary(operation, left, right)
        if type(left) is not CheckedView:
            return result
        left[...] = result
        return left

    def overloaded(self, call: int, operation: int, is_in_place: bool, *operands: Any) -> Any:
        """An operator that may be a NamedTuple's own method."""
        function = _OPERATORS[operation]
        found = self._by_methods(call, function, is_in_place, operands)
        if found is not NotImplemented:
            return found
        if function is operator.getitem or function.__name__ in overloads.REFLECTED:
            return function(*operands)
        if len(operands) == 1:
            return self.unary(operation, *operands)
        return (self.in_place if is_in_place else self.binary)(operation, *operands)

    def _by_methods(self, call: int, operation: Any, is_in_place: bool, operands: tuple[Any, ...]) -> Any:
        for method, is_reversed in overloads.candidates(operation, operands, is_in_place):
            if (found := self.callee(call, method)(*operands[:: -1 if is_reversed else 1])) is not NotImplemented:
                return found
        return NotImplemented

    def _built_in(self, call: int, function: Any, operand: Any) -> Any:
        found = self._by_methods(call, function, False, (operand,))
        return self._rewriting.functions.substitute(function)(operand) if found is NotImplemented else found

    def rounded(self, number: Any) -> Any:
        return self._arithmetic.rounded(number)

    def object(self, number: int) -> Any:
        return self.tables.objects[number]

    def marker(self, number: int) -> Callable[[FunctionType], FunctionType]:
        return functools.partial(source.marked, self.tables.objects[number])

    def element(self, holder: Any, promotion: int) -> _Element:
        return _Element(holder, self.tables.objects[promotion])

    def update(self, call: int, operation: int, element: tuple[Any, Any, Any], operand: Any) -> None:
        holder, key, old = element
        is_tuple = type(old) is not CheckedView and (isinstance(old, tuple) or isinstance(operand, tuple))
        new = (
            self.overloaded(call, operation, True, old, operand) if is_tuple else self.in_place(operation, old, operand)
        )
        if type(old) is not CheckedView or has_arrays(key):  # an array as an index gave a copy
            holder[key] = new

    def promoted(self, promotion: int, value: Any) -> Any:
        return merges.promoted(value, self.tables.promotions[promotion])

    def is_set(self, name: str) -> bool:
        return name in sys._getframe(1).f_locals

    def counted(self, loop: int, items: Iterable[Any]) -> Iterator[Any]:
        """Keeps track of the iteration of a loop that the front end has unrolled."""
        iterations, key = lang.work_item.get().iterations, (self.types, self.calls[loop])
        try:
            for iterations[key], item in enumerate(items):
                yield item
        finally:
            iterations.pop(key, None)

    def attribute(self, call: int, holder: Any, name: str, text: str) -> Any:
        if getter := source.getter(holder, name):
            return self.callee(call, getter)(holder)
        if isinstance(holder, CheckedView | RecordView):
            return (isinstance(holder, CheckedView) and self._arrays.method(holder, name)) or getattr(holder, name)
        return self.captured(getattr(holder_in_kernel(holder, name), name), text)

    def callee(self, call: int, function: Any) -> Any:
        if is_stop_gradient(function):
            return self._arrays.copied
        if isinstance(function, CustomDerivative):
            plain = self.callee(call, function.function)
            return lambda *given, **named: self._arrays.copied(plain(*given, **named))
        if isinstance(function, FunctionType):
            if inner := source.inner(function):  # each work-item makes its own
                if (call, inner) not in self._callees:
                    types = self.types.callees[self.calls[call]][place(inner.node)]
                    self._callees[call, inner] = self._rewriting.compile(function, types)
                return self._rewriting.remade(function, self._callees[call, inner])
            if (call, function) not in self._callees:
                self._callees[call, function] = self._adapt(call, function)
            return self._callees[call, function]
        if isinstance(function, BuiltinFunctionType) and (found := self._with_call_site(call, function)):
            return found
        if isinstance(function, type | np.ufunc):
            if (call, function) not in self._callees:
                self._callees[call, function] = self._rewriting.functions.substitute(function)
            return self._callees[call, function]
        if isinstance(function, VectorizedHelper):
            helper = self.callee(call, function.function)
            return helper if function.ranks is not None else functools.partial(self._arrays.each, helper)
        called, first, named = source.unbound(function)
        if called is function:
            return self._rewriting.functions.substitute(function)
        first, named = self.captured(first, "a bound argument"), {n: self.captured(v, n) for n, v in named.items()}
        return functools.partial(self.callee(call, called), *first, **named)

    def _with_call_site(self, call: int, function: Any) -> Any:
        """A built-in function whose meaning depends on where it is called, or None."""
        substitute = self._rewriting.functions.substitute
        if function in (pow, operator.pow) and self.types.constant_powers.get(self.calls[call]):
            return lambda *operands, **named: self.rounded(function(*operands, **named))
        if function in _AS_FUNCTIONS:
            return functools.partial(self.overloaded, call, *_AS_FUNCTIONS[function])
        if function in (abs, operator.abs, len):
            return functools.partial(self._built_in, call, abs if function is operator.abs else function)
        if function is functools.reduce:
            return lambda step, *rest: function(self.callee(call, step), *rest)
        if function in (min, max):
            return lambda *given, key=None, **named: substitute(function)(*given, key=self.callee(call, key), **named)
        return None

    def _adapt(self, call: int, function: FunctionType) -> Any:
        if not source.is_users(function):
            return self._rewriting.functions.substitute(function)
        return self._rewriting.rewrite(function, self.types.callees[self.calls[call]][function])


class _Element:
    """Evaluates the target of `holder[key] += operand` once, and before the operand."""

    def __init__(self, holder: Any, promotion: Promotion | None) -> None:
        self.holder, self.promotion = holder, promotion

    def __getitem__(self, key: Any) -> tuple[Any, Any, Any]:
        old = self.holder[key]
        return self.holder, key, merges.promoted(old, self.promotion) if self.promotion else old


def _inner(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))
