"""The sizes, layouts and types on which calls are timed, and the operands that a call may name."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

MILLION = 10**6


class Layout(NamedTuple):
    shape: tuple[int, ...]
    axis: int = 0
    dtype: str = "float32"
    view: str = ""  # "strided" or "transposed"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def stored(self, array: np.ndarray) -> np.ndarray:
        """A dense array, of which `viewed` has these elements."""
        if self.view == "strided":
            return np.repeat(array, 2, -1)
        return np.ascontiguousarray(array.T if self.view == "transposed" and array.ndim == 2 else array)

    def viewed(self, array: Any) -> Any:
        if self.view == "strided":
            return array[..., ::2]
        return array.T if self.view == "transposed" and array.ndim == 2 else array


SIZES = {"tiny": Layout((16,)), "medium": Layout((10**4,)), "large": Layout((MILLION,))}
AWKWARD = {
    "strided": Layout((MILLION,), view="strided"),
    "transposed": Layout((1000, 1000), 1, view="transposed"),
    "axis0": Layout((1000, 1000), 0),
    "rows": Layout((1000, 1000), 1),
    "tall": Layout((MILLION // 4, 4), 0),
    "thin": Layout((MILLION // 4, 4), 1),
    "int8": Layout((MILLION,), dtype="int8"),
    "int16": Layout((MILLION,), dtype="int16"),
    "float16": Layout((MILLION,), dtype="float16"),
    "float64": Layout((MILLION,), dtype="float64"),
}
LAYOUTS = SIZES | AWKWARD


def _makers(layout: Layout, random: np.random.Generator) -> dict[str, Callable[[], np.ndarray]]:
    shape, size, side = layout.shape, layout.size, math.isqrt(layout.size)
    dtype = np.dtype(layout.dtype)
    whole, real = (dtype, np.float32) if dtype.kind == "i" else (np.int32, dtype)

    def numbers(*shape: int) -> np.ndarray:
        return (random.uniform(0.1, 0.9, shape) * (100 if dtype.kind == "i" else 1)).astype(dtype)

    def definite(*shape: int) -> np.ndarray:
        noise = random.uniform(-1, 1, shape) / shape[-1]
        return (noise + noise.mT + np.diag(np.linspace(2, 6, shape[-1]))).astype(real)

    def with_nans() -> np.ndarray:
        places = np.indices(shape).sum(0)
        return np.where(places % 7 == 3, np.nan, numbers(*shape)).astype(real)

    return {
        "x": lambda: numbers(*shape),
        "y": lambda: numbers(*shape),
        "gaps": with_nans,
        "near_one": lambda: (1 + random.uniform(-1, 1, shape) / 1024).astype(real),
        "over_one": lambda: 1 + numbers(*shape),
        "z": lambda: numbers(*shape) + np.complex64(1j) * numbers(*shape),
        "i": lambda: random.integers(1, 100, shape).astype(whole),
        "j": lambda: random.integers(1, 7, shape).astype(whole),
        "b": lambda: random.random(shape) < 0.5,
        "c": lambda: random.random(shape) < 0.5,
        "none": lambda: np.zeros(shape, bool),
        "bins": lambda: random.integers(0, min(size, 1000), size),
        "places": lambda: random.integers(0, shape[layout.axis], shape[layout.axis]),
        "each_place": lambda: random.integers(0, shape[layout.axis], shape),
        "keep": lambda: random.random(shape[layout.axis]) < 0.5,
        "knots": lambda: np.linspace(0, 100 if dtype.kind == "i" else 1, side).astype(dtype),
        "v": lambda: numbers(side),
        "m": lambda: numbers(side, side),
        "zm": lambda: numbers(side, side) + np.complex64(1j) * numbers(side, side),
        "spd": lambda: definite(side, side),
        "stack": lambda: definite(size // 16, 4, 4),
        "xyz": lambda: numbers(size // 3, 3),
        "uvw": lambda: numbers(size // 3, 3),
    }


OPERANDS = tuple(_makers(SIZES["tiny"], np.random.default_rng()))


@functools.lru_cache(len(OPERANDS))
def stored(name: str, layout: Layout) -> np.ndarray:
    return layout.stored(_makers(layout, np.random.default_rng(OPERANDS.index(name)))[name]())
