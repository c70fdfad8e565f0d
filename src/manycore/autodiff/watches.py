"""What gradients know of a block of memory: which layers track it, and what must be saved before it is overwritten.

A block's `Watch` goes with its last array, so a block that the pool hands out again starts afresh.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from manycore.autodiff.places import Extent, Place, bounds_of, is_float
from manycore.errors import GradientError
from manycore.runtime.memory import layout
from manycore.runtime.memory.tensors import Borrowed
from manycore.runtime.memory.views import View

if TYPE_CHECKING:
    from manycore.autodiff.layers import Layer
    from manycore.autodiff.saving import Kept

HINT = "Use `mc.stop_gradient` if no gradient is to flow there, or give the step a rule with `mc.custom_vjp`"
_SEVERAL_THREADS = 1  # which is no thread's identity


def _scalar_type(view: View) -> Hashable:
    """Two views are of the same numbers if they agree in this. A complex number is two reals."""
    dtype = view.dtype
    size = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    return (size, dtype.kind == "V", view._address % size) if is_float(dtype) else None


class Track(Extent):
    """A block for as long as it holds values that one layer tracks. Its shadow is an extent's new memory."""

    __slots__ = ("birth", "high", "low", "solid", "tangents", "typed", "watch")

    def __init__(self, view: View, watch: Watch) -> None:
        super().__init__(*bounds_of(view))
        self.watch = weakref.ref(watch)
        self.low, self.high = view._low, view._high  # all that is tracked lies between these
        self.typed: dict[Hashable, set[tuple[Any, ...]]] = {}  # where it lies, by its `_scalar_type`
        self.solid: tuple[Any, int, int] = None, 0, 0  # a dtype, and a range that it fills, if `typed` has no other
        self.birth = -1  # on a tape, the number of the entry that first writes it
        self.tangents: View | None = None  # in forward mode

    def include(self, view: View) -> None:
        """Notes that an array of floats may hold tracked values."""
        self.low, self.high = min(self.low, view._low), max(self.high, view._high)
        self.typed.setdefault(_scalar_type(view), set()).add(self.place(view)[1:])
        if len(self.typed) > 1:
            self.solid = None, 0, 0
        elif view._is_dense and view._high - view._low > self.solid[2] - self.solid[1]:
            self.solid = view.dtype, view._low, view._high

    def holds(self, view: View) -> bool:
        """A quick way to tell that `covers` is true, and that `include` would add nothing."""
        dtype, low, high = self.solid
        is_inside = view.dtype is dtype and low <= view._low < view._high <= high
        return is_inside and not (view._address - low) % dtype.itemsize

    def is_all(self, place: Place) -> bool:
        """Whether the place has no gaps, and holds all that is tracked."""
        low, high = place.span()
        is_dense = layout.is_dense(place.shape, place.strides, place.dtype.itemsize)
        return is_dense and self.start + low <= self.low and self.high <= self.start + high

    def covers(self, view: View) -> bool:
        """Whether an array that has no fields may hold tracked values. Refuses one that would misread them."""
        if view._low >= self.high or self.low >= view._high:
            return False
        own = _scalar_type(view)
        if len(self.typed) > 1 or own not in self.typed:
            place = self.place(view)
            for other in (Place(self, *each) for key, places in self.typed.items() if key != own for each in places):
                if place.overlaps(other):
                    raise GradientError(f"the bits of a tracked {other.dtype} can't be used as {view.dtype}. {HINT}")
        return own in self.typed

    def meets(self, view: View) -> bool:
        """Whether any byte of the array may be tracked."""
        if view._low >= self.high or self.low >= view._high:
            return False
        place = self.place(view)
        return any(place.overlaps(Place(self, *each)) for places in self.typed.values() for each in places)


class Watch:
    def __init__(self, block: Any) -> None:
        self.block = block
        self.extents: dict[Layer, Any] = {}  # a `Track` for a layer that differentiates, a `Slot` for a checkpoint
        self.kept: dict[Hashable, weakref.ref[Kept]] = {}
        self._kept_low, self._kept_high = 2**64, 0
        # Other libraries' memory is all one block. Of that, only what a framework lends is watched, array by array,
        # and `extents` has None for each layer that tracks a part.
        self.parts: weakref.WeakKeyDictionary[Borrowed, Watch] | None = None

    def guard(self, view: View, writes: bool, what: str) -> None:
        """See `recording.guard`."""
        if (watch := watch_of(view)) is None:
            return
        for layer, extent in [*watch.extents.items()]:
            if not layer.is_passing_on():
                layer.bypassed(extent, view, writes, what)
        if writes:
            watch.save(view)

    def add_kept(self, key: Hashable, kept: Kept, view: View) -> None:
        self.kept[key] = weakref.ref(kept)
        self._kept_low, self._kept_high = min(self._kept_low, view._low), max(self._kept_high, view._high)
        self.block.is_kept = True

    def save(self, written: View) -> None:
        """Saves all that is kept of an array which is about to be written."""
        if self.kept and written._low < self._kept_high and self._kept_low < written._high:
            for reference in [*self.kept.values()]:
                if (kept := reference()) is not None:
                    kept.save_before(written)

    def publish(self) -> None:
        """Tells the native paths which thread may use the block."""
        if self.block.watch is self:
            threads = {layer.thread for layer in [*self.extents]}
            self.block.tracker = _SEVERAL_THREADS if len(threads) > 1 else threads.pop() if threads else 0


def watch_of(view: Any) -> Watch | None:
    watch: Watch | None = view._block.watch if isinstance(view, View) else None
    if watch is None or watch.parts is None:
        return watch
    return watch.parts.get(view._keeper) if isinstance(view._keeper, Borrowed) else None


def watched(view: View) -> Watch:
    """The watch of an array for which `is_private` holds. It is made if there is none."""
    block = view._block
    watch: Watch | None = block.watch
    if watch is None:
        block.tracker, block.is_kept = 0, False
        watch = block.watch = Watch(block)
        watch.parts = weakref.WeakKeyDictionary() if block.memory is None else None
    if watch.parts is None:
        return watch
    assert isinstance(view._keeper, Borrowed)
    return watch.parts.setdefault(view._keeper, Watch(block))


def is_private(array: Any) -> bool:
    """Whether nothing can change or read the array's elements unseen."""
    if not isinstance(array, View):
        return False
    block = array._block
    if block.memory is None:
        return isinstance(array._keeper, Borrowed)
    return not block.borrowers and block.bin is block.own_bin
