"""Questions about types, and about what the namespace and its devices have."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from manycore import dtypes
from manycore.errors import ArgumentError, ArgumentTypeError
from manycore.numpy.functions import DType
from manycore.ops.checks import kind_of
from manycore.ops.elementwise.mapping import is_weak
from manycore.runtime import discovery
from manycore.runtime.creation import as_operand
from manycore.runtime.devices.device import Device
from manycore.runtime.memory import layout
from manycore.runtime.memory.views import View, element_type

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_STANDARD = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16")]


def dtype_of(value: Any) -> DType:
    """That of an array of any kind, or the one that the value names."""
    return element_type(value if isinstance(value, type) else getattr(value, "dtype", value))


def isscalar(element: Any) -> bool:
    return element._is_scalar if isinstance(element, View) else np.isscalar(element)


def floating(dtype: DType) -> DType:
    """The type of a mean."""
    return np.dtype(np.float64) if dtype.kind in "biu" else dtype


def real_type(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def type_of_operand(value: Any) -> Any:
    """A dtype, or for a weak number its class."""
    if is_weak(value):
        return next(kind for kind in (bool, int, float, complex) if isinstance(value, kind))
    return dtype_of(as_operand(value) if isinstance(value, list | tuple | range) else value)


def result_type(*arrays_and_dtypes: Any) -> DType:
    if not arrays_and_dtypes:
        raise ArgumentError("result_type needs at least one array or dtype")
    return dtypes.promoted(*map(type_of_operand, arrays_and_dtypes))


def can_cast(from_: Any, to: Any, /, casting: Any = "safe") -> bool:
    return bool(np.can_cast(dtype_of(from_), element_type(to), casting))


def isdtype(dtype: Any, kind: Any) -> bool:
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return element_type(dtype) == element_type(kind)
    if kind not in _KINDS:
        raise ArgumentError(f"{kind!r} is no kind of dtype. The kinds are {', '.join(map(repr, _KINDS))}")
    return kind_of(element_type(dtype)) in _KINDS[kind]


def iscomplexobj(x: Any) -> bool:
    return result_type(x).kind == "c"


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    resolution: float
    dtype: DType


def finfo(type: Any, /) -> FloatInfo:
    dtype = real_type(dtype_of(type))
    if kind_of(dtype) != "f":
        raise ArgumentTypeError(f"finfo needs a float or complex type, not {dtype}")
    import ml_dtypes  # late, since it is slow

    facts = ml_dtypes.finfo(dtype)
    return FloatInfo._make((facts.bits, *(float(getattr(facts, name)) for name in FloatInfo._fields[1:-1]), dtype))


def iinfo(type: Any, /) -> np.iinfo[Any]:
    if (dtype := dtype_of(type)).kind not in "iu":
        raise ArgumentTypeError(f"iinfo needs an integer type, not {dtype}")
    return np.iinfo(dtype)


class NamespaceInfo:
    """The standard's inspection of the namespace."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": layout.MAX_AXES}

    def default_device(self) -> Device:
        return discovery.current_device()

    def devices(self) -> tuple[Device, ...]:
        return tuple(discovery.devices())

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        discovery.resolve(device)
        codes = {"real floating": "f8", "complex floating": "c16", "integral": "i8", "indexing": "i8"}
        return {kind: np.dtype(code) for kind, code in codes.items()}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        has_doubles = discovery.resolve(device).has("float64")
        present = (dtype for dtype in _STANDARD if has_doubles or real_type(dtype) != np.float64)
        return {dtype.name: dtype for dtype in present if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    return NamespaceInfo()
