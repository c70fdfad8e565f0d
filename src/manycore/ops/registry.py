"""The implementations of each operator, and the choice among them."""

from __future__ import annotations

import functools
import inspect
import keyword
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from manycore.errors import DeviceError
from manycore.ops import jobs
from manycore.runtime.discovery import every_backend
from manycore.runtime.support import ArgumentError, exclusive

_F = TypeVar("_F", bound=Callable[..., Any])


class Implementation(NamedTuple):
    """None stands for any back end, or any dtype."""

    function: Callable[..., Any]
    backend: str | None
    dtype: np.dtype[Any] | None


class _Operator:
    def __init__(self, name: str, portable: Callable[..., Any] | None = None) -> None:
        self.name = name
        self.portable = portable
        self.registered: tuple[Implementation, ...] = ()  # in the order in which they are tried

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if self.portable is not None and not self.registered:
            return self.portable(*args, **keywords)
        job = self._describe(args, keywords)
        dtype = job.given[0].dtype if job.given else None
        for each in self.registered:
            is_for_dtype = each.dtype is None or (dtype is not None and each.dtype == dtype)
            if is_for_dtype and each.backend in (None, job.device.backend):
                with job.device:
                    result = each.function(*args, **keywords)
                if result is not NotImplemented:
                    return result
        if self.portable is None:
            raise DeviceError(
                f"mc.ops.{self.name} has no implementation for {dtype} on {job.device}. "
                f'Add one with `mc.ops.register("{self.name}")`'
            )
        return self.portable(*args, **keywords)

    def _describe(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> jobs.Job:
        """A job that is never run, whose first array is the one that decides the dtype."""
        values = [*args, *keywords.values()]
        if self.portable is None:
            return jobs.Job(self.name, *filter(jobs.is_array, values))
        bound = inspect.signature(self.portable).bind(*args, **keywords).arguments
        bound.pop("bins", None)  # they may be anywhere
        return jobs.Job(self.name, bound["a"], *filter(jobs.is_array, bound.values()))


_operators: dict[str, _Operator] = {}


def portable(function: _F) -> _F:
    """Makes `function` the last resort of a built-in operator of its name, and gives that operator."""
    operator = _operators[function.__name__] = _Operator(function.__name__, function)

    @functools.wraps(function)
    def dispatch(*args: Any, **keywords: Any) -> Any:
        return operator(*args, **keywords)

    return cast("_F", dispatch)


def names() -> list[str]:
    return sorted(_operators)


def dispatcher(name: str) -> _Operator:
    if not isinstance(name, str) or name not in _operators:
        raise ArgumentError(f"there is no operator {name!r}. The operators are {', '.join(names())}")
    return _operators[name]


def register(name: str, backend: str | None = None, dtype: Any = None) -> Callable[[_F], _F]:
    """A decorator that adds an implementation of `mc.ops.NAME`, which may be a new operator.

    The function gets the call's own arguments, with the call's device current. It returns the result, or
    `NotImplemented` to leave the call to the next in the order of `implementations`.
    """
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
        raise ArgumentError(f"an operator's name must be a public Python name, not {name!r}")
    if name not in _operators and name in vars(sys.modules["manycore.ops"]):
        raise ArgumentError(f"`mc.ops.{name}` exists and is no operator. Choose another name")
    known = [each.name for each in every_backend()]
    if backend is not None and backend not in known:
        raise DeviceError(f"there is no back end {backend!r}. The back ends are {', '.join(known)}")
    element = None if dtype is None else jobs.element_type(dtype)

    def decorate(function: _F) -> _F:
        if not callable(function):
            raise ArgumentError(f"an implementation must be a function, not {function!r}")
        with exclusive(register):
            operator = _operators.setdefault(name, _Operator(name))
            newest_first = (Implementation(function, backend, element), *operator.registered)
            operator.registered = tuple(sorted(newest_first, key=_generality))
        return function

    return decorate


def _generality(implementation: Implementation) -> tuple[bool, bool]:
    return implementation.backend is None, implementation.dtype is None


def unregister(name: str, function: Callable[..., Any]) -> None:
    """Takes back every registration of `function` for an operator."""
    with exclusive(register):
        operator = dispatcher(name)
        kept = tuple(each for each in operator.registered if each.function != function)
        if len(kept) == len(operator.registered):
            raise ArgumentError(f"{function!r} was not registered for mc.ops.{name}")
        operator.registered = kept
        if not kept and operator.portable is None:
            del _operators[name]


def implementations(name: str) -> list[Implementation]:
    """In the order in which they are tried: for a back end and a dtype, for a back end, for a dtype, for all.

    Of equals the newest comes first, and a built-in operator's portable kernels come last.
    """
    operator = dispatcher(name)
    last_resort = [] if operator.portable is None else [Implementation(operator.portable, None, None)]
    return [*operator.registered, *last_resort]
