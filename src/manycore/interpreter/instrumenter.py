"""Rewrites a function's syntax tree, so that its operators, calls and merge points go through its `Hooks`."""

from __future__ import annotations

import ast
import pickle
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, TypeVar

from manycore.compiler.frontend.source.lookup import FunctionSource
from manycore.compiler.merge_types import VALUE, MergeKey, MergeTypes, Place, Promotion, place
from manycore.interpreter import source

PLACEHOLDER = "\0the hooks\0"
_OPERATOR_NUMBERS = {kind: number for number, kind in enumerate(source.OPERATORS)}
_T = TypeVar("_T")


@dataclass
class Tables:
    """What the rewritten code of one function refers to by number."""

    types: MergeTypes
    promotions: list[Promotion] = field(default_factory=list)
    calls: list[Place] = field(default_factory=list)
    objects: list[Any] = field(default_factory=list)


class Instrumenter(ast.NodeTransformer):
    def __init__(self, tables: Tables, found: FunctionSource) -> None:
        self.tables = tables
        self.source = found
        self.root = _copied(found.node)
        self.loops: list[ast.For | ast.While] = []
        self.locals = found.locals

    def rewrite(self) -> source.Definition:
        """Drops all that ran when the function was defined, and rewrites its body."""
        root = self.root
        root.args.defaults, root.args.kw_defaults = [], [None] * len(root.args.kwonlyargs)
        _without_annotations(root)
        if isinstance(root, ast.FunctionDef):
            # A call of itself must not find the function as a variable of `outer`.
            root.name, root.decorator_list = f"<{root.name}>", []
        self.generic_visit(root)
        return root

    def route(self, node: ast.AST, method: str, *arguments: ast.expr | int | str) -> ast.expr:
        """A call of one of the hooks, at the place of `node`."""
        hooks = ast.Call(ast.Attribute(ast.Constant(PLACEHOLDER), "__call__", ast.Load()), [], [])
        function = ast.Attribute(hooks, method, ast.Load())
        # Python gives a method call the line on which the method's name ends.
        ast.copy_location(function, node).end_lineno = getattr(node, "lineno", 1)
        function.end_col_offset = function.col_offset
        operands = [part if isinstance(part, ast.expr) else ast.Constant(part) for part in arguments]
        return ast.copy_location(ast.Call(function, operands, []), node)

    def is_constant_power(self, node: ast.expr | ast.stmt) -> bool:
        return self.tables.types.constant_powers.get(place(node), False)

    def converted(self, value: ast.expr, promotion: Promotion | None) -> ast.expr:
        if not promotion or not promotion.targets:
            return value
        self.tables.promotions.append(promotion)
        return self.route(value, "promoted", len(self.tables.promotions) - 1, value)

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
        return self.tables.types.promotions[place(key[0]), key[1]]

    def statements(self, key: MergeKey, at: ast.expr, leaving_out: Container[str] = ()) -> list[ast.stmt]:
        return [ast.copy_location(ast.Expr(step), at) for step in self.conversions(key, at, leaving_out)]

    def merged(self, value: ast.expr, key: MergeKey) -> ast.expr:
        """Converts an expression that takes one of several branches, and the variables that `:=` sets in it."""
        value = self.converted(value, self.promotions(key).get(VALUE))
        steps = self.conversions(key, value)
        return _one_of([value, *steps], 0) if steps else value

    def visit(self, node: ast.AST) -> Any:
        is_read = isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", None), ast.Store)
        held = self.tables.types.promotions.get((place(node), "value")) if is_read else None  # type: ignore[arg-type]
        found = super().visit(node)
        return self.converted(found, held[VALUE]) if held else found

    def numbered(self, value: object) -> int:
        self.tables.objects.append(value)
        return len(self.tables.objects) - 1

    def defined(self, node: source.Definition) -> ast.expr:
        """What marks an inner function with its source. It is rewritten later, with the types of each call."""
        marker = self.route(node, "marker", self.numbered(self.source.inner(_copied(node))))
        _without_annotations(node)
        node.args = self.visit(node.args)
        for part in ast.walk(node):
            if isinstance(part, ast.Call) and isinstance(part.func, ast.Constant):  # see `matching`
                part.func, part.args = self.route(part, "object"), part.args[:1]  # `compile` refuses such constants
        return marker

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        node.decorator_list = [self.defined(node)]
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        return ast.copy_location(ast.Call(self.defined(node), [node], []), node)

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        self.generic_visit(node)
        if place(node.target) in self.tables.types.unrolled:
            node.iter = self.route(node.iter, "counted", self.call_site(node.target), node.iter)
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if callable(node.value):  # see `matching`
            return self.route(node, "object", self.numbered(node.value))
        return self.route(node, "rounded", node) if isinstance(node.value, float | complex) else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return (
            node
            if node.id in self.locals or isinstance(node.ctx, ast.Store)
            else self.route(node, "captured", node, node.id)
        )

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        name = ast.unparse(node)
        return self.route(node, "attribute", self.call_site(node), self.visit(node.value), node.attr, name)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        return self.merged(self.overloaded(node, node, node.value, node.slice) or node, (node, "end"))

    def overloaded(self, node: ast.expr | ast.stmt, operation: ast.AST, *operands: ast.expr) -> ast.expr | None:
        if place(node) not in self.tables.types.callees or any(type(one) is ast.Slice for one in operands):
            return None
        number, is_in_place = _OPERATOR_NUMBERS[type(operation)], isinstance(node, ast.AugAssign)
        return self.route(node, "overloaded", self.call_site(node), number, is_in_place, *operands)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in _OPERATOR_NUMBERS:
            return self.merged(node, (node, "end"))
        return self.overloaded(node, node.ops[0], node.left, node.comparators[0]) or node

    def call_site(self, node: ast.expr | ast.stmt) -> int:
        self.tables.calls.append(place(node))
        return len(self.tables.calls) - 1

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
            old = self.visit(ast.copy_location(ast.Name(target.id, ast.Load()), target))
            new = self.overloaded(node, node.op, old, operand) or self.route(node, "in_place", operation, old, operand)
            return ast.copy_location(ast.Assign([target], new), node)
        if isinstance(target, ast.Subscript):
            merge = self.promotions((target, "end")).get(VALUE)  # of the items of a list
            holder = self.route(target, "element", self.visit(target.value), self.numbered(merge))
            element = ast.copy_location(ast.Subscript(holder, self.visit(target.slice), ast.Load()), target)
            return ast.copy_location(
                ast.Expr(self.route(node, "update", self.call_site(node), operation, element, operand)), node
            )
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
        if place(node) in self.tables.types.unrolled:
            node.iter = self.route(node.iter, "counted", self.call_site(node), node.iter)
        return statements


def _header(loop: ast.For | ast.While) -> ast.expr:
    return loop.iter if isinstance(loop, ast.For) else loop.test


def _one_of(steps: list[ast.expr], number: int) -> ast.expr:
    """Evaluates all the steps in order, and gives the value of one."""
    return ast.copy_location(
        ast.Subscript(ast.Tuple(steps, ast.Load()), ast.Constant(number), ast.Load()), steps[number]
    )


def _copied(node: _T) -> _T:
    return pickle.loads(pickle.dumps(node))  # type: ignore[no-any-return]  # quicker than `copy.deepcopy`


def _without_annotations(node: source.Definition) -> None:
    for parameter in ast.iter_child_nodes(node.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    if isinstance(node, ast.FunctionDef):
        node.returns = None
