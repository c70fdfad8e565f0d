"""A call of a helper that has the user's own rule for reverse mode.

The helper is inlined as any other. Its results then pass through a `call` that gives them back, and that also takes
the helper's arguments. The rule is the `backward` of that call, which `passes.rules` translates.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from manycore.compiler import ir
from manycore.compiler.bindings import Binding
from manycore.compiler.frontend.arrays import shapes, vectors
from manycore.compiler.frontend.arrays.vectors import Elements
from manycore.compiler.frontend.builtins.gradients.surrogates import map_numbers
from manycore.compiler.frontend.core import conversions, heap, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.symbolic import ArrayView, Number, Static, Symbolic, Tuple, is_none
from manycore.lang.gradients import CustomDerivative

Tree = Any  # a `Number`, a `Static`, the `Elements` of an array, or a class and a list of trees for a tuple


class _Unsuitable(Exception):
    """Says what a rule can't take. The call still works where no gradient goes through it."""


def call(
    context: Tracing, helper: CustomDerivative, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]
) -> Symbolic:
    function, forward, backward = (
        context.captures.watch(context, Binding(helper, name)) for name in ("function", "forward", "backward")
    )
    name, start = f"{getattr(function, '__name__', 'the helper')}()", len(context.region.nodes)
    found = context.call(context, Static(function), arguments, keywords)
    user = f"what {name} returns"
    if context.rules is None:
        return map_numbers(context, user, lambda number: number, found)
    _refuse_stores(name, context.region.nodes[start:], [*arguments, *keywords.values()])
    try:
        if forward is None or backward is None:
            raise _Unsuitable("no rule yet: give it one with .defvjp(forward, backward)")
        if keywords:
            raise _Unsuitable("a rule, which takes arguments only by position")
        given, results = _read(context, Tuple(tuple(arguments))), _read(context, found)
    except _Unsuitable as why:
        problem = f"{name} has {why}"
        return map_numbers(context, user, lambda number: _unusable(context, problem, number), found)
    outputs, inputs = (
        list(_floats(context, results)),
        [part for each in _numbers(given) for part in context.parts(each.value)],
    )
    if not outputs:
        return _rebuilt(context, results, iter(()), False)
    callee = _identity(outputs, inputs)

    def trace(inner: Tracing, parameters: Sequence[ir.Value]) -> list[ir.Value]:
        values = iter(parameters[len(outputs) :])
        own = _rebuilt(inner, given, values, True)
        assert isinstance(own, Tuple)
        residuals = _items(inner, inner.call(inner, Static(forward), own.items, {}), 2, f"the forward rule of {name}")[
            1
        ]
        seeds = _rebuilt(inner, _for_cotangents(results), values, False)
        cotangent = map_numbers(inner, user, partial(_conjugated, inner), seeds)
        back = inner.call(inner, Static(backward), [residuals, cotangent], {})
        _items(inner, back, len(arguments), f"the backward rule of {name}")
        zeros = [ir.Const(value.type, 0) for value in outputs]
        return [*zeros, *_cotangents(inner, given, back, f"the backward rule of {name}")]

    context.rules[callee] = trace
    stopped = [context.op("surrogate", value, ir.Const(value.type, 0)) for value in outputs]
    return _rebuilt(context, results, iter(context.invoke(callee, *stopped, *inputs)), False)


def _refuse_stores(name: str, nodes: Sequence[ir.Node], arguments: Sequence[Symbolic]) -> None:
    pending, passed = list(arguments), set[ir.Buffer]()
    while pending:
        symbolic = pending.pop()
        pending += symbolic.items if isinstance(symbolic, Tuple) else ()
        passed.update(symbolic.buffers if isinstance(symbolic, ArrayView) else ())
    for op in (op for node in nodes for op in ir.operations(node)):
        if op.code in ir.opcodes.WRITES and (op.buffer.space != "local" or op.buffer in passed):
            problem = f"{name} has a rule for its derivative, so it can't change an array that it hasn't made"
            raise Refusal(problem, "Return the values, and store them in the caller", op.position)


def _identity(outputs: Sequence[ir.Value], inputs: Sequence[ir.Value]) -> ir.Callee:
    parameters = tuple(ir.Value(value.type) for value in (*outputs, *inputs))
    body = ir.Block(results=tuple(ir.Value(value.type) for value in outputs))
    body.body.exit = ir.Exit(body, parameters[: len(outputs)])
    return ir.Callee("custom_vjp", parameters, body)


def _unusable(context: Tracing, problem: str, number: Number) -> Number:
    if number.kind.is_integral:
        return number
    callee = _identity(parts := context.parts(number.value), ())
    callee.backward = problem
    return replace(number, value=_joined(context, number, iter(context.invoke(callee, *parts))))


