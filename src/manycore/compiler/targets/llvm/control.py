"""Control flow for a gang: real branches where its lanes agree, masks where they may not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from manycore.compiler import ir
from manycore.compiler.analysis.uses import loops_in, outer_targets
from manycore.compiler.ir import Block, Const, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.passes.lowering.group_memory import ATOMIC_OF
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.targets.llvm.calls import call
from manycore.compiler.targets.llvm.inner_loops import InnerLoop, run_item_by_item
from manycore.compiler.targets.llvm.memory.accesses import GangMemory
from manycore.compiler.targets.llvm.memory.atomics import atomic, total
from manycore.compiler.targets.llvm.memory.interleaved import access_interleaved, find_interleave_groups
from manycore.compiler.targets.llvm.memory.row_walks import Walk
from manycore.compiler.targets.llvm.memory.tiles import Tiles
from manycore.compiler.targets.llvm.reports import GangReports
from manycore.compiler.targets.llvm.state import FINISH, GangState
from manycore.compiler.targets.llvm.values import compute
from manycore.compiler.targets.llvm.variables import MaskVariable, Variable
from manycore.compiler.targets.llvm.vectors import Mask

# An arm of this few pure operations costs less than the test whether any lane takes it.
_SHORT_ARM = 6
_SHORT_LOOP = 4096
# LLVM's time grows with the values that stay alive times the branches that they cross.
_MAX_INVARIANTS = 256
_MAX_COPIED = 100  # nodes of a loop that is written twice


@dataclass
class _ConstructEnd:
    """The end of a construct."""

    label: str
    results: list[Variable]
    arrived: MaskVariable | None  # kept where some lanes may leave for a construct further out
    is_masked: bool


@dataclass
class _Carried:
    """What a loop hands from iteration to iteration."""

    state: GangState
    loop: Loop
    parameters: list[Variable]
    running: MaskVariable | None

    def set(self, values: Sequence[Value]) -> None:
        for parameter, value in zip(self.parameters, values, strict=True):
            parameter.set(self.state[value], None)
        if self.running:
            self.running.set(self.state.mask)

    def get(self) -> None:
        self.state.values.update(
            zip(self.loop.parameters, (variable.get() for variable in self.parameters), strict=True)
        )
        if self.running:
            self.state.mask = self.running.get()


def _is_short(arm: Region) -> bool:
    is_slow = any(isinstance(node, Op) and node.code in ("sqrt", "math") for node in arm.nodes)
    return len(arm.nodes) <= _SHORT_ARM and all(map(is_movable, arm.nodes)) and not is_slow


class Control:
    polls = True  # whether long loops end once the launch is stopped

    def __init__(
        self,
        state: GangState,
        streamed: Sequence[ir.Buffer] = (),
        walks: dict[Loop, list[Walk]] | None = None,
        inner_loops: dict[Loop, InnerLoop] | None = None,
    ) -> None:
        self.state, self.code, self.vectors = state, state.code, state.vectors
        self.memory, self.reports = GangMemory(state, streamed), GangReports(state)
        self.tiles = Tiles(state, self.memory, walks or {})
        self.inner_loops = inner_loops or {}
        self.joins: dict[ir.Construct, _ConstructEnd] = {}
        self.leaking: set[ir.Construct] = set()
        self.invariant: set[Op] = set()
        self.may_be_idle = False

    def block(self, root: Block, idle: str) -> None:
        """Emits a block that has not been surveyed."""
        self.survey(root, [])
        self.construct(root, idle)

    def survey(self, node: ir.Node, path: list[ir.Construct]) -> None:
        """Finds the constructs that lanes may leave early, and emits what depends on the arguments alone."""
        state = self.state
        if isinstance(node, Op):
            fixed = all(isinstance(value, Const) or value in state.values for value in node.operands)
            is_new = node.result not in state.values and (node.operands or node.code in ir.opcodes.ARGUMENTS)
            if fixed and is_new and is_movable(node) and (len(self.invariant) < _MAX_INVARIANTS or not node.operands):
                self.op(node)
                self.invariant.add(node)
            return
        path.append(node)
        for region in node.regions:
            for inner in region.nodes:
                self.survey(inner, path)
            if region.exit and region.exit.target in state.divergence.masked:
                self.leaking.update(path[path.index(region.exit.target) + 1 :])
        path.pop()

    def nodes(self, nodes: Sequence[ir.Node], idle: str) -> None:
        """Emits the nodes. `idle` is the label to go to once no lane is left running."""
        groups = find_interleave_groups(self.state, nodes)
        for node in nodes:
            if not is_movable(node):
                self._leave_if_idle(idle)
            if isinstance(node, Loop) and node in self.inner_loops:
                run_item_by_item(
                    self.state, node, self.inner_loops[node], self.block, partial(self.construct, node, idle)
                )
            elif not isinstance(node, Op):
                self.construct(node, idle)
            elif node in groups and not any(map(self.tiles.serves, groups[node].places)):
                access_interleaved(self.state, self.memory, node, groups[node])
            elif node not in self.invariant:
                self.op(node)

    def _leave_if_idle(self, idle: str) -> None:
        """Leaves if no lane is on. The test comes late, since values that live across it take registers."""
        if self.may_be_idle and self.state.mask:
            self.code.leave_unless(self.vectors.any(self.state.mask), idle)
        self.may_be_idle = False

    def op(self, op: Op) -> None:
        state = self.state
        if self.tiles.serves(op):
            self.tiles.access(op)
        elif op.result is None:
            emitters = {"store": self.memory.store, "clear": self.memory.clear, "print": self.reports.print}
            emitters.get(op.code, self.reports.check)(op)
        elif op.code == "load":
            state.values[op.result] = self.memory.load(op)
        elif op.code == "math":
            state.values[op.result] = call(state, op, _emit_function)
        elif op.code == "index":
            state.values[op.result] = self.reports.index(op)
        elif op.code in opcodes.ATOMICS:
            state.values[op.result] = atomic(state, self.memory, op)
        elif op.code in opcodes.GROUP:  # only a vectorised inner loop has these, and its group is the gang
            kind = ATOMIC_OF[op.code.removeprefix("group_")]
            state.values[op.result] = state.uniform(op.result.type, total(state, kind, state[op.operands[0]]))
        else:
            state.values[op.result] = compute(state, op)

    def construct(self, node: ir.Construct, idle: str) -> None:
        state, code, entering = self.state, self.code, self.state.mask
        results = [Variable(state, result) for result in node.results]
        arrived = MaskVariable(state) if node in self.leaking else None
        join = self.joins[node] = _ConstructEnd(code.name("end"), results, arrived, node in state.divergence.masked)
        if arrived and join.is_masked:
            arrived.clear()
        for result in results if join.is_masked else ():
            result.clear()
        inner_idle = join.label if join.is_masked else idle
        with code.scope():
            if isinstance(node, Block):
                self.region(node.body, inner_idle)
            elif isinstance(node, Loop):
                self.loop(node, inner_idle)
            elif state.divergence.splits(node):
                self.split(node, idle)
            else:
                self.branch(node, inner_idle)
        code.place(join.label)
        state.mask = arrived.get() if arrived else entering
        self.may_be_idle = arrived is not None and join.is_masked
        state.values.update(zip(node.results, (result.get() for result in results), strict=True))

    def region(self, region: Region, idle: str, writable: Mask | bool = False) -> None:
        """Emits a region. Its exit may write all the lanes of `writable`, if given, since later exits redo them."""
        with self.code.scope():
            self.nodes(region.nodes, idle)
            self._leave_if_idle(idle)
            if region.exit is None:
                self.code.jump(idle)
                return
            join = self.joins[region.exit.target]
            self.arrive(join, region.exit.values, self.state.mask if isinstance(writable, bool) else writable)
            self.code.jump(idle if join.is_masked else join.label)

    def arrive(self, join: _ConstructEnd, values: Sequence[Value], writable: Mask) -> None:
        for result, value in zip(join.results, values, strict=True):
            result.set(self.state[value], writable if join.is_masked else None)
        if join.arrived:
            (join.arrived.add if join.is_masked else join.arrived.set)(self.state.mask)

    def branch(self, node: If, idle: str) -> None:
        entering, otherwise = self.state.mask, self.code.name("else")
        self.code.leave_unless(self.vectors.scalar(self.state[node.condition][0]), otherwise)
        self.region(node.then, idle)
        self.code.place(otherwise)
        self.state.mask = entering
        self.region(node.otherwise, idle)

    def split(self, node: If, idle: str) -> None:
        """Emits a branch under masks. The short arm goes first, and can write all the lanes of its results."""
        state, vectors, entering = self.state, self.vectors, self.state.mask
        taken = [vectors.vector(part) for part in state[self._lane_condition(node, idle)]]
        served: set[ir.Construct] = set()
        for arm in sorted(node.regions, key=lambda arm: not _is_short(arm)):
            after, holds = self.code.name("after"), arm is node.then
            state.mask = vectors.within(entering, taken if holds else [vectors.invert(mask) for mask in taken])
            if not _is_short(arm):
                self.code.leave_unless(vectors.any(state.mask), after, False if node.rarely is holds else None)
            is_first = _is_short(arm) and arm.exit is not None and arm.exit.target not in served
            self.region(arm, after, entering if is_first else False)
            served.update([arm.exit.target] if arm.exit else [])
            self.code.place(after)

    def _lane_condition(self, node: If, idle: str) -> Value:
        """Gives the half of `n < limit and ...` that varies by lane, after a real branch on the uniform half."""
        test = node.condition.op
        if test is None or test.code not in ("and", "or"):
            return node.condition
        shared, own = sorted(test.operands, key=lambda value: not self.state.divergence[value].is_uniform)
        arm = node.otherwise if test.code == "and" else node.then
        if not self.state.divergence[shared].is_uniform or arm.nodes or not arm.exit or arm.exit.target is node:
            return node.condition
        holds = self.vectors.scalar(self.state[shared][0])
        with self.code.when(holds if test.code == "or" else self.state.scalar("not", ir.BOOL, holds), likely=False):
            self.region(arm, idle)
        return own

    def loop(self, node: Loop, idle: str) -> None:
        state, join = self.state, self.joins[node]
        parameters = [Variable(state, parameter) for parameter in node.parameters]
        running = MaskVariable(state) if join.arrived or join.is_masked else None
        carried = _Carried(state, node, parameters, running)
        carried.set(node.initial)
        self.tiles.enter(node)
        if node not in self.tiles.walks:
            first = self._iterations_in_common(node, carried, idle) if self._is_nearly_even(node) else "0"
            self._iterations(node, carried, first, partial(self._leave_at_count, node), idle)
            return
        with self.tiles.stretches(node) as (start, stop):
            self.reports.poll()
            self._iterations_up_to(node, carried, start, stop, idle)
        carried.get()
        self.arrive(join, node.parameters, None)

    def _is_nearly_even(self, node: Loop) -> bool:
        """Whether the lanes' counts differ little, as in `range(local_id, n, group_size)`."""
        divergence, is_small = self.state.divergence, len(list(ir.walk(node))) <= _MAX_COPIED
        is_plain = is_small and len(loops_in(node)) == 1 and not outer_targets(node)
        return bool(node.count and is_plain and divergence.splits(node) and divergence.is_smooth(node.count))

    def _iterations_in_common(self, node: Loop, carried: _Carried, idle: str) -> str:
        """Runs the iterations that every lane has, with no test of their own, and gives their number."""
        assert node.count
        state = self.state
        least = state.scalar("max", node.count.type, total(state, "min", state[node.count]), "0")
        self._iterations_up_to(node, replace(carried, running=None), "0", least, idle)
        return least

    def _iterations_up_to(self, node: Loop, carried: _Carried, start: str, stop: str, idle: str) -> None:
        state, after, entering = self.state, self.code.name("after"), self.state.mask

        def leave_at_stop(iterations: str) -> None:
            assert node.counter
            self.code.leave_unless(state.scalar("lt", node.counter.type, iterations, stop), after)

        with self.code.scope():
            self._iterations(node, carried, start, leave_at_stop, idle)
        self.code.place(after)
        state.mask = entering

    def _iterations(
        self, node: Loop, carried: _Carried, first: str, leave_if_done: Callable[[str], None], idle: str
    ) -> None:
        state, code = self.state, self.code
        counter = Variable(state, node.counter) if node.counter else None

        def go_on_to(iterations: str) -> None:
            assert counter
            counter.set(state.uniform(counter.type, iterations), None)
            carried.get()
            leave_if_done(iterations)
            carried.set(node.parameters)

        if counter:
            go_on_to(first)
        top = code.name("loop")
        code.place(top)
        with code.scope():
            carried.get()
            if counter and node.counter:
                state.values[node.counter] = counter.get()
            if self.polls and self._may_run_long(node):
                self.reports.poll()
            exit = node.body.exit
            if exit is None or exit.target is not node:
                self.region(node.body, idle)
                return
            self.nodes(node.body.nodes, idle)
            carried.set(exit.values)
            self._leave_if_idle(idle)
            if node.counter:
                iterations = self.vectors.scalar(state[node.counter][0])
                go_on_to(code.value(f"add nuw nsw i{node.counter.type.bits} {iterations}, 1"))
            code.jump(top)

    def _leave_at_count(self, node: Loop, iterations: str) -> None:
        assert node.count
        state, vectors, join, type = self.state, self.vectors, self.joins[node], node.count.type
        if not join.is_masked:
            with self.code.when(state.scalar("le", type, vectors.scalar(state[node.count][0]), iterations)):
                self.arrive(join, node.parameters, None)
                self.code.jump(join.label)
            return
        entering = state.mask
        more = [
            state.wide("lt", type, vectors.splat(type, iterations), vectors.vector(part)) for part in state[node.count]
        ]
        state.mask = vectors.within(entering, [vectors.invert(mask) for mask in more])
        self.arrive(join, node.parameters, entering)
        state.mask = vectors.within(entering, more)
        self.code.leave_unless(vectors.any(state.mask), join.label)

    def _may_run_long(self, node: Loop) -> bool:
        """Whether it must poll. A short loop, or one pass over an array, ends soon enough after a fault elsewhere."""
        if node.count is None or len(loops_in(node)) > 1:
            return True
        if node in self.tiles.walks:
            return False
        if isinstance(node.count, Const):
            return bool(node.count.number > _SHORT_LOOP)
        if node.count.type is ir.I32:
            return False
        return not (node.count.op and node.count.op.code == "length")


def _emit_function(state: GangState) -> None:
    """Emits the body of a function of the maths library, whose arguments `state` already holds."""
    control = Control(state)
    control.polls = False  # the caller needs the result
    control.invariant.update(op for op in ir.operations(state.program.body) if op.code == "argument")
    control.block(state.program.body, FINISH)
