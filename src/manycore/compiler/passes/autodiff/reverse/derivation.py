"""Derives from a kernel the programs that its gradient takes, as drafts whose tables are yet to be placed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from manycore.compiler import ir
from manycore.compiler.analysis.uses import loops_in, regions_in, used_values
from manycore.compiler.ir import Block, Buffer, Op, opcodes
from manycore.compiler.passes.autodiff.activity import Activity, analyse, refusal
from manycore.compiler.passes.autodiff.linearisation import inline_rules
from manycore.compiler.passes.autodiff.reverse.adjoints import transpose, widened
from manycore.compiler.passes.autodiff.reverse.invariants import hoist_loads
from manycore.compiler.passes.autodiff.reverse.nesting import unnest
from manycore.compiler.passes.autodiff.reverse.placing import Placement, place
from manycore.compiler.passes.autodiff.reverse.pruning import prune, writers_in
from manycore.compiler.passes.autodiff.reverse.replay import Replay, Scope
from manycore.compiler.passes.autodiff.reverse.sizes import Bounds
from manycore.compiler.passes.autodiff.reverse.survey import LAUNCH, Survey
from manycore.compiler.passes.autodiff.reverse.tables import Column, Extent, Table, Tally, tabulate
from manycore.compiler.passes.autodiff.shadows import add_shadows
from manycore.compiler.passes.loops.counting import count_loops
from manycore.compiler.passes.rewriter import Rewriter
from manycore.compiler.passes.scalar.unrolling import Limits, Unroller
from manycore.compiler.stack import deep_stack

_UNROLLED = Limits(iterations=4, operations=260, regroups=False)
_ORDERLESS = opcodes.WRITES - {"atomic_exchange", "atomic_cas"}


class Draft:
    """A program with tables. `tallied` has the extents whose rows it counts."""

    def __init__(self, program: ir.Program, tallied: Sequence[Extent] = ()) -> None:
        self.program, self.tallied = program, tallied
        self.operations = list(ir.operations(program.body))
        self._placed: dict[Hashable, ir.Program] = {}

    @property
    def recalled(self) -> list[Column]:
        return [op.attribute for op in self.operations if isinstance(op.attribute, Column) and op.result]

    @property
    def read(self) -> set[Buffer]:
        """The buffers of which more than the shape matters."""
        axes = [op.attribute for op in self.operations if op.code == "stride"]
        loaded = {op.buffer for op in self.operations if op.code in opcodes.MEMORY}
        return loaded | {axis.buffer for axis in axes if isinstance(axis, ir.ArrayAxis)}

    @cached_property
    def is_repeatable(self) -> bool:
        """Whether it leaves the arrays as they were, and would count the same again."""
        used, writes = used_values(self.program.body), [op for op in self.operations if op.code in opcodes.WRITES]
        return all(op.buffer.space != "global" and op.result not in used and op.code in _ORDERLESS for op in writes)

    def placed(self, *groups: tuple[Sequence[Table], Placement]) -> ir.Program:
        key = tuple(placement for _, placement in groups)
        if key not in self._placed:
            self._placed.setdefault(key, place(self.program, groups, self.tallied))
        return self._placed[key]


class Reversal:
    """The reverse mode of one kernel.

    `overlaps` has the pairs of arrays that share memory, by their numbers. The shadows of those in `staged` are
    aligned, and hold no 16-bit floats. The arrays in `misfits` lack their `likely_shape`.

    - `backward` takes the kernel's arguments, the shadows of those in `shadowed`, and then `journal` and `tables`.
    - `recorder` runs in place of the kernel if `needs_recorder`, and takes the kernel's arguments and `journal`.
    """

    @deep_stack()
    def __init__(
        self,
        activity: Activity,
        overlaps: Collection[tuple[int, int]] = (),
        staged: Collection[int] = (),
        misfits: Collection[int] = (),
    ) -> None:
        arrays = [buffer for buffer in activity.program.buffers if buffer.space == "global"]
        aliases: dict[Buffer, list[Buffer]] = {}
        for one, other in (*overlaps, *(pair[::-1] for pair in overlaps)):
            aliases.setdefault(arrays[one], []).append(arrays[other])
        steady = {buffer for n, buffer in enumerate(arrays) if buffer in activity.buffers and n not in misfits}
        steady -= {*activity.program.written, *aliases}
        tidy = hoist_loads(count_loops(_Tidier(_UNROLLED).rewrite(activity.program)), steady)
        self.activity = analyse(tidy, [buffer in activity.buffers for buffer in arrays])
        self._survey, self._columns = Survey(self.activity, aliases), dict[Hashable, Column]()
        self.backward = self._transposed([arrays[number] for number in staged])
        has_float64, recalled = tidy.has_float64, dict.fromkeys(self.backward.recalled)
        self.tables = tabulate((x for x in recalled if x.extent.journal != LAUNCH), has_float64)
        self.bounds = Bounds(self._survey)
        self.journal = tabulate((x for x in recalled if x.extent.journal == LAUNCH), has_float64)
        self.needs_recorder = bool(self.journal) or self._survey.is_changed
        read = self.backward.read
        self.shadowed = [number for number, buffer in enumerate(arrays) if buffer in self.activity.buffers]
        self.needs = tuple(buffer in read for buffer in arrays)

    def _transposed(self, staged: Collection[Buffer]) -> Draft:
        program, shadows = add_shadows(self.activity)
        for op in self._survey.operations:
            if op.code == "atomic_exchange" and op.buffer in shadows:
                problem = "several work-items may store to one element here, so reverse mode can't go over it twice"
                raise refusal(program, op.position, problem, "Use mc.jvp over mc.grad")
        for buffer, shadow in shadows.items():
            shadow.is_exclusive = buffer.space == "global"
            if buffer.space != "global" or buffer in staged:
                shadow.type, shadow.is_dense = widened(shadow.type), shadow.is_dense and buffer.type.is_half
                shadow.unit = shadow.type.size
        replay = Replay(self._survey, self._columns)
        body = transpose(replay, shadows)
        repeated = {op for op, _ in replay.barriers}

        def is_root(op: Op) -> bool:
            return (op.code == "barrier" and op not in repeated) or _writes_global(op)

        program = self._pruned(program, replay, body, is_root)
        return Draft(inline_rules(program))

    @deep_stack()
    def _replayed(self, is_root: Callable[[Op], bool], tables: Iterable[Table], is_rough: bool = False) -> Draft:
        """The kernel itself, as far as the roots need it, which also counts the rows of the tables."""
        replay = Replay(self._survey, self._columns, is_rough)
        (scope := Scope(replay, self._survey.body.body)).run()
        tallied = list(dict.fromkeys(table.extent for table in tables if table.extent.loop))

        def is_kept(op: Op) -> bool:
            return op.attribute.extent in tallied if isinstance(op.attribute, Tally) else is_root(op)

        return Draft(self._pruned(self.activity.program, replay, replay.finish(scope.build.region), is_kept), tallied)

    def _pruned(self, program: ir.Program, replay: Replay, body: Block, is_root: Callable[[Op], bool]) -> ir.Program:
        writers = writers_in(body, self._survey.aliases)
        own = [buffer for buffer in self.activity.program.buffers if buffer.space != "local" and buffer in writers]
        for barrier, buffer in replay.barriers:
            for each in [buffer] if buffer else own:
                writers[each].append(barrier)
        prune(body, [op for op in ir.operations(body) if is_root(op)], writers)
        for region in regions_in(body):
            pairs = itertools.pairwise([None, *region.nodes])
            region.nodes = [node for last, node in pairs if node and not (_is_barrier(last) and _is_barrier(node))]
        for op in ir.operations(body):
            if isinstance(op.attribute, Buffer):
                op.attribute = replay.twins.get(op.attribute, op.attribute)
        unnest(body)
        return replace(program, body=body)

    @cached_property
    def counters(self) -> list[Draft]:
        """They count the rows of `journal`, the first roughly but quickly, and may write the kernel's arrays."""
        levels = [True, False] if self.bounds.has_early_ends else [False]
        return [self._replayed(lambda op: op.code == "check", self.journal, is_rough) for is_rough in levels]

    @cached_property
    def recorder(self) -> Draft:
        return self._replayed(self._is_recorded, ())

    @cached_property
    def counting_recorder(self) -> Draft:
        """It also counts the rows of all tables."""
        return self._replayed(self._is_recorded, [*self.journal, *self.tables])

    def _is_recorded(self, op: Op) -> bool:
        if isinstance(op.attribute, Column):
            return any(op.attribute in table.columns for table in self.journal)
        is_report = op.opcode.effect is opcodes.Effect.REPORTS and op.attribute is not None
        return is_report or op.code == "barrier" or _writes_global(op)


class _Tidier(Unroller):
    """Merges equal operations, and loads with the stores before them. It unrolls loops such as those over coordinates,
    which then need no tables. Branches stay, since only one arm is reversed.
    """

    flatten_cost = 0

    def loop(self, old: ir.Loop) -> bool:
        births = {op.buffer.born_in for op in ir.operations(old) if op.code in opcodes.MEMORY}
        owns_arrays = any(loop.position in births for loop in loops_in(old) if loop.position)
        return Rewriter.loop(self, old) if owns_arrays else super().loop(old)


def _writes_global(op: Op) -> bool:
    return op.code in opcodes.WRITES and op.buffer.space == "global"


def _is_barrier(node: ir.Node | None) -> bool:
    return isinstance(node, Op) and node.code == "barrier"