def _read(context: Tracing, symbolic: Symbolic) -> Tree:
    symbolic = heap.frozen(context, symbolic)
    if isinstance(symbolic, Tuple):
        return symbolic.cls, [_read(context, item) for item in symbolic.items]
    if vectors.is_array(symbolic) and shapes.is_small(context, symbolic):
        return vectors.read(context, symbolic, "mc.custom_vjp")
    if isinstance(symbolic, Static):
        return symbolic
    if vectors.is_array(symbolic) or not isinstance(symbolic, Number | ArrayView):
        raise _Unsuitable(
            f"a rule, which takes numbers, small arrays of constant shape and tuples, not {symbolic.describe()}"
        )
    return conversions.materialize(context, operands.number(context, symbolic, "mc.custom_vjp"))


def _numbers(tree: Tree) -> Iterator[Number]:
    if isinstance(tree, Elements):
        yield from tree.items.flat
    elif isinstance(tree, Number):
        yield tree
    elif isinstance(tree, tuple):
        for item in tree[1]:
            yield from _numbers(item)


def _floats(context: Tracing, tree: Tree) -> Iterator[ir.Value]:
    return (part for number in _numbers(tree) if not number.kind.is_integral for part in context.parts(number.value))


def _joined(context: Tracing, like: Number, values: Iterator[ir.Value]) -> ir.Value:
    return context.from_parts(next(values), next(values)) if like.kind.is_complex else next(values)


def _rebuilt(context: Tracing, tree: Tree, values: Iterator[ir.Value], with_integers: bool) -> Symbolic:
    """The tree with the next of `values` for each float, and for each integer too if asked."""
    if isinstance(tree, Elements):
        items = [_rebuilt(context, item, values, with_integers) for item in tree.items.flat]
        return vectors.make(context, Elements(tree.kind, vectors.arranged(items, tree.items.shape)))
    if isinstance(tree, tuple):
        return Tuple(tuple(_rebuilt(context, item, values, with_integers) for item in tree[1]), tree[0])
    if isinstance(tree, Number) and (with_integers or not tree.kind.is_integral):
        return replace(tree, value=_joined(context, tree, values))
    assert isinstance(tree, Symbolic)
    return tree


def _for_cotangents(tree: Tree) -> Tree:
    """The tree with a zero for each integer and each constant."""
    if isinstance(tree, Elements):
        return Elements(tree.kind, vectors.arranged(map(_for_cotangents, tree.items.flat), tree.items.shape))
    if isinstance(tree, tuple):
        return tree[0], list(map(_for_cotangents, tree[1]))
    if isinstance(tree, Static):
        return Static(0)
    return Number(tree.kind, ir.Const(tree.value.type, 0)) if tree.kind.is_integral else tree


def _items(context: Tracing, symbolic: Symbolic, count: int, user: str) -> Sequence[Symbolic]:
    symbolic = heap.frozen(context, symbolic)
    if not isinstance(symbolic, Tuple) or len(symbolic.items) != count:
        raise Refusal(
            f"{user} gives {symbolic.describe()} where a tuple of {count} is needed",
            "The forward rule returns (result, residuals), and the backward one a cotangent or None for each argument",
        )
    return symbolic.items


def _cotangents(context: Tracing, tree: Tree, found: Symbolic, user: str) -> Iterator[ir.Value]:
    """What the rule has given for the numbers of `tree`, as real ones."""
    numbers = list(_numbers(tree))
    is_leaf = isinstance(tree, Elements | Symbolic)
    if is_leaf and (is_none(found) or all(number.kind.is_integral for number in numbers)):
        yield from (ir.Const(n.value.type.part, 0) for n in numbers for _ in range(1 + n.kind.is_complex))
    elif isinstance(tree, Elements):
        items = vectors.read(context, found, user, tree.kind).items
        if items.shape != tree.items.shape:
            raise Refusal(f"{user} gives the shape {items.shape} for {tree.items.shape}", "Make the shapes agree")
        yield from (part for item in items.flat for part in context.parts(_conjugated(context, item).value))
    elif isinstance(tree, Number):
        number = conversions.cast(context, operands.number(context, found, user), tree.kind)
        yield from context.parts(_conjugated(context, number).value)
    else:
        parts = [found] * len(tree[1]) if is_none(found) else _items(context, found, len(tree[1]), user)
        for item, given in zip(tree[1], parts, strict=True):
            yield from _cotangents(context, item, given, user)


def _conjugated(context: Tracing, number: Number) -> Number:
    """A rule sees a complex cotangent as JAX's do: as the conjugate of the cotangents of its two parts."""
    if not number.kind.is_complex:
        return number
    real, imag = context.parts(number.value)
    return Number(number.kind, context.from_parts(real, context.op("neg", imag)))
