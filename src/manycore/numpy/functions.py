"""What the namespace's functions are made of: three decorators, and the steps that a trace can repeat.

A traced body runs a second time on symbolic arrays, which have shapes, strides and views, but no operators and no
elements. So it calls the namespace's functions by name, and makes its arrays with `new`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from manycore.errors import ArgumentError, OutOfRangeError
from manycore.ops import arithmetic, checks, elements, registry
from manycore.ops.elementwise.kernels import Form
from manycore.ops.elementwise.mapping import Mapping, Rule, is_number
from manycore.ops.jobs import Buffer, Job
from manycore.runtime import creation, discovery, recording
from manycore.runtime import internal as runtime
from manycore.runtime.internal import BUFFERS, Axes, Traced, device_of, tracing
from manycore.runtime.memory import imports, tensors
from manycore.runtime.memory.views import View

_F = TypeVar("_F", bound=Callable[..., Any])
DType = np.dtype[Any]


class Call(Job):
    prefix = ""


class Function(Traced):
    """A function of the namespace. Its warm calls are traces, which may hold the steps of operators."""

    __name__: str

    def __init__(self, body: Callable[..., Any]) -> None:
        self._body = body
        functools.update_wrapper(self, body, updated=())
        registry.dependents.append(self)

    def _dispatch(self, /, *args: Any, **keywords: Any) -> Any:
        return self._body(*args, **keywords)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<function manycore.numpy.{self.__name__}>"


class Composite(Function):
    def __init__(self, body: Callable[..., Any], arrays: list[str], waits: bool, totals: bool) -> None:
        super().__init__(body)
        self._waits, code = waits, body.__code__
        positions = {name: n for n, name in enumerate(code.co_varnames[: code.co_argcount])}
        self._keys = {*arrays, *(positions[name] for name in arrays if name in positions)}
        self._dtype_key = positions.get("dtype", code.co_argcount) if totals else None
        self._first_variadic = code.co_argcount if code.co_flags & inspect.CO_VARARGS else None
        self._out_keys = {"out", positions.get("out")} if "out" in inspect.signature(body).parameters else set()

    def _is_traceable(self) -> bool:
        return not self._waits

    def _is_array(self, key: int | str) -> bool:
        first = self._first_variadic
        return key in self._keys or (first is not None and isinstance(key, int) and key >= first)

    def _dispatch(self, /, *args: Any, **keywords: Any) -> Any:
        if self._waits:
            tracing.forbid("the elements decide the steps")
        values: dict[Any, Any] = {**dict(enumerate(args)), **keywords}
        arrays = {key: value for key, value in values.items() if value is not None and self._is_array(key)}
        outs = {key: value for key, value in values.items() if value is not None and key in self._out_keys}
        if not outs and all(map(runtime.is_own, arrays.values())):
            return self._body(*args, **keywords)
        if recording.current():  # a number is filled in, since a graph can't hold a copy from the host
            home = next(filter(None, map(device_of, filter(runtime.is_own, arrays.values()))), None)
            arrays |= {key: creation.full((), x, device=home) for key, x in arrays.items() if home and is_number(x)}
        with Call(self.__name__.lstrip("_"), *arrays.values(), out=next(iter(outs.values()), None)) as job:
            values |= {key: _brought(job, array) for key, array in zip(arrays, job.given, strict=True)}
            values |= dict.fromkeys(outs)
            if outs and self._dtype_key is not None and checks.kind_of(job.out.dtype) in "fc":
                key = self._dtype_key if self._dtype_key < len(args) else "dtype"
                if values.get(key) is None:
                    values[key] = arithmetic.result_type(job, job.given[0].dtype)
            positional = [values.pop(n) for n in range(len(args))]
            result = self._body(*positional, **values)
            if outs:
                checks.need_room(job, result.shape, result.dtype)
            return each_array(job.finish, result)


def _brought(job: Job, array: Buffer) -> Buffer:
    if device_of(array):
        return array
    if job.device is discovery.host_device() and runtime.is_aligned(array):
        return tracing.on_cpu(array)
    tracing.forbid("a host array is copied to the device")
    return creation.asarray(array, device=job.device)


def each_array(convert: Callable[[Buffer], Any], result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple.__new__(type(result), [each_array(convert, each) for each in result])
    return convert(result) if isinstance(result, BUFFERS) else result


def traced(body: _F) -> _F:
    """For a body that hands its arguments, of any kind, to one operator or one `mapped`."""
    return cast("_F", Function(body))


def composite(arrays: str = "x", waits: bool = False, totals: bool = False) -> Callable[[_F], _F]:
    """For a body of several steps. It gets the parameters named in `arrays`, and any `*args`, as `mc.Array`s.

    Its results are given back as the arguments' kind, or in `out`, which the body always sees as None. A body that
    `waits` reads elements, and is never traced. One that `totals` gets a `dtype` that holds its elements and a float
    `out`, as NumPy's reductions do, unless it is given one.
    """

    def decorate(body: _F) -> _F:
        return cast("_F", Composite(body, arrays.split(), waits, totals))

    return decorate


def _of_scalar(view: Any) -> Any:
    """NumPy has no views of a scalar: it gives a scalar, or a new array. One that is broadcast is read-only."""
    return view.copy() if view.ndim and view.size == 1 and not view.dtype.names else view._as_scalar()


def viewing(body: _F) -> _F:
    """For a body that gives views of its first argument, which it gets as an `mc.Array` or a NumPy array."""

    @functools.wraps(body)
    def call(x: Any, /, *args: Any, **keywords: Any) -> Any:
        if isinstance(x, BUFFERS):
            result = body(x, *args, **keywords)
            return each_array(_of_scalar, result) if isinstance(x, View) and x._is_scalar else result
        array = imports.shared(x)
        result = body(runtime.as_operand(x) if array is None else array, *args, **keywords)
        return each_array(tensors.like_view, result) if runtime.is_tensor(x) else result

    return cast("_F", call)


class _Map(Mapping):
    prefix = ""

    def passes_whole(self, value: object) -> bool:
        return value is None or isinstance(value, np.dtype) or inspect.isfunction(value)


def mapped(
    function: Callable[..., Any], dtype: Any, *operands: Any, cores: Axes = (), out: Any = None, order: str = "C"
) -> Any:
    """One launch of a kernel function over operands that broadcast. None, a dtype and a function pass as they are.

    The function gets the last `cores[n]` axes of operand `n` whole. Errors use its name and its parameters'.
    With the `order` "K", a new result is laid out like the operands.
    """
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    named = {names[n] if n < len(names) else f"operand {n}": each for n, each in enumerate(operands)}
    form = Form(tuple((None,) * count for count in (*cores, *[0] * (len(operands) - len(cores)))), ((),))
    with _Map(function.__name__.lstrip("_"), named, [out]) as job:
        job.keeps_order = order == "K"
        return job.apply(Rule(function, form), [*job.operands.values()], [(np.dtype(dtype), ())], not cores)[0]


def new(beside: Buffer, shape: Any, dtype: Any = None) -> Buffer:
    """An array with unset elements, on the device of another and by default of its type."""
    return tracing.allocate(tuple(shape), beside.dtype if dtype is None else np.dtype(dtype), device_of(beside))


def number(value: Any, dtype: DType) -> Any:
    """A number as a scalar of a type. Anything else is left as it is."""
    try:
        return runtime.compute(dtype.type, value) if is_number(value) else value
    except OverflowError:
        raise OutOfRangeError(f"{value} doesn't fit {dtype.name}") from None
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{value} can't be made {dtype.name}: {error}") from None


def _convert(x: Any, dtype: Any) -> Any:
    return elements.cast(x, dtype)


@traced
def store(target: Buffer, value: Any) -> Buffer:
    """`target[...] = value` on the device, for an array or a number. It converts and broadcasts. Gives `target`."""
    if isinstance(value, BUFFERS):
        value = runtime.viewed(value, runtime.layout.broadcast(runtime.place_of(value), target.shape))
    return mapped(_convert, target.dtype, number(value, target.dtype), target.dtype, out=target)


@traced
def converted(x: Any, dtype: DType, order: str = "C") -> Any:
    """A copy of another type, or of the same."""
    return mapped(_convert, dtype, x, dtype, order=order)


def as_type(x: Buffer, dtype: Any) -> Buffer:
    return x if x.dtype == dtype else converted(x, np.dtype(dtype))
