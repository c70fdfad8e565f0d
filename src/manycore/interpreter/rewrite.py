"""Recompiles a function so that it keeps a kernel's rules.

Its file, lines and variables stay as they are, which is what debuggers and coverage tools go by. Only its operators and
calls are routed through its `Hooks`, to which the new code holds a weak reference as a constant.
"""

from __future__ import annotations

import ast
import functools
import operator
import pickle
import sys
import weakref
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from manycore import lang
from manycore.compiler.merge_types import VALUE, MergeKey, MergeTypes, Place, Promotion, place
from manycore.compiler.stack import deep_stack
from manycore.interpreter import merges, overloads, source
from manycore.interpreter.functions import Functions
from manycore.interpreter.numbers import Arithmetic
from manycore.interpreter.records import RecordView
from manycore.interpreter.views import CheckedView

_PLACEHOLDER = "\0the hooks\0"
_OPERATORS = tuple(source.OPERATORS.values())
_OPERATOR_NUMBERS = {kind: number for number, kind in enumerate(source.OPERATORS)}


class Rewriting:
    """The functions of one launch. `captured` gives what a kernel sees of a global or closure value."""

    def __init__(self, arithmetic: Arithmetic, captured: Callable[[Any, str], Any]) -> None:
        self.arithmetic, self.functions = arithmetic, Functions(arithmetic)
        self.captured = captured
        self.codes: dict[int, tuple[CodeType, Sequence[str]]] = {}  # by identity, each with its file's lines
        self._hooks: list[Hooks] = []

    @deep_stack()
    def rewrite(self, function: FunctionType, types: MergeTypes) -> FunctionType:
        original = function.__code__
        hooks = Hooks(self, types)
        node = pickle.loads(pickle.dumps(source.definition(function)))  # a deep copy, but quicker
        node = _Instrumenter(hooks, node).rewrite()

        # Inside a function that takes them as parameters, its free variables stay free.
        outer = ast.parse(f"def outer({', '.join(original.co_freevars)}): pass")
        assert isinstance(outer.body[0], ast.FunctionDef)
        outer.body[0].body = [node if isinstance(node, ast.FunctionDef) else ast.Expr(node)]
        module = compile(ast.fix_missing_locations(outer), original.co_filename, "exec", dont_inherit=True, optimize=0)
        code = _inner(_inner(module)).replace(co_name=original.co_name, co_qualname=original.co_qualname)
        code = self._bind(code, hooks, source.lines(function))

        cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in code.co_freevars)
        defaults = self.captured(function.__defaults__, "a default")
        rewritten = FunctionType(code, function.__globals__, function.__name__, defaults, closure)
        rewritten.__kwdefaults__ = {name: self.captured(v, name) for name, v in (function.__kwdefaults__ or {}).items()}
        return rewritten

    def _bind(self, code: CodeType, hooks: Hooks, file: Sequence[str]) -> CodeType:
        # The garbage collector doesn't look inside code, so it would never free a cycle through a constant.
        self._hooks.append(hooks)
        constants = tuple(
            weakref.ref(hooks) if type(one) is str and one == _PLACEHOLDER else one for one in code.co_consts
        )
        code = code.replace(co_consts=constants)
        self.codes[id(code)] = code, file
        return code


class Hooks:
    """What the rewritten code of one function calls."""

    def __init__(self, rewriting: Rewriting, types: MergeTypes) -> None:
        self.types = types
        self.promotions: list[Promotion] = []
        self.calls: list[Place] = []
        self.captured = rewriting.captured
        self._rewriting = rewriting
        self._arithmetic = rewriting.arithmetic
        self._arrays = rewriting.functions.arrays
        self._callees: dict[tuple[int, Any], Any] = {}

    def unary(self, operation: int, operand: Any) -> Any:
        return self._arrays.unary(_OPERATORS[operation], operand)

    def binary(self, operation: int, left: Any, right: Any) -> Any:
        return self._arrays.binary(_OPERATORS[operation], left, right)

    def in_place(self, operation: int, left: Any, right: Any) -> Any:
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

    def element(self, holder: Any) -> _Element:
        return _Element(holder)

    def update(self, operation: int, element: tuple[Any, Any, Any], operand: Any) -> None:
        holder, key, old = element
        new = self.in_place(operation, old, operand)
        if type(old) is not CheckedView or type(key) is CheckedView:  # an array as an index gave a copy
            holder[key] = new

    def promoted(self, promotion: int, value: Any) -> Any:
        return merges.promoted(value, self.promotions[promotion])

    def is_set(self, name: str) -> bool:
        return name in sys._getframe(1).f_locals

    def counted(self, loop: int, items: Iterable[Any]) -> Iterator[Any]:
        """Keeps track of the iteration of a loop that the front end has unrolled."""
        for number, item in enumerate(items):
            lang.work_item.get().iterations[self.types, self.calls[loop]] = number
            yield item

    def attribute(self, call: int, holder: Any, name: str, text: str) -> Any:
        if getter := source.getter(holder, name):
            return self.callee(call, getter)(holder)
        if isinstance(holder, CheckedView | RecordView):
            return (isinstance(holder, CheckedView) and self._arrays.method(holder, name)) or getattr(holder, name)
        return self.captured(getattr(holder, name), text)

    def callee(self, call: int, function: Any) -> Any:
        if isinstance(function, FunctionType):
            if (call, function) not in self._callees:
                self._callees[call, function] = self._adapt(call, function)
            return self._callees[call, function]
        if (function is abs or function is len) and self.calls[call] in self.types.callees:
            return functools.partial(self._built_in, call, function)
        if isinstance(function, type | np.ufunc):
            if (call, function) not in self._callees:
                self._callees[call, function] = self._rewriting.functions.substitute(function)
            return self._callees[call, function]
        inner, first, named = source.unbound(function)
        if inner is function:
            return self._rewriting.functions.substitute(function)
        first, named = self.captured(first, "a bound argument"), {n: self.captured(v, n) for n, v in named.items()}
        return functools.partial(self.callee(call, inner), *first, **named)

    def _adapt(self, call: int, function: FunctionType) -> Any:
        if not source.is_users(function):
            return self._rewriting.functions.substitute(function)
        return self._rewriting.rewrite(function, self.types.callees[self.calls[call]][function])


