"""Which calls of an `Array`'s own methods NumPy makes, when the array is small and on the CPU."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from manycore.runtime.memory import host_copies
from manycore.runtime.memory.views import View
from manycore.runtime.traces import shortcuts
from manycore.runtime.traces.buffers import may_overlap
from manycore.runtime.traces.shortcuts import Route, is_array, kind_of, leaves, to_numpy

_F = TypeVar("_F", bound=Callable[..., Any])
_MOVED = 2**14  # elements that are only copied, which is all that a kernel or Python would have NumPy do


def by(choose: Callable[..., Route | None]) -> Callable[[_F], _F]:
    """A decorator. Calls with keywords take no route."""
    return lambda method: shortcuts.shortcut(method, lambda *args, **keywords: None if keywords else choose(*args))


def value(function: Callable[[Any], Any], kinds: str = "biufc", any_rank: bool = False) -> Callable[..., Route | None]:
    """For a method that gives the host the elements, in some form."""

    def choose(*args: View) -> Route | None:
        if len(args) != 1 or kind_of(args[0]) not in kinds or (args[0].ndim and not any_rank):
            return None
        return to_numpy(function, args, gives=shortcuts.AS_THEY_ARE, limit=_MOVED, computes=False)

    return choose


def copy(*args: View) -> Route | None:
    is_plain = len(args) == 1 and args[0].memory == "device" and not args[0]._is_scalar
    return to_numpy(np.ndarray.copy, args, computes=False) if is_plain else None


def view(function: Callable[..., Any], needs_density: bool = False) -> Callable[..., Route | None]:
    """For a method of ints that gives a view."""

    def choose(array: View, *numbers: Any) -> Route | None:
        if any(type(each) is not int for each in leaves(numbers)) or (needs_density and not array._is_dense):
            return None
        return to_numpy(function, (array, *numbers), mode=shortcuts.VIEWS)

    return choose


def parts_of(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def _is_element(array: View, key: Any) -> bool:
    return len(parts_of(key)) == array.ndim and all(isinstance(part, int | np.integer) for part in parts_of(key))


def _indices(key: Any) -> list[Any] | None:
    """The arrays and lists in a key, or None if it has a part that NumPy is not handed."""
    others = [part for part in parts_of(key) if type(part) not in (int, slice) and part is not None and part is not ...]
    if any(type(part) is bool or kind_of(each) not in "biu" for part in others for each in leaves(part)):
        return None
    indices = [part for part in others if not isinstance(part, np.integer)]
    is_plain = all(isinstance(part, View | np.ndarray | list) for part in indices)
    return indices if is_plain else None


def picks_line(array: View, key: Any) -> bool:
    """Whether the key's only arrays stand for scalars, with which NumPy would view a line or a record."""
    parts, indices = parts_of(key), _indices(key)
    if not indices or not all(isinstance(each, View) and not each.ndim and each.dtype.kind in "iu" for each in indices):
        return False
    has_axes = len(parts) != array.ndim or any(type(part) is slice or part is None or part is ... for part in parts)
    return has_axes or bool(array.dtype.names)


def read(array: View, key: Any) -> Route | None:
    if _indices(key) is not None and _is_element(array, key):
        return to_numpy(operator.getitem, (array, key), limit=sys.maxsize, computes=False)
    is_copy = _indices(key) and not picks_line(array, key)
    return to_numpy(operator.getitem, (array, key), computes=False) if is_copy else None


def _is_stored_alike(array: View, value: Any) -> bool:
    """NumPy checks the range of its own scalars only for some keys, and a list may fail after its first items."""
    if isinstance(value, np.generic):
        return kind_of(value) != "V" and (
            np.can_cast(value.dtype, array.dtype) or (kind_of(array) in "fc" and shortcuts.converts_alike(value, array))
        )
    is_taken = isinstance(value, View | np.ndarray | int | float | complex)
    return is_taken and shortcuts.converts_alike(value, array)


def _computes(array: View, value: Any) -> bool:
    return not (is_array(value) and value.dtype == array.dtype) and kind_of(array) in "fc"


def _assign_overlapping(array: Any, key: Any, value: Any) -> None:
    host_copies.copy_at_once(array[key], value)


def write(array: View, key: Any, value: Any) -> Route | None:
    indices = _indices(key)
    if indices is None or not _is_stored_alike(array, value):
        return None
    is_element = _is_element(array, key)
    others = [each for each in leaves((indices, value)) if is_array(each)]
    overlaps = any(may_overlap(array, each) for each in others)
    if overlaps and (indices or value.dtype != array.dtype):
        return None
    # NumPy may go through indices of several axes in their memory's order, so that another repeat would win.
    if any(is_array(each) and each.ndim > 1 and kind_of(each) != "b" for each in indices):
        return None
    if getattr(value, "ndim", 0) > (0 if is_element else 1 if indices else np.inf):
        return None
    limit = sys.maxsize if is_element else shortcuts.SMALL if indices else _MOVED
    assign = _assign_overlapping if overlaps and value.ndim else operator.setitem
    return to_numpy(assign, (array, key, value), written=0, limit=limit, computes=_computes(array, value))


def fill(*args: Any) -> Route | None:
    if len(args) != 2 or is_array(args[1]) or not _is_stored_alike(*args):
        return None
    picks = (0, shortcuts.Constant(...), 1)
    return to_numpy(operator.setitem, args, picks, written=0, limit=_MOVED, computes=_computes(*args))
