"""`out=` and `dtype=`, around the handlers of NumPy's functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore.compiler.frontend.arrays import vectors
from manycore.compiler.frontend.builtins import arrays
from manycore.compiler.frontend.builtins.registry import HANDLERS
from manycore.compiler.frontend.core import conversions
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.prelude.routines import ROUTINES
from manycore.compiler.frontend.prelude.routines.operands import require_shape
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import NONE, ArrayView, Static, Symbolic, Tuple, is_none, is_number
from manycore.lang import outputs


def call(context: Tracing, function: Any, given: outputs.Call) -> Symbolic:
    user, out = f"np.{function.__name__}", given.out or NONE
    kind, arguments = arrays.kind_of(context, given.dtype or NONE, user), given.arguments
    if kind and arguments:
        arguments = _cast(context, function, arguments, kind, user)
    if function in ROUTINES and "out" in ROUTINES[function].__annotations__ and isinstance(out, ArrayView):
        found = _filling(context, function, arguments, given.keywords, out)
        if is_none(found):
            return out
    else:
        found = context.call(context, Static(function), arguments, given.keywords)
    if kind and _kind(context, found) is not kind:  # a sum of integers is wider
        found = context.call(context, Static(kind.dtype.type), [found], {})
    if isinstance(out, Tuple) and len(out.items) == 1 and isinstance(function, np.ufunc):
        (out,) = out.items
    if is_none(out):
        return found
    if not isinstance(out, ArrayView):
        raise Refusal(f"`out` must be an array, not {out.describe()}", "Assign the result instead")
    kind = _kind(context, found)
    if isinstance(function, np.ufunc):
        fits = np.can_cast(kind.dtype, out.kind.dtype, "same_kind")
    else:  # NumPy may compute in the type of `out`, which for integers comes to the same as wrapping the result
        is_alike = any(isinstance(a, ArrayView) and a.kind is out.kind for a in arguments[:1])
        fits = kind is out.kind or (is_alike and kind.is_integer and out.kind.is_integer)
    if not fits:
        problem = f"{user} gives {kind}, and `out` holds {out.kind}"
        raise Refusal(problem, "Give them one type, or assign the result with `out[...] = `, which casts it")
    if not isinstance(function, np.ufunc) or function is np.matmul:
        context.expand(require_shape, out, arrays.as_array(context, found))
    vectors.assign(context, out, found)
    return out


def _filling(
    context: Tracing, function: Any, arguments: list[Symbolic], keywords: dict[str, Symbolic], out: ArrayView
) -> Symbolic:
    """Calls a routine that may fill `out` itself. It gets a copy, which fusion removes unless the two may overlap."""

    def apart(a: Symbolic) -> Symbolic:
        is_kept = not isinstance(a, ArrayView) or _is_in_place(context, a, out)
        return a if is_kept else vectors.copy(context, a, f"np.{function.__name__}")

    named = {name: apart(each) for name, each in keywords.items()}
    return HANDLERS[id(function)](context, *map(apart, arguments), **named, out=out) or NONE


def _is_in_place(context: Tracing, a: ArrayView, out: ArrayView) -> bool:
    notes, width = context.sweeps, len(out.origin)
    if (a.buffers, a.kind, len(a.shape)) != (out.buffers, out.kind, len(out.shape)):
        return False
    if not all(map(notes.are_equal, a.layout(width), out.layout(width))):
        return False
    notes.assume_overlap()
    return not notes.may_overlap


def _kind(context: Tracing, symbolic: Symbolic) -> NumberType:
    return symbolic.kind if isinstance(symbolic, ArrayView) else context.kind(symbolic).strong


def _cast(context: Tracing, function: Any, arguments: list[Symbolic], kind: NumberType, user: str) -> list[Symbolic]:
    if not isinstance(function, np.ufunc):
        if function is np.mean and kind.is_integral:
            raise Refusal("`dtype` must be a float type here", "Cast the result instead")
        return [arrays.as_array(context, arguments[0], Static(kind.dtype)), *arguments[1:]]
    arguments = [each if is_number(each) else arrays.as_array(context, each) for each in arguments]
    kinds = [context.kind(each) if is_number(each) else _kind(context, each) for each in arguments]
    try:
        described = [own.python_type if own.weak and not own.is_bool else own.dtype for own in kinds]
        types = outputs.operand_types(function, described, kind.dtype)
    except TypeError:
        problem = f"{user} can't give {kind} for {' and '.join(map(str, kinds))}"
        raise Refusal(problem, "Leave `dtype` out, and cast with .astype(...)") from None
    return [
        conversions.coerce(context, each, scalars.kind_of(dtype))
        if is_number(each)
        else arrays.as_array(context, each, Static(dtype))
        for each, dtype in zip(arguments, types, strict=True)
    ]
