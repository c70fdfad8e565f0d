"""Refuses a kernel if any of its `Doubts` may show in a result."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from manycore.compiler import ir
from manycore.compiler.bindings import Binding
from manycore.compiler.frontend.core import getters
from manycore.compiler.frontend.core.captures import is_array
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.doubts import Doubts, Update
from manycore.compiler.frontend.core.joins import leaves
from manycore.compiler.frontend.core.sweep_notes import SweepNotes
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.symbolic import ArrayView, Number

_PASSING = ("select", "min", "max", "cast")  # the result may be the very object that an operand is


def check_host_reads(body: ir.Block, context: Tracing) -> None:
    """This may add hidden arguments, so that each launch finds out whether they overlap what the kernel writes."""
    kernel, sources = _Kernel(body), dict[tuple[int, str], set[ir.Buffer] | None]()
    for mark, name, constant in context.doubts.host_reads:
        if not mark.op or mark.op not in kernel.spans:
            continue
        end = kernel.around(mark.op)[1]
        if not kernel.writes_within(0, end, _is_global):
            continue
        buffers = None
        if constant:
            if (key := (id(constant[0]), constant[1])) not in sources:
                sources[key] = _buffers(context, getters.sources(*constant))
            buffers = sources[key]
        if buffers is None or _may_write(kernel, 0, end, buffers, context.sweeps):
            raise Refusal(
                f"`{name}` is computed before the launch, so it would miss what the kernel may have written by here",
                "Read it into a variable before the kernel's first store, or make it a method",
                mark.op.position,
            )


def _buffers(context: Tracing, sources: Sequence[Binding | None]) -> set[ir.Buffer] | None:
    found = set[ir.Buffer]()
    for binding in sources:
        if binding is None or not is_array(binding.read()):
            return None
        with suppress(Refusal):  # no kernel can write an array that it can't take
            array = context.captures.read(context, binding, binding.name)
            if not isinstance(array, ArrayView):
                return None
            found.update(array.buffers)
    return found


def check(body: ir.Block, doubts: Doubts, notes: SweepNotes) -> None:
    kernel = _Kernel(body, doubts.new)
    if doubts.labelled or doubts.made or doubts.chosen:
        _check_uses(kernel, doubts)
    for value, (buffers, position) in doubts.chosen.items():
        if value.op in kernel.spans and _may_change(kernel, value, buffers, notes):
            problem = "this may give an array with no axes in Python, and its element may change while it is in use"
            raise Refusal(problem, "Index a DataArray's `.values`, or an array with [()]", position)


def _check_uses(kernel: _Kernel, doubts: Doubts) -> None:
    arrays = {*doubts.made, *doubts.chosen}

    def classes(value: ir.Value | None) -> Iterator[type]:
        if doubts.labelled:
            yield doubts.labelled
        if value and not arrays.isdisjoint(kernel.origins(value)):
            yield np.ndarray

    shared = (each.use._replace(differs=partial(_is_shared, kernel, doubts, each)) for each in doubts.updates)
    for use in (*doubts.uses, *shared):
        for cls in filter(use.differs, classes(use.operand)):
            if cls is np.ndarray:
                source, hint = "as np.where's result is", "Write `a if c else b` for numbers, or `x = x + y` for `+=`"
            else:
                source, hint = "as all is that comes from a DataArray", "Index the DataArray's `.values`"
            raise Refusal(f"this may be an array with no axes in Python, {source}. {use.problem}", hint, use.position)


def _is_shared(kernel: _Kernel, doubts: Doubts, update: Update, _: type) -> bool:
    assert update.use.operand
    origins, others, rest = kernel.origins(update.use.operand), list(update.others), update.unnamed
    if not doubts.labelled:
        origins = origins & {*doubts.made, *doubts.chosen}
    while rest:
        others.append(rest[0])
        rest = rest[1]
    numbers = (leaf for other in others for leaf in leaves(other) if isinstance(leaf, Number) and not leaf.kind.weak)
    return not origins.isdisjoint(doubts.chosen) or any(origins & kernel.origins(each.value) for each in numbers)


def _may_change(kernel: _Kernel, value: ir.Value, buffers: Collection[ir.Buffer], notes: SweepNotes) -> bool:
    """Whether one of the buffers may be written between the load of `value` and a use of it."""
    assert value.op
    values = ir.reached(kernel.body, [value], lambda op: op.code in _PASSING)
    start, end = kernel.spans[value.op]
    for node in kernel.spans:
        if isinstance(node, ir.Loop) and not values.isdisjoint(node.parameters):
            start, end = min(start, kernel.spans[node][0]), max(end, kernel.spans[node][1] + 1)
        elif isinstance(node, ir.Op) and not values.isdisjoint(node.operands):
            end = max(end, kernel.around(node, after=kernel.spans[value.op][0])[1])
    return _may_write(kernel, start, end, buffers, notes)


def _may_write(kernel: _Kernel, start: int, end: int, buffers: Collection[ir.Buffer], notes: SweepNotes) -> bool:
    if kernel.writes_within(start, end, buffers.__contains__):
        return True
    if any(map(_is_global, buffers)) and kernel.writes_within(start, end, _is_global):
        notes.assume_overlap()
        return notes.may_overlap
    return False


def _is_global(buffer: ir.Buffer) -> bool:
    return buffer.space == "global"


class _Kernel:
    def __init__(self, body: ir.Block, new: Collection[ir.Value] = ()) -> None:
        self.body, self.new = body, new
        self._origins: dict[ir.Value, set[ir.Value]] = {}

    @cached_property
    def spans(self) -> dict[ir.Node, tuple[int, int]]:
        """For each node, its place in program order and that of the last node in it."""
        spans = {node: (place, place) for place, node in enumerate(ir.walk(self.body))}
        for node in reversed(spans):
            ends = [] if isinstance(node, ir.Op) else [spans[each.nodes[-1]][1] for each in node.regions if each.nodes]
            spans[node] = spans[node][0], max(ends, default=spans[node][0])
        return spans

    @cached_property
    def _loops(self) -> list[tuple[int, int]]:
        return [span for node, span in self.spans.items() if isinstance(node, ir.Loop)]

    @cached_property
    def _writes(self) -> list[tuple[int, ir.Buffer]]:
        ops = ((place, node) for node, (place, _) in self.spans.items() if isinstance(node, ir.Op))
        return [(place, op.buffer) for place, op in ops if op.code in ir.opcodes.WRITES]

    @cached_property
    def _inflows(self) -> dict[ir.Value, list[ir.Value]]:
        return ir.inflows(self.body)

    def around(self, node: ir.Node, after: int = 0) -> tuple[int, int]:
        """The span of the outermost loop around `node` that starts after a place, and one more. Or else its own."""
        place = self.spans[node][0]
        return next(((start, end + 1) for start, end in self._loops if after < start <= place <= end), (place, place))

    def writes_within(self, start: int, end: int, counts: Callable[[ir.Buffer], bool]) -> bool:
        low, high = (bisect.bisect_left(self._writes, place, key=lambda write: write[0]) for place in (start, end))
        return any(counts(buffer) for _, buffer in self._writes[low:high])

    def origins(self, value: ir.Value) -> set[ir.Value]:
        """The results of operations that `value` may be, itself included."""
        if value not in self._origins:
            seen, pending = set[ir.Value](), [value]
            while pending:
                if (each := pending.pop()) in seen or isinstance(each, ir.Const):
                    continue
                seen.add(each)
                if each in self.new:
                    continue
                if each.op and each.op.code in _PASSING:
                    pending += each.op.operands[each.op.code == "select" :]
                pending += self._inflows.get(each, ())
            self._origins[value] = {each for each in seen if each.op and each.op.code not in ir.opcodes.ARGUMENTS}
        return self._origins[value]
