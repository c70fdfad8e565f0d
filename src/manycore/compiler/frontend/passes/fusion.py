"""Removes the arrays that the meaning doesn't need, by computing each element where it is read.

That is right if the array is only set by its definition, which comes before each read, and if nothing that the
definition reads can change in between. An assignment may also overwrite the very elements that it has just read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

from manycore.compiler import ir
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.core.sweep_notes import Indices, Sweep, SweepNotes
from manycore.compiler.frontend.types.symbolic import ArrayView, i64

_WRITES = ir.opcodes.WRITES | {"new", "set"}
_MAX_COPIED = 2000  # the operations in all copies of one definition, past which the array had better be stored


@dataclass
class Fused:
    """An array that is not stored."""

    sweep: Sweep
    # The memory that an element is computed from. It comes with a view if that is read at the element's own position.
    sources: list[tuple[ir.Buffer, ArrayView | None]]
    size: int
    has_loop: bool
    has_math: bool
    may_fault: bool
    keeps_checks: bool = False  # whether its loops stay for their faults, since no read is sure to meet them


def choose(body: ir.Block, notes: SweepNotes, can_store: Callable[[ir.Buffer], bool]) -> dict[ir.Buffer, Fused]:
    """The arrays to fuse. A costly one that is read repeatedly is stored instead, if it can be."""
    chooser = _Chooser(body, notes)
    for sweep in chooser.definitions:
        (buffer,) = sweep.view.buffers
        fused = chooser.describe(sweep)
        if fused and (chooser.is_cheap(fused) or not can_store(buffer)) and chooser.is_legal(fused):
            fused.keeps_checks = fused.may_fault and not chooser.is_read_at_once(sweep)
            chooser.fused[buffer] = fused
    return chooser.fused


class _Chooser:
    def __init__(self, body: ir.Block, notes: SweepNotes) -> None:
        self.notes = notes
        self.fused: dict[ir.Buffer, Fused] = {}
        self.definitions: list[Sweep] = []  # each after those that it reads
        self.starts: dict[ir.Node, int] = {}  # in program order
        self.ends: dict[ir.Node, int] = {}
        self.scopes: dict[ir.Node, int] = {}  # for a definition, the end of the region that holds it
        self.loops: dict[ir.Op, tuple[ir.Loop, ...]] = {}  # around each load
        self.loads: dict[ir.Buffer, list[ir.Op]] = defaultdict(list)
        self.writes: dict[ir.Buffer, list[ir.Op]] = defaultdict(list)
        self.barriers: list[int] = []
        self.effects: list[tuple[int, int]] = []  # what others can see, and exits; each with where its construct starts
        self._visit(body, ())

    def _visit(self, construct: ir.Construct, loops: tuple[ir.Loop, ...]) -> None:
        self.starts[construct] = len(self.starts)
        loops += (construct,) if isinstance(construct, ir.Loop) else ()
        for region in construct.regions:
            for node in region.nodes:
                if isinstance(node, ir.Op):
                    self._note(node, loops)
                else:
                    self._visit(node, loops)
            self.scopes.update((node, len(self.starts)) for node in region.nodes if node in self.notes.sweeps)
            if region.exit and region.exit.target is not construct:
                self.effects.append((len(self.starts), self.starts[region.exit.target]))
        self.ends[construct] = len(self.starts)
        if isinstance(construct, ir.Loop) and (sweep := self.notes.sweeps.get(construct)) and sweep.is_definition:
            self.definitions.append(sweep)

    def _note(self, op: ir.Op, loops: tuple[ir.Loop, ...]) -> None:
        place = self.starts[op] = len(self.starts)
        if op.code == "load":
            self.loads[op.buffer].append(op)
            self.loops[op] = loops
        elif op.code in _WRITES:
            self.writes[op.buffer].append(op)
        elif op.code == "barrier":
            self.barriers.append(place)
        if op.code == "print" or op.code in ir.opcodes.GROUP or (op.code in _WRITES and op.buffer.space != "local"):
            self.effects.append((place, -1))

    def describe(self, sweep: Sweep) -> Fused | None:
        """What fusing would copy, or None if the definition does more than compute, or is not the only one."""
        start, end, (own,) = self.starts[sweep.loop], self.ends[sweep.loop], sweep.view.buffers
        if any(op.code != "new" and op not in sweep.tail for op in self.writes[own]):
            return None
        if any(start <= place < end and outer < start for place, outer in self.effects):
            return None
        fused, seen = Fused(sweep, [], 0, False, False, False), set[Hashable]()
        for node in (inner for each in sweep.body.nodes if each not in sweep.tail for inner in ir.walk(each)):
            fused.size += 1
            if not isinstance(node, ir.Op):
                fused.has_loop |= isinstance(node, ir.Loop)
                continue
            fused.has_math |= node.code in ("math", "call")
            fused.may_fault |= isinstance(node.attribute, ir.Site)
            if node.code not in _WRITES and node.code != "load":
                continue
            writes = self.writes[node.buffer]
            if node.buffer.space == "local" and writes and start < self.starts[writes[0]] < end:
                continue  # the definition's own. A loop's home may be first written later, for the next iteration
            if node.code != "load":
                return None
            view = self._aligned(node, sweep)
            if (inner := self.fused.get(node.buffer)) is None:
                fused.sources.append((node.buffer, view))
            elif (key := (node.buffer, id(view or node))) not in seen:
                seen.add(key)
                is_aligned = view is not None and _is_all_of(view, inner.sweep)
                fused.sources += [(buffer, place if is_aligned else None) for buffer, place in inner.sources]
                fused.size += inner.size
                fused.has_loop |= inner.has_loop
                fused.has_math |= inner.has_math
                fused.may_fault |= inner.may_fault and not inner.keeps_checks
        fused.sources = list(dict.fromkeys(fused.sources))
        return fused

    def _aligned(self, load: ir.Op, sweep: Sweep) -> ArrayView | None:
        """The view that `load` reads, if it does so at the position that the sweep has reached."""
        reading, indices = self.notes.loads.get(load, (None, ()))
        return reading.view if reading and indices == sweep.counters else None

    def is_cheap(self, fused: Fused) -> bool:
        sweep = fused.sweep
        loads = self.loads[sweep.view.buffers[0]]
        readings = {self.notes.loads[load][0] if load in self.notes.loads else None for load in loads}
        is_repeated = any(not each or each.is_repeated or each.scope[0] is not sweep.scope[0] for each in readings)
        if (is_repeated and (fused.has_loop or fused.has_math)) or (fused.has_loop and len(readings) > 1):
            return False
        return fused.size * (len(loads) // (1 + sweep.view.kind.is_complex) - 1) <= _MAX_COPIED

    def is_legal(self, fused: Fused) -> bool:
        loop, is_aliased = fused.sweep.loop, False
        start, end = self.starts[loop], self.ends[loop]
        for load in self.loads[fused.sweep.view.buffers[0]]:
            if not end <= self.starts[load] < self.scopes[loop]:
                return False
            around = next((each for each in self.loops[load] if self.starts[each] > start), None)
            window = range(end, self.ends[around] if around else self.starts[load])
            has_barrier = any(place in window for place in self.barriers)
            for buffer, view in fused.sources:
                for write in self._writes_to(buffer):
                    if self.starts[write] not in window and not (has_barrier and buffer.space != "local"):
                        continue
                    if write.buffer is not buffer and not self.notes.may_overlap:
                        is_aliased = True
                    elif has_barrier or not (around and view and self._is_in_place(write, around, load, fused, view)):
                        self._assume_launch(write.buffer is not buffer)
                        return False
        self._assume_launch(is_aliased)
        return True

    def _assume_launch(self, depends_on_overlap: bool) -> None:
        if depends_on_overlap:
            self.notes.assume_overlap()

    def _writes_to(self, buffer: ir.Buffer) -> Iterable[ir.Op]:
        if buffer.space != "global":
            return self.writes[buffer]
        return (op for other, writes in self.writes.items() if other.space == "global" for op in writes)

    def _is_in_place(self, write: ir.Op, loop: ir.Loop, load: ir.Op, fused: Fused, source: ArrayView) -> bool:
        """Whether `write` is an assignment's, and changes no element of `source` that is yet to be read."""
        sweep = self.notes.sweeps.get(loop)
        read = sweep and self._aligned(load, sweep)
        if not sweep or not read or not _is_all_of(read, fused.sweep):
            return False
        target, same = sweep.view, self.notes.are_equal
        if not any(write in ir.operations(node) for node in sweep.tail):
            return False
        if (target.buffers, target.kind, len(target.shape)) != (source.buffers, source.kind, len(source.shape)):
            return False
        if not same(target.selector, source.selector) or not all(map(same, target.shape, source.shape)):
            return False
        if len(target.buffers) > 1 and any(buffer.space == "global" for buffer in target.buffers):
            return False
        columns = zip(*(zip(view.origin, *view.strides, strict=True) for view in (target, source)), strict=False)
        for number, ((first, *steps), (other_first, *other_steps)) in enumerate(columns):
            if number == 1 and all(buffer.space == "local" and buffer.ndim for buffer in target.buffers):
                continue  # the offset follows from the indices
            # Where neither moves, they either are the same elements or have none in common.
            is_moving = any(step != i64(0) for step in steps)
            if not all(map(same, steps, other_steps)) or (is_moving and not same(first, other_first)):
                return False
        if _are_apart(target):
            return True
        self.notes.assume_overlap()
        return not self.notes.may_overlap

    def is_read_at_once(self, sweep: Sweep) -> bool:
        """Whether each element is sure to be read before the work-item does anything that can be seen."""
        start, end = self.starts[sweep.loop], self.ends[sweep.loop]
        for load in self.loads[sweep.view.buffers[0]]:
            reading = self.notes.loads[load][0] if load in self.notes.loads else None
            if reading and reading.scope == sweep.scope and _is_all_of(reading.view, sweep) and not reading.is_repeated:
                return not any(end <= place <= self.starts[load] and outer < start for place, outer in self.effects)
        return False


