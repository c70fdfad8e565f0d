"""Control flow for a gang: real branches where its lanes agree, masks where they may not."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from manycore.compiler import ir
from manycore.compiler.analysis.affine import along_loop
from manycore.compiler.analysis.reductions import turns_of
from manycore.compiler.analysis.row_walks import TILE_ITERATIONS
from manycore.compiler.analysis.uses import defined_in, loops_in, outer_targets
from manycore.compiler.ir import I64, Block, Const, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.passes.vectorize.builder import ZERO
from manycore.compiler.passes.vectorize.collectives import collective, total
from manycore.compiler.passes.vectorize.memory.accesses import GangMemory
from manycore.compiler.passes.vectorize.memory.atomics import atomic
from manycore.compiler.passes.vectorize.memory.interleaved import access_interleaved, find_interleave_groups
from manycore.compiler.passes.vectorize.memory.tiles import Tiles
from manycore.compiler.passes.vectorize.memory.windows import add_window, find_windows
from manycore.compiler.passes.vectorize.phases import run_phase
from manycore.compiler.passes.vectorize.reports import GangReports
from manycore.compiler.passes.vectorize.state import GangState, Masks
from manycore.compiler.passes.vectorize.teams import run_either_form, run_team
from manycore.compiler.passes.vectorize.values import compute
from manycore.compiler.passes.vectorize.variables import MaskVariable, Variable

# An arm of this few pure operations costs less than the test whether any lane takes it.
_SHORT_ARM = 6
_SHORT_LOOP = 4096  # the iterations from poll to poll
_MAX_UNROLLED_TURN = 16  # nodes
_MAX_COPIED = 100  # nodes of a loop that is written twice


@dataclass
class _ConstructEnd:
    """The end of a construct."""

    label: Block
    results: list[Variable]
    arrived: MaskVariable | None  # kept where some lanes may leave for a construct further out
    is_masked: bool

    @property
    def keys(self) -> dict[Hashable, int]:
        return _keys([*self.results, self.arrived])


def _keys(variables: Sequence[Variable | MaskVariable | None]) -> dict[Hashable, int]:
    return {key: lanes for variable in variables if variable for key, lanes in variable.keys.items()}


@dataclass
class _Carried:
    """What a loop hands from iteration to iteration."""

    state: GangState
    loop: Loop
    parameters: list[Variable]
    running: MaskVariable | None
    waiting: dict[Hashable, int]  # the keys of what the lanes that leave it take with them

    @property
    def keys(self) -> dict[Hashable, int]:
        return _keys([*self.parameters, self.running]) | self.waiting

    def set(self, values: Sequence[Value]) -> None:
        for parameter, value in zip(self.parameters, values, strict=True):
            parameter.set(self.state[value])
        if self.running:
            self.running.set(self.state.masks)

    def take(self) -> None:
        self.state.values.update(zip(self.loop.parameters, [each.take() for each in self.parameters], strict=True))
        if self.running:
            self.state.masks = self.running.take()


def _is_short(arm: Region) -> bool:
    is_slow = any(isinstance(node, Op) and node.code in ("sqrt", "math") for node in arm.nodes)
    return len(arm.nodes) <= _SHORT_ARM and all(map(is_movable, arm.nodes)) and not is_slow


class Control:
    """Each method takes `idle`, the block to leave once no lane is left running."""

    polls = True  # whether long loops end once the launch is stopped

    def __init__(self, state: GangState) -> None:
        self.state, self.build = state, state.build
        self.memory, self.reports = GangMemory(state), GangReports(state)
        self.tiles = Tiles(state, self.memory)
        self.joins: dict[ir.Construct, _ConstructEnd] = {}
        self.leaking: dict[ir.Construct, dict[ir.Construct, None]] = {}  # each with the masked constructs it exits to
        self.may_be_idle = False
        self.done: set[ir.Node] = set()  # what has been built ahead of its place

    def ahead(self, nodes: Sequence[ir.Node], idle: Block) -> None:
        self.nodes(nodes, idle)
        self.done.update(nodes)

    def root(self, root: Block, idle: Block) -> None:
        """Builds the block that `state.divergence` is about."""
        self._survey(root, [])
        self.construct(root, idle)

    def _survey(self, node: ir.Construct, path: list[ir.Construct]) -> None:
        """Finds the constructs that lanes may leave early."""
        path.append(node)
        for region in node.regions:
            for inner in region.nodes:
                if not isinstance(inner, Op):
                    self._survey(inner, path)
            if region.exit and region.exit.target in self.state.divergence.masked:
                for crossed in path[path.index(region.exit.target) + 1 :]:
                    self.leaking.setdefault(crossed, {})[region.exit.target] = None
        path.pop()

    def nodes(self, nodes: Sequence[ir.Node], idle: Block) -> None:
        nodes = [node for node in nodes if node not in self.done]
        state, groups = self.state, find_interleave_groups(self.state, nodes)
        windows = find_windows(state, nodes)
        for node in nodes:
            if self.may_be_idle and not is_movable(node):
                self._leave_if_idle(idle)
            if not self.build.is_reached:
                return
            if isinstance(node, Op):
                if node in groups and not any(map(self.tiles.serves, groups[node].places)):
                    access_interleaved(state, self.memory, node, groups[node])
                elif node in windows:
                    add_window(state, self.memory, node, windows[node])
                else:
                    self.op(node)
            elif isinstance(node, Loop) and node in state.plan.teams:
                run_either_form(state, node, self.root, partial(self.construct, node, idle))
            elif isinstance(node, Block) and node.lanes:
                state.values.update(zip(node.results, run_team(state, node, self.root), strict=True))
            elif isinstance(node, Block) and node.is_phase:
                run_phase(state, node, self.construct)
            else:
                self.construct(node, idle)

    def _leave_if_idle(self, idle: Block) -> None:
        """Leaves if no lane is on. The test comes late, since values that live across it take registers."""
        if self.may_be_idle:
            self.build.leave_unless(self.build.any(*self.state.masks), idle)
        self.may_be_idle = False

    def op(self, op: Op) -> None:
        state = self.state
        if op.result and op.code in opcodes.PURE:
            state.values[op.result] = compute(state, op)
        elif self.tiles.serves(op):
            self.tiles.access(op)
        elif op.result is None:
            builders = {"store": self.memory.store, "clear": self.memory.clear, "print": self.reports.print}
            builders.get(op.code, self.reports.check)(op)
        elif op.code == "load":
            state.values[op.result] = self.memory.load(op)
        elif op.code == "index":
            state.values[op.result] = self.reports.index(op)
        elif op.code in opcodes.ATOMICS:
            state.values[op.result] = atomic(state, self.memory, op)
        else:
            state.values[op.result] = collective(state, op)

    def construct(self, node: ir.Construct, idle: Block) -> None:
        state, entering, is_masked = self.state, self.state.masks, node in self.state.divergence.masked
        results = [Variable(state, result) for result in node.results]
        arrived = MaskVariable(state) if node in self.leaking else None
        for variable in results if is_masked else ():
            variable.clear()
        if arrived and is_masked:
            arrived.clear()
        with self.build.block() as label:
            self.joins[node] = _ConstructEnd(label, results, arrived, is_masked)
            inner_idle = label if is_masked else idle
            if isinstance(node, Block):
                self.region(node.body, inner_idle)
            elif isinstance(node, Loop):
                self.loop(node, inner_idle)
            elif state.divergence.splits(node):
                self.split(node, idle)
            else:
                self.branch(node, inner_idle)
        state.masks = arrived.take() if arrived else entering
        self.may_be_idle = arrived is not None and is_masked
        state.values.update(zip(node.results, [result.take() for result in results], strict=True))

    def region(self, region: Region, idle: Block, writable: Masks | None = None) -> None:
        """Builds a region. Its exit may write all the lanes of `writable`, if given, since later exits redo them."""
        self.nodes(region.nodes, idle)
        self._leave_if_idle(idle)
        if region.exit is None or not self.build.is_reached:
            self.build.leave(idle)
            return
        join = self.joins[region.exit.target]
        self.arrive(join, region.exit.values, writable or self.state.masks)
        self.build.leave(idle if join.is_masked else join.label)

    def arrive(self, join: _ConstructEnd, values: Sequence[Value], writable: Masks | None) -> None:
        for result, value in zip(join.results, values, strict=True):
            result.set(self.state[value], writable if join.is_masked else None)
        if join.arrived:
            (join.arrived.add if join.is_masked else join.arrived.set)(self.state.masks)

    def branch(self, node: If, idle: Block) -> None:
        state, entering = self.state, self.state.masks

        def arm(region: Region) -> None:
            state.masks = entering
            self.region(region, idle)

        condition, likely = state.scalar(state[node.condition][0]), None if node.rarely is None else not node.rarely
        self.build.either(condition, partial(arm, node.then), partial(arm, node.otherwise), likely)

    def split(self, node: If, idle: Block) -> None:
        """Builds a branch under masks. The short arm goes first, and can write all the lanes of its results."""
        state, build, entering = self.state, self.build, self.state.masks
        taken = state.vectors(state[self._lane_condition(node, idle)])
        served: set[ir.Construct] = set()
        for arm in sorted(node.regions, key=lambda arm: not _is_short(arm)):
            holds, is_short = arm is node.then, _is_short(arm)
            if not arm.nodes and arm.exit and not arm.exit.values and not self.joins[arm.exit.target].arrived:
                continue
            state.masks = state.within(entering, taken if holds else [build.op("not", mask) for mask in taken])
            with build.block() as after:
                if not is_short:
                    build.leave_unless(build.any(*state.masks), after, False if node.rarely is holds else None)
                is_first = is_short and arm.exit is not None and arm.exit.target not in served
                self.region(arm, after, entering if is_first else None)
            served.update([arm.exit.target] if arm.exit else [])

    def _lane_condition(self, node: If, idle: Block) -> Value:
        """Gives the half of `n < limit and ...` that varies by lane, after a real branch on the uniform half."""
        state, test = self.state, node.condition.op
        if test is None or test.code not in ("and", "or"):
            return node.condition
        shared, own = sorted(test.operands, key=lambda value: not state.divergence[value].is_uniform)
        arm = node.otherwise if test.code == "and" else node.then
        if not state.divergence[shared].is_uniform or arm.nodes or not arm.exit or arm.exit.target is node:
            return node.condition
        with (self.build.when if test.code == "or" else self.build.unless)(state.scalar(state[shared][0]), False):
            self.region(arm, idle)
        return own

    def loop(self, node: Loop, idle: Block) -> None:
        state, join = self.state, self.joins[node]
        waiting = {key: n for end in (node, *self.leaking.get(node, ())) for key, n in self.joins[end].keys.items()}
        running = MaskVariable(state) if join.arrived or join.is_masked else None
        carried = _Carried(state, node, [Variable(state, each) for each in node.parameters], running, waiting)
        carried.set(node.initial)
        self.tiles.enter(node)
        if node.count is None:
            with self.build.loop(carried.keys):
                self._iteration(node, carried, None, idle)
        elif join.is_masked:
            first = self._iterations_in_common(node, carried, idle) if self._is_nearly_even(node) else None
            self._uneven_iterations(node, carried, first or Const(node.count.type, 0), idle)
        else:
            self._even_iterations(node, carried, state.scalar(state[node.count][0]), idle)
            carried.take()
            self.arrive(join, node.parameters, None)

    def _iteration(self, node: Loop, carried: _Carried, number: Value | None, idle: Block, polls: bool = True) -> None:
        state, exit = self.state, node.body.exit
        carried.take()
        if node.counter and number:
            state.values[node.counter] = state.uniform(number)
        if polls and self._may_run_long(node):
            self.reports.poll()
        if exit is None or exit.target is not node:
            self.region(node.body, idle)
            return
        self.nodes(node.body.nodes, idle)
        self._leave_if_idle(idle)
        if self.build.is_reached:
            carried.set(exit.values)

    def _even_iterations(self, node: Loop, carried: _Carried, count: Value, idle: Block) -> None:
        """All lanes have this many. A loop with none inside polls, or fills its tiles, once for a stretch of them."""
        build, is_tiled = self.build, node in self.state.plan.walks
        if not is_tiled and (len(loops_in(node)) > 1 or not self._may_run_long(node)):
            self._repeat(node, carried, count, lambda counter: self._iteration(node, carried, counter, idle))
            return
        whole, step = build.cast(count, I64), TILE_ITERATIONS if is_tiled else _SHORT_LOOP
        with (
            build.when(build.op("lt", ZERO, whole)),
            build.count(ZERO, whole, step, carried.keys, self.reports.poll) as first,
        ):
            length = build.by("min", build.op("sub", whole, first), step)

            def iteration(counter: Value) -> None:
                self.tiles.iterations[node] = counter
                number = build.op("add", build.cast(first, count.type), counter)
                self._iteration(node, carried, number, idle, polls=len(loops_in(node)) > 1)

            with self.tiles.filled(node, first, length):
                self._repeat(node, carried, build.cast(length, count.type), iteration)

    def _repeat(self, node: Loop, carried: _Carried, count: Value, iteration: Callable[[Value], None]) -> None:
        """Parameters that take turns need no moves, if a whole round of them is unrolled."""
        build, is_short = self.build, len(list(ir.walk(node))) <= _MAX_UNROLLED_TURN
        turns = (is_short and not self.state.divergence.splits(node) and turns_of(node)) or 1
        with build.loop(carried.keys, build.by("shr", count, turns.bit_length() - 1)) as counter:
            assert counter
            for turn in range(turns):
                iteration(build.by("add", build.by("mul", counter, turns), turn))

    def _is_nearly_even(self, node: Loop) -> bool:
        """Whether the lanes' counts differ little, as in `range(local_id, n, group_size)`."""
        is_plain = len(list(ir.walk(node))) <= _MAX_COPIED and len(loops_in(node)) == 1 and not outer_targets(node)
        return bool(node.count and is_plain and self.state.divergence.is_smooth(node.count))

    def _iterations_in_common(self, node: Loop, carried: _Carried, idle: Block) -> Value:
        """Runs the iterations that every lane has, with no test of their own, and gives their number."""
        assert node.count
        state, entering = self.state, self.state.masks
        least = self.build.by("max", total(state, "min", state[node.count]), 0)
        self._even_iterations(node, replace(carried, running=None), least, idle)
        state.masks = entering
        return least

    def _uneven_iterations(self, node: Loop, carried: _Carried, first: Value, idle: Block) -> None:
        assert node.count
        state, build, join, counts = self.state, self.build, self.joins[node], self.state[node.count]

        def go_on_to(number: Value) -> None:
            carried.take()
            entering, more = state.masks, [build.op("lt", number, count) for count in state.vectors(counts)]
            state.masks = state.within(entering, [build.op("not", mask) for mask in more])
            self.arrive(join, node.parameters, entering)
            state.masks = state.within(entering, more)
            build.leave_unless(build.any(*state.masks), join.label)
            carried.set(node.parameters)
            build.variables[node] = number

        go_on_to(first)
        with build.loop(carried.keys | {node: 0}):
            number = build.variables.pop(node)
            self._iteration(node, carried, number, idle)
            go_on_to(build.by("add", number, 1))

    def _may_run_long(self, node: Loop) -> bool:
        """Whether it must poll. A short loop, or one pass over an array, ends soon enough after a fault elsewhere."""
        if not self.polls or node.count is None or len(loops_in(node)) > 1:
            return self.polls
        if isinstance(node.count, Const):
            return bool(node.count.number > _SHORT_LOOP)
        if node.count.type is not I64 or (node.count.op and node.count.op.code == "length"):
            return False
        inside = defined_in(node)
        accesses = (op for op in node.body.nodes if isinstance(op, Op) and op.code in ("load", "store"))
        return not any(isinstance(step := along_loop(op.operands[0], node, inside), int) and step for op in accesses)
