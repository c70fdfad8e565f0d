"""One call of an operator: where it runs, how its arrays get there, and how its result gets back."""

from __future__ import annotations

import operator
from contextlib import nullcontext
from typing import Any, Self

import numpy as np

from manycore.dtypes import in_native_order, is_time
from manycore.errors import ArgumentError, LaunchError
from manycore.ops import elements, tuning
from manycore.runtime import internal as runtime
from manycore.runtime.internal import BUFFERS, ArrayImporter, Buffer, device_of, may_overlap, tracing

__all__ = ["Buffer", "Job", "element_type", "is_array"]


def is_array(value: object) -> bool:
    protocols = ("__dlpack__", "__array_interface__", "__cuda_array_interface__")
    if isinstance(value, (*BUFFERS, np.generic, type, runtime.Symbol)):
        return isinstance(value, BUFFERS)
    return any(hasattr(type(value), name) for name in protocols)


def element_type(given: Any) -> np.dtype[Any]:
    dtype = runtime.element_type(given)
    if dtype.names:
        raise ArgumentError(f'operators take no records, such as {dtype}. Take a field, as in a["{dtype.names[0]}"]')
    if is_time(dtype):
        raise ArgumentError(f"operators take no times, such as {dtype}. Write a kernel, or take `.view(np.int64)`")
    return dtype


