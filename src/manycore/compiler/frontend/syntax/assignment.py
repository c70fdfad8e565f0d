"""Assignments, and the annotations on them."""

from __future__ import annotations

import ast
import operator
import types
import typing
from functools import partial

import numpy as np

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import indexing, iteration, lists, records, selections, vectors
from manycore.compiler.frontend.arrays.selections import Masked, Picked
from manycore.compiler.frontend.builtins import operators
from manycore.compiler.frontend.builtins.python import is_instance
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import heap, memory, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.joins import leaves
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.syntax.expressions import SYMBOLS, doubt_vector_index, evaluate
from manycore.compiler.frontend.syntax.frame import Frame
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.objects import List, is_cell
from manycore.compiler.frontend.types.symbolic import ArrayView, Records, Static, Symbolic, Tuple, is_none
from manycore.lang import ArrayAnnotation, Const, ConstAnnotation, scopes

Place = ArrayView | Records | Composite | Masked | Picked | lists.Place


def plain(frame: Frame, node: ast.Assign) -> None:
    symbolic = evaluate(frame, node.value)
    for target in node.targets:
        assign(frame, target, symbolic)


def assign(frame: Frame, target: ast.expr, symbolic: Symbolic) -> None:
    if isinstance(target, ast.Name):
        frame.write(target.id, symbolic)
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack(frame, target, symbolic)
    else:
        _store(frame.context, _place(frame, target), symbolic)


def _store(context: Tracing, place: Place, symbolic: Symbolic) -> None:
    if isinstance(place, Picked):
        selections.scatter(context, place, heap.frozen(context, symbolic))
    elif isinstance(place, lists.Place):
        lists.write(context, place, symbolic)
    elif isinstance(place, Masked):
        selections.assign(context, place, heap.frozen(context, symbolic))
    elif isinstance(place, Composite):
        place.store(context, symbolic)
    elif isinstance(place, Records):
        records.assign(context, place, symbolic)
    else:
        vectors.assign(context, place, heap.frozen(context, symbolic))


def _place(frame: Frame, target: ast.expr) -> Place:
    if not isinstance(target, ast.Subscript):
        frame.at(target)
        hint = "Use a NamedTuple's ._replace(...), or change an array in place with `a.b[:] = ...` or `a.b[:] += ...`"
        raise Refusal("kernels can't assign to an attribute", hint)
    base, index = evaluate(frame, target.value), evaluate(frame, target.slice)
    frame.at(target)
    doubt_vector_index(frame, target, base, index)
    return _item_place(frame.context, base, index, frame.source.quote(target.value))


def _item_place(context: Tracing, base: Symbolic, index: Symbolic, name: str) -> Place:
    if isinstance(base, List):
        return lists.place(context, base, index, name)
    index = lists.as_index(context, base, index)
    if isinstance(base, ArrayView) and isinstance(index, ArrayView) and index.shape and index.kind.is_bool:
        return selections.masked(context, base, index)
    picked = indexing.picked(context, base, index, name) if isinstance(base, ArrayView) else None
    return picked or indexing.place(context, base, index, name)


@handles(operator.setitem)
def _setitem(context: Tracing, a: Symbolic, b: Symbolic, c: Symbolic, /) -> None:
    _store(context, _item_place(context, a, b, context.first_argument), c)


def _unpack(frame: Frame, target: ast.Tuple | ast.List, symbolic: Symbolic) -> None:
    frame.at(target)
    items, targets = list(iteration.items_of(frame.context, symbolic, "unpacking")), list(target.elts)
    for number, starred in enumerate(targets):
        if isinstance(starred, ast.Starred) and len(items) >= len(targets) - 1:
            rest = slice(number, len(items) - (len(targets) - 1 - number))
            items[rest], targets[number] = [heap.new_list(frame.context, items[rest])], starred.value
    if len(items) != len(targets):
        raise Refusal(f"{len(items)} values can't be unpacked into {len(targets)} targets", "Make the numbers agree")
    for inner, item in zip(targets, items, strict=True):
        assign(frame, inner, item)


def augmented(frame: Frame, node: ast.AugAssign) -> None:
    context, target = frame.context, node.target
    place = None
    if isinstance(target, ast.Name):
        old = evaluate(frame, target)
    else:
        place = _place(frame, target)
        if isinstance(place, lists.Place):
            old = lists.read(context, place)
        elif isinstance(place, Masked):
            old = vectors.copy(context, place.array, selections.BY_MASK)
        elif isinstance(place, Picked):
            old = selections.gather(context, place)
        elif isinstance(place, Composite):
            old = place.load(context)
        else:
            old = memory.load(context, place) if isinstance(place, ArrayView) and not place.shape else place
    operand = evaluate(frame, node.value)
    frame.at(node)
    update = partial(operators.in_place, context, SYMBOLS[type(node.op)])
    if isinstance(place, Masked):
        assert isinstance(old, ArrayView)
        selections.update(context, place, old, update, heap.frozen(context, operand))
        return
    if isinstance(place, ArrayView) and not place.shape:  # the element is a copy, which nothing else holds
        new = update(old, operand, is_copy=True)
    else:
        new = update(old, operand, partial(_others, frame, node, old, place))
    if place is None:
        assign(frame, target, new)
    elif new is not place and not (new is old and isinstance(old, ArrayView) and isinstance(place, lists.Place)):
        _store(context, place, new)


