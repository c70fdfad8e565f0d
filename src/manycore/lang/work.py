"""Positions, memory, collectives and atomics.

The compiler recognises these functions. When a kernel runs as plain Python, each passes its arguments, by position,
to the method of the same name on the object that `work_item` holds.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, TypeVar, cast

from manycore.errors import Error

_N = TypeVar("_N")
Index = Any  # an integer, or a tuple with one for each axis
Shape = int | tuple[int, ...]

work_item: ContextVar[Any] = ContextVar("manycore.work_item", default=None)


def _item(name: str) -> Any:
    item = work_item.get()
    if item is None:
        raise Error(f"mc.{name} works only inside a kernel. Decorate the function with @mc.kernel and launch it")
    return getattr(item, name)


def global_id(axis: int) -> int:
    """This work-item's position along `axis` of the grid."""
    return cast(int, _item("global_id")(axis))


def local_id(axis: int) -> int:
    """This work-item's position along `axis` of its group."""
    return cast(int, _item("local_id")(axis))


def group_id(axis: int) -> int:
    """The position of this work-item's group along `axis`, counted in groups."""
    return cast(int, _item("group_id")(axis))


def grid_size(axis: int) -> int:
    """The number of work-items along `axis` of the grid."""
    return cast(int, _item("grid_size")(axis))


def group_size(axis: int) -> int:
    """The number of work-items along `axis` of a group: a compile-time constant."""
    return cast(int, _item("group_size")(axis))


def num_groups(axis: int) -> int:
    """The number of groups along `axis`, a partial one included."""
    return cast(int, _item("num_groups")(axis))


def local(shape: Shape, dtype: Any) -> Any:
    """A zeroed array of this work-item's own. `shape` is a compile-time constant."""
    return _item("local")(shape, dtype)


def shared(shape: Shape, dtype: Any) -> Any:
    """An array that the group shares, unset until written. `shape` is a compile-time constant."""
    return _item("shared")(shape, dtype)


def barrier() -> None:
    """Waits for the whole group, and orders its accesses to shared and global memory."""
    _item("barrier")()


def group_sum(value: _N) -> _N:
    """The sum of `value` over the group."""
    return cast("_N", _item("group_sum")(value))


def group_min(value: _N) -> _N:
    """The least `value` in the group. A NaN wins."""
    return cast("_N", _item("group_min")(value))


def group_max(value: _N) -> _N:
    """The greatest `value` in the group. A NaN wins."""
    return cast("_N", _item("group_max")(value))


def group_any(value: object) -> bool:
    """Whether `value` is true for any item of the group."""
    return cast(bool, _item("group_any")(value))


def group_all(value: object) -> bool:
    """Whether `value` is true for every item of the group."""
    return cast(bool, _item("group_all")(value))


def group_scan(value: _N) -> _N:
    """The sum of `value` over this item and those before it in the group, in C order."""
    return cast("_N", _item("group_scan")(value))


def group_broadcast(value: _N, local_index: Index) -> _N:
    """The `value` of one item of the group, named by its number in C order or by a tuple of local ids."""
    return cast("_N", _item("group_broadcast")(value, local_index))


def atomic_add(array: Any, index: Index, value: Any) -> Any:
    """Adds `value` to `array[index]` in one step, and returns the old element."""
    return _item("atomic_add")(array, index, value)


def atomic_min(array: Any, index: Index, value: Any) -> Any:
    """Keeps the smaller of `array[index]` and `value` in one step, and returns the old element."""
    return _item("atomic_min")(array, index, value)


def atomic_max(array: Any, index: Index, value: Any) -> Any:
    """Keeps the larger of `array[index]` and `value` in one step, and returns the old element."""
    return _item("atomic_max")(array, index, value)


def atomic_and(array: Any, index: Index, value: Any) -> Any:
    """Ands `value` into `array[index]` in one step, and returns the old element."""
    return _item("atomic_and")(array, index, value)


def atomic_or(array: Any, index: Index, value: Any) -> Any:
    """Ors `value` into `array[index]` in one step, and returns the old element."""
    return _item("atomic_or")(array, index, value)


def atomic_xor(array: Any, index: Index, value: Any) -> Any:
    """Xors `value` into `array[index]` in one step, and returns the old element."""
    return _item("atomic_xor")(array, index, value)


def atomic_exchange(array: Any, index: Index, value: Any) -> Any:
    """Sets `array[index]` to `value` in one step, and returns the old element."""
    return _item("atomic_exchange")(array, index, value)


def atomic_cas(array: Any, index: Index, expected: Any, value: Any) -> Any:
    """Sets `array[index]` to `value` if it has the bits of `expected`, and returns the old element."""
    return _item("atomic_cas")(array, index, expected, value)
