"""Checks a launch's grid and group."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from manycore.compiler.signature import MAX_EXTENT
from manycore.errors import LaunchError

if TYPE_CHECKING:
    from manycore.hal import Triple
    from manycore.runtime.devices.device import Device

Extent = tuple[int, ...]
MAX_ITEMS = 2**62


def _read(given: Any, what: str, least: int) -> Extent:
    is_several = isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim == 1)
    sizes = given if is_several else (given,)
    try:
        if not 1 <= len(sizes) <= 3 or any(isinstance(size, bool) for size in sizes):
            raise TypeError
        extent = tuple(map(operator.index, sizes))
    except TypeError:
        raise LaunchError(f"`{what}` must be an int or 1 to 3 ints, not {given!r}") from None
    if min(extent) < least:
        raise LaunchError(f"`{what}` can't be {shown(extent)}: each size must be at least {least}")
    if max(extent) > MAX_EXTENT or math.prod(extent) > MAX_ITEMS:
        raise LaunchError(f"`{what}` is too large: it can have 2**47 work-items on an axis, and 2**62 in all")
    return extent


def read(grid: Any, group: Any) -> tuple[Extent, Extent | None]:
    if grid is None:
        raise LaunchError("a launch needs `grid`, the number of work-items, as in `kernel(x, grid=x.shape)`")
    items = _read(grid, "grid", 0)
    if group is None:
        return items, None
    shape = _read(group, "group", 1)
    if len(shape) != len(items):
        raise LaunchError(f"the group {shown(shape)} must have as many axes as the grid {shown(items)}")
    return items, shape


def shown(extent: Extent) -> str:
    return str(extent[0] if len(extent) == 1 else extent)


def padded(extent: Extent) -> Triple:
    first, second, third = (1, 1, *extent)[-3:]
    return first, second, third


def check_group_fits(group: Extent, device: Device) -> None:
    limits = device.limits
    if math.prod(group) > limits.group_items:
        raise LaunchError(
            f"the group {shown(group)} has {math.prod(group)} work-items, and {device} allows {limits.group_items}"
        )
    if any(size > limit for size, limit in zip(padded(group), limits.group_shape, strict=True)):
        largest = shown(limits.group_shape[3 - len(group) :])
        raise LaunchError(f"the group {shown(group)} is too large on an axis: {device} allows {largest}")


def whole_groups(grid: Extent, group: Extent | None, who: str) -> Extent:
    """Gives the group. `who` says why it is needed."""
    if group is None:
        raise LaunchError(f"{who}, so it needs `group`, and a grid that is a multiple of it")
    rounded = tuple(size + -size % step for size, step in zip(grid, group, strict=True))
    if rounded != grid:
        raise LaunchError(
            f"{who}, so its grid {shown(grid)} must be a multiple of its group {shown(group)}. "
            f"Round the grid up to {shown(rounded)}, and guard the accesses of the extra work-items"
        )
    return group
