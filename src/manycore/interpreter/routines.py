"""Runs the prelude's routines as plain Python, and adds `out=` and `dtype=` to NumPy's functions."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from manycore.compiler.frontend.prelude.routines import protocol
from manycore.compiler.frontend.prelude.routines.operands import require_shape
from manycore.interpreter import numbers
from manycore.interpreter.arrays import Arrays, is_array
from manycore.interpreter.numbers import Operator
from manycore.interpreter.views import made
from manycore.lang import outputs


def run(arrays: Arrays, routine: Operator, *given: Any, **named: Any) -> Any:
    """The routine works on copies, and an array that it changes is then written back."""
    bound, changed = inspect.signature(routine).bind(arrays.dtype(float).type, *given, **named), []
    for name, value in bound.arguments.items():
        annotation = routine.__annotations__[name] if value is not None else None
        is_array_operand = annotation is protocol.Operand and is_array(value)
        if annotation is protocol.Array or annotation is protocol.Target or is_array_operand:
            bound.arguments[name] = arrays.read(value)
            changed += [(value, bound.arguments[name])] * (annotation is protocol.Target)
        elif annotation is protocol.DType:
            bound.arguments[name] = arrays.dtype(value).type
    found = _unless_unmet(routine, *bound.args, **bound.kwargs)
    for target, copy in changed:
        target[...] = copy
    return _own(found)


def _unless_unmet(routine: Operator, *given: Any, **named: Any) -> Any:
    try:
        return routine(*given, **named)
    except protocol.Unmet as error:
        raise numbers.Fault(str(error)) from None


def _own(found: Any) -> Any:
    if isinstance(found, tuple):
        return tuple.__new__(type(found), map(_own, found))
    return (made(found) if found.ndim else found[()]) if isinstance(found, np.ndarray) else found


def with_outputs(arrays: Arrays, function: Any, substitute: Operator, *given: Any, **named: Any) -> Any:
    """Calls the substitute for one of NumPy's functions, which knows neither `out` nor `dtype`."""
    call = outputs.split(function, given, named)
    if call is None:
        return substitute(*given, **named)
    arguments, is_ufunc = call.arguments, isinstance(function, np.ufunc)
    if call.dtype is None:
        found = substitute(*arguments, **call.keywords)
    else:
        types: Any = [dtype := arrays.dtype(call.dtype)]
        if is_ufunc:
            described = [type(x) if type(x) in (int, float, complex) else arrays.read(x).dtype for x in arguments]
            types = outputs.operand_types(function, described, dtype)
        cast = [_own(arrays.read(*pair)) for pair in zip(arguments, types, strict=False)]
        found = _own(arrays.read(substitute(*cast, *arguments[len(cast) :], **call.keywords), dtype))
    out = call.out[0] if isinstance(call.out, tuple) else call.out
    if out is None:
        return found
    if not is_ufunc or function is np.matmul:
        _unless_unmet(require_shape, out, found)
    out[...] = found
    return out


def of_elements(arrays: Arrays, function: Operator, *given: Any, **named: Any) -> Any:
    """A function of numbers that takes arrays too. A Python float that it gives becomes the kernel's float type."""
    if not any(is_array(x) or isinstance(x, tuple) for x in (*given, *named.values())):
        return function(*given, **named)

    def step(*row: Any, **keywords: Any) -> Any:
        found = function(*row, **keywords)
        return arrays.dtype(float).type(found) if type(found) is float else found

    return arrays.each(step, *given, **named)
