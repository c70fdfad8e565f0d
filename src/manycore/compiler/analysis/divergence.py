"""Divergence analysis: finds the values that differ between the work-items of a scope, and where their paths part.

A branch on a varying value splits the items: some run on, while the others wait at the end of a construct around it.
The analysis starts with every value uniform, and widens until nothing changes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

from manycore.compiler import ir
from manycore.compiler.analysis.affine import UNIFORM, VARYING, Pattern, pattern_of
from manycore.compiler.ir import Const, If, Loop, Op, Value
from manycore.compiler.ir.opcodes import Effect, Uniformity

# The constructs at whose ends items wait, each with the branch or loop that sent them there.
Splits = dict[ir.Construct, If | Loop]

POSITIONS = ("global_id", "local_id", "group_id")
_UNRELATED = Pattern(None, 0, by_row=True)
_MAX_SMOOTH_DEPTH = 12
_SMOOTH = frozenset({"add", "sub", "neg", "cast", "min", "max", "quot", "shr", "and", "index", "select"})
_SMOOTH_FOR_FLOATS = frozenset({"mul", "div", "muladd", "fma", "sqrt", "abs", "floor", "ceil", "rint", "trunc"})


@dataclass(frozen=True)
class Scope:
    """The work-items that are compared, described by what differs between them to begin with."""

    inputs: Mapping[tuple[str, int], Pattern]  # the positions and arguments that differ, by opcode and number
    differs: Callable[[ir.Buffer], bool] = lambda buffer: buffer.space == "local"  # in what one offset holds
    spans_groups: bool = False  # whether the collectives differ too
    # Whether they run as one thread. A construct that splits anywhere then runs under a mask from start to end.
    is_masked: bool = True
    loops: Collection[Loop] = ()  # those whose neighbouring iterations are compared, instead of work-items


def _both_ids(patterns: Mapping[int, Pattern]) -> dict[tuple[str, int], Pattern]:
    return {(code, axis): pattern for code in POSITIONS[:2] for axis, pattern in patterns.items()}


# A run of neighbours on the last axis, its lanes, in one or several neighbouring rows.
GANG = Scope(_both_ids({1: Pattern(0, by_row=True), 2: Pattern(1)}))
# Work-items at one place in different groups.
GROUPS = Scope(
    {(code, axis): VARYING for code in ("global_id", "group_id") for axis in range(3)},
    lambda buffer: buffer.space != "global",
    spans_groups=True,
)
# The lanes of one work-item.
TEAM = Scope({}, lambda buffer: False)


def iteration_scope(loops: Collection[Loop]) -> Scope:
    """The lanes of one work-item, if they were to share out the iterations of these loops."""
    return Scope({}, lambda buffer: False, loops=loops)


def function_scope(arity: int) -> Scope:
    """A gang that calls a function, with other arguments in each lane."""
    return Scope({("argument", word): VARYING for word in range(arity)})


def group_scope(program: ir.Program) -> Scope:
    """A group, as the language defines it: what is uniform here may decide whether a barrier is reached."""
    axes = {axis: VARYING for axis, size in enumerate(program.group) if size > 1}
    return Scope(_both_ids(axes), program.written.__contains__, is_masked=False)


def serial_group_scope(program: ir.Program) -> Scope:
    """A group that one thread runs: what is uniform here is computed once for all items."""
    differing = {buffer for buffer in program.written if not buffer.is_cell}
    differing.update(buffer for buffer in program.buffers if buffer.space == "local")
    return Scope(_both_ids(dict.fromkeys(range(3), VARYING)), differing.__contains__)


@dataclass
class Divergence:
    """The result of the analysis. An empty one describes a single work-item, in which everything is uniform."""

    patterns: dict[Value, Pattern] = field(default_factory=dict)
    masked: Splits = field(default_factory=dict)  # the constructs whose ends the items may reach at different times
    waiting: dict[Op | ir.Exit, Splits] = field(default_factory=dict)  # at each exit, barrier and collective

    def __getitem__(self, value: Value) -> Pattern:
        return UNIFORM if isinstance(value, Const) else self.patterns.get(value, UNIFORM)

    def varies(self, value: Value) -> bool:
        return not self[value].is_uniform

    def splits(self, node: ir.Construct) -> bool:
        """Whether the construct's own condition or count varies."""
        deciding = deciding_value(node)
        return deciding is not None and self.varies(deciding)

    def is_smooth(self, value: Value) -> bool:
        """Whether it is likely to change little from lane to lane, as a position does in resampling."""

        @cache
        def follows(value: Value, depth: int) -> bool:
            stride, op = self[value].stride, value.op
            if stride is not None or not op or not depth:
                return stride is not None and abs(stride) <= 2
            keeps = op.code in _SMOOTH or (op.code in _SMOOTH_FOR_FLOATS and value.type.is_float)
            return keeps and all(follows(operand, depth - 1) for operand in op.operands[op.code == "select" :])

        return follows(value, _MAX_SMOOTH_DEPTH)


def deciding_value(node: ir.Construct) -> Value | None:
    """A branch's condition, or a loop's count."""
    return node.condition if isinstance(node, If) else node.count if isinstance(node, Loop) else None


def analyse_divergence(root: ir.Block, scope: Scope = GANG) -> Divergence:
    """Values from outside `root` count as uniform."""
    solver = _Solver(root, scope)
    while solver.changed:
        solver.changed = False
        solver.construct(root, {})
    return solver.result


def along_iterations(loop: Loop) -> Divergence:
    """What differs between a loop's neighbouring iterations, leaving out what it carries. It has no early exit."""
    return analyse_divergence(ir.Block(ir.Region([loop])), iteration_scope([loop]))


