"""Operators and functions on whole arrays. Each element gets the arithmetic that a number would."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from manycore.interpreter import numbers
from manycore.interpreter.composites import LabelledView
from manycore.interpreter.numbers import Arithmetic, Operator
from manycore.interpreter.views import Array, CheckedView, elements, made
from manycore.lang import elementwise, matrices
from manycore.lang.operators import numpy_defers_to
from manycore.lang.subclasses import bare

_COMPOUND = (CheckedView, tuple, np.ndarray)
_REARRANGING = (np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack)
_REDUCING = (np.sum, np.prod, np.min, np.max, np.amin, np.amax, np.argmin, np.argmax, np.any, np.all, np.count_nonzero)
_VIEWING = (np.reshape, np.ravel, np.diag, np.transpose, np.real, np.imag)
_REORDERING = (np.flip, np.flipud, np.fliplr, np.swapaxes, np.moveaxis)


def is_array(value: object) -> bool:
    return isinstance(value, CheckedView | np.ndarray)


class Arrays:
    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._float = np.dtype(np.float32 if arithmetic.float32 else np.float64)
        self.functions: dict[object, Operator] = {
            np.array: lambda object, dtype=None: made(self.read(object, dtype)),
            np.asarray: self.as_array,
            np.ascontiguousarray: lambda a, dtype=None: self._viewed(np.ascontiguousarray, self.as_array(a, dtype)),
            np.full: self._full,
            np.full_like: lambda a, fill_value, dtype=None: self._like(fill_value, a, dtype),
            **{f: partial(self._filled, n) for f, n in ((np.zeros, 0), (np.empty, 0), (np.ones, 1))},
            **{f: partial(self._like, n) for f, n in ((np.zeros_like, 0), (np.empty_like, 0), (np.ones_like, 1))},
            np.eye: lambda N, M=None, k=0, dtype=None: made(np.eye(N, M, k, self.dtype(dtype or float))),
            np.identity: lambda n, dtype=None: made(np.eye(n, dtype=self.dtype(dtype or float))),
            np.arange: lambda *bounds, dtype=None: made(self.read(np.arange(*bounds[:3]), (*bounds[3:], dtype)[0])),
            **{f: partial(self._joined, f) for f in _REARRANGING},
            **{f: partial(self._on_copy, f) for f in (*_REDUCING, np.copy, np.roll, np.trace)},
            **{f: partial(self._viewed, f) for f in (*_VIEWING, *_REORDERING)},
            **dict.fromkeys((np.matmul, np.linalg.matmul), self.matmul),
            np.dot: self._dot,
            **dict.fromkeys((np.outer, np.linalg.outer), self._outer),
            **dict.fromkeys((np.cross, np.linalg.cross), self._cross),
            np.mean: lambda a, *more, **named: self._on_copy(np.mean, self._inexact(a), *more, **named),
            np.array_equal: lambda a1, a2: np.array_equal(self.read(a1), self.read(a2)),
            np.allclose: lambda *given, **named: bool(np.asarray(self.each(np.isclose, *given, **named)).all()),
            np.linalg.norm: self._norm,
        }
        self._methods: dict[str, Operator] = {
            "astype": lambda a, dtype, copy=True: made(self.read(a, dtype)) if copy else self.as_array(a, dtype),
            "fill": lambda a, value: a.__setitem__(..., value),
            "flatten": partial(self._on_copy, np.ravel),
            "diagonal": partial(self._viewed, np.diagonal),
            "reshape": partial(self._viewed, np.ndarray.reshape),
            "transpose": partial(self._viewed, np.ndarray.transpose),
            **dict.fromkeys(("conj", "conjugate"), lambda a: self.each(np.conj, a) if a.dtype.kind == "c" else a),
        }
        if hasattr(np, "astype"):
            self.functions[np.astype] = lambda x, *more, **named: _settled(self._methods["astype"](x, *more, **named))

    def method(self, array: Any, name: str) -> Operator | None:
        if not callable(getattr(np.ndarray, name, None)):
            return None
        own = self._methods.get(name) or self.functions.get(getattr(np.ndarray, name))
        found = own or self.functions.get(getattr(np, name, None))
        return found and partial(found, array)

    # Elements

    def dtype(self, given: Any) -> np.dtype[Any]:
        if given is float or given is complex:
            return np.result_type(self._float, given(0))
        return np.dtype(given)  # type: ignore[no-any-return]

    def read(self, value: Any, dtype: Any = None) -> Array:
        """A C-ordered copy, as `np.array(value, dtype)` but for a kernel's departures."""
        if is_array(value) and dtype is None:
            return np.array(value, order="C")
        items = elements(value)
        if dtype is None:
            kinds = dict.fromkeys(self._strong(item) for item in items.flat)
            dtype = self._arithmetic.promote(*kinds) if kinds else float
        dtype = self.dtype(dtype)
        return np.array([numbers.stored(item, dtype) for item in items.flat], dtype).reshape(items.shape)

    def _strong(self, number: Any) -> type:
        number = bare(number)
        return (self.dtype(type(number)) if type(number) in (float, complex) else np.asarray(number).dtype).type

    def as_array(self, a: Any, dtype: Any = None) -> Any:
        a = a.values if type(a) is LabelledView else a
        return a if is_array(a) and (dtype is None or self.dtype(dtype) == a.dtype) else made(self.read(a, dtype))

    def copied(self, x: Any) -> Any:
        """A number, an array or a tuple of such, with a new array for each. One with no axes gives its element."""
        if isinstance(x, tuple):
            return tuple.__new__(type(x), map(self.copied, x))
        return (made(self.read(x)) if x.ndim else x[()]) if is_array(x) else x

    def each(self, function: Operator, *operands: Any, **named: Any) -> Any:
        """`function` of each element, where an operand is an array or a tuple."""
        given = [*operands, *named.values()]
        arrays = {n: self.read(one) for n, one in enumerate(given) if is_array(one) or isinstance(one, tuple | list)}
        if not arrays:
            return function(*operands, **named)
        try:
            found = elementwise.each(function, arrays, operands, named)
        except numbers.Fault as fault:
            if isinstance(fault, numbers.Misfit) or all(array.size for array in arrays.values()):
                raise
            # There is no element to fault. The step was only for the type, which ones give too.
            found = elementwise.each(function, arrays, tuple(map(_one, operands)), {n: _one(named[n]) for n in named})
        if isinstance(found, tuple):
            return tuple.__new__(type(found), map(_settled, found))
        return _settled(np.asarray(found))

    def unary(self, operation: Operator, operand: Any) -> Any:
        if is_array(operand):
            return self.each(partial(self._arithmetic.unary, operation), operand)
        return self._arithmetic.unary(operation, operand)

    def binary(self, operation: Operator, left: Any, right: Any) -> Any:
        if not (isinstance(left, _COMPOUND) or isinstance(right, _COMPOUND)):
            return self._arithmetic.binary(operation, left, right)
        if not _is_for_numpy(operation, left, right):
            return operation(left, right)
        if operation is operator.matmul:
            return self.matmul(left, right)
        is_root = operation is operator.pow and type(right) is float and right == 0.5
        if is_root and is_array(left) and left.ndim and left.dtype.kind == "f":
            return self.each(np.sqrt, left)
        return self.each(partial(self._arithmetic.binary, operation), left, right)

    # Making and rearranging

    def _full(self, shape: Any, fill_value: Any, dtype: Any = None) -> CheckedView:
        return made(np.broadcast_to(self.read(fill_value, dtype), shape).copy())

    def _filled(self, value: int, shape: Any, dtype: Any = None) -> CheckedView:
        return self._full(shape, value, float if dtype is None else dtype)

    def _like(self, value: Any, a: Any, dtype: Any = None) -> CheckedView:
        model = a if is_array(a) else self.read(a)
        return self._full(model.shape, value, model.dtype if dtype is None else dtype)

    def _promoted(self, *operands: Any) -> list[Array]:
        arrays = [self.read(operand) for operand in operands]
        kind = self._arithmetic.promote(*(array.dtype.type for array in arrays))
        return [array.astype(kind) for array in arrays]

    def _joined(self, function: Operator, arrays: Any, *more: Any, **named: Any) -> Any:
        return made(function(self._promoted(*arrays), *more, **named))

    def _on_copy(self, function: Operator, a: Any, *more: Any, **named: Any) -> Any:
        found = function(self.read(a), *more, **named)
        return made(np.array(found)) if is_array(found) else np.asarray(found)[()]

    def _viewed(self, function: Operator, a: Any, *more: Any, **named: Any) -> Any:
        if not isinstance(a, CheckedView):
            found = function(self.read(a) if isinstance(a, tuple | list) else a, *more, **named)
            return made(found) if is_array(found) else found
        found = function(a.array, *more, **named)
        if not is_array(found):
            return function(self.read(a), *more, **named)
        if np.may_share_memory(found, a.array):
            return CheckedView(found, a.name, a.watcher)
        return made(function(self.read(a), *more, **named).copy())

    # Linear algebra

    def _inexact(self, a: Any) -> Array:
        array = self.read(a)
        return array.astype(self._float) if array.dtype.kind in "biu" else array

    def _multiplied(self, product: Callable[..., Array], left: Array, right: Array) -> Array:
        is_half = numbers.is_numpy_float(left.dtype.type(0)) and left.itemsize == 2
        working = np.dtype(np.float32) if is_half else left.dtype
        found = product(elements(left.astype(working)), elements(right.astype(working)), working.type(0))
        return found.astype(working).astype(left.dtype)

    def matmul(self, a: Any, b: Any) -> Any:
        left, right = self._promoted(a, b)
        if left.shape[-1] != right.shape[-2:][0]:
            raise numbers.Fault(f"`@` can't multiply the shapes {left.shape} and {right.shape}")
        return _settled(self._multiplied(matrices.matmul, left, right))

    def _dot(self, a: Any, b: Any) -> Any:
        left, right = self._promoted(a, b)
        return self.matmul(left, right) if left.ndim and right.ndim else self.each(operator.mul, left, right)

    def _outer(self, a: Any, b: Any) -> Any:
        left, right = self._promoted(a, b)
        return self.each(operator.mul, left.reshape(-1, 1), right.ravel())

    def _cross(self, a: Any, b: Any) -> Any:
        p, q = np.broadcast_arrays(*self._promoted(a, b))
        first, second = ([0], [1]) if p.shape[-1] == 2 else ([1, 2, 0], [2, 0, 1])
        p, q, kind = elements(p), elements(q), p.dtype
        found = p.take(first, -1, mode="wrap") * q.take(second, -1, mode="wrap")
        found -= p.take(second, -1, mode="wrap") * q.take(first, -1, mode="wrap")
        return _settled((found[..., 0] if len(first) == 1 else found).astype(kind))

    def _norm(self, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
        array = self._inexact(x)
        if ord in (1, np.inf):
            reduce = np.sum if ord == 1 else np.max
            return self._on_copy(reduce, self.each(abs, array), axis, keepdims=keepdims, initial=0)
        rows = array.ravel() if axis is None else np.moveaxis(array, axis, -1)
        parts = (rows.real, rows.imag) if rows.dtype.kind == "c" else (rows,)
        sums = [self._multiplied(matrices.products, part, part) for part in parts]
        found = np.sqrt(sum(sums[1:], sums[0]))
        return _settled(np.reshape(found, array.sum(axis, keepdims=bool(keepdims)).shape))


def _one(operand: Any) -> Any:
    return type(bare(operand))(1) if numbers.is_number(operand) else operand


def _settled(array: Any) -> Any:
    """Gives a result as NumPy does: as a number where there is no axis."""
    return array[()] if not array.ndim else array if isinstance(array, CheckedView) else made(array)


def _is_for_numpy(operation: Operator, left: Any, right: Any) -> bool:
    for one, other in ((left, right), (right, left)):
        if isinstance(one, tuple):
            cls = type(one)
            if one is left and isinstance(getattr(cls, f"__{operation.__name__.strip('_')}__", None), FunctionType):
                return False
            if is_array(other):
                return not numpy_defers_to(cls, True)
            repeats = operation is operator.mul and cls.__mul__ is tuple.__mul__ and cls.__rmul__ is tuple.__rmul__
            return isinstance(other, np.generic) and not repeats and not numpy_defers_to(cls, False)
    return True
