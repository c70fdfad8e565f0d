"""The tuples in which other values reach a kernel, so that a launch knows only arrays, numbers and constants."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from manycore import dtypes


class Packed(tuple[Any, ...]):
    """Its class says what it stands for, and is part of the kernel's signature. `_fields` names its items."""

    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]] = ("",)


class Attributes(Packed):
    """Those attributes of an instance of `cls` that the kernel reads.

    While the kernel may yet be compiled, `fetch(name)` gives any other attribute, and has later launches pass it too.
    """

    cls: ClassVar[type]
    fetch: Any = None


class OwnMethod(Packed):
    """An attribute that is a method of the same object. It holds the function, so one plan serves every instance."""

    __slots__ = ()


class Constant(Packed):
    """An attribute that its class annotates with `mc.Const`."""

    __slots__ = ()


class Computed(Packed):
    """An attribute that its object lacks, and that `__getattr__` has given."""

    __slots__ = ()


class Unreadable(Packed):
    """An attribute that can't be passed. It holds the reason, which matters only if the kernel comes to read it."""

    __slots__ = ()


class Ticks(Packed):
    """A datetime64 or a timedelta64, or an array of them, as int64."""

    __slots__ = ()
    dtype: ClassVar[np.dtype[Any]]

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self[0].shape
        return shape


class Labelled(Packed):
    """The values of a pandas Series or an xarray DataArray. `is_numbered` if a Series' labels are 0, 1, 2 and so on."""

    __slots__ = ()
    _fields = ("values",)
    cls: ClassVar[type]
    is_series: ClassVar[bool]
    is_numbered: ClassVar[bool]


@lru_cache(maxsize=1024)
def subclass(base: type[Packed], **members: Any) -> type[Packed]:
    """The same class for the same members."""
    return type(base.__name__, (base,), {"__slots__": (), **members})


def ticks_of(dtype: np.dtype[Any]) -> type[Packed]:
    return subclass(Ticks, dtype=dtypes.in_native_order(dtype))


def ticks(times: Any) -> Packed:
    """Times of the other byte order give integers of that order, which a launch refuses."""
    integers = np.dtype(np.int64).newbyteorder(times.dtype.byteorder)
    return ticks_of(times.dtype)([times.view(integers)])


def item_names(name: str, cls: type, count: int) -> list[str]:
    """What messages call the items of the tuple `name`."""
    fields = getattr(cls, "_fields", None)
    return (
        [f"{name}.{field}" if field else name for field in fields] if fields else [f"{name}[{n}]" for n in range(count)]
    )
