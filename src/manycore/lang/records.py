"""A structured array reaches a kernel as one view for each field, so no device needs to know about records."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from manycore import dtypes
from manycore.lang import packed


class Fields(packed.Packed):
    """For each field, its view, its own `Fields` or `Ticks`, or None if kernels lack its type."""

    __slots__ = ()
    dtype: ClassVar[np.dtype[Any]]
    is_element: ClassVar[bool]  # whether it is one record, rather than an array

    @property
    def shape(self) -> tuple[int, ...]:
        number, field = next(pair for pair in enumerate(self) if pair[1] is not None)
        shape: tuple[int, ...] = field.shape
        return shape[: len(shape) - self.dtype[number].ndim]


def split(value: Any, is_element: bool = False) -> Any:
    """The `Fields` of records and the `Ticks` of times. Any other array or NumPy scalar is itself."""
    dtype = value.dtype
    if dtypes.is_time(dtype):
        return packed.ticks(value)
    if dtype.names is None or not dtypes.is_record(dtype):
        return value
    if isinstance(value, np.void):  # a view, as the record itself is of the array that it came from
        value, is_element = np.asarray(value), True
    cls = packed.subclass(Fields, dtype=dtype, _fields=dtype.names, is_element=is_element and not value.ndim)
    return cls(split(value[name], is_element) if dtypes.is_field(dtype[name]) else None for name in dtype.names)