class _Element:
    """Evaluates the target of `holder[key] += operand` once, and before the operand."""

    def __init__(self, holder: Any) -> None:
        self.holder = holder

    def __getitem__(self, key: Any) -> tuple[Any, Any, Any]:
        return self.holder, key, self.holder[key]


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, hooks: Hooks, root: source.Definition) -> None:
        self.hooks = hooks
        self.root = root
        self.loops: list[ast.For | ast.While] = []
        parts = list(ast.walk(root))
        self.locals = {part.arg for part in parts if isinstance(part, ast.arg)}
        self.locals |= {part.id for part in parts if isinstance(part, ast.Name) and type(part.ctx) is ast.Store}

    def rewrite(self) -> source.Definition:
        """Drops all that ran when the function was defined, and rewrites its body."""
        root = self.root
        root.args.defaults, root.args.kw_defaults = [], [None] * len(root.args.kwonlyargs)
        for parameter in ast.walk(root.args):
            if isinstance(parameter, ast.arg):
                parameter.annotation = None
        if isinstance(root, ast.FunctionDef):
            # A call of itself must not find the function as a variable of `outer`.
            root.name, root.decorator_list, root.returns = f"<{root.name}>", [], None
        self.generic_visit(root)
        return root

    def route(self, node: ast.AST, method: str, *arguments: ast.expr | int | str) -> ast.expr:
        """A call of one of the hooks, at the place of `node`."""
        hooks = ast.Call(ast.Attribute(ast.Constant(_PLACEHOLDER), "__call__", ast.Load()), [], [])
        function = ast.Attribute(hooks, method, ast.Load())
        # Python gives a method call the line on which the method's name ends.
        ast.copy_location(function, node).end_lineno = getattr(node, "lineno", 1)
        function.end_col_offset = function.col_offset
        operands = [part if isinstance(part, ast.expr) else ast.Constant(part) for part in arguments]
        return ast.copy_location(ast.Call(function, operands, []), node)

    def is_constant_power(self, node: ast.expr | ast.stmt) -> bool:
        return self.hooks.types.constant_powers.get(place(node), False)

    def converted(self, value: ast.expr, promotion: Promotion | None) -> ast.expr:
        if not promotion or not promotion.targets:
            return value
        self.hooks.promotions.append(promotion)
        return self.route(value, "promoted", len(self.hooks.promotions) - 1, value)

    def conversions(self, key: MergeKey, at: ast.expr, leaving_out: Container[str] = ()) -> list[ast.expr]:
        """An expression to convert each variable that changes type at this merge point, on the line of `at`."""
        found: list[ast.expr] = []
        for name, promotion in self.promotions(key).items():
            if name != VALUE and name not in leaving_out and promotion.targets:
                new = self.converted(ast.copy_location(ast.Name(name, ast.Load()), at), promotion)
                new = ast.NamedExpr(ast.Name(name, ast.Store()), new)
                new = ast.BoolOp(ast.And(), [self.route(at, "is_set", name), new]) if promotion.may_be_unset else new
                found.append(ast.copy_location(new, at))
        return found

    def promotions(self, key: MergeKey) -> dict[str, Promotion]:
        return self.hooks.types.promotions[place(key[0]), key[1]]

    def statements(self, key: MergeKey, at: ast.expr, leaving_out: Container[str] = ()) -> list[ast.stmt]:
        return [ast.copy_location(ast.Expr(step), at) for step in self.conversions(key, at, leaving_out)]

    def merged(self, value: ast.expr, key: MergeKey) -> ast.expr:
        """Converts an expression that takes one of several branches, and the variables that `:=` sets in it."""
        value = self.converted(value, self.promotions(key).get(VALUE))
        steps = self.conversions(key, value)
        return _one_of([value, *steps], 0) if steps else value

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return self.route(node, "rounded", node) if isinstance(node.value, float | complex) else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self.locals else self.route(node, "captured", node, node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        name = ast.unparse(node)
        return self.route(node, "attribute", self.call_site(node), self.visit(node.value), node.attr, name)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        return self.merged(self.overloaded(node, node, node.value, node.slice) or node, (node, "end"))

    def overloaded(self, node: ast.expr | ast.stmt, operation: ast.AST, *operands: ast.expr) -> ast.expr | None:
        if place(node) not in self.hooks.types.callees or any(type(one) is ast.Slice for one in operands):
            return None
        number, is_in_place = _OPERATOR_NUMBERS[type(operation)], isinstance(node, ast.AugAssign)
        return self.route(node, "overloaded", self.call_site(node), number, is_in_place, *operands)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in _OPERATOR_NUMBERS:
            return self.merged(node, (node, "end"))
        return self.overloaded(node, node.ops[0], node.left, node.comparators[0]) or node

    def call_site(self, node: ast.expr | ast.stmt) -> int:
        self.hooks.calls.append(place(node))
        return len(self.hooks.calls) - 1

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            return node
        own = self.overloaded(node, node.op, node.operand)
        return own or self.route(node, "unary", _OPERATOR_NUMBERS[type(node.op)], node.operand)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if self.is_constant_power(node):
            return self.route(node, "rounded", node)
        own = self.overloaded(node, node.op, node.left, node.right)
        return own or self.route(node, "binary", _OPERATOR_NUMBERS[type(node.op)], node.left, node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        operation, target, operand = _OPERATOR_NUMBERS[type(node.op)], node.target, self.visit(node.value)
        if self.is_constant_power(node):
            return ast.copy_location(ast.AugAssign(target, node.op, operand), node)
        if isinstance(target, ast.Name):
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            new = self.overloaded(node, node.op, old, operand) or self.route(node, "in_place", operation, old, operand)
            return ast.copy_location(ast.Assign([target], new), node)
        if isinstance(target, ast.Subscript):
            holder = self.route(target, "element", self.visit(target.value))
            element = ast.copy_location(ast.Subscript(holder, self.visit(target.slice), ast.Load()), target)
            return ast.copy_location(ast.Expr(self.route(node, "update", operation, element, operand)), node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = self.route(node.func, "callee", self.call_site(node), node.func)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return self.merged(node, (node, "end"))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        first, *others = node.values
        waiting = [first]
        for number, operand in enumerate(others, 1):
            waiting.append(operand)
            so_far = ast.copy_location(ast.BoolOp(node.op, list(waiting)), node)
            if (result := self.merged(so_far, (node, number))) is not so_far:
                waiting = [result]
        return result

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        self.generic_visit(node)
        node.value = node.value and self.converted(node.value, self.promotions((self.root, "end")).get(VALUE))
        return node

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        self.generic_visit(node)
        return [node, *self.statements((node, "end"), node.test)]

    def visit_Continue(self, node: ast.Continue) -> list[ast.stmt]:
        return [*self.statements((self.loops[-1], "continue"), _header(self.loops[-1])), node]

    def loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        orelse, node.orelse = ast.Module(node.orelse, []), []  # a `continue` there belongs to the loop around
        self.loops.append(node)
        self.generic_visit(node)
        self.loops.pop()
        self.generic_visit(orelse)
        node.body, node.orelse = node.body + self.statements((node, "continue"), _header(node)), orelse.body
        return [node, *self.statements((node, "end"), _header(node))]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        statements = self.loop(node)
        if steps := self.conversions((node, "head"), node.test):
            node.test = _one_of([*steps, node.test], -1)
        return statements

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        statements = self.loop(node)
        targets = {part.id for part in ast.walk(node.target) if isinstance(part, ast.Name)}
        node.body[:0] = self.statements((node, "head"), node.iter, leaving_out=targets)
        node.orelse[:0] = self.statements((node, "head"), node.iter) + self.statements((node, "exhausted"), node.iter)
        if place(node) in self.hooks.types.unrolled:
            node.iter = self.route(node.iter, "counted", self.call_site(node), node.iter)
        return statements


def _header(loop: ast.For | ast.While) -> ast.expr:
    return loop.iter if isinstance(loop, ast.For) else loop.test


def _one_of(steps: list[ast.expr], number: int) -> ast.expr:
    """Evaluates all the steps in order, and gives the value of one."""
    return ast.copy_location(
        ast.Subscript(ast.Tuple(steps, ast.Load()), ast.Constant(number), ast.Load()), steps[number]
    )


def _inner(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))
