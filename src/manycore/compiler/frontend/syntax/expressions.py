"""Evaluates expressions to symbolic values."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.arrays import iteration, lists, windows
from manycore.compiler.frontend.builtins import attributes, calls, operators
from manycore.compiler.frontend.core import control, heap, operands, text
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.joins import leaves
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.source import liveness, scoping
from manycore.compiler.frontend.syntax.frame import Frame, know_set
from manycore.compiler.frontend.types.objects import Closure, List, is_cell
from manycore.compiler.frontend.types.symbolic import (
    NONE,
    ArrayView,
    Keywords,
    Number,
    Slice,
    Static,
    Symbolic,
    Tuple,
    Unusable,
    storable,
    unset,
)
from manycore.compiler.merge_types import MergeKey

SYMBOLS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"},
    **{ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.MatMult: "@"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"},
    **{ast.USub: "-", ast.UAdd: "+", ast.Invert: "~"},
}
_LONGEST_NESTED_CHAIN = 6  # of comparisons. A longer one is laid out flat
_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.Set: ("sets", "Use a tuple"),
    ast.Dict: ("dicts", "Use a NamedTuple"),
    ast.SetComp: ("sets", "Use a list"),
    ast.DictComp: ("dicts", "Use a NamedTuple, or a list"),
}


def evaluate(frame: Frame, node: ast.expr) -> Symbolic:
    frame.context.step()
    evaluator = EVALUATORS.get(type(node))
    if evaluator is None:
        frame.at(node)
        what, hint = _UNSUPPORTED.get(type(node), ("this kind of expression", "Compute it before the launch"))
        raise Refusal(f"kernels can't have {what}", hint)
    may_cut = isinstance(node, ast.Call | ast.BinOp | ast.Compare | ast.Subscript) and windows.may_cut(frame.context)
    expression = windows.Expression(frame.context) if may_cut else None
    symbolic = _nested(frame, node, evaluator)
    if expression:
        symbolic = expression.clipped(symbolic, lambda: _nested(frame, node, evaluator))
    if frame.context.cells and (frame.context.notes.types or isinstance(symbolic, List | Tuple)):
        _settle(frame, node, symbolic)
    return symbolic


def _settle(frame: Frame, node: ast.expr, symbolic: Symbolic) -> None:
    """Fixes the types of what has come from cells, and tells the interpreter."""
    context = frame.context
    references = [leaf for leaf in leaves(symbolic) if isinstance(leaf, List)]
    for reference in references:
        frame.at(node)
        heap.check_nesting(context, reference)
    if isinstance(symbolic, List) and len(symbolic.cells) > 1:
        heap.unify(context, symbolic)
    if context.notes.types:
        holder = frame.holder(node.id) if isinstance(node, ast.Name) else None
        if references or (holder and is_cell(holder[1])):
            context.notes.holds(node, symbolic, context.variables)


def _nested(frame: Frame, node: Any, evaluator: Callable[[Frame, Any], Symbolic]) -> Symbolic:
    frame.depth += 1
    try:
        if frame.depth > limits.MAX_EXPRESSION_DEPTH:
            frame.at(node)
            raise Refusal(
                f"this expression is nested over {limits.MAX_EXPRESSION_DEPTH} deep", "Name some of its parts"
            )
        return evaluator(frame, node)
    finally:
        frame.depth -= 1


def condition(frame: Frame, node: ast.expr) -> Symbolic:
    """The truth of `node`, as a Python bool. Here the operands of `and` and `or` need no common type."""
    if isinstance(node, ast.BoolOp):
        symbolic = _nested(frame, node, partial(_short_circuit, operand=condition))
    else:
        symbolic = evaluate(frame, node)
    frame.at(node)
    return operands.truth(frame.context, symbolic)


def decide(
    frame: Frame,
    test: ast.expr,
    then: control.Action,
    otherwise: control.Action,
    live: control.Live = None,
    key: MergeKey | None = None,
) -> Symbolic:
    """A branch on `test`."""
    sides = (given(frame, test, True, then), given(frame, test, False, otherwise))
    return control.branch(frame.context, condition(frame, test), *sides, live, key)


def given(frame: Frame, test: ast.expr, outcome: bool, action: control.Action) -> control.Action:
    """`action`, for where `test` came out as `outcome`."""

    def run() -> Symbolic | None:
        if frame.source.has_walrus:
            know_set(frame.context, liveness.set_when(test, outcome))
        return action()

    return run


def _may_skip(frame: Frame, node: ast.expr) -> None:
    """Keeps what a `:=` in `node` sets, for the branch in which it is sure to have run."""
    variables = frame.context.variables
    for name in liveness.walrus_names(node) if frame.source.has_walrus else ():
        if name not in variables or isinstance(variables[name], Unusable):
            variables[name] = unset(strict=True)


def _short_circuit(
    frame: Frame, node: ast.BoolOp, operand: Callable[[Frame, ast.expr], Symbolic] = evaluate
) -> Symbolic:
    context, goes_on = frame.context, isinstance(node.op, ast.And)
    _may_skip(frame, node)
    result = operand(frame, node.values[0])
    for number, following in enumerate(node.values[1:], 1):
        frame.at(node.values[0] if number == 1 else node)
        result = _followed_by(
            context,
            result,
            goes_on,
            given(frame, ast.BoolOp(node.op, node.values[:number]), goes_on, partial(operand, frame, following)),
            (node, number),
        )
    return result


def _followed_by(context: Tracing, first: Symbolic, goes_on: bool, rest: control.Action, key: MergeKey) -> Symbolic:
    """`first and rest()` if `goes_on`, else `first or rest()`."""
    stopped = _stopped(context, first, goes_on)
    then, otherwise = (rest, lambda: stopped) if goes_on else (lambda: stopped, rest)
    return control.branch(context, operands.truth(context, first), then, otherwise, key=key)


def _stopped(context: Tracing, first: Symbolic, goes_on: bool) -> Symbolic:
    """What `first` is, where it ends an `and` or an `or`."""
    is_bool = isinstance(first, Number) and first.kind.is_bool
    return Static(context.kind(first).python_type(not goes_on)) if is_bool else first


def _compare(frame: Frame, node: ast.Compare) -> Symbolic:
    context, last, key = frame.context, len(node.ops) - 1, (node, "end")

    def link(number: int, left: Symbolic) -> tuple[Symbolic, Symbolic]:
        """Evaluates one comparison of the chain. Gives its result and its right side."""
        symbol, written = SYMBOLS[type(node.ops[number])], node.comparators[number]
        if symbol in ("in", "not in") and isinstance(written, ast.Set):
            right: Symbolic = Tuple(unpacked(frame, written.elts))
        else:
            right = evaluate(frame, written)
        frame.at(node)
        return operators.compare(context, symbol, left, right), right

    def nested(number: int, left: Symbolic) -> Symbolic:
        result, right = link(number, left)
        return result if number == last else _followed_by(context, result, True, lambda: nested(number + 1, right), key)

    def flat(left: Symbolic, end: control.MergePoint) -> Symbolic:
        for number in range(last):
            result, left = link(number, left)
            leave = partial(end.arrive, _stopped(context, result, True))
            control.branch(context, operands.truth(context, result), control.nothing, leave)
        return link(last, left)[0]

    if last:
        _may_skip(frame, node)
    first = evaluate(frame, node.left)
    return (
        nested(0, first)
        if last < _LONGEST_NESTED_CHAIN
        else control.block(context, partial(flat, first), None, key=key)
    )


def _binary(frame: Frame, node: ast.BinOp) -> Symbolic:
    chain = [node]  # a long sum nests to the left, and is walked without recursion
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    result = evaluate(frame, chain[-1].left)
    for link in reversed(chain):
        right = evaluate(frame, link.right)
        frame.at(link)
        result = operators.binary(frame.context, SYMBOLS[type(link.op)], result, right)
    return result


def _unary(frame: Frame, node: ast.UnaryOp) -> Symbolic:
    if isinstance(node.op, ast.Not):
        return operands.negate(frame.context, condition(frame, node.operand))
    operand = evaluate(frame, node.operand)
    frame.at(node)
    return operators.unary(frame.context, SYMBOLS[type(node.op)], operand)


def _conditional(frame: Frame, node: ast.IfExp) -> Symbolic:
    sides = partial(evaluate, frame, node.body), partial(evaluate, frame, node.orelse)
    return decide(frame, node.test, *sides, key=(node, "end"))


def _constant(frame: Frame, node: ast.Constant) -> Symbolic:
    return frame.context.constant(node.value)


def _name(frame: Frame, node: ast.Name) -> Symbolic:
    symbolic = frame.quickly(node.id)
    if isinstance(symbolic, Number | Static):
        return symbolic
    frame.at(node)
    return frame.read(node.id)


def _walrus(frame: Frame, node: ast.NamedExpr) -> Symbolic:
    symbolic = evaluate(frame, node.value)
    frame.at(node)
    frame.write(node.target.id, symbolic)
    return symbolic


def _attribute(frame: Frame, node: ast.Attribute) -> Symbolic:
    base = evaluate(frame, node.value)
    frame.at(node)
    return attributes.attribute(frame.context, base, node.attr, frame.source.quote(node.value))


def _subscript(frame: Frame, node: ast.Subscript) -> Symbolic:
    base, index = evaluate(frame, node.value), evaluate(frame, node.slice)
    frame.at(node)
    if isinstance(index, ArrayView | List):
        doubt_vector_index(frame, node, base, index)
    return lists.subscript(frame.context, base, index, frame.source.quote(node.value))


def doubt_vector_index(frame: Frame, node: ast.Subscript, base: Symbolic, index: Symbolic) -> None:
    """A vector with a number for each axis was probably meant as one position, which may show only further on."""
    if isinstance(index, ArrayView) and len(index.shape) == 1 and index.kind.is_integer:
        length = index.shape[0].number if isinstance(index.shape[0], ir.Const) else None
    else:
        length = index.length if isinstance(index, List) else 0
    if isinstance(base, ArrayView) and len(base.shape) > 1 and length in (None, len(base.shape), len(base.shape) - 1):
        array, vector = frame.source.quote(node.value), frame.source.quote(node.slice)
        frame.context.advice = (
            f"`{array}[{vector}]` picks a row for each number in `{vector}`, as in NumPy. "
            f"For the element at that position, write `{array}[tuple({vector})]`"
        )


def _slice(frame: Frame, node: ast.Slice) -> Symbolic:
    return Slice(*(evaluate(frame, part) if part else NONE for part in (node.lower, node.upper, node.step)))


def unpacked(frame: Frame, nodes: Sequence[ast.expr]) -> tuple[Symbolic, ...]:
    """The values of a comma-separated list, with each `*` unpacked."""
    symbolics: list[Symbolic] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            starred = evaluate(frame, node.value)
            frame.at(node)
            symbolics += iteration.items_of(frame.context, starred, "`*`")
            frame.context.step(len(symbolics))
        else:
            symbolics.append(evaluate(frame, node))
    return tuple(symbolics)


def _tuple(frame: Frame, node: ast.Tuple) -> Symbolic:
    return Tuple(tuple(storable(symbolic) for symbolic in unpacked(frame, node.elts)))


def _list(frame: Frame, node: ast.List) -> Symbolic:
    items = unpacked(frame, node.elts)
    frame.at(node)
    return heap.new_list(frame.context, items)


def closure(frame: Frame, node: scoping.Definition) -> Symbolic:
    source = frame.source.inner(node)
    if not source.is_plain:
        frame.at(node)
        raise Refusal("an inner function can't be a generator", "Write it without `yield`")
    defaults = {name: storable(evaluate(frame, value)) for name, value in scoping.defaults(node).items()}
    frame.context.doubts.keep(Tuple(tuple(defaults.values())))
    return Closure(source, frame, defaults, frame.context.fresh(ir.BOOL))


def _call(frame: Frame, node: ast.Call) -> Symbolic:
    callee = evaluate(frame, node.func)
    arguments = unpacked(frame, node.args)
    keywords: dict[str, Symbolic] = {}
    for keyword in node.keywords:
        symbolic = evaluate(frame, keyword.value)
        frame.at(node)
        if keyword.arg is None and not isinstance(symbolic, Keywords):
            raise Refusal(f"`**` can't spread {symbolic.describe()}", "Write the keywords out")
        added = (
            symbolic.items if isinstance(symbolic, Keywords) and keyword.arg is None else {str(keyword.arg): symbolic}
        )
        if twice := [name for name in added if name in keywords]:
            raise Refusal(f"the keyword `{twice[0]}` is given twice", "Give it once")
        keywords |= added
    frame.at(node)
    frame.context.first_argument = frame.source.quote(node.args[0]) if node.args else ""
    result = calls.call(frame.context, callee, arguments, keywords)
    frame.at(node)
    return result


def _formatted(frame: Frame, node: ast.JoinedStr) -> Symbolic:
    pieces = []
    for part in node.values:
        if not isinstance(part, ast.FormattedValue):
            pieces.append(text.show(frame.context, evaluate(frame, part)))
            continue
        symbolic = evaluate(frame, part.value)
        spec = evaluate(frame, part.format_spec) if part.format_spec else Static("")
        frame.at(node)
        conversion = chr(part.conversion) if part.conversion >= 0 else ""
        pieces.append(text.show(frame.context, symbolic, conversion, operands.constant(spec, "a format")))
    return text.simplest(text.concatenate(pieces))


# `statements` adds those of comprehensions, which are made of loops.
EVALUATORS: dict[type, Callable[[Frame, Any], Symbolic]] = {
    ast.Constant: _constant,
    ast.Name: _name,
    ast.NamedExpr: _walrus,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _short_circuit,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Tuple: _tuple,
    ast.List: _list,
    ast.Lambda: closure,
    ast.Call: _call,
    ast.JoinedStr: _formatted,
}
