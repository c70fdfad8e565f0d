"""The implementations of each operator, and the choice among them."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import keyword
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np

from manycore import settings
from manycore.errors import ArgumentError, DeviceError
from manycore.ops import catalogue, jobs
from manycore.runtime.internal import Traced, exclusive, find_backend, forget_routes, logger, tracing

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_F = TypeVar("_F", bound=Callable[..., Any])


class Implementation(NamedTuple):
    """A function that computes an operator. None stands for any back end, or any dtype."""

    function: Callable[..., Any]
    backend: str | None
    dtype: np.dtype[Any] | None
    vendor: bool = False  # it calls a vendor's library
    deterministic: bool = False  # it repeats bit for bit

    def suits(self, backend: str, dtype: np.dtype[Any] | None) -> bool:
        return self.backend in (None, backend) and (self.dtype is None or (dtype is not None and self.dtype == dtype))

    def barred_by(self) -> str | None:
        if self.vendor and not settings.vendor_libraries:
            return "mc.settings.vendor_libraries off"
        return "mc.settings.deterministic on" if settings.deterministic and not self.deterministic else None


class Operator(Traced):
    """Calls an operator's implementations. Its tuples hold them in the order in which they are tried."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.registered: tuple[Implementation, ...] = ()  # by users and plug-ins
        self.built_in: tuple[Implementation, ...] = ()  # which ends with the portable one
        self.traceable: set[Callable[..., Any]] = set()

    def __repr__(self) -> str:
        return f"<operator mc.ops.{self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return dispatcher, (self.name,)

    def _is_traceable(self) -> bool:
        return bool(self.traceable)

    def _dispatch(self, /, *args: Any, **keywords: Any) -> Any:
        if not self.registered and len(self.built_in) == 1:
            return self._attempt(self.built_in[0], args, keywords)
        job = self._describe(args, keywords)
        dtype = job.given[0].dtype if job.given else None
        suited = [each for each in (*self.registered, *self.built_in) if each.suits(job.device.backend, dtype)]
        for each in (each for each in suited if not each.barred_by()):
            if each in self.built_in:
                result = self._attempt(each, args, keywords)
            else:
                with job.device:
                    result = self._attempt(each, args, keywords)
            if result is not NotImplemented:
                return result
        barred = " and ".join(sorted({reason for each in suited if (reason := each.barred_by())}))
        raise DeviceError(
            f"mc.ops.{self.name} has no implementation for {dtype} on {job.device}{barred and f' with {barred}'}. "
            f'Add one with `mc.ops.register("{self.name}")`'
        )

    def _attempt(self, implementation: Implementation, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if implementation.function not in self.traceable or implementation not in self.built_in:
            tracing.forbid("the implementation is not manycore's own")
        return implementation.function(*args, **keywords)

    def _describe(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> jobs.Job:
        """A job that is never run, whose first array is the one that decides the dtype."""
        bound = None
        if self.built_in:
            with contextlib.suppress(TypeError):  # a user's operator of this name may take other arguments
                bound = self.__signature__.bind(*args, **keywords).arguments
        if bound is None:
            return jobs.Job(self.name, *filter(jobs.is_array, [*args, *keywords.values()]))
        bound.pop("bins", None)  # they may be anywhere
        first = bound.get("a", next(iter(bound.values())))
        leading = [] if np.isscalar(first) and any(map(jobs.is_array, bound.values())) else [first]
        return jobs.Job(self.name, *leading, *filter(jobs.is_array, bound.values()))

    __signature__: inspect.Signature


_operators: dict[str, Operator] = {}
_loaded: set[str] = set()
dependents: list[Traced] = []  # the other callables whose traces may hold an operator's steps


def forget() -> None:
    """Drops every trace. One operator's may hold the steps of another."""
    for operator in [*_operators.values(), *dependents]:
        operator.forget()
    forget_routes()


def has_registrations() -> bool:
    return any(each.registered and each.built_in for each in list(_operators.values()))


settings.watch(forget)


def portable(function: _F) -> _F:
    """Makes `function` the last resort of a built-in operator of its name, and gives that operator."""
    operator = _operators.setdefault(function.__name__, Operator(function.__name__))
    functools.update_wrapper(operator, function)
    operator.__signature__ = inspect.signature(function)
    operator.built_in += (Implementation(function, None, None, deterministic=True),)
    return cast("_F", operator)


def traceable(function: _F) -> _F:
    """Like `portable`, for a function whose commands depend on no element of an array. See `tracing`."""
    operator = portable(function)
    cast("Operator", operator).traceable.add(function)
    return operator


def built_in(
    name: str, backend: str | None = None, dtype: Any = None, *, vendor: bool = False, deterministic: bool = False
) -> Callable[[_F], _F]:
    """Like `register`, for manycore's own implementations, which yield to a user's and must be traceable."""

    def decorate(function: _F) -> _F:
        element = None if dtype is None else jobs.element_type(dtype)
        operator = _operators.setdefault(name, Operator(name))
        operator.built_in = _with(Implementation(function, backend, element, vendor, deterministic), operator.built_in)
        operator.traceable.add(function)
        forget()
        return function

    return decorate


def _with(newest: Implementation, others: tuple[Implementation, ...]) -> tuple[Implementation, ...]:
    return tuple(sorted((newest, *others), key=lambda each: (each.backend is None, each.dtype is None)))


@functools.cache
def _plug_ins() -> list[EntryPoint]:
    from importlib.metadata import entry_points

    return list(entry_points(group="manycore.operators"))


def _load(name: str) -> None:
    """Imports the modules that implement an operator. No lock is held, since imports have their own."""
    if name in _loaded:
        return
    if name in catalogue.MODULES:
        importlib.import_module(catalogue.MODULES[name])
    for point in _plug_ins():
        if point.name == name:
            try:
                importlib.import_module(point.module)
            except Exception as error:
                logger().warning("the plug-in %s for mc.ops.%s failed to load: %r", point.module, name, error)
    _loaded.add(name)


def names() -> list[str]:
    return sorted({*catalogue.MODULES, *(point.name for point in _plug_ins()), *_operators})


def find(name: str) -> Operator | None:
    _load(name)
    return _operators.get(name)


def dispatcher(name: str) -> Operator:
    operator = find(name) if isinstance(name, str) else None
    if operator is None:
        raise ArgumentError(f"there is no operator {name!r}. The operators are {', '.join(names())}")
    return operator


def register(
    name: str, backend: str | None = None, dtype: Any = None, *, vendor: bool = False, deterministic: bool = False
) -> Callable[[_F], _F]:
    """A decorator that adds an implementation of `mc.ops.NAME`, which may be a new operator.

    The function gets the call's own arguments, with the call's device current. It returns the result, or
    `NotImplemented` to leave the call to the next in the order of `implementations`. The settings `vendor_libraries`
    and `deterministic` go by what `vendor` and `deterministic` declare.
    """
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
        raise ArgumentError(f"an operator's name must be a public Python name, not {name!r}")
    module = f"manycore.ops.{name}"  # which would take the name once it is imported
    is_taken = name in vars(sys.modules["manycore.ops"]) or (module not in sys.modules and find_spec(module))
    if find(name) is None and is_taken:
        raise ArgumentError(f"`mc.ops.{name}` exists and is no operator. Choose another name")
    if backend is not None:
        find_backend(backend)
    element = None if dtype is None else jobs.element_type(dtype)

    def decorate(function: _F) -> _F:
        if not callable(function):
            raise ArgumentError(f"an implementation must be a function, not {function!r}")
        with exclusive(register):
            operator = _operators.setdefault(name, Operator(name))
            added = Implementation(function, backend, element, bool(vendor), bool(deterministic))
            operator.registered = _with(added, operator.registered)
            forget()
        return function

    return decorate


def unregister(name: str, function: Callable[..., Any]) -> None:
    """Takes back every registration of `function` for an operator."""
    operator = dispatcher(name)
    with exclusive(register):
        kept = tuple(each for each in operator.registered if each.function != function)
        if len(kept) == len(operator.registered):
            raise ArgumentError(f"{function!r} was not registered for mc.ops.{name}")
        operator.registered = kept
        if not kept and not operator.built_in:
            del _operators[name]
        forget()


def implementations(name: str) -> list[Implementation]:
    """Lists them in the order of trying: for a back end and a dtype, for a back end, for a dtype, for all.

    Of equals the newest comes first. manycore's own come after the registered ones, and the portable kernels last.
    """
    operator = dispatcher(name)
    return [*operator.registered, *operator.built_in]
