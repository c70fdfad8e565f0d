"""Takes the calls of NumPy's own functions to `manycore.numpy`. What that lacks or refuses runs on the host."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import manycore.numpy as xp
from manycore.array.operators import is_plain, on_host
from manycore.errors import CompileError, LaunchError
from manycore.runtime import recording
from manycore.runtime.copies import transfer
from manycore.runtime.memory import tensors
from manycore.runtime.memory.views import View
from manycore.runtime.streams.stream import current_stream
from manycore.runtime.traces import shortcuts

_Keywords = dict[str, Any]
_UNLIKE_THE_STANDARDS = ("eig", "eigvals", "pinv")  # in the type of their results, or in a default
_REFUSALS = (LaunchError, CompileError)
_MAY_FAIL = ("cholesky", "cond", "inv", "matrix_power", "matrix_rank", "solve", "svd", "svdvals")


@functools.cache
def _counterpart(function: Any, method: str, count: int, keywords: tuple[str, ...]) -> Any:
    """Ours for NumPy's function, if it takes such arguments."""
    found = _namesake(function)
    found = found if method == "__call__" else getattr(found, method, None)
    if found is None:
        return None
    try:
        inspect.signature(found).bind(*[None] * count, **dict.fromkeys(keywords))
    except TypeError:
        return None
    return found


def _namesake(function: Any) -> Any:
    name, extension = function.__name__, getattr(function, "__module__", "").removeprefix("numpy.")
    if getattr(np, name, None) is function:
        return getattr(xp, name) if name in xp.__all__ else None
    if extension not in ("linalg", "fft") or name in _UNLIKE_THE_STANDARDS:
        return None
    found = getattr(getattr(xp, extension), name, None)
    return _waiting(found) if found is not None and name in _MAY_FAIL else found


def _waiting(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's callers expect a `LinAlgError` from the call itself."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        result = function(*args, **keywords)
        array = result[0] if isinstance(result, tuple) else result
        if isinstance(array, View) and not recording.current():
            with array.device:
                current_stream().synchronize()
        return result

    return call


def _attempt(ours: Any, args: Any, keywords: _Keywords, fallback: Callable[[], Any]) -> Any:
    """Our result, or else NumPy's. If both refuse the call, the error is ours, which is of NumPy's class too."""
    if ours is None:
        return fallback()
    try:
        return ours(*args, **keywords)
    except _REFUSALS as error:
        refusal = error
    try:
        return fallback()
    except Exception as error:
        if isinstance(refusal, type(error)) or isinstance(error, LaunchError):
            raise refusal from None
        raise


def _call_on_host(function: Callable[..., Any], args: Any, keywords: _Keywords) -> Any:
    out = keywords.get("out")
    for array in out if isinstance(out, tuple) else [out]:
        if isinstance(array, View):
            tensors.begin_write(array)
    return function(*on_host(args), **{key: on_host(value) for key, value in keywords.items()})


def _update_on_host(ufunc: np.ufunc, array: Any, *rest: Any) -> None:
    if isinstance(array, View):
        tensors.begin_write(array)
        if array._block.host_address is None:
            # `at` ignores that an array is read-only, and would change only the copy that NumPy gets.
            elements = transfer.download(array)
            ufunc.at(elements, *on_host(rest))
            return transfer.copy(array, elements)
    ufunc.at(on_host(array), *on_host(rest))


def route(array: View, ufunc: np.ufunc, method: str, /, *inputs: Any, **keywords: Any) -> shortcuts.Route | None:
    """Takes a plain call of a ufunc to ours with no Python. One that we refuse comes to `apply_ufunc` after all."""
    is_simple = method == "__call__" and not keywords and all(map(is_plain, inputs))
    ours = _counterpart(ufunc, method, len(inputs), ()) if is_simple else None
    return None if ours is None else shortcuts.forward(ours, range(3, 3 + len(inputs)), retry=_REFUSALS)


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], keywords: _Keywords) -> Any:
    """NumPy's own operators come this way too, as in `host + array`."""
    outputs, given = keywords.get("out", ()), keywords
    operands = (inputs[0], *inputs[2:]) if method == "at" else inputs
    ours = None
    if all(is_plain(each) or type(each) in (list, tuple) for each in (*operands, *outputs)):
        ours = _counterpart(ufunc, method, len(inputs), tuple(keywords))
        given = keywords | {"out": outputs[0]} if outputs else keywords
    if method == "at":
        return _attempt(ours, inputs, given, lambda: _update_on_host(ufunc, *inputs))
    return _attempt(ours, inputs, given, lambda: _call_on_host(getattr(ufunc, method), inputs, keywords))


@functools.cache
def _counterpart_for(function: Any, types: tuple[type, ...], count: int, *keywords: str) -> Any:
    if not all(issubclass(each, View | np.ndarray) for each in types):
        return NotImplemented
    is_ours = all(each is np.ndarray or issubclass(each, View) for each in types)
    return _counterpart(function, "__call__", count, keywords) if is_ours else None


def apply_function(array: View, function: Any, types: Any, args: tuple[Any, ...], keywords: _Keywords) -> Any:
    ours = _counterpart_for(function, tuple(types), len(args), *keywords)
    if ours is NotImplemented:
        return NotImplemented
    plain = getattr(function, "_implementation", None)
    if plain is None:  # the array was given as `like=`
        with array.device:
            return _attempt(ours, args, keywords, lambda: _call_on_host(function, args, keywords))
    return _attempt(ours, args, keywords, lambda: _call_on_host(plain, args, keywords))
