"""The adjoints of one way back, in memory that is laid out as the tracked memory was."""

from __future__ import annotations

from typing import Any

import manycore.numpy as xp
from manycore.autodiff.places import DType, Place, fields, is_float
from manycore.autodiff.watches import Track
from manycore.ops.arithmetic import working_type
from manycore.runtime.memory.layout import Axes
from manycore.runtime.memory.views import View, without_repeats


def fitted(cotangent: Any, shape: Axes, dtype: DType) -> Any:
    """The cotangent of an operand, from that of the operand as it was converted and broadcast."""
    if cotangent.dtype.kind == "c" and dtype.kind != "c":
        cotangent = cotangent.real
    if cotangent.shape != shape:
        cotangent = xp.broadcast_to(cotangent, xp.broadcast_shapes(cotangent.shape, shape))
        added = cotangent.ndim - len(shape)
        axes = (*range(added), *(added + n for n, length in enumerate(shape) if length != cotangent.shape[added + n]))
        if axes:
            cotangent = xp.sum(cotangent, axes, working_type(cotangent.dtype), keepdims=True)[(0,) * added + (...,)]
    return xp.astype(cotangent, dtype, copy=False)


class Sweep:
    """One way back over a tape. A track's shadow is made when it is first needed, so none stands for zeros."""

    def __init__(self) -> None:
        self.shadows: dict[Track, View] = {}
        self.recomputed: dict[object, Any] = {}  # what each checkpoint's second run has kept
        self.uses: dict[Track, list[Place]] = {}  # for the tracks that are asked about, where adjoints have gone

    def reaches(self, place: Place) -> bool:
        return place.extent in self.shadows

    def used(self, place: Place) -> Any:
        """Which of a place's elements any result was computed from: a bool for all, or an array of them."""
        if not self.reaches(place) or any(map(place.extent.is_all, self.uses[place.extent])):
            return self.reaches(place)
        marks = place.extent.new_zeros()
        for each in dict.fromkeys(self.uses[place.extent]):
            without_repeats(each.within(marks)).fill(1)
        return place.within(marks) != 0

    def adjoint(self, place: Place) -> Any:
        if place.extent in self.uses:
            self.uses[place.extent].append(place)
        shadow = self.shadows.get(place.extent)
        if shadow is None:
            shadow = self.shadows[place.extent] = place.extent.new_zeros()
        return place.within(shadow)

    def add(self, place: Place, cotangent: Any) -> None:
        """Adds to a place's adjoint what `fitted` takes."""
        if place.dtype.names:
            for field, part in zip(fields(self.adjoint(place)), fields(cotangent), strict=True):
                if is_float(field.dtype):
                    field += part
            return
        track: Track = place.extent
        # With no gaps and nothing beside it, the first cotangent is the adjoint, and no zeros are needed.
        is_first = not self.reaches(place) and track.is_all(place)
        if is_first:
            self.shadows[track] = track.new_memory()
        target = without_repeats(self.adjoint(place))
        if 0 in place.strides:
            cotangent = xp.broadcast_to(cotangent, xp.broadcast_shapes(cotangent.shape, place.shape))
        cotangent = fitted(cotangent.to(track.device), target.shape, target.dtype)
        if is_first:
            target[...] = cotangent
        else:
            target += cotangent
