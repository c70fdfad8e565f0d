"""Emits an operation's tangent, or its operands' cotangents, from the formulas in the table of operations."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

from manycore.compiler import ir, mathlib
from manycore.compiler.expansion.calls import CallInliner
from manycore.compiler.expansion.expander import Expander, Values
from manycore.compiler.frontend.syntax.inlining import prelude_function
from manycore.compiler.ir import F32, I32, I64, Const, Op, Type, Value
from manycore.compiler.passes.autodiff.digamma import digamma
from manycore.compiler.passes.lowering.building import ControlBuilder

_OPERANDS = "abc"
_CODES = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
_OF_NUMBERS: dict[str, Callable[..., float]] = {
    **{"neg": operator.neg, "mul": operator.mul, "div": operator.truediv, "log": math.log, "sqrt": math.sqrt}
}


def formulas(op: Op, transposed: bool = False) -> tuple[str, ...]:
    """One for each operand, which is empty if the result has no derivative by it."""
    own = mathlib.DERIVATIVES[op.function] if op.code == "math" else op.opcode.derivative
    own = op.opcode.transpose if transposed and op.opcode.transpose else own
    return own + ("",) * (len(op.operands) - len(own))


def reads(op: Op, wanted: Sequence[bool]) -> list[Value]:
    """Those of the operands and the result that the cotangents of the `wanted` operands depend on."""
    if op.code == "call":
        return list(op.operands)
    pairs = zip(formulas(op, transposed=True), wanted, strict=True)
    names = {name for formula, is_wanted in pairs if formula and is_wanted for name in _names(_parse(formula))}
    named = [*zip(_OPERANDS, op.operands, strict=False), ("r", op.result)]
    return [value for name, value in named if value and name in names]


@cache
def _parse(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


@cache
def _names(tree: ast.expr) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


class Linearisation:
    """Emits derivatives through `build`, for a program with this group.

    `operands` and `result` are what stands for the operation's own there. A tangent or a cotangent has its value's
    type, and None is zero. One that is zero at run time gives zero too, even where the slope is infinite or NaN.
    With `is_wide`, that of a 16-bit float is a float32.
    """

    def __init__(self, build: ir.Builder, group: Sequence[int], is_wide: bool = False) -> None:
        self.build, self.group, self.is_wide = build, group, is_wide
        self._mirrors: dict[Type, ir.Buffer] = {}
        self._type = F32  # in which the current formula computes
        self._named: dict[str, Any] = {}

    def tangent(
        self, op: Op, operands: Sequence[Value], result: Value, tangents: Sequence[Value | None]
    ) -> Value | None:
        pairs = zip(formulas(op), tangents, strict=True)
        terms = [self._apply(formula, op, operands, result, d) for formula, d in pairs if formula and d]
        return self._fit(reduce(partial(self.build.op, "add"), terms), result) if terms else None

    def cotangents(
        self,
        op: Op,
        operands: Sequence[Any],
        result: Any,
        cotangents: Sequence[Value | None],
        wanted: Sequence[bool],
    ) -> list[Value | None]:
        """For each operand. There is a cotangent for each result, of which only a call has several.

        The values that `reads` leaves out may be None. The user's own rule is left as a call, for `inline_rules`.
        """
        if not any(cotangents):
            return [None] * len(operands)
        if op.code == "call":
            return self._by_own_rule(op, operands, cotangents, wanted)
        (d,) = filter(None, cotangents)
        return [
            self._fit(self._apply(formula, op, operands, result, d), operand) if formula and is_wanted else None
            for formula, operand, is_wanted in zip(formulas(op, transposed=True), op.operands, wanted, strict=True)
        ]

    def _by_own_rule(
        self, op: Op, operands: Sequence[Value], cotangents: Sequence[Value | None], wanted: Sequence[bool]
    ) -> list[Value | None]:
        emit, backward = self.build.op, op.callee.backward
        assert isinstance(backward, ir.Callee)
        pairs = zip(cotangents, op.callee.body.results, strict=True)
        given = [self._cast(d or Const(result.type, 0), result.type) for d, result in pairs]
        is_zero = reduce(partial(emit, "and"), [emit("eq", d, Const(d.type, 0)) for d in given])
        found: list[Value | None] = []
        for d, is_wanted in zip(self.build.invoke(backward, *operands, *given), wanted, strict=True):
            is_void = is_wanted and emit("and", is_zero, emit("ne", d, d))  # the NaN of a zero times an infinity
            found.append(self._fit(emit("select", is_void, Const(d.type, 0), d), d) if is_void else None)
        return found

    def _apply(self, formula: str, op: Op, operands: Sequence[Value], result: Value, d: Value) -> Value:
        assert op.result
        self._type = F32 if op.result.type.is_half else op.result.type
        self._named = {**dict(zip(_OPERANDS, operands, strict=False)), "r": result, "d": d, "pi": math.pi}
        if formula == "d" and op.code == "cast":
            return d
        outer, self.build.relaxed = self.build.relaxed, op.relaxed
        found = self._value(self._evaluate(_parse(formula)))
        self.build.relaxed = outer
        return found

    def _fit(self, derivative: Value, of: Value) -> Value:
        return self._cast(derivative, F32 if self.is_wide and of.type.is_half else of.type)

    def _cast(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.build.op("cast", value, type=type)

    def _value(self, term: Value | float) -> Value:
        return term if isinstance(term, Value) else Const(self._type, term)

    def _evaluate(self, tree: ast.expr) -> Value | float:
        if isinstance(tree, ast.Constant):
            assert isinstance(tree.value, int | float)
            return tree.value
        if isinstance(tree, ast.Name):
            found: Value | float = self._named[tree.id]
            return self._cast(found, self._type) if isinstance(found, Value) and found.type.is_float else found
        if isinstance(tree, ast.UnaryOp):
            return self._call("neg", self._evaluate(tree.operand))
        if isinstance(tree, ast.BinOp):
            code = "scale" if isinstance(tree.op, ast.Mult) and "d" in _names(tree.left) else _CODES[type(tree.op)]
            return self._call(code, self._evaluate(tree.left), self._evaluate(tree.right))
        assert isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name)
        return self._call(tree.func.id, *map(self._evaluate, tree.args))

    def _call(self, name: str, *terms: Value | float) -> Value | float:
        if name in _OF_NUMBERS and not any(isinstance(term, Value) for term in terms):
            return _OF_NUMBERS[name](*terms)
        values = [self._value(term) for term in terms]
        if name == "item":
            return self._cast(self._item(), I64)
        if name == "scan_backwards":
            return self._scan_backwards(*values)
        if name == "digamma":
            return self.build.invoke(prelude_function(digamma, self._type), *values)[0]
        if name in mathlib.FUNCTIONS:
            return self.build.op("math", *values, attribute=name)
        is_plain = name == "scale" and any(_is_plain_factor(value) for value in values)
        return self.build.op("mul" if is_plain else name, *values)

    def _item(self) -> Value:
        inner = ControlBuilder(ir.Region())
        index = inner.local_index(self.group)
        for node in inner.region.nodes:
            self.build.append(node)
        return index

    def _scan_backwards(self, value: Value) -> Value:
        """The sum over this item and those after it. Taking a scan from the total would lose the small terms."""
        build, type, count = self.build, value.type, math.prod(self.group)
        mirror = self._mirrors.setdefault(type, ir.Buffer("mc.group_scan", type, "shared", type.size, length=count))
        item = self._item()
        own, opposite = (self._cast(at, I64) for at in (item, build.op("sub", Const(I32, count - 1), item)))
        build.effect("store", own, value, attribute=mirror)
        build.effect("barrier")
        total = build.op("group_scan", build.op("load", opposite, attribute=mirror))
        build.effect("store", opposite, total, attribute=mirror)
        build.effect("barrier")
        return build.op("load", own, attribute=mirror)


def inline_rules(program: ir.Program) -> ir.Program:
    """Inlines the user's rules, which may hold what no `call` may."""
    return _RuleInliner().rewrite(program) if any(map(_is_of_rule, ir.operations(program.body))) else program


def _is_of_rule(op: Op) -> bool:
    call = op.operands[0].op if op.code == "result" else op
    return call is not None and call.code == "call" and call.callee.is_rule


class _RuleInliner(CallInliner):
    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        return super().expand(op, operands) if _is_of_rule(op) else Expander.expand(self, op, operands)


def _is_plain_factor(value: Value) -> bool:
    """Whether a product with it can't be a zero times an infinity."""
    if isinstance(value, Const):
        return math.isfinite(value.number) and value.number != 0
    return value.op is not None and value.op.code == "copysign" and _is_plain_factor(value.op.operands[0])
