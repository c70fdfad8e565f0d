"""Lets a work-item work out whether one of its neighbours, its twin, runs the same operation.

The answer is computed by copies of the operations that lead there, with the twin's position in place of the item's own.
It errs only towards no.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from manycore.compiler import ir
from manycore.compiler.analysis.affine import VARYING
from manycore.compiler.analysis.divergence import POSITIONS, Scope, analyse_divergence
from manycore.compiler.frontend.types.symbolic import i64
from manycore.compiler.signature import DISJOINT_WORD, GRID_WORD

# The path from the program's body down to a node: each construct, and the region of it that is taken.
Path = tuple[tuple[ir.Construct, ir.Region], ...]

_MAX_COPIES = 200
_TRUE = ir.Const(ir.BOOL, True)


class Unknown(Exception):
    """The item can't tell what its twin does."""


@dataclass(frozen=True)
class Twin:
    axis: int
    steps: tuple[int, int, int]  # what it adds to each of `POSITIONS`

    @property
    def shares_group(self) -> bool:
        return not self.steps[2]

    def step(self, op: ir.Op) -> int:
        return self.steps[POSITIONS.index(op.code)] if op.code in POSITIONS and op.attribute == self.axis else 0


def twins_in(program: ir.Program) -> Iterator[Twin]:
    """On each axis, the next item of the group, and the same item of the next group."""
    for axis in range(3 - program.rank, 3):
        if program.group[axis] > 1:
            yield Twin(axis, (1, 1, 0))
        yield Twin(axis, (program.group[axis], 0, 1))


class Differences:
    """The divergence between an item and its twin."""

    def __init__(self, program: ir.Program, twin: Twin) -> None:
        self.twin, self.group, self.written = twin, program.group, program.written
        inputs = {(code, twin.axis): VARYING for code, step in zip(POSITIONS, twin.steps, strict=True) if step}
        is_apart = not twin.shares_group
        scope = Scope(inputs, lambda buffer: is_apart and buffer.space == "shared", is_apart, is_masked=False)
        divergence = analyse_divergence(program.body, scope)
        self.varies, self.waiting = divergence.varies, divergence.waiting


