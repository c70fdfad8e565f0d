"""The functions that make arrays. Beside NumPy's arguments they take these:

- `device`: the current one if it is left out.
- `memory`: "device"; "pinned", on the host for fast copies; or "unified", which host and device both reach.
- `alignment`: a power of two, in bytes.
- `context`: that of the current stream if it is left out.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np

from manycore import dtypes
from manycore._native.launch import pooled_array
from manycore.errors import ArgumentError
from manycore.runtime import discovery, recording
from manycore.runtime.copies import transfer
from manycore.runtime.devices.contexts import Context
from manycore.runtime.dynamo import untraced
from manycore.runtime.memory import allocation, imports, layout
from manycore.runtime.memory.views import View, element_type

if TYPE_CHECKING:
    from manycore.array.array import Array
    from manycore.hal import MemoryKind
    from manycore.runtime.devices.device import Device


def empty(
    shape: Any,
    dtype: Any = None,
    order: str = "C",
    *,
    device: str | Device | None = None,
    memory: MemoryKind = "device",
    alignment: int | None = None,
    context: Context | None = None,
) -> Array:
    """An array whose elements are unset."""
    if order == "C" and memory == "device" and alignment is None and context is None:
        array: Array | None = pooled_array(shape, dtype, device)
        if array is not None:
            return array
    return _allocated(shape, dtype, order, device, memory, alignment, context)


@untraced
def _allocated(
    shape: Any, dtype: Any, order: str, device: Any, memory: MemoryKind, alignment: int | None, context: Context | None
) -> Array:
    if order not in ("C", "F"):
        raise ArgumentError(f'`order` must be "C" or "F", not {order!r}')
    axes, element = layout.read_axes(shape, "a shape"), element_type(dtype)
    workspace = None if context is None else discovery.workspace_in(context, device)
    state = (discovery.resolve(device) if workspace is None else workspace.device)._current_state()
    array = allocation.allocate(state, axes if order == "C" else axes[::-1], element, memory, alignment, workspace)
    return cast("Array", array if order == "C" else array.T)


def filled(array: Array, number: int) -> Array:
    transfer.fill_with(array, np.array(number, array.dtype), None)
    return array


def zeros(shape: Any, dtype: Any = None, order: str = "C", **placement: Any) -> Array:
    """An array of zeros. It takes the keywords of `empty`."""
    return filled(empty(shape, dtype, order, **placement), 0)


def ones(shape: Any, dtype: Any = None, order: str = "C", **placement: Any) -> Array:
    """An array of ones. It takes the keywords of `empty`."""
    return filled(empty(shape, dtype, order, **placement), 1)


def _may_be_tracked(value: Any) -> TypeGuard[Array]:
    """Whether it must not pass through the host, where a gradient would lose it."""
    return isinstance(value, View) and recording.watcher() is not None


def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", **placement: Any) -> Array:
    """An array of one value, which is broadcast. It takes the keywords of `empty`."""
    element = None if dtype is None else element_type(dtype)
    if _may_be_tracked(fill_value):
        (array := empty(shape, element or fill_value.dtype, order, **placement))[...] = fill_value
        return array
    value = transfer.converted(fill_value, element)
    array = empty(shape, value.dtype, order, **placement)
    transfer.assign(array, value[()])
    return array


@untraced
def _like(model: Any, dtype: Any, placement: dict[str, Any]) -> tuple[layout.Axes, Any]:
    source = imports.ArrayImporter(None, only_looks=True).array(model)
    source = transfer.converted(model, None) if source is None else source
    if isinstance(source, View) and placement.get("device") is None:
        placement["device"] = source.device
    return source.shape, source.dtype if dtype is None else dtype


def empty_like(model: Any, dtype: Any = None, **placement: Any) -> Array:
    """A C-ordered array of another's shape and dtype, and on its device if it is an `Array`."""
    shape, dtype = _like(model, dtype, placement)
    return empty(shape, dtype, **placement)


def zeros_like(model: Any, dtype: Any = None, **placement: Any) -> Array:
    shape, dtype = _like(model, dtype, placement)
    return zeros(shape, dtype, **placement)


