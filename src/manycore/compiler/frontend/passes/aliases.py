"""Checks that no kernel can tell an array from the copy that stands for it.

Buffers are aliases while they may stand for one array. A write to one leaves the others stale, and a read of a stale
one would differ from NumPy. Global and shared memory count as one alias, which is never allowed to go stale.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass, field

from manycore.compiler import ir
from manycore.compiler.frontend.core.sweep_notes import SweepNotes
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.passes.lifetimes import Lifetimes


class NeedsReferences(Exception):
    def __init__(self, keys: set[Hashable]) -> None:
        self.keys = keys


@dataclass
class _AliasState:
    aliases: dict[ir.Buffer, frozenset[ir.Buffer]] = field(default_factory=dict)
    borrowed: frozenset[ir.Buffer] = frozenset()  # aliases of global or shared memory
    stale: dict[ir.Buffer, ir.Op] = field(default_factory=dict)  # each with the write that made it so

    def copy(self) -> _AliasState:
        return _AliasState(dict(self.aliases), self.borrowed, dict(self.stale))

    def absorb(self, other: _AliasState) -> None:
        for buffer, aliases in other.aliases.items():
            self.aliases[buffer] = aliases | self.aliases.get(buffer, aliases)
        self.borrowed |= other.borrowed
        self.stale = other.stale | self.stale

    def forget(self, buffers: set[ir.Buffer]) -> None:
        self.aliases = {
            one: rest for one, aliases in self.aliases.items() if one not in buffers and (rest := aliases - buffers)
        }
        self.borrowed -= buffers
        self.stale = {buffer: op for buffer, op in self.stale.items() if buffer not in buffers}


def check(body: ir.Block, by_reference: Iterable[Hashable], notes: SweepNotes) -> None:
    """Raises `NeedsReferences` for the merge points that must not copy, or refuses the kernel if that wouldn't help."""
    if all(op.code != "copies" for op in ir.operations(body)):
        return
    lifetimes = Lifetimes(body)
    copies = [copy for op in lifetimes.copies for copy in op.copies]
    analysis = _Analysis(lifetimes, notes.fills, _steady(body, copies, notes))
    analysis.construct(body, _AliasState())
    keys: set[Hashable] = set()
    for buffer, write in analysis.conflicts.items():
        blamed = _related_keys(buffer, copies)
        if not (fresh := blamed - {None, *by_reference}):
            raise _refusal(write, is_merge=None not in blamed)
        keys |= fresh
    if keys:
        raise NeedsReferences(keys)


def _steady(body: ir.Block, copies: list[ir.BufferCopy], notes: SweepNotes) -> frozenset[ir.Buffer]:
    """The reshaped copies of arguments that nothing changes."""
    written = {op.buffer for op in ir.operations(body) if op.code in ir.opcodes.WRITES}
    homes = frozenset(
        copy.home
        for copy in copies
        if copy.key is None and all(source.space == "global" and source not in written for source in copy.sources)
    )
    if homes:
        notes.assume_overlap()
    return frozenset() if notes.may_overlap else homes


def _related_keys(buffer: ir.Buffer, copies: list[ir.BufferCopy]) -> set[Hashable]:
    touching = defaultdict(list)
    for copy in copies:
        for each in (copy.home, *copy.sources):
            touching[each].append(copy)
    keys, pending = set(), [buffer]
    while pending:
        for copy in touching.pop(pending.pop(), ()):
            keys.add(copy.key)
            pending += [each for each in (copy.home, *copy.sources) if each.space == "local"]
    return keys


def _refusal(write: ir.Op, is_merge: bool) -> Refusal:
    if is_merge:
        return Refusal(
            "this may change an array that is also known by another name, "
            "and that a loop carries to its next iteration or that changes its type where paths merge",
            "Give each name its own array with .copy(), or write `a = a + b` in place of `a += b`",
            write.position,
        )
    return Refusal(
        "this may change an array that was reshaped or made contiguous, "
        "of which a kernel has a copy where NumPy may have a view",
        "Take a .copy() first, or index the original array",
        write.position,
    )


class _Analysis:
    def __init__(self, lifetimes: Lifetimes, fills: Container[ir.Node], steady: frozenset[ir.Buffer]) -> None:
        self.lifetimes, self.fills, self.steady = lifetimes, fills, steady
        self.conflicts: dict[ir.Buffer, ir.Op] = {}
        self.arrived: dict[ir.Construct, _AliasState] = {}
        self.heads: dict[ir.Loop, _AliasState] = {}  # kept, so that the iterations of nested loops don't multiply

    def construct(self, node: ir.Construct, state: _AliasState) -> _AliasState | None:
        """The state after `node`, or None if nothing gets there."""
        if not isinstance(node, ir.Loop):
            for region in node.regions:
                self.region(region, state.copy())
            return self.arrived.pop(node, None)
        head = self.heads.setdefault(node, _AliasState())
        head.absorb(state)
        while True:
            before = head.copy()
            self.region(node.body, head.copy())
            following = self.arrived.pop(node, None)
            head.absorb(following or before)
            if head == before:
                surely_runs = isinstance(node.count, ir.Const) and node.count.number > 0
                return None if node.count is None else following if surely_runs else before

    def region(self, region: ir.Region, state: _AliasState) -> None:
        for node in region.nodes:
            if not isinstance(node, ir.Op):
                after = self.construct(node, state)
                if after is None:
                    return
                state = after
            elif node.code == "copies":
                self.copies(node, state)
            elif isinstance(node.attribute, ir.Buffer) or node.code == "barrier":
                self.access(node, state)
        if region.exit and self.arrived.setdefault(region.exit.target, state) is not state:
            self.arrived[region.exit.target].absorb(state)

    def access(self, op: ir.Op, state: _AliasState) -> None:
        if op.code == "barrier" or (op.code in ir.opcodes.WRITES and op.buffer.space != "local"):
            state.stale = dict.fromkeys(state.borrowed - self.steady, op) | state.stale
            return
        buffer = op.buffer
        if op.code in ("new", "clear"):
            if buffer in state.aliases or buffer in state.stale or buffer in state.borrowed:
                state.forget({buffer})
        elif op.code == "store" and op not in self.fills:
            if buffer in state.borrowed:
                self.conflicts.setdefault(buffer, op)
            state.stale = dict.fromkeys(state.aliases.get(buffer, ()), op) | state.stale
        elif op.code == "load" and buffer in state.stale:
            self.conflicts.setdefault(buffer, state.stale[buffer])

    def copies(self, op: ir.Op, state: _AliasState) -> None:
        sources = {copy.home: {each for each in copy.sources if each.space == "local"} for copy in op.copies}
        same = {home: own.union(*(state.aliases.get(each, ()) for each in own)) for home, own in sources.items()}
        borrowed = {
            copy.home for copy in op.copies if any(b.space != "local" or b in state.borrowed for b in copy.sources)
        }
        known = {*state.aliases, *state.stale, *state.borrowed}.union(*same.values())
        gone = {buffer for buffer in known if not self.lifetimes.outlives(buffer, op)} | set(sources)
        state.forget(gone)
        state.borrowed |= borrowed
        for home, before in same.items():
            homes = {other for other, own in sources.items() if other is not home and not own.isdisjoint(before)}
            for alias in homes | (before - gone):
                for one, other in ((home, alias), (alias, home)):
                    state.aliases[one] = state.aliases.get(one, frozenset()) | {other}
