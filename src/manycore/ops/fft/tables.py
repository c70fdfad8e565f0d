"""Roots of unity, and the cache that keeps tables of them on the devices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from manycore.ops.arithmetic import DType
from manycore.ops.jobs import Buffer, Job
from manycore.runtime import internal as runtime

# The oldest tables go once there are more than so many, and they also take more than so many bytes.
_FEW_TABLES = 16
_FEW_BYTES = 64 * 2**20
_LEAST_BYTES = 2**14  # that a table counts for, which bounds their number

_kept: dict[tuple[Any, ...], Buffer] = {}  # the one that was used last comes last


def roots(exponents: Any, order: int) -> Any:
    """`exp(-2j * pi * exponents / order)`. Whole quarter turns are taken off in integers, so no angle is large."""
    quarters = (8 * exponents + order) // (2 * order)
    angles = (4 * exponents - quarters * order) * (-0.5 * np.pi) / order
    return (np.cos(angles) + 1j * np.sin(angles)) * np.array([1, -1j, -1, 1j])[quarters % 4]


def table(job: Job, make: Callable[..., Any], dtype: DType, *sizes: int) -> Any:
    """`make(dtype, *sizes)` on the job's device. It can only be given whole to a kernel."""
    return runtime.tracing.result_of(_find, job.device, make, dtype, *sizes)


def _find(device: runtime.Device, make: Callable[..., Any], dtype: DType, *sizes: int) -> Buffer:
    key = device._current_state().workspace, make, dtype, sizes
    found = _kept.pop(key, None)
    if found is None:
        with runtime.recording.paused(), device:
            found = runtime.asarray(make(dtype, *sizes), dtype, device=device)
        with runtime.exclusive(_find):
            _make_room()
    _kept[key] = found
    return found


def _make_room() -> None:
    entries = list(_kept.copy().items())
    total = sum(max(array.nbytes, _LEAST_BYTES) for _, array in entries)
    for key, array in entries[:-_FEW_TABLES]:
        if total > _FEW_BYTES:
            total -= max(array.nbytes, _LEAST_BYTES)
            _kept.pop(key, None)