class Job:
    """One call of an operator.

    Inside `with`, its work is ordered with that of the libraries whose arrays it was given.

    An operator issues all of its commands through its job, which is how they get into a trace or a graph. Its `Buffer`s
    are arrays that the device reaches in place: `mc.Array`s, or NumPy's on a device with host memory.
    """

    prefix = "mc.ops."

    def __init__(self, name: str, *operands: Any, optional: Any = None, out: Any = None, device: Any = None) -> None:
        self.name = self.prefix + name
        self._importer = ArrayImporter(None)
        self.given = [self._array(value) for value in operands]
        self.optional: Any = None if optional is None else self._array(optional)
        self._given_out = out
        self.out: Any = None if out is None else self._output(out)
        devices = {home for array in (*self.given, self.optional, self.out) if (home := device_of(array))}
        self._gives_host_arrays = not devices
        arguments = (*operands, optional, out)
        self._gives_tensors = any(map(runtime.is_tensor, arguments)) and not any(map(runtime.is_own, arguments))
        if device is not None and devices - {wanted := runtime.device(device)}:
            place = min(map(str, devices - {wanted}))
            raise LaunchError(
                f'{self.name} is to run on {wanted}, but an array is on {place}. Move it with `.to("{wanted}")`'
            )
        if len(devices) > 1:
            places = " and ".join(sorted(map(str, devices)))
            raise LaunchError(f"the arrays of {self.name} are on {places}. Move them to one device with `.to`")
        chosen = next(iter(devices), device)
        self.device: runtime.Device = runtime.device_for_host_arrays() if chosen is None else runtime.device(chosen)
        self.tuning = tuning.of(self.device)
        self._reaches_host = self.device.has("host_memory")

    def find(self, value: Any) -> Buffer | None:
        """The array that a value is or shares, if any."""
        if isinstance(value, runtime.SymbolicTensor):
            return value.imported()
        return self._importer.array(value) if isinstance(value, np.ndarray) or not isinstance(value, BUFFERS) else value

    def _array(self, value: Any) -> Any:
        array = self.find(value)
        if isinstance(array, BUFFERS) and not isinstance(array, np.ndarray):
            return array
        tracing.forbid("a number is taken for an array")
        return runtime.as_operand(value if array is None else array)

    def _output(self, out: Any) -> Any:
        array = self.find(out)
        if array is None:
            raise ArgumentError(f"`out` of {self.name} must be an array, not a {type(out).__name__}")
        if why := runtime.why_unwritable(array):
            raise ArgumentError(f"`out` of {self.name} {why}")
        self.check_type(in_native_order(array.dtype))
        return array

    def with_out(self, out: Any) -> Job:
        """A job for one of several results. Their `out`s are among this one's operands, which decide the device."""
        other = object.__new__(Job)
        vars(other).update(vars(self))
        other._given_out, other.out = out, None if out is None else self._output(out)
        return other

    def check_type(self, dtype: np.dtype[Any]) -> None:
        """Refuses the element type of an operand or an `out`."""
        element_type(dtype)

    def __enter__(self) -> Self:
        for array in (*self.given, self.optional):
            if array is not None and (array.dtype.names or is_time(array.dtype)):
                self.check_type(array.dtype)
        if self._gives_host_arrays or any(
            isinstance(each, np.ndarray) for each in (*self.given, self.optional, self.out)
        ):
            runtime.recording.refuse_host_array(f"a host array in {self.name}")
        self._importer.__enter__()
        is_staged = self._gives_host_arrays and not self._reaches_host
        self._claim = self.device._current_state().claim() if is_staged else nullcontext()
        self._claim.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._importer.__exit__(*exception)
        finally:
            self._claim.__exit__(None, None, None)

    def reach(self, array: Any) -> Buffer:
        if self._reaches_host or device_of(array):
            return array
        tracing.forbid("a host array is copied to the device")
        return runtime.asarray(array, order="K", device=self.device)

    def can_write(self, array: Any) -> bool:
        """Whether kernels can write an `out` in place."""
        return device_of(array) is not None or (self._reaches_host and runtime.is_aligned(array))

    def scratch(self, shape: Any, dtype: Any) -> Buffer:
        return tracing.allocate((shape,) if isinstance(shape, int) else tuple(shape), np.dtype(dtype), self.device)

    def zeros(self, shape: Any, dtype: Any) -> Buffer:
        array = self.scratch(shape, dtype)
        self.assign(array, 0)
        return array

    def launch(self, kernel: runtime.Kernel, *args: Any, grid: Any, group: Any = None, is_users: bool = False) -> None:
        tracing.launch(kernel, args, grid, group, self.device, is_users)

    def copy(self, target: Buffer, source: Buffer) -> None:
        tracing.call(runtime.copy, target, source)

    def assign(self, target: Buffer, value: Any) -> None:
        """`target[...] = value`, for a number or an array to broadcast."""
        tracing.call(operator.setitem, target, ..., value)

    def converted(self, array: Buffer, dtype: np.dtype[Any]) -> Buffer:
        """The array itself if it has that type, and else a copy."""
        if array.dtype == dtype:
            return array
        copy = self.scratch(array.shape, dtype)
        self.launch(elements.convert, array.reshape(-1), copy.reshape(-1), grid=array.size)
        return copy

    def result(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        """A C-ordered array, apart from the operands, to compute the result in and then pass to `finish`."""
        out = self.out
        if out is None:
            is_on_host = self._gives_host_arrays and self._reaches_host
            return tracing.allocate(shape, np.dtype(dtype), None if is_on_host else self.device)
        if out.shape != shape:
            raise ArgumentError(f"`out` has the shape {out.shape}, but the result of {self.name} has the shape {shape}")
        is_alike = out.dtype == dtype and runtime.is_dense(out)
        operands = self.given if self.optional is None else [*self.given, self.optional]
        if self.can_write(out) and is_alike and not any(may_overlap(out, array) for array in operands):
            return out
        return self.scratch(shape, dtype)

    def indices(self, shape: tuple[int, ...], length: int, dtype: Any = np.int64) -> Buffer:
        """Like `result`, for indices into an axis of `length`."""
        if self.out is not None and (self.out.dtype.kind not in "iu" or np.iinfo(self.out.dtype).max < length - 1):
            raise ArgumentError(f"`out` of {self.name} must hold integers up to {length - 1}, not {self.out.dtype}")
        return self.result(shape, dtype)

    def finish(self, result: Buffer) -> Any:
        """What the operator returns."""
        if self.out is None:
            if self._gives_host_arrays and device_of(result):
                result = tracing.download(result)
            if self._gives_tensors:
                return tracing.tensor_of(result)
            return tracing.scalar_of(result) if self._gives_host_arrays and not result.ndim else result
        if result is not self.out:
            self.copy(self.out, self.converted(result, in_native_order(self.out.dtype)))
        return self._given_out

    def beside_result(self, elements: Any) -> Any:
        """A host array, as the kind of array that the operator returns."""
        array = elements if self._gives_host_arrays else self.constant(elements)
        return tracing.tensor_of(array.copy()) if self._gives_tensors else array

    def constant(self, elements: Any) -> Buffer:
        """A host array that no argument's elements went into, on the device. A graph keeps it."""
        tracing.forbid("a host array is copied to the device")
        with runtime.recording.paused():
            return runtime.asarray(elements, device=self.device)
