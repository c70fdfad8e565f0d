"""Recompiles a function so that it keeps a kernel's rules.

Its file, lines and variables stay as they are, which is what debuggers and coverage tools go by. Only its operators and
calls are routed through a `Scope`, to which the new code holds a weak reference as a constant.
"""

from __future__ import annotations

import ast
import functools
import operator
import pickle
import weakref
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from manycore.compiler.stack import deep_stack
from manycore.interpreter import overloads, source
from manycore.interpreter.plans import Plan, Rules
from manycore.interpreter.records import Records
from manycore.interpreter.samples import Meeting
from manycore.interpreter.source import Place
from manycore.interpreter.views import View

_PLACEHOLDER = "\0the scope\0"
_OPERATORS = tuple(source.OPERATORS.values())
_OPERATOR_NUMBERS = {kind: number for number, kind in enumerate(source.OPERATORS)}


class Rewriting:
    """The functions of one launch. `outside` gives what a kernel sees of a global or closure value."""

    def __init__(self, rules: Rules, outside: Callable[[Any, str], Any]) -> None:
        self.rules = rules
        self.outside = outside
        self.codes: dict[int, tuple[CodeType, Sequence[str]]] = {}  # by identity, each with its file's lines
        self._scopes: list[Scope] = []

    @deep_stack()
    def rewrite(self, function: FunctionType, plan: Plan) -> FunctionType:
        original = function.__code__
        scope = Scope(self, plan)
        node = pickle.loads(pickle.dumps(source.definition(function)))  # a deep copy, but quicker
        node = _Rewriter(scope, node).rewrite()

        # Inside a function that takes them as parameters, its free variables stay free.
        outer = ast.parse(f"def outer({', '.join(original.co_freevars)}): pass")
        assert isinstance(outer.body[0], ast.FunctionDef)
        outer.body[0].body = [node if isinstance(node, ast.FunctionDef) else ast.Expr(node)]
        module = compile(ast.fix_missing_locations(outer), original.co_filename, "exec", dont_inherit=True, optimize=0)
        code = _inner(_inner(module)).replace(co_name=original.co_name, co_qualname=original.co_qualname)
        code = self._bind(code, scope, source.lines(function))

        cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in code.co_freevars)
        defaults = self.outside(function.__defaults__, "a default")
        rewritten = FunctionType(code, function.__globals__, function.__name__, defaults, closure)
        rewritten.__kwdefaults__ = {name: self.outside(v, name) for name, v in (function.__kwdefaults__ or {}).items()}
        return rewritten

    def _bind(self, code: CodeType, scope: Scope, file: Sequence[str]) -> CodeType:
        # The garbage collector doesn't look inside code, so it would never free a cycle through a constant.
        self._scopes.append(scope)
        constants = tuple(
            weakref.ref(scope) if type(one) is str and one == _PLACEHOLDER else one for one in code.co_consts
        )
        code = code.replace(co_consts=constants)
        self.codes[id(code)] = code, file
        return code


class Scope:
    """What the rewritten code of one function calls."""

    def __init__(self, rewriting: Rewriting, plan: Plan) -> None:
        self.plan = plan
        self.meetings: list[Meeting] = []
        self.calls: list[Place] = []
        self.outside = rewriting.outside
        self._rewriting = rewriting
        self._arithmetic = rewriting.rules.arithmetic
        self._arrays = rewriting.rules.functions.arrays
        self._callees: dict[tuple[int, Any], Any] = {}

    def unary(self, operation: int, operand: Any) -> Any:
        return self._arrays.unary(_OPERATORS[operation], operand)

    def binary(self, operation: int, left: Any, right: Any) -> Any:
        return self._arrays.binary(_OPERATORS[operation], left, right)

    def in_place(self, operation: int, left: Any, right: Any) -> Any:
        result = self.binary(operation, left, right)
        if type(left) is not View:
            return result
        left[...] = result
        return left

    def overloaded(self, call: int, operation: int, is_in_place: bool, *operands: Any) -> Any:
        """An operator that the typer saw a NamedTuple's method for."""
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
        return self._rewriting.rules.functions.stand_in(function)(operand) if found is NotImplemented else found

    def rounded(self, number: Any) -> Any:
        return self._arithmetic.rounded(number)

    def element(self, holder: Any) -> _Element:
        return _Element(holder)

    def update(self, operation: int, element: tuple[Any, Any, Any], operand: Any) -> None:
        holder, key, old = element
        new = self.in_place(operation, old, operand)
        if type(old) is not View or type(key) is View:  # an array as an index gave a copy
            holder[key] = new

    def meet(self, meeting: int, value: Any) -> Any:
        return self.meetings[meeting].convert(value)

    def attribute(self, call: int, holder: Any, name: str, text: str) -> Any:
        if getter := source.getter(holder, name):
            return self.callee(call, getter)(holder)
        if isinstance(holder, View | Records):
            return (isinstance(holder, View) and self._arrays.method(holder, name)) or getattr(holder, name)
        return self.outside(getattr(holder, name), text)

    def callee(self, call: int, function: Any) -> Any:
        if isinstance(function, FunctionType):
            if (call, function) not in self._callees:
                self._callees[call, function] = self._adapt(call, function)
            return self._callees[call, function]
        if (function is abs or function is len) and self.calls[call] in self.plan.overloaded:
            return functools.partial(self._built_in, call, function)
        if isinstance(function, type | np.ufunc):
            if (call, function) not in self._callees:
                self._callees[call, function] = self._rewriting.rules.functions.stand_in(function)
            return self._callees[call, function]
        inner, first, named = source.unbound(function)
        if inner is function:
            return self._rewriting.rules.functions.stand_in(function)
        first, named = self.outside(first, "a bound argument"), {n: self.outside(v, n) for n, v in named.items()}
        return functools.partial(self.callee(call, inner), *first, **named)

    def _adapt(self, call: int, function: FunctionType) -> Any:
        if not source.is_users(function):
            return self._rewriting.rules.functions.stand_in(function)
        return self._rewriting.rewrite(function, self.plan.callees[self.calls[call], function])