def _others(frame: Frame, node: ast.AugAssign, old: Symbolic, place: Place | None) -> list[Symbolic]:
    live = frame.source.liveness.after[node]
    own = frame.holder(node.target.id) if isinstance(node.target, ast.Name) else None
    named = frame.context.variables.items()
    held = [each for name, each in named if (name in live or is_cell(name)) and not (own and name == own[1])]
    held = [leaf for each in held for leaf in leaves(each)]
    if place is not None and old in held:
        held.remove(old)
    return held


def annotated(frame: Frame, node: ast.AnnAssign) -> None:
    if node.value is None:
        return
    symbolic = evaluate(frame, node.value)
    wanted = _annotation(frame, node.annotation, node.annotation)
    frame.at(node)
    if not _fits(frame.context, symbolic, wanted):
        raise Refusal(
            f"`{frame.source.quote(node.target)}` is annotated {frame.source.quote(node.annotation)}, "
            f"but its value is {symbolic.describe()}",
            "An annotation never casts: cast the value, as in np.float32(...), or change the annotation",
        )
    frame.context.captures.assume_annotated(symbolic, lambda: wanted)
    assign(frame, node.target, symbolic)


def _annotation(frame: Frame, node: ast.expr, written: ast.expr, is_needed: bool = False) -> object:
    """The object that Python would make of an annotation. `written` is the place to point at.

    Python never evaluates it, so a name may exist for type checkers only. That admits anything, unless it `is_needed`.
    """
    inner = partial(_annotation, frame, written=written, is_needed=is_needed)
    if isinstance(node, ast.Tuple | ast.List):
        items = [inner(item) for item in node.elts]
        return tuple(items) if isinstance(node, ast.Tuple) else items
    try:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            quoted = ast.parse(node.value.strip(), mode="eval").body
            for part in ast.walk(quoted):
                ast.copy_location(part, written)
            return inner(quoted)
        if isinstance(node, ast.Subscript):
            base: typing.Any = inner(node.value)
            if base is typing.Any:
                return base
            if not isinstance(base, tuple):
                return base[inner(node.slice, is_needed=is_needed or hasattr(base, "_address"))]
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return _Either(inner(node.left), inner(node.right))
    except (SyntaxError, TypeError) as error:
        frame.at(written)
        raise Refusal(f"this annotation can't be evaluated ({error})", "Correct it, or leave it out") from None
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if isinstance(root, ast.Name) and root.id not in frame.source.locals:
        frame.at(written)
        if scopes.is_out_of_reach(frame.function, root.id):
            raise Refusal(
                f"`{root.id}` is out of this annotation's reach",
                "Make it a global that exists at run time, or use it in the function's body too",
            )
        if not is_needed and frame.captured(root.id) is None:
            return typing.Any
    return operands.constant(evaluate(frame, node), "an annotation")


class _Either(typing.NamedTuple):
    first: object
    second: object


def _fits(context: Tracing, symbolic: Symbolic, wanted: object) -> bool:
    origin, parameters = typing.get_origin(wanted), typing.get_args(wanted)
    if isinstance(wanted, _Either) or origin in (typing.Union, types.UnionType):
        return any(_fits(context, symbolic, one) for one in (wanted if isinstance(wanted, _Either) else parameters))
    if origin in (typing.Final, typing.Annotated):
        return _fits(context, symbolic, parameters[0])
    if wanted is Const or isinstance(wanted, ConstAnnotation):
        return isinstance(symbolic, Static | Tuple) and _fits(context, symbolic, getattr(wanted, "type", object))
    if isinstance(wanted, ArrayAnnotation):
        if isinstance(symbolic, Composite) and symbolic.cls is np.ndarray:  # of times
            counts = ArrayAnnotation(None, wanted.shape)
            return wanted.dtype in (None, symbolic.form) and _fits(context, symbolic.items[0], counts)
        if not isinstance(symbolic, ArrayView | Records):
            return False
        dtype, view = (
            (symbolic.kind.dtype, symbolic)
            if isinstance(symbolic, ArrayView)
            else (symbolic.dtype, records.outline(symbolic))
        )
        return wanted.admits(dtype, tuple(n.number if isinstance(n, ir.Const) else None for n in view.shape))
    if origin is tuple and isinstance(symbolic, Tuple):
        each = parameters[:1] * len(symbolic.items) if ... in parameters else parameters
        return len(each) == len(symbolic.items) and all(map(_fits, [context] * len(each), symbolic.items, each))
    if wanted is None:
        return is_none(symbolic)
    cls = wanted.type if isinstance(wanted, np.dtype) else origin or wanted
    if cls is typing.Any or not isinstance(cls, type) or getattr(cls, "_is_protocol", False):
        return True
    return (isinstance(symbolic, ArrayView) and hasattr(cls, "_address")) or is_instance(context, symbolic, cls)
