"""Runs functions on the memory of PyTorch's tensors, and on its stream."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch

from manycore import dtypes
from manycore.array.array import Array
from manycore.errors import ArgumentError, DeviceError
from manycore.frameworks import borrowing
from manycore.frameworks.calls import Arrays
from manycore.runtime import discovery, selection
from manycore.runtime.memory import imports, tensors
from manycore.runtime.memory.tensors import Borrowed
from manycore.runtime.memory.views import element_type
from manycore.runtime.streams.stream import Stream

if TYPE_CHECKING:
    from manycore.runtime.devices.device import Device
    from manycore.runtime.memory.pool import MemoryBlock

_T = TypeVar("_T")
Tensors = Sequence[torch.Tensor]

numpy_dtype = functools.cache(element_type)


def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    if not dtypes.is_element(dtype):
        raise ArgumentError(f"a tensor can't hold the dtype {dtype}")
    return getattr(torch, dtype.name)


def common_device(given: Tensors) -> torch.device:
    found = given[0].device
    for tensor in given[1:]:
        if tensor.device != found:
            raise ArgumentError(f"the tensors of a call must be on one device, but are on {found} and {tensor.device}")
    return found


def working_device(home: torch.device) -> Device:
    """Where the work on tensors of `home` is done. Those on the host are treated as any host array is."""
    if home.type not in ("cpu", "meta", "cuda"):
        raise DeviceError(f"no back end reaches a tensor on {home}")
    return discovery.device(home) if home.type == "cuda" else discovery.device_for_host_arrays()


_stream = functools.lru_cache(maxsize=64)(Stream.from_native)


class Site:
    """Where the tensors of a call lie, and the device that works on them."""

    __slots__ = ("device", "gpu", "home")

    def __init__(self, given: Tensors) -> None:
        self.gpu: torch.device | None = None
        for tensor in given:
            if not tensor.is_cpu:
                self.gpu = common_device(given)
                self.home = self.device = working_device(self.gpu)
                tensors.watch_captures(self.device)
                return
        self.home, self.device = discovery.host_device(), discovery.device_for_host_arrays()

    def run(self, work: Callable[[Arrays], _T], given: Tensors, written: set[int]) -> _T:
        """Calls `work` on the tensors as arrays. `written` is that of `run_borrowed`."""
        self._enter()
        try:
            block, arrays = imports.foreign_block(self.home), []
            for number, tensor in enumerate(given):
                arrays.append(_view(block, tensor, Borrowed(tensor.untyped_storage(), written, number)))
            if self.device is not self.home:
                return work([array.to(self.device) for array in arrays])
            return borrowing.run_borrowed(work, arrays, written)
        finally:
            selection.pop()

    def tensors(self, results: Arrays) -> list[torch.Tensor]:
        """New, contiguous tensors with the elements of the results. It may empty the list."""
        if self.gpu is None:
            return [*map(tensors.over, map(borrowing.on_host, borrowing.taken(results)))]
        # On a GPU, PyTorch's allocator knows when its own memory is free, and lent memory would need a wait.
        made = [torch.empty(array.shape, dtype=torch_dtype(array.dtype), device=self.gpu) for array in results]
        self._enter()
        try:
            for tensor, array in zip(made, results, strict=True):
                _view(imports.foreign_block(self.home), tensor, None)[...] = array
        finally:
            selection.pop()
        return made

    def _enter(self) -> None:
        stream = None if self.gpu is None else _stream(torch.cuda.current_stream(self.gpu).cuda_stream, self.device)
        selection.push(self.device, stream)


def _view(block: MemoryBlock, tensor: torch.Tensor, keeper: Borrowed | None) -> Array:
    dtype = numpy_dtype(tensor.dtype)
    strides = tuple(map(dtype.itemsize.__mul__, tensor.stride()))
    return Array._over(block, dtype, tensor.data_ptr(), tensor.shape, strides, keeper is None, keeper)
