"""`Array`'s arithmetic and comparisons, and NumPy's ufuncs on it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore import dtypes
from manycore.runtime import creation
from manycore.runtime.copies import transfer
from manycore.runtime.memory import tensors
from manycore.runtime.memory.views import View

if TYPE_CHECKING:
    from manycore.array.array import Array

_NUMBERS = (int, float, complex, np.generic)
_OPERANDS = (View, *_NUMBERS, np.ndarray, list, tuple)
# The ufuncs that run on the device, with their names in `mc.ops`.
_NAMES: dict[object, str] = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.matmul: "gemm"} | {
    ufunc: ufunc.__name__ for ufunc in (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
}

_Method = Callable[[Any, Any], "Array"]


@functools.cache
def _operator(ufunc: np.ufunc) -> Callable[..., Any]:
    from manycore import ops  # late, for the sake of the time to import manycore

    found: Callable[..., Any] = getattr(ops, _NAMES[ufunc])
    return found


def methods(ufunc: np.ufunc) -> tuple[_Method, _Method, _Method]:
    """The forward, the reflected and the in-place method for a ufunc."""

    def forward(self: Any, other: Any) -> Any:
        if isinstance(other, _OPERANDS) or hasattr(other, "__dlpack__"):
            return _operator(ufunc)(self, other)
        return NotImplemented

    def reflected(self: Any, other: Any) -> Any:
        if isinstance(other, _OPERANDS) or hasattr(other, "__dlpack__"):
            return _operator(ufunc)(other, self)
        return NotImplemented

    def in_place(self: Any, other: Any) -> Any:
        if isinstance(other, _OPERANDS) or hasattr(other, "__dlpack__"):
            return _operator(ufunc)(self, other, out=self)
        return NotImplemented

    return forward, reflected, in_place


def comparison(ufunc: np.ufunc, in_python: Callable[[Any, Any], Any]) -> _Method:
    """The method for a comparison. It never gives `NotImplemented`, on which Python would compare identities."""

    def compare(self: Any, other: Any) -> Any:
        is_foreign = hasattr(other, "__dlpack__") and type(other) is not np.ndarray and not isinstance(other, View)
        if _is_plain(self) and (_is_plain(other) or is_foreign or isinstance(other, list | tuple)):
            return _operator(ufunc)(self, other)
        # Records and other objects, such as None or a Fraction, mean what they mean to NumPy.
        result = in_python(self.numpy(), _on_host(other))
        return creation.asarray(result, device=self.device) if isinstance(result, np.ndarray | np.bool_) else result

    return compare


def contains(self: Any, value: Any) -> bool:
    from manycore import ops

    return bool(ops.max(self == value, initial=False))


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
    is_ours = method == "__call__" and ufunc in _NAMES and keywords.keys() <= {"out"}
    if is_ours and all(map(_is_plain, (*inputs, *outputs))):
        return _operator(ufunc)(*inputs, **({"out": outputs[0]} if outputs else {}))
    for array in (*outputs, *inputs[: method == "at"]):
        if isinstance(array, View):
            tensors.begin_write(array)
    if method == "at" and isinstance(inputs[0], View) and inputs[0]._block.host_address is None:
        # `at` ignores that an array is read-only, and would change only the copy that NumPy gets.
        elements = transfer.download(inputs[0])
        ufunc.at(elements, *_on_host(inputs[1:]))
        return transfer.copy(inputs[0], elements)
    return getattr(ufunc, method)(*_on_host(inputs), **{key: _on_host(value) for key, value in keywords.items()})