class _Solver:
    def __init__(self, root: ir.Block, scope: Scope) -> None:
        self.root, self.scope, self.result = root, scope, Divergence()
        self.depths: dict[ir.Construct, int] = {}  # of the constructs around the current node
        self.after: dict[ir.Construct, Splits] = defaultdict(dict)  # what holds after each, and at a loop's head
        self.diverged: set[ir.Buffer] = set()  # the local buffers to which the items have written differently
        self.changed = True

    @cached_property
    def inflows(self) -> dict[Value, list[Value]]:
        return ir.inflows(self.root)

    def construct(self, node: ir.Construct, splits: Splits) -> Splits:
        """Gives the splits after `node`, from those before it."""
        masked, inside = self.result.masked, dict(splits)
        self.depths[node] = len(self.depths)
        if isinstance(node, Loop):
            self.merge(node.parameters, node.initial)
            inside = self.after[node] | inside
            if node.counter and node in self.scope.loops:
                self.result.patterns[node.counter] = Pattern(1)
        if not isinstance(node, ir.Block) and self.result.splits(node):
            inside[node] = masked[node] = node
        elif self.scope.is_masked and node in masked:
            inside[node] = masked[node]
        for region in node.regions:
            self.region(region, inside)
        if isinstance(node, Loop):
            self.changed |= not self.after[node].keys() <= inside.keys()
            if node not in self.scope.loops:
                self.merge(node.results, (None,) * len(node.results) if node in masked else node.parameters)
        del self.depths[node]
        return self.after[node] | splits

    def region(self, region: ir.Region, splits: Splits) -> None:
        for node in region.nodes:
            if isinstance(node, Op):
                self.op(node, splits)
            else:
                splits = self.construct(node, splits)
        # The items that wait at an inner construct will go on while those at the outer ones still wait.
        for inner in splits:
            self.carry(splits, inner)
        if region.exit:
            self.exit(region.exit, splits)

    def op(self, op: Op, splits: Splits) -> None:
        pattern = None
        if not op.operands and isinstance(op.attribute, int):
            pattern = self.scope.inputs.get((op.code, op.attribute), UNIFORM)
        elif op.code == "lane":
            pattern = Pattern(1) if self.scope is TEAM else UNIFORM
        elif op.code == "gang_max" and self.scope is GANG and self.result.varies(op.operands[0]):
            pattern = UNIFORM
        elif op.code not in ir.opcodes.PURE:
            pattern = self.effect(op, splits)
        if op.result:
            operands = op.operands[:2] if op.code == "index" else op.operands  # the others are only reported
            self.result.patterns[op.result] = pattern or pattern_of(op, [self.result[operand] for operand in operands])

    def effect(self, op: Op, splits: Splits) -> Pattern | None:
        """Notes what `op` does, and gives its result's pattern unless that follows from the operands."""
        opcode = op.opcode
        if opcode.effect is Effect.SYNCHRONISES:
            self.result.waiting[op] = splits
        elif opcode.attribute == "buffer" and self.differs(op.buffer):
            return _UNRELATED
        is_own_write = opcode.effect is Effect.WRITES and opcode.attribute == "buffer" and op.buffer.space == "local"
        if is_own_write and self.scope.inputs and (splits or any(map(self.result.varies, op.operands))):
            self.diverged.add(op.buffer)
            self.changed = True
        if opcode.uniformity is Uniformity.ALWAYS:
            return _UNRELATED if self.scope.spans_groups else UNIFORM
        return _UNRELATED if opcode.uniformity is Uniformity.NEVER else None

    def differs(self, buffer: ir.Buffer) -> bool:
        return self.scope.differs(buffer) or buffer in self.diverged

    def exit(self, exit: ir.Exit, splits: Splits) -> None:
        target, depth = exit.target, self.depths[exit.target]
        self.result.waiting[exit] = splits
        self.carry(splits, target)
        if isinstance(target, Loop):
            self.changed |= self.merge(target.parameters, exit.values)
            return
        left_behind = {holder: cause for holder, cause in splits.items() if self.depths[holder] >= depth}
        for holder, cause in left_behind.items():
            self.carry({target: cause}, holder)
            if target not in self.result.masked:
                self.result.masked[target] = cause
                self.changed = True
        self.merge(target.results, self.agreed(exit) if left_behind else exit.values)

    def agreed(self, exit: ir.Exit) -> tuple[Value | None, ...]:
        """The values of an exit that only some items take, with None where the others may bring something else."""
        crossed = list(self.depths)[self.depths[exit.target] :]
        if self.scope.is_masked or any(isinstance(node, Loop) for node in crossed):
            return (None,) * len(exit.values)
        pairs = zip(exit.receivers, exit.values, strict=True)
        return tuple(value if len(set(self.inflows[receiver])) == 1 else None for receiver, value in pairs)

    def carry(self, splits: Splits, target: ir.Construct) -> None:
        """Notes that the items which wait outside `target` still wait after it."""
        for holder, cause in splits.items():
            if self.depths[holder] < self.depths[target]:
                self.after[target].setdefault(holder, cause)

    def merge(self, receivers: tuple[Value, ...], values: tuple[Value | None, ...]) -> bool:
        """Widens the receivers' patterns to cover the values, and tells whether any has changed."""
        patterns, changed = self.result.patterns, False
        for receiver, value in zip(receivers, values, strict=False):
            new = _UNRELATED if value is None else self.result[value]
            old = patterns.get(receiver, new)
            is_same = not new.guess_age and old.stride == new.stride
            merged = Pattern(new.stride if is_same else None, 0, new.by_row or old.by_row)
            changed |= merged != old
            patterns[receiver] = merged
        return changed
