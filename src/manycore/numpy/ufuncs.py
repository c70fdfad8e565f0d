"""The class of the elementwise functions. NumPy's own ufunc of each name decides the types."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manycore import dtypes, lang
from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.numpy import folds, indexing, shapes
from manycore.numpy.creation import asarray
from manycore.numpy.datatypes import dtype_of, result_type, type_of_operand
from manycore.numpy.functions import Call, DType, Function
from manycore.ops import checks
from manycore.ops.arithmetic import summed, working_type
from manycore.ops.elementwise import promotion
from manycore.ops.elementwise.mapping import is_number, is_weak
from manycore.ops.jobs import element_type
from manycore.runtime import internal as runtime
from manycore.runtime.memory.views import View


class Elementwise(promotion.Promoting):
    prefix = ""


@functools.cache
def _loop(ufunc: np.ufunc, given: tuple[Any, ...], wanted: DType | None) -> tuple[DType, DType]:
    """The type in which the operands meet, and the result's. `given` has the names of weak numbers' classes."""
    classes = {"bool": np.dtype(bool), "int": int, "float": float, "complex": complex}
    types: list[Any] = [classes[each] if isinstance(each, str) else each for each in given]
    present = [each for each in (*types, wanted) if isinstance(each, np.dtype)]
    half = np.dtype(np.float16)
    if any(map(dtypes.is_bfloat16, present)):  # which ranks with float16
        half = dtypes.promoted(*(each for each in present if checks.kind_of(each) == "f" and each.itemsize == 2))
        half = half if wanted is None or wanted.itemsize != 2 else wanted

    def ranked(dtype: Any) -> Any:
        return np.dtype(np.float16) if isinstance(dtype, np.dtype) and dtypes.is_bfloat16(dtype) else dtype

    signature = {} if wanted is None else {"signature": (*[None] * ufunc.nin, ranked(wanted))}
    try:
        loop = ufunc.resolve_dtypes((*map(ranked, types), None), **signature)  # type: ignore[arg-type]
    except TypeError:
        result = "" if wanted is None else f" with a result of {wanted}"
        raise ArgumentTypeError(f"{ufunc.__name__} takes no {' and '.join(map(str, given))}{result}") from None
    operands, gives = (half if each == np.float16 else each for each in (loop[0], loop[-1]))
    return operands, gives


@contextlib.contextmanager
def _on_device(name: str, array: Any) -> Iterator[Any]:
    """An `mc.Array` to change in place of an array of any kind."""
    if isinstance(array, View):
        yield array
        return
    with Call(name, out=array) as job:
        yield (staged := asarray(job.out, device=job.device))
        job.finish(staged)


class _Method(Function):
    """A ufunc's method with traces of its own, since no function can be part of a trace's key."""

    def __init__(self, owner: Ufunc, name: str) -> None:
        super().__init__(getattr(owner, f"_{name}"))
        self._place, self.__name__ = (owner, name), f"{owner.__name__}.{name}"

    def __reduce__(self) -> Any:
        return getattr, self._place


class Ufunc(Function):
    """An elementwise function: `f(*operands, out=None, dtype=None, where=True)`."""

    __module__ = "manycore.numpy"

    def __init__(
        self,
        ufunc: np.ufunc,
        element: Callable[..., Any] | None = None,
        *,
        operator: Callable[..., Any] | None = None,
        reducer: Callable[..., Any] | None = None,
        choose: Callable[[Elementwise], Any] | None = None,
    ) -> None:
        """`element` is a kernel's function for it, if not the ufunc itself, and `choose` may give a call another.

        `operator` and `reducer` are those of `mc.ops` that do its work.
        """
        super().__init__(self._call)
        self.__name__ = self.__qualname__ = ufunc.__name__
        self.__module__, self.__doc__ = Ufunc.__module__, f"`np.{ufunc.__name__}`, on the operands' device."
        self.nin, self.nout, self.identity = ufunc.nin, ufunc.nout, ufunc.identity
        self._ufunc, self._element = ufunc, element or (None if operator else ufunc)
        self._widens = ufunc is not np.nextafter  # whose steps are those of the narrow type
        self._operator, self._reducer, self._choose = operator, reducer, choose
        self._names = ("x",) if ufunc.nin == 1 else ("x1", "x2")
        self.__signature__ = inspect.signature(_unary if ufunc.nin == 1 else _binary)

    def _types(self, operands: Any, dtype: Any = None) -> tuple[DType, DType]:
        # A dtype equals the class that names it, so the cache must not see the classes.
        given = tuple(each.__name__ if isinstance(each, type) else each for each in map(type_of_operand, operands))
        return _loop(self._ufunc, given, None if dtype is None else element_type(dtype))

    def _call(self, /, *operands: Any, out: Any = None, dtype: Any = None, where: Any = True) -> Any:
        if len(operands) == self.nin + 1 and out is None:
            operands, out = operands[:-1], operands[-1]
        if len(operands) != self.nin:
            raise ArgumentTypeError(f"{self.__name__} takes {self.nin} operands, not {len(operands)}")
        out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
        if where is not True:
            return self._call_where(operands, out, dtype, where)
        named = dict(zip(self._names, operands, strict=True))
        with Elementwise(self.__name__, "biufc", out, **named) as job:
            job.dtype, gives = self._types(job.operands.values(), dtype)
            if job.out is not None:
                self._need_room(gives, job.out.dtype)
            if self._operator is None or (dtype is not None and self._element is not None):
                element: Any = (self._choose and self._choose(job)) or self._element
                return job.compute(element, gives=gives, widens=self._widens)
        return self._operator(*operands, **({} if out is None else {"out": out}))

    def _call_where(self, operands: Any, out: Any, dtype: Any, where: Any) -> Any:
        runtime.tracing.forbid("the mask and the result are brought to the device of `out`")
        if np.dtype(type_of_operand(where)) != bool:
            raise ArgumentTypeError(f"`where` of {self.__name__} must hold bools")
        if out is None or (self._choose is not None and self._types(operands, dtype)[0].kind in "iu"):
            raise ArgumentError(f"`where` of {self.__name__} needs `out`, and operands for which it can't fail")
        result = self(*operands, dtype=dtype)
        self._need_room(dtype_of(result), dtype_of(out))
        with _on_device(self.__name__, out) as target:
            indexing.assign_where(target, *(asarray(each, device=target.device) for each in (where, result)))
        return out

    def _need_room(self, gives: DType, out: DType) -> None:
        if not checks.is_same_kind(gives, out):
            raise ArgumentTypeError(f"{self.__name__} gives {gives}, but `out` is {out}")

    def _combiner(self, *operands: Any, dtype: Any = None) -> tuple[Callable[..., Any], DType]:
        """The kernel's function for elements of these operands, and the type of its result."""
        if self.nin != 2 or self._element is None:
            raise ArgumentError(f"{self.__name__} has no `at`, `reduce` or `accumulate`")
        meeting, gives = self._types(operands, dtype)
        working = working_type(meeting) if self._widens else meeting
        return promotion.converting(self._element, 2, working, gives).function, gives

    def at(self, a: Any, indices: Any, b: Any, /) -> None:
        """`a[indices] = f(a[indices], b)`, in which an element that is named twice is updated twice, in order."""
        with _on_device(f"{self.__name__}.at", a) as target:
            values = runtime.converted(b, None)[()] if is_number(b) else asarray(b, device=target.device)
            combine, gives = self._combiner(target, values)
            is_atomic = self._ufunc is np.add and gives.kind in "iu" and indexing.adds_atomically(target)
            indexing.update(target, indices, values, lang.atomic_add if is_atomic else combine)

    def outer(self, a: Any, b: Any, /, **keywords: Any) -> Any:
        first, second = (shapes.reshape(x, shapes.shape(x)) for x in (a, b))  # so that no number is weak
        return self(first[(..., *[None] * second.ndim)], second, **keywords)

    def _folder(self, array: Any, dtype: Any, out: Any) -> tuple[Callable[..., Any], DType]:
        element = result_type(array, array if out is None else out) if dtype is None else element_type(dtype)
        if dtype is None and out is None and self._ufunc in (np.add, np.multiply):
            element = summed(element)
        return self._combiner(element, element, dtype=dtype)

    def _reduce(self, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        if self._reducer is not None and self._ufunc is np.add:
            return self._reducer(array, axis, dtype, out, keepdims)
        if self._reducer is not None and dtype is None:
            return self._reducer(array, axis=axis, out=out, keepdims=keepdims)
        if self.identity is None and shapes.ndim(array) > 1 and not isinstance(axis, int | np.integer):
            raise ArgumentError(f"{self.__name__} reduces one axis at a time")
        combine, gives = self._folder(array, dtype, out)
        identity = self.identity
        start = None if identity is None else np.array(identity).astype(gives)[()]
        return folds.reduce(array, combine, gives, folds.grouping_of(self._ufunc, gives), start, axis, keepdims, out)

    def _accumulate(self, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
        combine, gives = self._folder(array, dtype, out)
        return folds.accumulate(array, combine, gives, folds.grouping_of(self._ufunc, gives), axis, out)

    reduce = functools.cached_property(lambda self: _Method(self, "reduce"))
    accumulate = functools.cached_property(lambda self: _Method(self, "accumulate"))


def copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    """`dst[...] = src` wherever the mask is true. It converts only within a kind of type, or to a higher kind."""
    gives = result_type(dst, src) if is_weak(src) else result_type(src)
    if not checks.is_same_kind(gives, dtype_of(dst)) or np.dtype(type_of_operand(where)) != bool:
        raise ArgumentTypeError(f"copyto can't store {gives} in {dtype_of(dst)}, or its `where` doesn't hold bools")
    with _on_device("copyto", dst) as target:
        if where is True:
            target[...] = src
            return
        values = asarray(src, target.dtype if is_number(src) else None, device=target.device)
        indexing.assign_where(target, asarray(where, device=target.device), values)


def fill_diagonal(a: Any, val: Any) -> None:
    """`val` is a number, or has one for each element of the matrix's diagonal."""
    if shapes.ndim(a) != 2 or shapes.shape(val) not in ((), (1,), (min(shapes.shape(a)),)):
        raise ArgumentError(f"fill_diagonal can't take the shapes {shapes.shape(a)} and {shapes.shape(val)}")
    with _on_device("fill_diagonal", a) as target:
        shapes.open_diagonal(target)[...] = val


def _unary(x: Any, /, out: Any = None, *, dtype: Any = None, where: Any = True) -> Any: ...
def _binary(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, where: Any = True) -> Any: ...
