"""A case's first launch, as a function from the contents of its float arrays to what they hold afterwards."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import manycore as mc
from fuzz import inputs, running
from manycore.conformance.values import Array, is_float

_NARROW = re.compile(r"np\.float(32|16)\b|ml_dtypes\.bfloat16")


def widened(source: str) -> str:
    """The same case in float64."""
    return _NARROW.sub("np.float64", source).replace("np.complex64", "np.complex128").replace("\nFLOAT32 =", "\n_ =")


def _floats(array: Any) -> Iterator[Any]:
    for view in [array[name] for name in array.dtype.names] if array.dtype.names else [array]:
        if is_float(view.dtype) or view.dtype.kind == "c":
            yield view


class Case:
    """Its parts are the arrays and the fields that hold floats. Of a broadcast array, that is the first row."""

    def __init__(self, source: str, device: str, is_reference: bool = False) -> None:
        self.names, self.device = running.load(source, "reference.py" if is_reference else "case.py"), mc.device(device)
        self.kernel = running.kernel_of(source, self.names, is_checked=is_reference)
        self.parts = self._arguments(None, on_device=False)[1]

    def __call__(self, contents: Sequence[Any], on_device: bool = False) -> list[Any]:
        """Launches the kernel on new arrays of the case's layouts, whose parts have these contents."""
        arguments, parts = self._arguments(contents, on_device)
        self.kernel(*arguments, grid=self.names["LAUNCHES"][0][0], group=self.names.get("GROUP"), device=self.device)
        return parts

    def _arguments(self, contents: Sequence[Any] | None, on_device: bool) -> tuple[list[Any], list[Any]]:
        parts: list[Any] = []

        def array(dtype: Any, shape: list[int], fill: str = "small", layout: str = "dense", seed: int = 0) -> Any:
            is_broadcast = layout == "broadcast"
            made = inputs.array(dtype, shape, fill, "dense" if is_broadcast else layout, seed)
            made = self._moved(made) if on_device else made
            for part in _floats(made[:1] if is_broadcast else made):
                if contents is not None:
                    part[...] = contents[len(parts)]
                parts.append(part)
            if is_broadcast and on_device:
                return made._with(made._layout._replace(strides=(0, *made.strides[1:])))
            return np.broadcast_to(made[:1], shape) if is_broadcast else made

        self.names["array"] = array
        grid, *values = self.names["LAUNCHES"][0]
        given = self.names["arguments"](*grid, *values)
        return [given[name] for name in inspect.signature(self.kernel.function).parameters], parts

    def _moved(self, view: Array) -> Any:
        """An array on the device, with the same strides and alignment."""
        memory = inputs.allocation(view)
        block = mc.asarray(memory.copy(), device=self.device)
        address = block._address + view.ctypes.data - memory.ctypes.data
        return block._over(block._block, view.dtype, address, view.shape, view.strides, True, block._keeper)