def _are_apart(view: ArrayView) -> bool:
    """Whether no two elements share memory in any launch. Those of an argument may, as after `as_strided`."""
    buffer = view.buffers[0]
    if buffer.space != "global":
        return True
    return buffer.is_dense and all(step == i64(0) for stride in view.strides for step in stride[: buffer.ndim])


def _is_all_of(view: ArrayView, sweep: Sweep) -> bool:
    whole = sweep.view
    return view.buffers == whole.buffers and view.layout(len(whole.origin)) == whole.layout(len(whole.origin))


def rewrite(body: ir.Block, fused: dict[ir.Buffer, Fused], scratch: Iterable[ir.Buffer]) -> None:
    """Replaces each load from a fused array by its definition, and gives the others' accesses plain offsets."""
    copier = _Copier(fused, set(scratch))
    copier.targets[body] = body
    body.body = copier.region_of(body.body)


class _Copier:
    def __init__(self, fused: dict[ir.Buffer, Fused], scratch: set[ir.Buffer]) -> None:
        self.fused, self.scratch = fused, scratch
        self.definitions = {each.sweep.loop: each for each in fused.values()}
        self.values: dict[ir.Value, ir.Value] = {}  # each has its latest copy
        self.targets: dict[ir.Construct, ir.Construct] = {}
        self.known: dict[Hashable, tuple[ir.Value, ...]] = {}  # the indices and elements that are visible here
        self.versions: dict[ir.Buffer, int] = defaultdict(int)  # a definition inside another has one for each copy
        self.build = ir.Builder(ir.Region())
        self.size = 0

    def mapped(self, values: Iterable[ir.Value]) -> tuple[ir.Value, ...]:
        return tuple([self.values.get(value, value) for value in values])

    def fresh(self, *values: ir.Value) -> tuple[ir.Value, ...]:
        for value in values:
            self.values[value] = ir.Value(value.type)
            self.values[value].limit = value.limit
        return self.mapped(values)

    def region_of(self, old: ir.Region) -> ir.Region:
        new, count = ir.Region(), len(self.known)
        with self.build.inside(new):
            self.copy(old.nodes)
        new.exit = old.exit and ir.Exit(self.targets[old.exit.target], self.mapped(old.exit.values))
        while len(self.known) > count:
            self.known.popitem()
        return new

    def copy(self, nodes: Iterable[ir.Node]) -> None:
        for node in nodes:
            self.size += 1
            if self.size > limits.MAX_STEPS:
                raise limits.too_large()
            if isinstance(node, ir.Op):
                self.op(node)
            elif (fused := self.definitions.get(node)) is None or fused.keeps_checks:  # type: ignore[arg-type]
                self.construct(node)

    def construct(self, old: ir.Construct) -> None:
        new = self.targets[old] = replace(old)
        if isinstance(new, ir.If):
            (new.condition,) = self.mapped([new.condition])
            new.then, new.otherwise = map(self.region_of, old.regions)
        else:
            if isinstance(new, ir.Loop):
                new.initial, new.parameters = self.mapped(new.initial), self.fresh(*new.parameters)
                if new.count and new.counter:
                    (new.count,), (new.counter,) = self.mapped([new.count]), self.fresh(new.counter)
            new.body = self.region_of(new.body)
        new.results = self.fresh(*new.results)
        self.build.append(new)

    def op(self, op: ir.Op) -> None:
        buffer, operands = op.attribute, self.mapped(op.operands)
        if isinstance(buffer, ir.Buffer) and buffer in self.scratch:
            self.versions[buffer] += op.code == "new"
            if op.code == "element" and op.result:
                self.values[op.result] = operands[0]
            elif op.code == "load" and op.result and buffer in self.fused:
                self.values[op.result] = self.load(op)
            if op.code in ("new", "element") or buffer in self.fused:
                return
        is_index = op.result and op.result.type in (ir.I64, ir.BOOL) and op.result.limit is None and not op.unbounded
        key = (op.code, op.attribute, *operands) if is_index and op.code in _OF_INDICES else None
        if op.result and key in self.known:
            (self.values[op.result],) = self.known[key]
            return
        result = op.result and self.fresh(op.result)[0]
        self.build.append(ir.Op(op.code, operands, result, op.attribute, op.relaxed, op.position, op.unbounded))
        if key and result:
            self.known[key] = (result,)

    def load(self, op: ir.Op) -> ir.Value:
        place = op.operands[0].op
        assert place
        _, part, *indices = self.mapped(place.operands)
        key = op.buffer, self.versions[op.buffer], *indices
        if key not in self.known:
            self.known[key] = tuple(self.element(self.fused[op.buffer].sweep, tuple(indices)))
        parts = self.known[key]
        if isinstance(part, ir.Const) or len(parts) == 1:
            return parts[-(part == i64(1))]
        return self.build.op("select", self.build.op("eq", part, i64(0)), *parts)

    def element(self, sweep: Sweep, indices: Indices) -> Iterator[ir.Value]:
        self.values.update(zip(sweep.counters, indices, strict=True))
        self.copy(node for node in sweep.body.nodes if node not in sweep.tail)
        for node in sweep.body.nodes:
            if isinstance(node, ir.Op) and node in sweep.tail:
                if node.code == "store":
                    yield self.mapped(node.operands)[1]
                elif node.code in ("cast", "real", "imag"):
                    self.op(node)


_OF_INDICES = frozenset({"add", "mul", "min", "eq", "likely", "select", "floordiv", "mod"})
