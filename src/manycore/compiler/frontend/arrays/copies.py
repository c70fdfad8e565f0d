"""Joins arrays where paths merge.

A name may hold a different array on each path. Referring to whichever it is would cost a branch at each access, so each
path copies its array into one home instead. `aliases` checks afterwards that no kernel could tell. Where one could, it
is translated again with that merge point among `Tracing.by_reference`, and then copies only what it can't refer to: an
array of another type, or one that the next iteration of a loop will make anew.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import shapes, sweeps, vectors
from manycore.compiler.frontend.core import conversions, memory, merged_ints
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.scalars import NumberType
from manycore.compiler.frontend.types.symbolic import ArrayView, Number, Static, Tuple


class Copies:
    """Those of one merge. For the head of a loop, `first_inside` is the number of the first buffer made in it."""

    def __init__(self, context: Tracing, first_inside: int | None = None, copied: set[Hashable] | None = None) -> None:
        self.context = context
        self.first_inside = first_inside
        self._copied = set() if copied is None else copied  # keys that had a home before, which saves a loop a pass
        self._homes: dict[Hashable, ArrayView] = {}  # kept from pass to pass of a loop
        self._keys: dict[ir.Buffer, tuple[ArrayView, Hashable]] = {}
        self._pending: list[tuple[ArrayView, Sequence[Number] | ArrayView, ir.BufferCopy]] = []

    def plan(self, views: Sequence[ArrayView], key: Hashable, is_rebound: bool) -> Sequence[ArrayView]:
        """What the paths will bring once they have made their copies. `key` names the place in any translation."""
        context, first = self.context, views[0]
        buffers = [buffer for view in views for buffer in view.buffers]
        for buffer in buffers:
            context.untouched.pop(buffer, None)
        is_fleeting = any(map(self._is_fleeting, buffers))
        is_one = all(view.buffers == first.buffers and view.kind is first.kind for view in views)
        is_wanted = any(buffer.is_temporary for buffer in buffers) and (is_fleeting or is_rebound or not is_one)
        shape = self._common_shape(views) if is_wanted or key in self._copied else None
        is_retyped = is_wanted and any(view.kind is not first.kind for view in views)
        if shape is None and not is_fleeting and not is_retyped:
            return views
        given = dict.fromkeys(view.kind for view in views)
        kind = context.promote(*given)
        if shape is None:
            return [each for view in views for each in self._plan_large(view, kind, key)]
        self._copied.add(key)
        if (key, kind, shape) not in self._homes:
            home = self._homes[key, kind, shape] = vectors.allocate(context, kind, shape)
            self._keys[home.buffers[0]] = home, key
        home = self._homes[key, kind, shape]
        kept = [(view, self._kept(view, home, key)) for view in views]
        brought = [replace(view, buffers=buffers, shape=home.shape) for view, buffers in kept if buffers]
        return brought if all(buffers == view.buffers for view, buffers in kept) else [*brought, home]

    def _plan_large(self, view: ArrayView, kind: NumberType, key: Hashable) -> list[ArrayView]:
        """A home in scratch memory takes each path's own shape."""
        context = self.context
        if (key, kind) not in self._homes:
            buffer = sweeps.new_buffer(context, kind, 0)
            self._homes[key, kind] = sweeps.laid_out(context, buffer, kind, (), ())
            self._keys[buffer] = self._homes[key, kind], key
        home, unit = self._homes[key, kind], 1 + kind.is_complex
        with context.inside(ir.Region(), nests=False):  # `bring` computes these, so they must count as new
            steps = tuple(sweeps.steps_in_c_order(context, view.shape, unit))
        copied = sweeps.laid_out(context, home.buffers[0], kind, view.shape, steps)
        kept = self._kept(view, home, key)
        return [replace(view, buffers=kept)] * bool(kept) + [copied] * (kept != view.buffers)

    def _common_shape(self, views: Sequence[ArrayView]) -> shapes.Shape | None:
        found = {tuple(shapes.known(self.context, length) for length in view.shape) for view in views}
        shape = tuple(length for length in found.pop() if length is not None)
        is_common = not found and len(shape) == len(views[0].shape)
        return shape if is_common and shapes.is_few(shape) else None

    def _is_fleeting(self, buffer: ir.Buffer) -> bool:
        """Whether the next iteration of the loop will use the buffer for a new array."""
        first = self.first_inside
        return first is not None and buffer.space != "global" and self.context.captures.buffers[buffer] >= first

    def _kept(self, view: ArrayView, home: ArrayView, key: Hashable) -> tuple[ir.Buffer, ...]:
        if key not in self.context.by_reference or view.kind is not home.kind:
            return ()
        return tuple(buffer for buffer in view.buffers if not self._is_fleeting(buffer))

    def bring(self, joined: ArrayView, view: ArrayView | None) -> ArrayView | None:
        """What the path that has `view` brings for `joined`. It reads now what `finish` will put in the home."""
        context = self.context
        found = [self._keys[buffer] for buffer in joined.buffers if buffer in self._keys]
        if (
            view is not None
            and all(isinstance(length, ir.Const) for length in joined.shape)
            and view.shape != joined.shape
        ):
            view = shapes.fixed(context, view, "this merge point")
        if not found:
            return view
        home, key = found[0]
        kept = self._kept(view, home, key) if view else ()
        copied = tuple(buffer for buffer in view.buffers if buffer not in kept) if view else ()
        if home.buffers[0] in context.sweeps.shapes:
            if not view or not copied:
                return view
            return self._bring_large(view, home, kept, ir.BufferCopy(home.buffers[0], copied, key), len(joined.origin))
        blank = [conversions.cast(context, Static(0), home.kind)] * math.prod(shapes.of(home))

        def read(part: ArrayView) -> list[Number]:
            items = vectors.read(context, part, "this merge point").items
            return [merged_ints.merge(context, item, home.kind) for item in items.flat]

        numbers, brought = blank, view
        if view and copied and kept:

            def arrive(buffer: ir.Buffer) -> Tuple:
                chosen = view if buffer in kept else home
                items = blank if buffer in kept else read(replace(view, buffers=(buffer,)))
                selector, *layout = chosen.layout(len(joined.origin))
                return Tuple((*items, Number(scalars.INT32, selector), *(Number(scalars.INT64, x) for x in layout)))

            met = memory.in_buffer(context, view, arrive)
            assert isinstance(met, Tuple)
            numbers = [conversions.materialize(context, item) for item in met.items]
            layout = [number.value for number in numbers[len(blank) :]]
            numbers, brought = numbers[: len(blank)], home.with_layout(layout, len(joined.origin))
        elif view and copied:
            numbers, brought = read(view), home
        self._pending.append((home, numbers, ir.BufferCopy(home.buffers[0], copied, key)))
        return brought

    def _bring_large(
        self, view: ArrayView, home: ArrayView, kept: Sequence[ir.Buffer], copy: ir.BufferCopy, width: int
    ) -> ArrayView:
        context, kind = self.context, home.kind
        steps = tuple(sweeps.steps_in_c_order(context, view.shape, 1 + kind.is_complex))
        home, read = sweeps.laid_out(context, copy.home, kind, view.shape, steps), sweeps.reader(context, view)
        context.sweeps.shapes[copy.home].append(view.shape)
        staged = sweeps.new_array(context, view.shape, lambda at: merged_ints.merge(context, read(at), kind))
        self._pending.append((home, staged, copy))
        layout = home.layout(width)
        for buffer in kept:
            is_kept = context.op("eq", view.selector, context.captures.number_buffer(buffer))
            pairs = zip(view.layout(width), layout, strict=True)
            layout = tuple(own if own == other else context.op("select", is_kept, own, other) for own, other in pairs)
        return home.with_layout(layout, width)

    def finish(self) -> None:
        """Makes the copies of one path, all at once: two names may have swapped their arrays."""
        if self._pending:
            self.context.effect("copies", attribute=tuple(copy for _, _, copy in self._pending))
            for home, contents, _ in self._pending:
                if isinstance(contents, ArrayView):
                    _fill(self.context, home, contents)
                else:
                    vectors.fill(self.context, "set", home, contents)
            self._pending.clear()


def _fill(context: Tracing, home: ArrayView, contents: ArrayView) -> None:
    context.sweeps.fills |= sweeps.store(context, home, sweeps.reader(context, contents)).tail


def stand_in(context: Tracing, source: ArrayView, copy: ArrayView) -> ArrayView:
    """Notes a new copy of `source` where NumPy may give a view. A kernel that could tell the two apart is refused."""
    for buffer in (*source.buffers, *copy.buffers):
        context.untouched.pop(buffer, None)
    context.effect("copies", attribute=(ir.BufferCopy(copy.buffers[0], source.buffers, None),))
    return copy
