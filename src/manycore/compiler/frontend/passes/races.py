"""Makes a fault of each plain update of an element that a neighbouring work-item is sure to update too.

Whether it does may depend on the launch: the same kernel is right on a grid of one, or if a loop has no iterations. So
this adds checks, and refuses nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import POSITIONS
from manycore.compiler.expansion.complexes import Scalariser
from manycore.compiler.frontend.passes import twins
from manycore.compiler.frontend.passes.twins import Differences, Path, Twin

_MAX_UPDATES = 32  # that are examined for each twin, so that the work stays in proportion to the kernel
# An update that is made of these alone, as `a[0] = max(a[0], 1)` is, gives one result however often it is done.
_IDEMPOTENT = frozenset(
    {"min", "max", "and", "or", "select", "abs", "copysign", "floor", "ceil", "trunc", "rint", "mod", "bounded"}
    | {"saturate", *ir.opcodes.COMPARISONS, *ir.opcodes.CONVERSIONS}
)


@dataclass
class _Update:
    """A store, with the loads of its element that always come before it."""

    store: ir.Op
    path: Path
    loads: list[ir.Value]
    barriers: int  # those before it in the program


def check_races(program: ir.Program) -> None:
    if not program.is_checked:
        return
    accesses = _Accesses(program)
    if not accesses.updates or accesses.may_lock:
        return
    for twin in twins.twins_in(program):
        updates = [update for update in accesses.updates if accesses.may_share(update, twin)]
        if not updates:
            continue
        differences, done = Differences(program, twin), set[ir.Region]()
        shared = (update for update in updates if not differences.varies(update.store.operands[0]))
        for update in islice(shared, _MAX_UPDATES):
            region = update.path[-1][1]
            if region not in done and accesses.conflicts(update, differences):
                done.add(region)
                with suppress(twins.Unknown):
                    _add_check(program, update, differences, accesses.positions)


def _add_check(program: ir.Program, update: _Update, differences: Differences, positions: set[tuple[str, int]]) -> None:
    store, axis = update.store, differences.twin.axis
    assert store.position is not None
    question = twins.Question(differences, update.path, store)
    is_cooperative = program.cooperative
    uses_groups = is_cooperative or not positions.isdisjoint((name, axis) for name in POSITIONS[1:])
    is_racing = question.answer(uses_groups, is_cooperative)
    if not positions:
        hint = "The kernel never reads its position: take the index from mc.global_id, or launch it with grid=1"
    elif all(read != axis for _, read in positions):
        hint = f"The kernel never reads its position on axis {axis + program.rank - 3}: use it, or drop that axis"
    else:
        hint = "Use mc.atomic_add or another atomic, or give each work-item an element of its own"
    name = "a shared array" if store.buffer.space == "shared" else f"`{store.buffer.name}`"
    site = ir.Site((f"data race: several work-items update one element of {name}. {hint}",), store.position)
    is_alone = question.code.op("not", is_racing)
    question.code.effect("check", is_alone if positions else question.code.op("likely", is_alone), attribute=site)
    nodes = update.path[-1][1].nodes
    nodes[nodes.index(store) : nodes.index(store)] = question.code.region.nodes


class _Accesses:
    def __init__(self, program: ir.Program) -> None:
        self.updates: list[_Update] = []
        self.positions: set[tuple[str, int]] = set()  # those that the kernel reads, with their axes
        self.may_lock = False  # whether the results of atomics could order the work-items
        self._written = program.written
        self._numbers: dict[Hashable, int] = {}
        self._keys: dict[ir.Value, int] = {}  # equal for values that are computed alike
        self._reads: dict[ir.Value, frozenset[tuple[str, int]]] = {}  # the positions that plainly go into a value
        self._barriers: dict[ir.Value, int] = {}  # those before each load
        self._program = program
        self._forwarded: dict[ir.Value, ir.Value] = {}  # for a load, what the item has just stored there

        loads: dict[Hashable, list[tuple[ir.Value, ir.Region]]] = defaultdict(list)
        last_stores: dict[tuple[ir.Buffer, ir.Region], ir.Op] = {}
        barriers = 0
        for node, path in twins.paths(program.body):
            if not isinstance(node, ir.Op) or node.code == "barrier" or node.code in ir.opcodes.ATOMICS:
                last_stores.clear()
            if not isinstance(node, ir.Op):
                continue
            self._note(node)
            barriers += node.code == "barrier"
            if (
                node.code not in ("load", "store")
                or node.buffer.space == "local"
                or node.attribute not in self._written
            ):
                continue
            earlier = loads[node.buffer, self._key(node.operands[0])]
            last = last_stores.get((node.buffer, path[-1][1]))
            if not node.result:
                last_stores[node.buffer, path[-1][1]] = node
            elif last and self._key(last.operands[0]) == self._key(node.operands[0]):
                self._forwarded[node.result] = last.operands[1]
            if node.result:
                earlier.append((node.result, path[-1][1]))
                self._barriers[node.result] = barriers
            elif earlier:
                regions = {region for _, region in path}
                if before := [value for value, region in earlier[-_MAX_UPDATES:] if region in regions]:
                    self.updates.append(_Update(node, path, before, barriers))

    def _note(self, op: ir.Op) -> None:
        self.may_lock |= op.code in ("atomic_cas", "atomic_exchange")
        if op.result is None:
            return
        if op.code in POSITIONS:
            self._reads[op.result] = frozenset({(op.code, op.axis)})
            self.positions.add((op.code, op.axis))
        if (
            op.code in ir.opcodes.PURE
            or op.code == "index"
            or (op.code == "load" and op.attribute not in self._written)
        ):
            operands, attribute = (op.operands[:2], None) if op.code == "index" else (op.operands, op.attribute)
            form = op.code, attribute, op.result.type, *map(self._key, operands)
            self._keys[op.result] = self._numbers.setdefault(form, len(self._numbers))
            if reads := [self._reads[value] for value in operands if value in self._reads]:
                self._reads[op.result] = frozenset().union(*reads)

    def _key(self, value: ir.Value) -> Hashable:
        return self._keys.get(value, value)

    def may_share(self, update: _Update, twin: Twin) -> bool:
        """A quick test, which spares most kernels the rest."""
        moved = {(name, twin.axis) for name, step in zip(POSITIONS, twin.steps, strict=True) if step}
        is_reachable = twin.shares_group or update.store.buffer.space == "global"
        return is_reachable and moved.isdisjoint(self._reads.get(update.store.operands[0], ()))

    def conflicts(self, update: _Update, differences: Differences) -> bool:
        """Whether the result depends on the order in which an item and its twin do `update`."""
        stored, loads = update.store.operands[1], update.loads
        if differences.twin.shares_group:  # a barrier between the load and the store lets both read first
            loads = [load for load in loads if self._barriers[load] == update.barriers]
        is_derived, is_changed = self._data_flow.from_loads(stored, loads)
        if differences.varies(stored):
            return is_derived or self._keeps_extreme(update, loads)
        return (is_derived and is_changed) or self._swaps(update, loads)

    @cached_property
    def _data_flow(self) -> _DataFlow:
        return _DataFlow(self._program, self._forwarded)

    def _keeps_extreme(self, update: _Update, loads: Collection[ir.Value]) -> bool:
        """Tells whether an update keeps an extreme, as `if v > a[0]: a[0] = v` does."""
        branch = update.path[-1][0]
        test = branch.condition.op if isinstance(branch, ir.If) else None
        if test is None or test.code not in ("lt", "le"):
            return False
        sides = {self._key(_uncast(value)) for value in test.operands}
        return self._key(_uncast(update.store.operands[1])) in sides and not sides.isdisjoint(loads)

    def _swaps(self, update: _Update, loads: Collection[ir.Value]) -> bool:
        """Tells whether an update is half of a swap, such as `a[j], a[k] = a[k], a[j]`."""
        stored = update.store.operands[1]
        return stored not in loads and any(
            other.path[-1][1] is update.path[-1][1] and stored in other.loads and other.store.operands[1] in loads
            for other in self.updates
        )


class _DataFlow:
    """Follows loaded values through a copy of the program, in which no call or complex number hides their paths."""

    def __init__(self, program: ir.Program, forwarded: dict[ir.Value, ir.Value]) -> None:
        self._copier = Scalariser()
        body = self._copier.rewrite(program).body
        self._inflows = ir.inflows(body)
        self._forwarded = {self._copy(load): self._copy(stored) for load, stored in forwarded.items()}
        branches = (node for node in ir.walk(body) if isinstance(node, ir.If))
        self._conditions = {result: branch.condition for branch in branches for result in branch.results}

    def from_loads(self, stored: ir.Value, loads: Collection[ir.Value]) -> tuple[bool, bool]:
        """Whether `stored` is computed from one of `loads` on every path, and whether by more than `_IDEMPOTENT`."""
        derived = self._derived(self._copy(stored), set(map(self._copy, loads)))
        is_changed = any(value.op and value.op.code != "load" and value.op.code not in _IDEMPOTENT for value in derived)
        return self._copy(stored) in derived, is_changed

    def _copy(self, value: ir.Value) -> ir.Value:
        return self._copier.values.get(value, (value,))[0]

    def _sources(self, value: ir.Value) -> Iterator[ir.Value]:
        if value.op is None:
            yield from self._inflows.get(value, ())
            yield from filter(None, [self._conditions.get(value)])
        elif value in self._forwarded:
            yield self._forwarded[value]
        elif value.op.code in ir.opcodes.PURE:
            yield from value.op.operands

    def _derived(self, stored: ir.Value, loads: Collection[ir.Value]) -> set[ir.Value]:
        """Of `stored` and the values that go into it, those that are computed from one of `loads` on every path."""
        users: dict[ir.Value, list[ir.Value]] = {stored: []}
        pending = [stored]
        while pending:
            user = pending.pop()
            for source in self._sources(user):
                if source not in users:
                    pending.append(source)
                users.setdefault(source, []).append(user)
        found: set[ir.Value] = set()
        pending = [load for load in loads if load in users]
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += users[value]
        pending = list(found)
        while pending:
            value = pending.pop()
            if value in found and value not in loads and not self._always_uses(value, found):
                found.remove(value)
                pending += users[value]
        return found

    def _always_uses(self, value: ir.Value, found: set[ir.Value]) -> bool:
        if value.op is None:
            return self._conditions.get(value) in found or found.issuperset(self._inflows[value])
        operands = tuple(self._sources(value))
        if value.op.code == "select":
            return operands[0] in found or found.issuperset(operands[1:])
        return not found.isdisjoint(operands)


def _uncast(value: ir.Value) -> ir.Value:
    while value.op and value.op.code in ir.opcodes.CONVERSIONS:
        value = value.op.operands[0]
    return value