class Question:
    """Whether the twin gets to `op` too. `code` computes the answer, and belongs just before `op`."""

    def __init__(self, differences: Differences, path: Path, op: ir.Op) -> None:
        self.differences, self.path = differences, path
        self.code = ir.Builder(ir.Region())
        self.code.position = op.position
        self.before: list[ir.Node] = []  # the nodes that the item has passed in the regions of `path`
        self.visible: set[ir.Value] = set()
        for (construct, region), stop in zip(path, [*(inner for inner, _ in path[1:]), op], strict=True):
            self.before += region.nodes[: region.nodes.index(stop)]
            if isinstance(construct, ir.Loop):
                self.visible.update(construct.parameters, filter(None, [construct.counter]))
        for node in self.before:
            self.visible.update(filter(None, [node.result]) if isinstance(node, ir.Op) else node.results)
        self.copies: dict[ir.Value, ir.Value] = {}
        self.branches = {
            result: node
            for passed in self.before
            for node in ir.walk(passed)
            if isinstance(node, ir.If)
            for result in node.results
        }
        self.first_iterations: set[ir.Loop] = set()  # the loops of whose other iterations it knows nothing
        self.budget = _MAX_COPIES
        self.in_range: list[ir.Value] = []  # that the twin's indices are

    def answer(self, uses_groups: bool, has_whole_groups: bool) -> ir.Value:
        """Raises `Unknown`. `uses_groups` is whether an item's group can matter to what it does."""
        code, twin = self.code, self.differences.twin
        conditions = [*self._enters(), *map(self._not, self._leaves())]
        conditions += [
            _add_first_iteration_flag(loop)
            for loop, _ in self.path
            if isinstance(loop, ir.Loop) and loop in self.first_iterations
        ]
        grid = code.op("argument", type=ir.I64, attribute=GRID_WORD + twin.axis)
        # Without conditions, or groups that the grid cuts short, the answer is one for the whole launch.
        is_own = bool(conditions) or (uses_groups and not has_whole_groups)
        position = code.op("global_id", attribute=twin.axis) if is_own else i64(0)
        conditions.append(code.op("lt", code.op("add", position, i64(twin.steps[0])), grid))
        if twin.shares_group and uses_groups and is_own:
            last = i64(self.differences.group[twin.axis] - 1)
            conditions.append(code.op("lt", code.op("local_id", attribute=twin.axis), last))
        return self._all([*conditions, *self.in_range])

    def _all(self, conditions: Sequence[ir.Value]) -> ir.Value:
        return reduce(lambda a, b: self.code.op("and", a, b), conditions) if conditions else _TRUE

    def _not(self, condition: ir.Value) -> ir.Value:
        return self.code.op("not", condition)

    def _takes(self, branch: ir.If, region: ir.Region) -> ir.Value:
        condition = self._copy(branch.condition)
        return condition if region is branch.then else self._not(condition)

    def _enters(self) -> Iterator[ir.Value]:
        for construct, region in self.path:
            if isinstance(construct, ir.If) and self.differences.varies(construct.condition):
                yield self._takes(construct, region)
            elif isinstance(construct, ir.Loop):
                inside = set(ir.walk(construct)) - {construct}
                for exit in ir.exits(construct):
                    is_leaving = exit.target is not construct and exit.target not in inside
                    if is_leaving and not inside.isdisjoint(self.differences.waiting[exit].values()):
                        self.first_iterations.add(construct)  # later, the twin may have left
                if construct.count and construct.counter and self.differences.varies(construct.count):
                    yield self.code.op("lt", construct.counter, self._copy(construct.count))

    def _leaves(self) -> Iterator[ir.Value]:
        """For each `return`, `break` or `continue` that the item has passed by, whether the twin may take it."""
        around = {construct for construct, _ in self.path}
        for passed in self.before:
            for node, path in paths(passed):
                for region in () if isinstance(node, ir.Op) else node.regions:
                    exit = region.exit
                    if exit and exit.target in around and self.differences.waiting[exit]:
                        steps = (*path, (node, region))
                        yield self._all([self._takes(*step) for step in steps if isinstance(step[0], ir.If)])  # type: ignore[arg-type]

    def _copy(self, value: ir.Value) -> ir.Value:
        """What `value` is for the twin."""
        if isinstance(value, ir.Const) or (value in self.visible and not self.differences.varies(value)):
            return value
        if value not in self.copies:
            self.budget -= 1
            if self.budget < 0:
                raise Unknown
            self.copies[value] = self._copy_op(value.op) if value.op else self._copy_result(value)
        return self.copies[value]

    def _copy_result(self, value: ir.Value) -> ir.Value:
        for loop, _ in self.path:
            if isinstance(loop, ir.Loop) and value in loop.parameters:
                self.first_iterations.add(loop)
                return self._copy(loop.initial[loop.parameters.index(value)])
        branch = self.branches.get(value)
        exits = [exit for exit in ir.exits(branch) if exit.target is branch] if branch else []
        if not branch or exits != [branch.then.exit, branch.otherwise.exit]:
            raise Unknown
        number = branch.results.index(value)
        return self.code.op("select", *map(self._copy, (branch.condition, *(exit.values[number] for exit in exits))))

    def _copy_op(self, op: ir.Op) -> ir.Value:
        assert op.result is not None
        code = self.code
        if op.code in POSITIONS:
            return code.op("add", code.op(op.code, attribute=op.attribute), i64(self.differences.twin.step(op)))
        if op.code == "bounded":
            return self._copy(op.operands[0])
        if op.code == "index":
            index, length = map(self._copy, op.operands[:2])
            self.in_range += [code.op("le", i64(0), index), code.op("lt", index, length)]
            return index
        if op.code == "load" and op.buffer.space == "global" and op.attribute not in self.differences.written:
            return self._copy_load(op)
        if op.code not in ir.opcodes.PURE - ir.opcodes.PINNED or (op.relaxed and op.result.type.is_float):
            raise Unknown
        return code.op(op.code, *map(self._copy, op.operands), type=op.result.type, attribute=op.attribute)

    def _copy_load(self, op: ir.Op) -> ir.Value:
        """The twin's element of an array that the item has read too, unless another argument writes that memory."""
        code, offset = self.code, self._copy(op.operands[0])
        if op.result not in self.visible:
            raise Unknown
        # The item's own offset was in range, so the twin's is if they differ only in indices that are.
        pending = [op.operands[0]]
        while pending:
            part = pending.pop()
            if not self.differences.varies(part):
                continue
            if part.op is None or part.op.code not in ("element", "add", "mul", "index"):
                raise Unknown
            if part.op.code != "index":
                pending += part.op.operands
            elif self.differences.varies(part.op.operands[1]):
                raise Unknown
        self.in_range.append(code.op("ne", code.op("argument", type=ir.I64, attribute=DISJOINT_WORD), i64(0)))
        guard = ir.If(self._all(self.in_range), results=(ir.Value(op.buffer.type),), position=code.position)
        with code.inside(guard.then):
            guard.then.exit = ir.Exit(guard, (code.op("load", offset, attribute=op.attribute),))
        guard.otherwise.exit = ir.Exit(guard, (ir.Const(op.buffer.type, 0),))
        code.append(guard)
        return guard.results[0]


def _add_first_iteration_flag(loop: ir.Loop) -> ir.Value:
    loop.initial += (_TRUE,)
    loop.parameters += (ir.Value(ir.BOOL),)
    loop.results += (ir.Value(ir.BOOL),) if loop.count else ()
    if loop.body.exit and loop.body.exit.target is loop:
        loop.body.exit.values += (ir.Const(ir.BOOL, False),)
    return loop.parameters[-1]


def paths(root: ir.Node, path: Path = ()) -> Iterator[tuple[ir.Node, Path]]:
    """`root` and every node inside it, in program order, each with the path to it."""
    yield root, path
    if not isinstance(root, ir.Op):
        for region in root.regions:
            inner = (*path, (root, region))
            for node in region.nodes:
                yield from paths(node, inner)