@untraced
def asarray(
    data: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: str | Device | None = None,
    memory: MemoryKind | None = None,
    alignment: int | None = None,
    context: Context | None = None,
    copy: bool | None = None,
) -> Array:
    """An array with the elements of `data`, in C order unless `order` says otherwise.

    Host data is always copied, on the CPU too. A device array stays on its device unless another is named, and is
    not copied if it is already as asked.
    """
    if order not in (None, "C", "F", "A", "K"):
        raise ArgumentError(f'`order` must be "C", "F", "A" or "K", not {order!r}')
    element = None if dtype is None else element_type(dtype)
    if copy is not False and (inner := first_array(data)) is not None:
        home = inner.device if device is None else device
        data, copy = _stacked([asarray(each, element, device=home) for each in data]), None
    importer = imports.ArrayImporter(None, lasting=True)
    source, is_placed = importer.array(data), False
    if isinstance(source, View):
        if context is None:
            device = source.device if device is None else discovery.device(device)
            is_placed = source.device is device
        else:
            is_placed = source._block.workspace is discovery.workspace_in(context, device)
        if not copy and is_placed and _is_as_asked(source, element, order, memory, alignment):
            importer.hand_over()
            return cast("Array", source)
    if copy is False:
        raise ArgumentError("`copy=False` can't be met. `mc.from_dlpack` shares host memory with the CPU device")
    with importer:
        by_kernel = isinstance(source, View) and element is not None and transfer.converts_on_device(source, element)
        if by_kernel and not is_placed:
            source, by_kernel = cast("Array", source).astype(element), False
        if not isinstance(source, View) or (element is not None and element != source.dtype and not by_kernel):
            source = transfer.converted(data if source is None else source, element)
        is_fortran = order == "F" or (order in ("A", "K") and _has_order(source, "F") and not _has_order(source, "C"))
        placement: dict[str, Any] = {"device": device, "memory": memory or "device", "alignment": alignment}
        element = element if by_kernel else source.dtype
        array = empty(source.shape, element, "F" if is_fortran else "C", context=context, **placement)
        if by_kernel:
            array[...] = source
        else:
            transfer.copy(array, source)
    return array


def first_array(items: Any, depth: int = layout.MAX_AXES) -> View | None:
    """The `Array` that nested lists start with, if any. Looking at all of their items would be slow."""
    if not (isinstance(items, list | tuple) and items and depth):
        return None
    first = items[0]
    return first if isinstance(first, View) and dtypes.is_element(first.dtype) else first_array(first, depth - 1)


def _stacked(rows: list[Array]) -> Array:
    if any(row.shape != rows[0].shape for row in rows):
        raise ArgumentError(f"the items of an array must have one shape, not {sorted({row.shape for row in rows})}")
    result = empty((len(rows), *rows[0].shape), dtypes.promoted(*{row.dtype for row in rows}), device=rows[0].device)
    for n, row in enumerate(rows):
        result[n] = row
    return result


def as_operand(value: Any) -> Any:
    """An array for a number or for nested lists. Lists of `Array`s stay on their device."""
    return transfer.converted(value, None) if first_array(value) is None else asarray(value)


def _has_order(array: Any, order: str) -> bool:
    step = 1 if order == "C" else -1
    return layout.is_dense(array.shape[::step], array.strides[::step], array.itemsize)


def _is_as_asked(array: View, dtype: Any, order: str | None, memory: str | None, alignment: int | None) -> bool:
    return (
        (dtype is None or dtype == array.dtype)
        and (order not in ("C", "F") or _has_order(array, order))
        and memory in (None, array.memory)
        and array._address % allocation.boundary_of(alignment) == 0
    )


@untraced
def from_dlpack(value: Any) -> Array:
    """An `Array` that shares the memory of another library's array. Host memory becomes an array on the CPU."""
    array = imports.shared(value)
    if array is None:
        raise ArgumentError(f"a {type(value).__name__} has no memory to share. `mc.asarray` copies")
    return cast("Array", array if isinstance(array, View) else imports.on_cpu(array))
