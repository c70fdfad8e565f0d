"""Sums what an adjoint adds to one element, by running a slice of it for each work-item and iteration that does."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeVar

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import POSITIONS
from manycore.compiler.analysis.uses import free_values, used_values
from manycore.compiler.expansion.expander import Expander, Values
from manycore.compiler.ir import BOOL, F32, I64, Const, Exit, If, Loop, Op, Value, opcodes
from manycore.compiler.passes.autodiff.accumulation.indices import Access, Indices, grid_axis, wrapped
from manycore.compiler.passes.autodiff.accumulation.transposition import Equation, Variable
from manycore.compiler.passes.rewriter import values_like
from manycore.compiler.passes.scalar.dead_code import remove_dead_code

ZERO = Const(I64, 0)
_Term = TypeVar("_Term", Variable, Value)


class Slicer(Expander):
    """Sums the terms of additions that share their equations and their loops, by running a slice of the program.

    Its own position has the indices of the equations, and then, with `lanes`, the number of a partial sum. The three
    words after the program's own hold the grid that the program had.
    """

    def __init__(
        self,
        program: ir.Program,
        indices: Indices,
        accesses: Sequence[Access],
        equations: Sequence[Equation],
        stale: Collection[Op],
    ) -> None:
        super().__init__()
        self.program, self.indices, self.accesses, self.equations = program, indices, accesses, equations
        self.stale = stale  # the loads that see what the program has written
        type = accesses[0].op.buffer.type
        self.sums: Values = (Const(F32 if type.size < 4 else type, 0),) * len(accesses)
        self.variables: dict[Variable, Value] = {}
        self.element: dict[int, Value] = {}
        self.kept_loops = 0  # those around the additions
        self._left = {access.op: number for number, access in enumerate(accesses)}
        self._around = {c for c in ir.constructs(program.body) if not self._left.keys().isdisjoint(ir.operations(c))}
        self._bounded = set[Variable]()
        self._end, self._open_loops = ir.Block(), 0

    def run(self, element: Sequence[Value], lanes: tuple[Value, Value] | None) -> ir.Block | None:
        """A block whose results are the sums.

        `lanes` is this partial sum's number, and their count. The result is None if the terms depend on more than the
        slice has, such as earlier iterations or stores.
        """
        self.element = {equation.axis: index for equation, index in zip(self.equations, element, strict=True)}
        outer = ir.Block(results=self._fresh_sums())
        with self.build.inside(outer.body):
            with ExitStack() as nest:
                self._enumerate(nest, lanes)
                self._end.results = self._fresh_sums()
                self.targets[self.program.body] = self._end
                self._region(self.program.body.body, self._end.body)
                self.build.append(self._end)
                self.sums = self._end.results
            outer.body.exit = Exit(outer, self.sums)
        _prune(replace(self.program, body=outer))
        return outer if set(free_values(outer)) <= {*element, *(lanes or ())} else None

    def _enumerate(self, nest: ExitStack, lanes: tuple[Value, Value] | None) -> None:
        """Gives each variable its value, within loops over those that the equations leave free."""
        unknowns = {equation.unknown for equation in self.equations}
        named = {variable for equation in self.equations for variable, _ in equation.variables}
        axes = [axis for axis in range(3 - self.program.rank, 3) if axis not in unknowns]
        for equation in self.equations:
            if not equation.variables:
                self._solve(nest, equation)
        free: list[Variable] = [*axes, *(loop for loop in self.accesses[0].loops if loop in named)]
        for variable in free:
            extent = self._extent(variable)
            assert extent
            if lanes and variable == axes[-1]:
                lane, count = lanes
                turns = self.build.op(
                    "floordiv", self.build.add(extent, self.build.op("sub", count, Const(I64, 1))), count
                )
                turn = nest.enter_context(self._loop(turns))
                self._bind(nest, variable, self.build.add(self.build.multiply(turn, count), lane))
            else:
                self.variables[variable] = nest.enter_context(self._loop(extent))
                self._bounded.add(variable)
        for equation in self.equations:
            if equation.variables:
                self._solve(nest, equation)

    def _solve(self, nest: ExitStack, equation: Equation) -> None:
        build = self.build
        terms = [(self.variables[variable], factor) for variable, factor in self._sorted(equation.variables)]
        terms += [(self.uniform(value), factor) for value, factor in self._sorted(equation.uniforms)]
        value = build.add(self.element[equation.axis], Const(I64, -equation.constant))
        for term, factor in terms:
            value = build.add(value, build.multiply(term, Const(I64, -factor)))
        self._bind(nest, equation.unknown, build.multiply(value, Const(I64, equation.sign)))

    def _sorted(self, terms: Collection[tuple[_Term, int]]) -> list[tuple[_Term, int]]:
        """In an order that is the same in each process, since the text keys the disk cache."""
        return sorted(terms, key=lambda term: term[0] if isinstance(term[0], int) else 3 + self.indices.order[term[0]])

    def _bind(self, nest: ExitStack, variable: Variable, value: Value) -> None:
        self.variables[variable] = value
        if extent := self._extent(variable):
            nest.enter_context(self._within(value, extent))
            self._bounded.add(variable)

    def _extent(self, variable: Variable) -> Value | None:
        if isinstance(variable, int):
            return self.build.op("argument", type=I64, attribute=self.program.words + variable)
        assert variable.count
        return self.uniform(variable.count) if self.indices.is_uniform(variable.count) else None

    def uniform(self, value: Value) -> Value:
        """Computes a value that follows from the arguments, where no promise about it may hold."""
        known: dict[Value, Value] = {}

        def copy(value: Value) -> Value:
            if (op := value.op) is None or value in known:
                return known.get(value, value)
            operands = [copy(operand) for operand in op.operands]
            if op.code == "index":
                known[value] = wrapped(self.build, *operands[:2])
            else:
                (known[value],) = self.expand(op, [(operand,) for operand in operands])
            return known[value]

        return copy(value)

    def _fresh_sums(self) -> Values:
        return values_like(self.sums)

    @contextmanager
    def _loop(self, count: Value) -> Iterator[Value]:
        loop = Loop(self.sums, self._fresh_sums(), count, counter := Value(I64), results=self._fresh_sums())
        self.sums = loop.parameters
        self.kept_loops += 1
        with self.build.inside(loop.body):
            yield counter
        loop.body.exit, self.sums = Exit(loop, self.sums), loop.results
        self.build.append(loop)

    @contextmanager
    def _within(self, value: Value, extent: Value) -> Iterator[None]:
        branch = If(self.build.op("and", self.build.op("le", ZERO, value), self.build.op("lt", value, extent)))
        branch.results, branch.otherwise.exit = self._fresh_sums(), Exit(branch, self.sums)
        with self.build.inside(branch.then):
            yield
        branch.then.exit, self.sums = Exit(branch, self.sums), branch.results
        self.build.append(branch)

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        """A value that the slice can't have is left undefined."""
        build = self.build
        if op in self._left:
            self._add(self._left.pop(op), operands[1][0])
        elif op.code == "global_id":
            return (self.variables.get(op.axis, ZERO),)
        elif op.result and (axis := grid_axis(op.result)) is not None:
            return (build.op("argument", type=op.result.type, attribute=self.program.words + axis),)
        elif op.code == "index":  # the launch has passed its checks
            return (build.op("index", operands[0][0], operands[1][0]),)
        elif op.code in opcodes.PURE.difference(POSITIONS) or (
            op.code == "load" and op.buffer.space == "global" and op not in self.stale
        ):
            return super().expand(op, operands)
        return (Value(op.result.type),) if op.result else ()

    def _add(self, number: int, term: Value) -> None:
        """Adds the term unless its index was clamped or has wrapped. The program itself adds those."""
        build, total = self.build, self.sums[number]
        indices = self.accesses[number].indices or ()
        is_here: Value = Const(BOOL, True)
        for axis, index in self.element.items():
            if self.indices.exact(indices[axis]) != self.indices.usual(indices[axis]):
                is_here = build.op("and", is_here, build.op("eq", self._of(indices[axis])[0], index))
        build.relaxed = self.accesses[number].op.relaxed
        added = build.op("add", total, term if term.type is total.type else build.op("cast", term, type=total.type))
        self.sums = (*self.sums[:number], build.op("select", is_here, added, total), *self.sums[number + 1 :])

    def _region(self, old: ir.Region, new: ir.Region) -> None:
        with self.build.inside(new):
            for node in old.nodes:
                if not self._left and not self._open_loops:
                    break
                if isinstance(node, Op):
                    self._nodes(ir.Region([node]))
                elif isinstance(node, Loop) and node in self.variables:
                    self._one_iteration(node)
                else:
                    self.build.append(self._construct(node))
        if not self._left and not self._open_loops:
            new.exit = Exit(self._end, self.sums)
        elif old.exit:
            target = old.exit.target
            values = () if target in self.variables else self._flat(old.exit.values)
            new.exit = Exit(self.targets[target], (*values, *(self.sums if target in self._around else ())))

    def _construct(self, old: ir.Construct) -> ir.Construct:
        carried = self.sums if old in self._around else ()
        new: ir.Construct = If(self._of(old.condition)[0], rarely=old.rarely) if isinstance(old, If) else ir.Block()
        if isinstance(old, Loop):
            inside = self._fresh_sums() if carried else ()
            new = Loop((*self._flat(old.initial), *carried), (*self._define(old.parameters), *inside))
            if old.count and old.counter:
                (new.count,), (new.counter,) = self._of(old.count), self._define((old.counter,))
            self.sums = inside or self.sums
        is_kept_loop = isinstance(old, Loop) and bool(carried)
        self.kept_loops += is_kept_loop
        self._open_loops += is_kept_loop
        before = self.sums
        after = self._fresh_sums() if carried and (not isinstance(old, Loop) or old.count) else ()
        self.targets[old], new.results = new, (*self._define(old.results), *after)
        for source, region in zip(old.regions, new.regions, strict=True):
            self.sums = before
            self._region(source, region)
        self._open_loops -= is_kept_loop
        self.sums = after or before
        return new

    def _one_iteration(self, old: Loop) -> None:
        """What the loop carries is left undefined."""
        assert old.count and old.counter
        self._define((*old.parameters, *old.results))
        self.values[old.counter] = (counter := self.variables[old],)
        with ExitStack() as nest:
            if old not in self._bounded:
                nest.enter_context(self._within(counter, self._of(old.count)[0]))
            block = self.targets[old] = ir.Block(results=self._fresh_sums())
            self._region(old.body, block.body)
            self.build.append(block)
            self.sums = block.results


def _prune(program: ir.Program) -> None:
    """A branch keeps its condition alive until the branch itself is gone, so this takes several rounds."""
    size = None
    while size != (size := len(used_values(remove_dead_code(program).body))):
        pass
