"""Carries what a loop's head came to into the next translation of that loop, which then needs a single pass.

Without it, the passes over an inner loop would multiply with those over the loops around it.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace

from manycore.compiler import ir
from manycore.compiler.frontend.arrays import sweeps
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.joins import leaves, with_leaves
from manycore.compiler.frontend.types.objects import List, cell_name
from manycore.compiler.frontend.types.symbolic import ArrayView, Symbolic, is_number


class EntryBuffers:
    """Those of the arrays with which a loop is entered. A loop around it makes them anew on each of its passes."""

    def __init__(self, context: Tracing, given: Iterable[Symbolic | None]) -> None:
        views = [leaf for symbolic in given for leaf in leaves(symbolic) if isinstance(leaf, ArrayView)]
        self.order: dict[ir.Buffer, int] = {}
        self.sharing = [[self.order.setdefault(each, len(self.order)) for each in view.buffers] for view in views]
        self.first_inside = len(context.captures.buffers)


@dataclass(frozen=True)
class Precedent:
    heads: dict[str, Symbolic]
    slots: Container[ir.Value]
    buffers: EntryBuffers

    def hints(
        self, context: Tracing, entering: dict[str, Symbolic], cells: Container[str], buffers: EntryBuffers
    ) -> dict[str, Symbolic]:
        """Values that widen those that are `entering` as far as the loop's body did, once they are joined."""
        is_alike = buffers.sharing == self.buffers.sharing
        renamed = dict(zip(self.buffers.order, buffers.order, strict=True)) if is_alike else {}
        hints = {}
        for name, head in self.heads.items():
            old, new = list(leaves(head)), list(leaves(entering.get(name)))
            if all(map(_lasts, old)):
                hints[name] = head
            elif len(old) == len(new) and all(map(_correspond, old, new)):
                pairs = zip(old, new, strict=True)
                hints[name] = with_leaves(head, (self._renewed(context, *pair, renamed) for pair in pairs))
        return _with_their_cells(hints, cells)

    def _renewed(self, context: Tracing, old: Symbolic, new: Symbolic, renamed: dict[ir.Buffer, ir.Buffer]) -> Symbolic:
        if not isinstance(old, ArrayView) or not isinstance(new, ArrayView):
            return old if _lasts(old) else new
        buffers = list(new.buffers)
        for buffer in old.buffers:
            if buffer in renamed:
                buffers.append(renamed[buffer])
            elif buffer.space == "global":
                buffers += [buffer] * (buffer not in self.buffers.order)
            elif context.captures.buffers[buffer] >= self.buffers.first_inside:
                buffers.append(sweeps.new_buffer(context, old.kind, 0))  # one that the body makes, so it gets a home
        width = max(len(old.origin), len(new.origin))
        pairs = zip(old.layout(width), new.layout(width), strict=True)
        layout = [was if was in self.slots else now for was, now in pairs]
        return replace(old, buffers=tuple(dict.fromkeys(buffers))).with_layout(layout, width)

    def numbers_of(self, names: Container[str]) -> Precedent:
        """The part that serves an entry with other types too."""
        kept = {name: head for name, head in self.heads.items() if name in names and all(map(_lasts, leaves(head)))}
        return replace(self, heads=kept)


def _lasts(leaf: Symbolic) -> bool:
    """Whether it means the same to a join in any translation of the loop."""
    return isinstance(leaf, List) or is_number(leaf)


def _correspond(old: Symbolic, new: Symbolic) -> bool:
    if isinstance(old, ArrayView):
        return isinstance(new, ArrayView) and len(old.shape) == len(new.shape)
    return _lasts(old) or type(old) is type(new)


def _with_their_cells(hints: dict[str, Symbolic], cells: Container[str]) -> dict[str, Symbolic]:
    """Leaves out the hints with a list whose cells won't be there."""

    def is_whole(hint: Symbolic) -> bool:
        names = (cell_name(cell) for leaf in leaves(hint) if isinstance(leaf, List) for cell in leaf.cells)
        return all(name in cells or name in hints for name in names)

    kept = {name: hint for name, hint in hints.items() if is_whole(hint)}
    return kept if len(kept) == len(hints) else _with_their_cells(kept, cells)
