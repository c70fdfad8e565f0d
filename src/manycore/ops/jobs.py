"""One call of an operator: where it runs, how its arrays get there, and how its result gets back."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, Self

import numpy as np

from manycore.errors import ArgumentError, LaunchError, OutOfMemoryError
from manycore.ops import elements, recording, tuning
from manycore.runtime import internal as runtime
from manycore.runtime.internal import Visit, layout

__all__ = ["Buffer", "Job", "element_type", "is_array", "may_overlap", "native"]

# An array that the job's device reaches in place: an `mc.Array`, or NumPy's on a device with host memory.
Buffer = Any


def is_array(value: object) -> bool:
    protocols = ("__dlpack__", "__array_interface__", "__cuda_array_interface__")
    return not isinstance(value, np.generic | type) and any(hasattr(type(value), name) for name in protocols)


def element_type(given: Any) -> np.dtype[Any]:
    dtype = runtime.element_type(given)
    if dtype.names:
        raise ArgumentError(f'operators take no records, such as {dtype}. Take a field, as in a["{dtype.names[0]}"]')
    return dtype


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


class Job:
    """Inside `with`, its work is ordered with that of the libraries whose arrays it was given.

    What it allocates, launches, copies and calls is recorded, if its operator is replayable.
    """

    call = staticmethod(recording.call)

    def __init__(self, name: str, *operands: Any, optional: Any = None, out: Any = None) -> None:
        self.name = f"mc.ops.{name}"
        self._visit = Visit(None)
        self.given = [self._array(value) for value in operands]
        self.optional: Any = None if optional is None else self._array(optional)
        self._given_out = out
        self.out: Any = None if out is None else self._output(out)
        devices = {array.device for array in (*self.given, self.optional, self.out) if isinstance(array, runtime.Array)}
        if len(devices) > 1:
            places = " and ".join(sorted(map(str, devices)))
            raise LaunchError(f"the arrays of {self.name} are on {places}. Move them to one device with `.to`")
        self._gives_host_arrays = not devices
        self.device: runtime.Device = devices.pop() if devices else runtime.device_for_host_arrays()
        self.tuning = tuning.of(self.device)
        self._reaches_host = self.device.has("host_memory")

    def _array(self, value: Any) -> Any:
        array = self._visit.array(value)
        if isinstance(array, runtime.Array):
            return array
        return runtime.converted(value if array is None else array, None)

    def _output(self, out: Any) -> Any:
        array = self._visit.array(out)
        if array is None:
            raise ArgumentError(f"`out` of {self.name} must be an array, not a {type(out).__name__}")
        if why := runtime.why_unwritable(array):
            raise ArgumentError(f"`out` of {self.name} {why}")
        element_type(native(array.dtype))
        return array

    def with_out(self, out: Any) -> Job:
        """A job for one of several results. Their `out`s are among this one's operands, which decide the device."""
        other = object.__new__(Job)
        vars(other).update(vars(self))
        other._given_out, other.out = out, None if out is None else self._output(out)
        return other

    def __enter__(self) -> Self:
        for array in (*self.given, self.optional):
            if array is not None and array.dtype.names:
                element_type(array.dtype)
        self._visit.__enter__()
        is_staged = self._gives_host_arrays and not self._reaches_host
        self._claim = self.device._current_state().claim() if is_staged else nullcontext()
        self._claim.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._visit.__exit__(*exception)
        finally:
            self._claim.__exit__(None, None, None)

    def reach(self, array: Any) -> Buffer:
        if isinstance(array, runtime.Array) or self._reaches_host:
            return array
        return self.call(runtime.asarray, array, order="K", device=self.device)

    def scratch(self, shape: Any, dtype: Any) -> Buffer:
        return self.call(runtime.empty, shape if isinstance(shape, int) else tuple(shape), dtype, device=self.device)

    def launch(self, kernel: runtime.Kernel, *args: Any, grid: Any, group: Any = None) -> None:
        self.call(kernel, *args, grid=grid, group=group, device=self.device)

    def copy(self, target: Buffer, source: Buffer) -> None:
        self.call(runtime.copy, target, source)

    def dense(self, array: Buffer) -> Buffer:
        """The array itself if it is in C order, and else a copy."""
        if layout.is_dense(array.shape, array.strides, array.itemsize):
            return array
        packed = self.scratch(array.shape, array.dtype)
        self.copy(packed, array)
        return packed

    def reshaped(self, array: Buffer, shape: tuple[int, ...]) -> Buffer:
        """A view where strides allow it, and else a copy."""
        is_view = layout.reshaped(layout.Layout(0, array.shape, array.strides), shape, array.itemsize) is not None
        return (array if is_view else self.dense(array)).reshape(shape)

    def converted(self, array: Buffer, dtype: np.dtype[Any]) -> Buffer:
        """The array itself if it has that type, and else a copy."""
        if array.dtype == dtype:
            return array
        copy = self.scratch(array.shape, dtype)
        self.launch(elements.convert, self.reshaped(array, (array.size,)), copy.reshape(-1), grid=array.size)
        return copy

    def result(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        """A C-ordered array, apart from the operands, to compute the result in and then pass to `finish`."""
        out = self.out
        if out is None:
            return self._host_empty(shape, dtype) if self._gives_host_arrays else self.scratch(shape, dtype)
        if out.shape != shape:
            raise ArgumentError(f"`out` has the shape {out.shape}, but the result of {self.name} has the shape {shape}")
        is_reached = isinstance(out, runtime.Array) or (self._reaches_host and out.flags.aligned)
        is_alike = out.dtype == dtype and layout.is_dense(out.shape, out.strides, out.itemsize)
        operands = self.given if self.optional is None else [*self.given, self.optional]
        if is_reached and is_alike and not any(may_overlap(out, array) for array in operands):
            return out
        return self.scratch(shape, dtype)

    def indices(self, shape: tuple[int, ...], length: int, dtype: Any = np.int64) -> Buffer:
        """Like `result`, for indices into an axis of `length`."""
        if self.out is not None and (self.out.dtype.kind not in "iu" or np.iinfo(self.out.dtype).max < length - 1):
            raise ArgumentError(f"`out` of {self.name} must hold integers up to {length - 1}, not {self.out.dtype}")
        return self.result(shape, dtype)

    def _host_empty(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        if not self._reaches_host:
            return self.scratch(shape, dtype)
        return self.call(_host_empty, shape, dtype, self.name)

    def finish(self, result: Buffer) -> Any:
        """What the operator returns."""
        if self.out is None:
            if not self._gives_host_arrays:
                return result
            elements = result.numpy() if isinstance(result, runtime.Array) else result
            return elements if elements.ndim else elements[()]
        if result is not self.out:
            self.copy(self.out, self.converted(result, native(self.out.dtype)))
        return self._given_out

    def beside_result(self, elements: Any) -> Any:
        """A host array, as the kind of array that the operator returns."""
        return elements if self._gives_host_arrays else runtime.asarray(elements, device=self.device)


def _host_empty(shape: tuple[int, ...], dtype: Any, name: str) -> Buffer:
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise OutOfMemoryError(f"the host has no room for the result of {name}: {error}") from None


def may_overlap(first: Any, second: Any) -> bool:
    both = first, second
    if all(isinstance(array, runtime.Array) for array in both):
        in_one_space = first._block is second._block or first._block.has_pointers
        return bool(in_one_space and first._low < second._high and second._low < first._high)
    if any(isinstance(array, runtime.Array) and not array.device.has("host_memory") for array in both):
        return False  # the device works on a copy of the host array
    first, second = (array._on_host() if isinstance(array, runtime.Array) else array for array in both)
    return bool(np.may_share_memory(first, second))