class _Element:
    """Evaluates the target of `holder[key] += operand` once, and before the operand."""

    def __init__(self, holder: Any) -> None:
        self.holder = holder

    def __getitem__(self, key: Any) -> tuple[Any, Any, Any]:
        return self.holder, key, self.holder[key]


class _Rewriter(ast.NodeTransformer):
    def __init__(self, scope: Scope, root: source.Definition) -> None:
        self.scope = scope
        self.root = root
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
        """A call of the scope's `method`, at the place of `node`."""
        scope = ast.Call(ast.Attribute(ast.Constant(_PLACEHOLDER), "__call__", ast.Load()), [], [])
        function = ast.Attribute(scope, method, ast.Load())
        # Python gives a method call the line on which the method's name ends.
        ast.copy_location(function, node).end_lineno = getattr(node, "lineno", 1)
        function.end_col_offset = function.col_offset
        operands = [part if isinstance(part, ast.expr) else ast.Constant(part) for part in arguments]
        return ast.copy_location(ast.Call(function, operands, []), node)

    def is_exact(self, node: ast.expr | ast.stmt) -> bool:
        return self.scope.plan.exact.get(source.place(node), False)

    def converted(self, node: ast.expr, meeting: Meeting) -> ast.expr:
        if not (meeting.conversions and meeting.is_read):
            return node
        self.scope.meetings.append(meeting)
        return self.route(node, "meet", len(self.scope.meetings) - 1, node)

    def conversions(self, node: ast.stmt, point: str, header: ast.expr) -> dict[str, ast.expr]:
        """For each name that changes type at this point, an expression that converts it, on the line of `header`."""
        found: dict[str, ast.expr] = {}
        for name, meeting in self.scope.plan.meetings[source.place(node), point].items():
            old = ast.copy_location(ast.Name(name, ast.Load()), header)
            if (new := self.converted(old, meeting)) is not old:
                found[name] = ast.copy_location(ast.NamedExpr(ast.Name(name, ast.Store()), new), header)
        return found

    def statements(self, conversions: dict[str, ast.expr]) -> list[ast.stmt]:
        return [ast.copy_location(ast.Expr(conversion), conversion) for conversion in conversions.values()]

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return self.route(node, "rounded", node) if isinstance(node.value, float | complex) else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self.locals else self.route(node, "outside", node, node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        name = ast.unparse(node)
        return self.route(node, "attribute", self.call_site(node), self.visit(node.value), node.attr, name)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load) and (own := self.overloaded(node, node, node.value, node.slice)):
            return own
        return self.chosen(node) if isinstance(node.ctx, ast.Load) else node

    def overloaded(self, node: ast.expr | ast.stmt, operation: ast.AST, *operands: ast.expr) -> ast.expr | None:
        if source.place(node) not in self.scope.plan.overloaded or any(type(one) is ast.Slice for one in operands):
            return None
        number, is_in_place = _OPERATOR_NUMBERS[type(operation)], isinstance(node, ast.AugAssign)
        return self.route(node, "overloaded", self.call_site(node), number, is_in_place, *operands)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        return self.overloaded(node, node.ops[0], node.left, node.comparators[0]) or node

    def call_site(self, node: ast.expr | ast.stmt) -> int:
        self.scope.calls.append(source.place(node))
        return len(self.scope.calls) - 1

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not) or self.is_exact(node):
            return node
        own = self.overloaded(node, node.op, node.operand)
        return own or self.route(node, "unary", _OPERATOR_NUMBERS[type(node.op)], node.operand)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if self.is_exact(node):
            return node
        own = self.overloaded(node, node.op, node.left, node.right)
        return own or self.route(node, "binary", _OPERATOR_NUMBERS[type(node.op)], node.left, node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        operation, target, operand = _OPERATOR_NUMBERS[type(node.op)], node.target, self.visit(node.value)
        if self.is_exact(node):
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

    def visit_IfExp(self, node: ast.IfExp | ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return self.chosen(node)

    def chosen(self, node: ast.expr) -> ast.expr:
        """An expression that gives one of several values, converted to the type in which they meet."""
        return self.converted(node, self.scope.plan.meetings[source.place(node), "end"][""])

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return self.visit_IfExp(node)

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        self.generic_visit(node)
        if node.value:
            node.value = self.converted(node.value, self.scope.plan.meetings[source.place(self.root), "end"][""])
        return node

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        self.generic_visit(node)
        return [node, *self.statements(self.conversions(node, "end", node.test))]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.generic_visit(node)
        if head := self.conversions(node, "head", node.test):
            steps = ast.Tuple([*head.values(), node.test], ast.Load())
            node.test = ast.copy_location(ast.Subscript(steps, ast.Constant(-1), ast.Load()), node.test)
        return [node, *self.statements(self.conversions(node, "end", node.test))]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        self.generic_visit(node)
        head = self.conversions(node, "head", node.iter)
        targets = {part.id for part in ast.walk(node.target) if isinstance(part, ast.Name)}
        node.body[:0] = self.statements({name: head[name] for name in head if name not in targets})
        node.orelse[:0] = self.statements(head)
        return [node, *self.statements(self.conversions(node, "end", node.iter))]


def _inner(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))
