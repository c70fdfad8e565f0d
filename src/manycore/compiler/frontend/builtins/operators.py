"""Decides what an operator means for its operands: numbers, arrays, tuples, strings or a NamedTuple's own methods."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from manycore.compiler.frontend.arrays import lists, shapes, sweeps, vectors
from manycore.compiler.frontend.builtins import arithmetic, comparisons, enums
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import conversions, heap, identity, operands, subclasses, text
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.doubts import Update, Use
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.objects import List, is_cell
from manycore.compiler.frontend.types.symbolic import (
    ArrayView,
    Method,
    Number,
    Static,
    Symbolic,
    Text,
    Tuple,
    is_derived,
    is_number,
)
from manycore.lang.operators import BINARY, COMPARISONS, UNARY, numpy_defers_to

# What the function can read after an augmented assignment, besides the target.
Others = Callable[[], list[Symbolic]]


def binary(context: Tracing, symbol: str, a: Symbolic, b: Symbolic) -> Symbolic:
    if symbol == "**":
        context.notes.power(a, b)
    if (is_derived(a) or is_derived(b)) and is_number(a) and is_number(b) and symbol != "@":
        return enums.binary(context, symbol, a, b)
    if isinstance(a, Number) and isinstance(b, Number) and symbol != "@":
        return identity.made(context, arithmetic.binary(context, symbol, a, b))
    name = BINARY[symbol]
    if found := _by_methods(context, f"__{name}__", f"__r{name}__", a, b):
        return found
    a, b = subclasses.as_operands(context, [a, b])
    if isinstance(a, List) or isinstance(b, List):
        if found := _of_lists(context, symbol, a, b):
            return found
        if subclasses.is_numpys(context, a) or subclasses.is_numpys(context, b):
            a, b = heap.frozen(context, a), heap.frozen(context, b)
    if symbol == "@":
        return context.call(context, Static(np.matmul), [a, b], {})
    if _is_for_numpy(context, a, b) and (symbol != "*" or not _repeats(a, b)):
        return _of_arrays(context, symbol, heap.frozen(context, a), heap.frozen(context, b))
    if isinstance(a, Tuple) and isinstance(b, Tuple) and symbol == "+":
        context.step(len(a.items) + len(b.items))
        return Tuple(operands.plain_tuple(a, "__add__") + operands.plain_tuple(b, "__radd__"))
    for sequence, other in ((a, b), (b, a)):
        if symbol == "*" and isinstance(sequence, Tuple) and _is_count(context, other):
            return Tuple(_repeated(context, operands.plain_tuple(sequence, "__mul__", "__rmul__"), other, "a tuple"))
    if symbol == "+" and _is_string(a) and _is_string(b):
        return text.simplest(text.concatenate(text.show(context, symbolic) for symbolic in (a, b)))
    if _is_string(a) or _is_string(b):
        raise Refusal(f"`{symbol}` can't work on a string here", "Use an f-string")
    if isinstance(a, Tuple | List) or isinstance(b, Tuple | List):
        raise _no_arithmetic(context, symbol, a, b)
    return identity.made(context, arithmetic.binary(context, symbol, a, b))


def _of_lists(context: Tracing, symbol: str, a: Symbolic, b: Symbolic) -> Symbolic | None:
    if symbol == "+" and isinstance(a, List) and isinstance(b, List):
        context.step(a.length + b.length)
        return heap.new_list(context, heap.items(context, a) + heap.items(context, b))
    for sequence, other in ((a, b), (b, a)):
        if symbol == "*" and isinstance(sequence, List) and _is_count(context, other):
            return heap.new_list(context, _repeated(context, heap.items(context, sequence), other, "a list"))
    return None


def _is_count(context: Tracing, symbolic: Symbolic) -> bool:
    return is_number(symbolic) and (context.kind(symbolic).is_integer or context.kind(symbolic) is scalars.BOOL)


def _repeated(context: Tracing, items: tuple[Symbolic, ...], times: Symbolic, what: str) -> tuple[Symbolic, ...]:
    count: int = max(operands.constant(operands.whole(context, times, f"repeating {what}"), f"{what}'s length"), 0)
    context.step(count * max(len(items), 1))
    return items * count


def _no_arithmetic(context: Tracing, symbol: str, *given: Symbolic) -> Refusal:
    """A tuple or a list has been taken for a vector."""
    node, written = context.notes.node, ["a", "b"][: len(given)]
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.AugAssign):
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        written = [f"({ast.unparse(part)})" if isinstance(part, ast.BinOp) else ast.unparse(part) for part in parts]
    pairs = zip(given, written, strict=True)
    mended = [f"np.array({words})" if isinstance(one, Tuple | List) else words for one, words in pairs]
    example = f" {symbol} ".join(mended) if given[1:] else symbol + mended[0]
    return Refusal(
        f"Python has no `{symbol}` for {' and '.join(one.describe() for one in given)}",
        f"For arithmetic on each item, make an array: `{example}`",
    )


def in_place(
    context: Tracing, symbol: str, a: Symbolic, b: Symbolic, others: Others | None = None, is_copy: bool = False
) -> Symbolic:
    """What `a += b` and its like assign. An array is changed, and is itself the result."""
    if isinstance(a, List) and (symbol == "+" or (symbol == "*" and _is_count(context, b))):
        raise lists.resized(f"`{symbol}=`")
    if not isinstance(a, ArrayView):
        new = _by_method(context, f"__i{BINARY[symbol]}__", a, b) or binary(context, symbol, a, b)
        if isinstance(a, Number) and not (a.kind.weak or is_copy or context.in_prelude):
            _doubt_update(context, symbol, a, new, others)
        return new
    user, place, b = f"`{symbol}=`", a, heap.frozen(context, b)
    reshapes = f"{user} can't change an array's shape"
    hint = f"Make a new array with `a = a {symbol} b`"
    if a.shape and symbol != "@" and vectors.is_array_like(b):
        b = vectors.as_view(context, b, user)
        if shapes.fills_small(context, a, b):
            b = shapes.fixed(context, b, user)
            place = shapes.fixed(context, a, user, shapes.of(b))
        elif len(b.shape) <= len(a.shape):
            b = sweeps.stretched(context, b, a.shape, user)
    new = binary(context, symbol, place, b)
    if isinstance(new, ArrayView | Number):
        rank, signs = new.kind.rank - a.kind.rank, new.kind.dtype.kind + a.kind.dtype.kind
        if rank > 0 or signs == "iu":
            raise Refusal(
                f"{user} gives {new.kind}, which NumPy won't put back in an array of {a.kind}",
                f"Make a new array with `a = a {symbol} b`, or cast with .astype(...)",
            )
    if a.shape:
        shape = (shapes.fixed(context, place, user) if shapes.is_small(context, place) else place).shape
        shapes.require_equal(context, new.shape if isinstance(new, ArrayView) else (), shape, [reshapes], hint)
    else:
        for buffer in a.buffers:
            buffer.is_updated = buffer.space == "global" and not buffer.ndim
    vectors.assign(context, place, new)
    return a


def _doubt_update(context: Tracing, symbol: str, old: Number, new: Symbolic, others: Others | None) -> None:
    doubts = context.doubts
    if not (doubts.labelled or doubts.made or doubts.chosen) and context.loop is context.outside_loops:
        return
    use = Use(old.value, f"`{symbol}=` would keep its type and shape", context.position, lambda _: True)
    if not isinstance(new, Number) or new.kind is not old.kind:
        doubts.uses.append(use)
    else:
        held = others() if others else list(context.variables.values())
        held += (each for variables in context.suspended for name, each in variables.items() if not is_cell(name))
        use = use._replace(problem=f"`{symbol}=` would change it under its other names too")
        doubts.updates.append(Update(use, held, doubts.unnamed))


def unary(context: Tracing, symbol: str, a: Symbolic) -> Symbolic:
    """`-`, `+`, `~` or "abs"."""
    if found := _by_method(context, f"__{UNARY[symbol]}__", a):
        return found
    if symbol == "~" and is_derived(a):
        return enums.invert(context, a)
    if isinstance(a, Tuple | List) and symbol != "abs":
        raise _no_arithmetic(context, symbol, a)
    a = subclasses.plain(context, a)
    step = partial(arithmetic.absolute, context) if symbol == "abs" else partial(arithmetic.unary, context, symbol)
    if vectors.is_array(a):
        return vectors.elementwise(context, f"`{symbol}`", step, a)
    return identity.made(context, step(a), a)


def compare(context: Tracing, symbol: str, a: Symbolic, b: Symbolic) -> Symbolic:
    if symbol in COMPARISONS:
        name, reflected = COMPARISONS[symbol]
        if found := _by_methods(context, f"__{name}__", f"__{reflected}__", a, b):
            return found
        if context.cells and (subclasses.is_numpys(context, a) or subclasses.is_numpys(context, b)):
            a, b = heap.frozen(context, a), heap.frozen(context, b)
        if _is_for_numpy(context, a, b):
            return vectors.elementwise(context, f"`{symbol}`", partial(comparisons.compare, context, symbol), a, b)
    elif found := _own_test(context, symbol, a, b):
        holds = operands.truth(context, found)
        return operands.negate(context, holds) if "not" in symbol else holds
    return comparisons.compare(context, symbol, a, b)


def _own_test(context: Tracing, symbol: str, a: Symbolic, b: Symbolic) -> Symbolic | None:
    """`a in b` or `a is b`, where their classes have a say."""
    if symbol.endswith("in") and vectors.is_array(b):
        equal = compare(context, "==", b, operands.number(context, a, "`in` on an array"))
        return context.call(context, Static(np.any), [equal], {})
    if symbol.endswith("in"):
        return _by_method(context, "__contains__", b, a) or enums.has_flag(context, b, a)
    return enums.identical(context, a, b) if is_derived(a) or is_derived(b) else None


def _by_method(context: Tracing, name: str, owner: Symbolic, *others: Symbolic) -> Symbolic | None:
    found = operands.special(context, name, owner, *others) or enums.of_constant_flags(name, owner, *others)
    return None if isinstance(found, Static) and found.value is NotImplemented else found


def _by_methods(context: Tracing, name: str, reflected: str, a: Symbolic, b: Symbolic) -> Symbolic | None:
    """What the operands' own methods make of it, in Python's order."""
    if not isinstance(b, Tuple | Composite):
        return _by_method(context, name, a, b)
    is_time = issubclass(b.cls, np.generic | np.ndarray)
    if subclasses.is_numpys(context, a) and not is_time and not numpy_defers_to(b.cls, isinstance(a, ArrayView)):
        return None
    is_comparison = not reflected.endswith(f"r{name[2:]}")
    tries = [(name, a, b), (reflected, b, a)]
    if isinstance(a, Tuple | Composite):
        is_overridden = getattr(b.cls, reflected, None) is not getattr(a.cls, reflected, None)
        if a.cls is b.cls and not is_comparison:
            tries.pop()
        elif a.cls is not b.cls and issubclass(b.cls, a.cls) and (is_comparison or is_overridden):
            tries.reverse()
    for method, owner, other in tries:
        if found := _by_method(context, method, owner, other):
            return found
        if (
            is_comparison
            and isinstance(a, Tuple)
            and getattr(a.cls if owner is a else b.cls, method) is getattr(tuple, method)
        ):
            return None  # tuple's own comparison takes any tuple
    return None


def _is_for_numpy(context: Tracing, a: Symbolic, b: Symbolic) -> bool:
    """Whether the result is an array: NumPy makes one of a tuple that meets its own numbers, too."""
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Tuple):
            return subclasses.is_numpys(context, other) and not numpy_defers_to(one.cls, isinstance(other, ArrayView))
    return vectors.is_array(a) or vectors.is_array(b)


def _repeats(a: Symbolic, b: Symbolic) -> bool:
    """A NumPy scalar leaves `*` to a tuple that has no idea of its own."""
    sequence, other = (a, b) if isinstance(a, Tuple) else (b, a)
    if not isinstance(sequence, Tuple) or isinstance(other, ArrayView):
        return False
    return all(getattr(sequence.cls, name) is getattr(tuple, name) for name in ("__mul__", "__rmul__"))


def _of_arrays(context: Tracing, symbol: str, a: Symbolic, b: Symbolic) -> Symbolic:
    is_half = isinstance(b, Static) and type(b.value) is float and b.value == 0.5
    if symbol == "**" and is_half and isinstance(a, ArrayView) and a.kind.is_float:
        return context.call(context, Static(np.sqrt), [a], {})  # as NumPy does; it differs at -0.0 and -inf
    step = partial(arithmetic.binary, context, symbol)
    return vectors.elementwise(context, f"`{symbol}`", step, _met(context, a, b), _met(context, b, a))


def _met(context: Tracing, symbolic: Symbolic, other: Symbolic) -> Symbolic:
    """A Python number is converted once for all the floats that it meets."""
    is_plain = is_number(symbolic) and context.kind(symbolic).weak and not context.kind(symbolic).is_complex
    is_once = is_plain and isinstance(other, ArrayView) and other.kind.is_float
    return conversions.coerce(context, symbolic, other.kind) if is_once else symbolic  # type: ignore[attr-defined]


def _is_string(symbolic: Symbolic) -> bool:
    return isinstance(symbolic, Text) or (isinstance(symbolic, Static) and isinstance(symbolic.value, str))


# The `operator` module


def _as_function(apply: Callable[..., Symbolic], symbol: str, name: str) -> None:
    def of_one(context: Tracing, a: Symbolic, /) -> Symbolic:
        return apply(context, symbol, a)

    def of_two(context: Tracing, a: Symbolic, b: Symbolic, /) -> Symbolic:
        return apply(context, symbol, a, b)

    handles(getattr(operator, name))(of_one if apply is unary else of_two)


for _symbol, _name in BINARY.items():
    _as_function(binary, _symbol, f"__{_name}__")
    _as_function(in_place, _symbol, f"__i{_name}__")
for _symbol, _name in (*UNARY.items(), ("~", "inv")):
    _as_function(unary, _symbol, _name)
for _symbol, (_name, _) in (*COMPARISONS.items(), ("is", ("is_", "")), ("is not", ("is_not", ""))):
    _as_function(compare, _symbol, _name)


@handles(operator.truth)
def _truth(context: Tracing, a: Symbolic, /) -> Symbolic:
    return operands.truth(context, a)


@handles(operator.not_)
def _not(context: Tracing, a: Symbolic, /) -> Symbolic:
    return operands.negate(context, operands.truth(context, a))


@handles(operator.contains)
def _contains(context: Tracing, a: Symbolic, b: Symbolic, /) -> Symbolic:
    return compare(context, "in", b, a)


@handles(operator.concat)
def _concat(context: Tracing, a: Symbolic, b: Symbolic, /) -> Symbolic:
    if not (isinstance(a, Tuple | List) and type(a) is type(b)):
        raise Refusal(f"concat() can't join {a.describe()} and {b.describe()}", "Give it two tuples or two lists")
    return binary(context, "+", a, b)


@handles(operator.index)
def _index(context: Tracing, a: Symbolic, /) -> Symbolic:
    operands.whole(context, a, "operator.index")
    return context.call(context, Static(int), [a], {})


@handles(operator.getitem)
def _getitem(context: Tracing, a: Symbolic, b: Symbolic, /) -> Symbolic:
    found = lists.subscript(context, a, b, context.first_argument)
    context.notes.holds(context.notes.node, found, context.variables)
    return found


@handles(operator.itemgetter)
def _itemgetter(context: Tracing, item: Symbolic, /, *items: Symbolic) -> Symbolic:
    def get(context: Tracing, indices: Tuple, a: Symbolic, /) -> Symbolic:
        found = tuple(lists.subscript(context, a, index, "the argument") for index in indices.items)
        return Tuple(found) if items else found[0]

    operands.constant(indices := Tuple((item, *items)), "what itemgetter() gets")
    return Method(get, indices, built_in=True)
