"""Makes a launch on a GPU end promptly and safely after a fault. Both passes work in place."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.analysis.inactive_items import InactiveItems, exit_target, relies_on_checks
from manycore.compiler.analysis.induction import SHORT_RUN, is_short
from manycore.compiler.analysis.uses import loops_in
from manycore.compiler.ir import I32, U32, Block, Const, Exit, If, Loop, Op, Region, Value, opcodes
from manycore.compiler.passes.folding import FALSE, TRUE
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.scalar.dead_code import remove_dead_code
from manycore.compiler.passes.target_info import TargetInfo

# A loop around others looks for another item's fault once in so many iterations.
_OUTER_PERIOD = 16


def poll_for_faults(program: ir.Program) -> ir.Program:
    """Adds a `poll` to each loop that may be long, if the program can fault."""
    nodes = list(ir.walk(program.body))
    if not any(isinstance(node, Op) and node.code == "check" for node in nodes):
        return program
    for loop in (node for node in nodes if isinstance(node, Loop)):
        if is_short(loop):
            continue
        period = _OUTER_PERIOD if len(loops_in(loop)) > 1 else SHORT_RUN
        build, counter = ir.Builder(Region()), loop.counter or Value(U32)
        if loop.counter is None:
            loop.initial, loop.parameters = (*loop.initial, Const(U32, 0)), (*loop.parameters, counter)
            if loop.body.exit and loop.body.exit.target is loop:
                loop.body.exit.values += (build.op("add", counter, Const(U32, 1)),)
        last = Const(counter.type, period - 1)
        build.effect("poll", build.op("eq", build.op("and", counter, last), last))
        loop.body.nodes[:0] = build.region.nodes
    return program


def deactivate_at_faults(program: ir.Program, target: TargetInfo) -> ir.Program:
    """Lowers `check` and `poll` so that an item which faults runs on, inactive, where it can't simply leave.

    Each barrier becomes a vote, after which one inactive item has made the whole group inactive. The group also votes
    before each collective, and before it follows a tainted value towards a barrier.
    """
    codes = {op.code for op in ir.operations(program.body)}
    others_wait = not target.serial_groups and not codes.isdisjoint(opcodes.GROUP)
    if "check" not in codes or (target.returns_early and not others_wait):
        return program
    return remove_dead_code(_Deactivator(program, target).run())


class _Activity(NamedTuple):
    """The values that the pass carries through the program."""

    item: Value  # whether this item is active
    group: Value  # whether all were, at the last vote
    ballot: Value  # which of the two ballots the next vote uses


class _Deactivator:
    def __init__(self, program: ir.Program, target: TargetInfo) -> None:
        self.program, self.target = program, target
        self.analysis = InactiveItems(program)
        self.build = ControlBuilder(Region())
        self.active = _Activity(TRUE, TRUE, Const(I32, 0))
        self.ballots: ir.Buffer | None = None
        self.carried: dict[ir.Construct, int] = {program.body: 0}  # how many fields of `_Activity` an exit hands over
        self.replaced: dict[ir.Construct, ir.Construct] = {}

    def run(self) -> ir.Program:
        body = self.program.body
        self.region(body.body, body)
        if self.ballots is None:
            return self.program
        build = ControlBuilder(Region())
        with build.when(build.op("eq", build.local_index(self.program.group), Const(I32, 0))):
            for ballot in range(2):
                build.effect("store", Const(I32, ballot), Const(U32, 0), attribute=self.ballots)
        build.effect("barrier")
        body.body.nodes[:0] = build.region.nodes
        return replace(self.program, buffers=(*self.program.buffers, self.ballots))

    def exit(self, target: ir.Construct, values: tuple[Value, ...] | None = None) -> Exit:
        """Makes an exit that also hands over the activity. Without `values`, only inactive items take it."""
        count = self.carried[target]
        target = self.replaced.get(target, target)
        if values is None:
            receivers = Exit(target).receivers
            values = tuple(Const(receiver.type, 0) for receiver in receivers[: len(receivers) - count])
        return Exit(target, (*values, *self.active[:count]))

    def receivers(self, node: ir.Construct) -> tuple[Value, ...]:
        return tuple(Value(value.type) for value in self.active[: self.carried[node]])

    def receive(self, node: ir.Construct, before: _Activity, receivers: tuple[Value, ...]) -> None:
        count = self.carried[node]
        self.active = _Activity(*receivers[len(receivers) - count :], *before[count:])

    def region(self, region: Region, owner: ir.Construct) -> None:
        """Rewrites the region, and gives it an exit if it had none: inactive items do reach its end."""
        target, values = (
            (region.exit.target, region.exit.values) if region.exit else (exit_target(region) or owner, None)
        )
        nodes, region.nodes = region.nodes, []
        with self.build.inside(region):
            for node in nodes:
                if isinstance(node, Op):
                    self.op(node)
                else:
                    self.construct(node)
        region.exit = self.exit(target, values)

    def construct(self, node: ir.Construct) -> None:
        is_deciding = node in self.analysis.deciding
        if is_deciding and isinstance(node, If):
            node.condition = self.agreed(node.condition)
        elif is_deciding and isinstance(node, Loop) and node.count:
            node.count = self.agreed(node.count)
        may_fault = any(op.code in ("check", "poll") for op in ir.operations(node))
        may_vote = is_deciding and (may_fault or self.active.item != self.active.group)
        self.carried[node] = len(self.active) if may_vote else int(may_fault)
        if not isinstance(node, Loop) or node.count:
            node.results += self.receivers(node)
        before = self.active
        if isinstance(node, Loop):
            new: ir.Construct = self.loop(node, is_deciding)
        elif isinstance(node, If) and (arm := next(filter(_always_faults, node.regions), None)):
            new = self.faulting_branch(node, arm)
        else:
            for region in (new := node).regions:
                self.active = before
                self.region(region, node)
        self.build.append(new)
        self.receive(node, before, new.results)

    def faulting_branch(self, node: If, arm: Region) -> Block:
        """The items that take `arm` all fault there. They go on into the other arm, where the active ones are."""
        other = node.otherwise if arm is node.then else node.then
        block = self.replaced[node] = Block(other, node.results)
        branch = If(node.condition, position=node.position, rarely=node.rarely)
        self.carried[branch], before = self.carried[node], self.active
        branch.results, empty = self.receivers(branch), Region([], self.exit(branch, ()))
        branch.then, branch.otherwise = (arm, empty) if arm is node.then else (empty, arm)
        self.region(arm, branch)
        self.receive(branch, before, branch.results)
        self.region(other, node)
        other.nodes.insert(0, branch)
        return block

    def loop(self, loop: Loop, is_deciding: bool) -> ir.Construct:
        """An inactive item leaves a long loop before the next iteration, but a deciding one only with its group."""
        is_long = any(isinstance(node, Op) and node.code == "poll" for node in loop.body.nodes)
        loop.initial += self.active[: self.carried[loop]]
        loop.parameters += self.receivers(loop)
        self.receive(loop, self.active, loop.parameters)
        test = If(self.active.group if is_deciding else self.active.item)
        self.region(loop.body, loop)
        if not is_long:
            return loop
        block = Block(Region([loop]), loop.results or self.receivers(loop))
        if loop.count:
            loop.results = tuple(Value(result.type) for result in loop.results)
            block.body.exit = Exit(block, loop.results)
        test.then.exit, test.otherwise.exit = Exit(test), Exit(block, loop.parameters[-len(block.results) :])
        loop.body.nodes.insert(0, test)
        return block

    def op(self, op: Op) -> None:
        build, active = self.build, self.active.item
        build.position = op.position
        if op.code == "check":
            with build.when(self.while_active(build.op("not", op.operands[0]))) as fails:
                build.effect("fault", *op.operands[1:], attribute=op.attribute)
            passes = self.while_active(op.operands[0]) if self.target.predicates else _merge(fails, FALSE, active)
            self.active = self.active._replace(item=passes)
        elif op.code == "poll":
            with build.when(op.operands[0]) as due:
                goes_on = self.while_active(build.op("not", build.op("launch_faulted")))
            self.active = self.active._replace(item=_merge(due, goes_on, active))
        elif op.code in opcodes.GROUP:
            if not self.vote() or op.code != "barrier":
                build.append(op)
        elif active != TRUE and relies_on_checks(op) and (self.target.traps or _is_visible(op)):
            with build.when(active) as branch:
                inner = replace(op, result=op.result and Value(op.result.type))
                build.append(inner)
            if op.result and inner.result:
                _merge(branch, inner.result, Const(op.result.type, 0), op.result)
        else:
            build.append(op)

    def while_active(self, condition: Value) -> Value:
        return condition if self.active.item == TRUE else self.build.op("and", self.active.item, condition)

    def agreed(self, value: Value) -> Value:
        """Gives the condition or count of a deciding construct a value that is the same for the whole group."""
        if value not in self.analysis.tainted or self.active.item == TRUE:
            return value
        self.vote()
        return self.build.op("select", self.active.group, value, Const(value.type, 0))

    def vote(self) -> bool:
        """Builds a barrier that shares the items' faults, unless none can be new. Tells whether it did."""
        build, (item, group, ballot) = self.build, self.active
        if item == group:
            return False
        if self.target.votes:  # such a target also lets a whole group leave, so what follows needs no guard
            with build.when(build.op("not", build.op("barrier_all", item))) as branch:
                pass
            branch.then.exit, group = Exit(self.program.body), TRUE
        else:  # two ballots take turns, so that none is written while a slower item still reads it
            self.ballots = self.ballots or ir.Buffer("", U32, "shared", U32.size, length=2)
            with build.when(build.op("not", item)):
                build.effect("store", ballot, Const(U32, 1), attribute=self.ballots)
            build.effect("barrier")
            group = build.op("eq", build.op("load", ballot, attribute=self.ballots), Const(U32, 0))
            ballot = build.op("xor", ballot, Const(I32, 1))
        self.active = _Activity(group, group, ballot)
        return True


def _always_faults(region: Region) -> bool:
    return region.exit is None and exit_target(region) is None


def _is_visible(op: Op) -> bool:
    return op.code in opcodes.WRITES or op.code == "print"


def _merge(branch: If, then: Value, otherwise: Value, result: Value | None = None) -> Value:
    """Gives `branch` one result, which may be a value that had another definition."""
    result = result or Value(then.type)
    branch.then.exit, branch.otherwise.exit = Exit(branch, (then,)), Exit(branch, (otherwise,))
    branch.results, result.op = (result,), None
    return result
