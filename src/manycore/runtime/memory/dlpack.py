"""DLPack's numbers for devices and element types."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore import dtypes
from manycore.errors import ArgumentError

CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 10, 11, 13
HOST = (CPU, 0)
HOST_TYPES = (CPU, CUDA_HOST, ROCM_HOST)
NO_STREAM = -1

_MEMORY_TYPES = {(CUDA, "pinned"): CUDA_HOST, (CUDA, "unified"): CUDA_MANAGED, (ROCM, "pinned"): ROCM_HOST}
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4


def place_of(device: tuple[int, int], memory: str) -> tuple[int, int]:
    """Where an array is said to be. PyTorch refuses DLPack's own types for pinned and unified memory."""
    return HOST if memory == "pinned" or device[0] == CPU else device


def exact_place_of(device: tuple[int, int], memory: str) -> tuple[int, int]:
    kind = _MEMORY_TYPES.get((device[0], memory), device[0])
    return kind, 0 if kind in HOST_TYPES else device[1]


def device_of(place: tuple[int, int]) -> tuple[int, int]:
    return CUDA if place[0] == CUDA_MANAGED else int(place[0]), int(place[1])


def code_of(dtype: np.dtype[Any]) -> int:
    return _BFLOAT if dtypes.is_bfloat16(dtype) else _CODES[dtype.kind]


def dtype_of(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    if (code, bits, lanes) == (_BFLOAT, 16, 1):
        return dtypes.bfloat16()
    sizes = {"b": (8,), "f": (16, 32, 64), "c": (64, 128)}
    for kind, known in _CODES.items():
        if known == code and lanes == 1 and bits in sizes.get(kind, (8, 16, 32, 64)):
            return np.dtype(f"{kind}{bits // 8}")
    raise ArgumentError(f"the DLPack type {code} of {lanes} x {bits} bits is none of {dtypes.NAMES}")
