"""What every launch does with its arrays, whether the kernel is Python or native: find, place and check them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from manycore._native import launch as native
from manycore.compiler.signature import MAX_NESTING
from manycore.errors import LaunchError
from manycore.lang import records, subclasses
from manycore.lang.packed import Packed, item_names
from manycore.runtime import discovery, recording
from manycore.runtime.launch import labelled
from manycore.runtime.memory import tensors
from manycore.runtime.memory.host import HostArray
from manycore.runtime.memory.imports import ArrayImporter
from manycore.runtime.memory.views import View
from manycore.runtime.streams.state import StreamState

Pack = Callable[[Any], Any]

_PLAIN = frozenset({bool, int, float, complex, str, type(None)})


class Operand(NamedTuple):
    name: str
    array: View | HostArray


def plain(
    value: Any, importer: ArrayImporter, for_python: bool = True, depth: int = 0, pack: Pack | None = None
) -> Any:
    """The value in the forms that the native launch path reads. It is the same object if it has them already.

    A subclass means something only to a kernel that is written in Python. `pack` takes what is left, such as objects.
    """
    if type(value) in _PLAIN or isinstance(value, Packed):
        return value
    if type(value) is np.ndarray or isinstance(value, View | np.generic):
        return records.split(value) if for_python or not isinstance(value, np.generic) else value
    if for_python and (why := subclasses.objection(value)):
        raise LaunchError(why)
    if isinstance(value, tuple):
        if depth >= MAX_NESTING or len(value) > native.MAX_LEAVES:
            raise LaunchError(f"a tuple may have {native.MAX_LEAVES} items, and be nested {MAX_NESTING} deep")
        items = [plain(item, importer, for_python, depth + 1, pack) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else _like(value, items)
    if subclasses.is_derived(value):
        return subclasses.Instance(type(value), subclasses.bare(value)) if for_python else subclasses.bare(value)
    if pack and (found := labelled.pack(value)):
        return found
    if (array := importer.array(value)) is not None:
        return records.split(array)
    return pack(value) if pack else value


def _like(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple.__new__(type(model) if hasattr(model, "_fields") else tuple, items)


def check_size(values: Iterable[Any]) -> None:
    """Refuses too many values, quickly even where nested tuples share their items."""
    pending, count = list(values), 0
    while pending:
        value = pending.pop()
        count += 1
        if isinstance(value, tuple):
            pending += islice(tuple.__iter__(value), native.MAX_LEAVES + 1)
        if count > native.MAX_LEAVES:
            raise LaunchError(
                f"a launch takes at most {native.MAX_LEAVES} values, tuples' items included. Use an array"
            )


def arrays_in(name: str, value: Any) -> Iterator[Operand]:
    if isinstance(value, View | np.ndarray):
        yield Operand(name, value)
    elif isinstance(value, tuple):
        for pair in zip(item_names(name, type(value), len(value)), value, strict=True):
            yield from arrays_in(*pair)


def with_arrays(value: Any, arrays: Iterator[Any]) -> Any:
    """The value with each of its arrays replaced by the next of `arrays`."""
    if isinstance(value, View | np.ndarray):
        return next(arrays)
    return _like(value, [with_arrays(item, arrays) for item in value]) if isinstance(value, tuple) else value


def choose_state(operands: Iterable[Operand], device: Any, named: StreamState | None) -> StreamState:
    wanted = None if device is None else discovery.device(device)
    if named is not None:
        return named
    if wanted is None:
        wanted = next((array.device for _, array in operands if isinstance(array, View)), None)
    return (wanted or discovery.device_for_host_arrays())._current_state()


def check_devices(kernel: str, operands: Iterable[Operand], state: StreamState) -> None:
    for name, array in operands:
        if isinstance(array, View):
            array._block.check_open()
            if array.device is not state.device:
                raise LaunchError(
                    f"argument `{name}` of kernel {kernel} is on {array.device}, but the launch is on {state.device}. "
                    f'Move it with `.to("{state.device}")`'
                )
        else:
            recording.refuse_host_array(f"the host array `{name}` of kernel {kernel}")


def check_scalars(kernel: str, operands: Sequence[Operand], updated: Sequence[bool]) -> None:
    """With NumPy's scalar, each work-item's `x += 1` would have made a number of its own."""
    for (name, array), is_updated in zip(operands, updated, strict=False):
        if is_updated and isinstance(array, View) and array._is_scalar:
            raise LaunchError(
                f"kernel {kernel} writes `{name}` with an operator such as `+=`, but that array stands for a number. "
                f"For a number of the work-item's own, begin with a cast, as in `{name} = float({name})`"
            )


def check_writable(kernel: str, operands: Sequence[Operand], written: Sequence[bool]) -> None:
    for (name, array), is_written in zip(operands, written, strict=True):
        if is_written and (why := tensors.why_unwritable(array)):
            raise LaunchError(f"kernel {kernel} writes `{name}`, which {why}")
