"""Where NumPy's functions take `out` and `dtype`. The compiler and the debug device add these around each function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# With `dtype=`, these give what they would of an array of that type.
_CASTING = (np.sum, np.prod, np.mean)

_OUT_POSITIONS: dict[Any, int] = {
    **dict.fromkeys((*_CASTING, np.var, np.std, np.cumsum, np.cumprod, np.clip), 3),
    **dict.fromkeys((np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd, np.nancumsum, np.nancumprod), 3),
    **dict.fromkeys((np.min, np.max, np.amin, np.amax, np.argmin, np.argmax, np.any, np.all, np.median), 2),
    **dict.fromkeys((np.nanmin, np.nanmax, np.nanargmin, np.nanargmax, np.nanmedian), 2),
    **dict.fromkeys((np.dot, np.outer, np.round, np.around, np.concatenate, np.stack), 2),
}
FUNCTIONS = tuple(_OUT_POSITIONS)  # besides the ufuncs


class Call(NamedTuple):
    arguments: list[Any]
    keywords: dict[str, Any]
    dtype: Any
    out: Any


def split(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Call | None:
    """Takes `out`, and `dtype` unless the function sees to that itself, from a call that has either."""
    is_ufunc = isinstance(function, np.ufunc)
    position = function.nin if is_ufunc and function.nout == 1 else _OUT_POSITIONS.get(function)
    if position is None or (not keywords and len(arguments) < 2) or len(arguments) > position + 1:
        return None
    rest, named, taken = list(arguments), dict(keywords), {}
    places = {"out": position, "dtype": 2} if function in _CASTING else {"out": position}
    for name, place in places.items():
        if len(rest) > place and name not in named:
            taken[name] = rest.pop()
        elif len(rest) <= place and name in named:
            taken[name] = named.pop(name)
    if is_ufunc and "dtype" in named:
        taken["dtype"] = named.pop("dtype")
    if function in _CASTING and "a" in named and not rest:
        rest.append(named.pop("a"))
    return Call(rest, named, taken.get("dtype"), taken.get("out")) if taken else None


def operand_types(ufunc: np.ufunc, given: Sequence[Any], dtype: Any) -> tuple[np.dtype[Any], ...]:
    """The types that `dtype=` casts a ufunc's operands to. `given` has dtypes, and the types of Python's numbers."""
    return ufunc.resolve_dtypes((*given, None), signature=(*[None] * ufunc.nin, dtype))[:-1]
