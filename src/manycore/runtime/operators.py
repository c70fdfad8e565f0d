"""`Array`'s arithmetic and comparisons. They reach `mc.ops` through the package, which loads it on first use."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import manycore
from manycore import dtypes
from manycore._native.launch import View
from manycore.runtime.memory import tensors

if TYPE_CHECKING:
    from manycore.runtime.arrays import Array

_NUMBERS = (int, float, complex, np.generic)
_OPERANDS = (View, *_NUMBERS, np.ndarray, list, tuple)
_FOR_UFUNC: dict[object, str] = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.matmul: "gemm"} | {
    ufunc: ufunc.__name__ for ufunc in (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
}

_Method = Callable[[Any, Any], "Array"]


def methods(name: str) -> tuple[_Method, _Method, _Method]:
    """The forward, the reflected and the in-place method for `mc.ops.NAME`."""

    def forward(self: Any, other: Any) -> Any:
        if isinstance(other, _OPERANDS) or hasattr(other, "__dlpack__"):
            return getattr(manycore.ops, name)(self, other)
        return NotImplemented

    def reflected(self: Any, other: Any) -> Any:
        if isinstance(other, _OPERANDS) or hasattr(other, "__dlpack__"):
            return getattr(manycore.ops, name)(other, self)
        return NotImplemented

    def in_place(self: Any, other: Any) -> Any:
        if isinstance(other, _OPERANDS) or hasattr(other, "__dlpack__"):
            return getattr(manycore.ops, name)(self, other, out=self)
        return NotImplemented

    return forward, reflected, in_place


def comparison(name: str, in_python: Callable[[Any, Any], Any]) -> _Method:
    """It never gives `NotImplemented`, on which Python would compare identities."""

    def compare(self: Any, other: Any) -> Any:
        is_foreign = hasattr(other, "__dlpack__") and type(other) is not np.ndarray and not isinstance(other, View)
        if _is_plain(self) and (_is_plain(other) or is_foreign or isinstance(other, list | tuple)):
            return getattr(manycore.ops, name)(self, other)
        # Records and other objects, such as None or a Fraction, mean what they mean to NumPy.
        result = in_python(self.numpy(), _on_host(other))
        return manycore.asarray(result, device=self.device) if isinstance(result, np.ndarray | np.bool_) else result

    return compare


def contains(self: Any, value: Any) -> bool:
    return bool(manycore.ops.max(self == value, initial=False))


def _is_plain(value: object) -> bool:
    if type(value) is np.ndarray or isinstance(value, np.generic | View):
        return dtypes.is_element(value.dtype)
    return isinstance(value, _NUMBERS)


def _on_host(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_on_host, value))
    return np.asarray(value) if isinstance(value, View) else value


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """NumPy's own operators come this way, as in `host + array`. Any other ufunc sees NumPy views."""
    outputs = keywords.get("out", ())
    is_ours = method == "__call__" and ufunc in _FOR_UFUNC and keywords.keys() <= {"out"}
    if is_ours and all(map(_is_plain, (*inputs, *outputs))):
        return getattr(manycore.ops, _FOR_UFUNC[ufunc])(*inputs, **({"out": outputs[0]} if outputs else {}))
    for array in (*outputs, *inputs[: method == "at"]):
        if isinstance(array, View):
            tensors.begin_write(array)
    if method == "at" and isinstance(inputs[0], manycore.Array) and inputs[0]._block.host_address is None:
        # `at` ignores that an array is read-only, and would change only the copy that NumPy gets.
        elements = inputs[0].numpy()
        ufunc.at(elements, *_on_host(inputs[1:]))
        return manycore.copy(inputs[0], elements)
    return getattr(ufunc, method)(*_on_host(inputs), **{key: _on_host(value) for key, value in keywords.items()})
