"""Builds gathers, which have a work-item for each element of an array, and take additions over from an adjoint."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from manycore.compiler import ir
from manycore.compiler.analysis.uses import loops_in, used_values
from manycore.compiler.expansion.expander import Expander, Values
from manycore.compiler.ir import BOOL, I64, Const, Exit, If, Loop, Op, Value, opcodes
from manycore.compiler.passes.autodiff.accumulation.bounding import bound_loops
from manycore.compiler.passes.autodiff.accumulation.indices import Access, Indices, is_in_range
from manycore.compiler.passes.autodiff.accumulation.sharing import Shadow
from manycore.compiler.passes.autodiff.accumulation.slicing import Slicer
from manycore.compiler.passes.autodiff.accumulation.transposition import Equation, transpose
from manycore.compiler.passes.rewriter import simplify
from manycore.compiler.passes.scalar.dead_code import remove_dead_code
from manycore.compiler.signature import GRID_WORD

# A gather computes its terms again. That pays while one takes no more than this, in simple operations.
_MAX_COST = 96
_COSTS = {"math": 24, "call": 24, "div": 4, "sqrt": 4, "element": 0, "index": 0} | dict.fromkeys(opcodes.ARGUMENTS, 0)
# Each slice takes a walk over the program, so this bounds the time to compile.
_MAX_VISITS = 100_000
_GROUPS = {1: (1, 1, 256), 2: (1, 8, 32), 3: (1, 8, 32)}

Slice = tuple[tuple[Equation, ...], list[Access]]


@dataclass(eq=False)
class Gather:
    """The additions to one array whose indices vary on the same axes. It runs before the adjoint.

    Its programs take the adjoint's arguments, and then the three lengths of the adjoint's grid.
    """

    owner: Gathers
    buffer: ir.Buffer
    axes: tuple[int, ...]
    slices: list[Slice]

    @property
    def spans_loop(self) -> bool:
        """Whether an index follows a loop, so that the adjoint's grid says nothing of the elements that it reaches."""
        return any(isinstance(equation.unknown, Loop) for equations, _ in self.slices for equation in equations)

    @property
    def free_axes(self) -> list[int]:
        """The axes of the adjoint's grid over which each element's sum runs, in all of the additions."""
        unknowns = {equation.unknown for equations, _ in self.slices for equation in equations}
        return [axis for axis in range(3 - self.owner.program.rank, 3) if axis not in unknowns]

    @cached_property
    def whole(self) -> ir.Program:
        """Its grid has the lengths of `axes`."""
        return self._program(is_split=False)

    @cached_property
    def split(self) -> ir.Program:
        """A reduction. Its grid has one more axis, of partial sums, which it adds atomically. It needs a free axis."""
        return self._program(is_split=True)

    def _program(self, is_split: bool) -> ir.Program:
        adjoint, body = self.owner.program, ir.Block()
        build, rank = ir.Builder(body.body), len(self.axes) + is_split
        element = [build.op("global_id", attribute=axis) for axis in range(3 - rank, 3)]
        lanes = (element.pop(), build.op("argument", type=I64, attribute=GRID_WORD + 2)) if is_split else None
        totals: dict[tuple[Value, ...], tuple[Slicer, Value]] = {}  # by the indices that don't vary
        for equations, accesses in self.slices:
            slicer = self.owner.slicer(equations, accesses)
            block = slicer.run(element, lanes)
            assert block
            build.append(block)
            for access, total in zip(accesses, block.results, strict=True):
                fixed = tuple(index for axis, index in enumerate(access.indices or ()) if axis not in self.axes)
                totals[fixed] = slicer, build.op("add", totals[fixed][1], total) if fixed in totals else total
        for fixed, (slicer, total) in totals.items():
            slicer.build = build
            indices = [slicer.uniform(index) for index in fixed]
            for axis, index in zip(self.axes, element, strict=True):
                indices.insert(axis, index)
            # An index that doesn't vary may be out of range, if no work-item came to use it.
            # A total of 0 is added too, since its own derivative may be anything.
            branch = If(is_in_range(build, (x for x in self.buffer.axes if x.number not in self.axes), indices))
            branch.then.exit, branch.otherwise.exit = Exit(branch), Exit(branch)
            with build.inside(branch.then):
                self._update(build, build.op("element", *indices, attribute=self.buffer), total, is_split)
            build.append(branch)
        body.body.exit = Exit(body)
        buffers = tuple(buffer for buffer in adjoint.buffers if buffer.space == "global")
        program = replace(adjoint, body=body, buffers=buffers, sites=(), words=adjoint.words + 3, rank=rank)
        program = remove_dead_code(simplify(replace(program, group=_GROUPS[rank])))
        return remove_dead_code(simplify(bound_loops(program)))

    def _update(self, build: ir.Builder, offset: Value, total: Value, is_atomic: bool) -> None:
        buffer = self.buffer
        if is_atomic:
            build.op("atomic_add", offset, build.op("cast", total, type=buffer.type), attribute=buffer)
            return
        old = build.op("cast", build.op("load", offset, attribute=buffer), type=total.type)
        build.effect("store", offset, build.op("cast", build.op("add", old, total), type=buffer.type), attribute=buffer)


class Gathers:
    """All the gathers that an adjoint offers."""

    def __init__(self, program: ir.Program, shadows: Mapping[ir.Buffer, Shadow]) -> None:
        self.program, self.shadows, self.indices = program, shadows, Indices(program)
        self.offered = [] if program.cooperative else self._find_gathers()

    def remainder(self, chosen: Collection[Gather]) -> ir.Program:
        """The adjoint, without what these gathers add."""
        taken = {access.op: access for gather in chosen for _, accesses in gather.slices for access in accesses}
        return remove_dead_code(simplify(_Remainder(self.indices, taken).rewrite(self.program)))

    def slicer(self, equations: Sequence[Equation], accesses: Sequence[Access]) -> Slicer:
        return Slicer(self.program, self.indices, accesses, equations, self._stale_loads)

    def _find_gathers(self) -> list[Gather]:
        used = used_values(self.program.body)
        slices: dict[tuple[ir.Buffer, tuple[Equation, ...], tuple[Loop, ...]], list[Access]] = {}
        shadows = {buffer: each for buffer, each in self.indices.accesses.items() if buffer in self.shadows}
        mixed = {
            buffer
            for buffer, accesses in shadows.items()
            if any(each.op.code != "atomic_add" or each.op.result in used for each in accesses)
        }
        # Additions may change their order, but may not pass a load or a store of the same memory.
        is_entangled = any(self.shadows[buffer].overlaps_others for buffer in mixed)
        for buffer, accesses in shadows.items():
            shadow = self.shadows[buffer]
            if not (buffer in mixed or shadow.overlaps_itself or (shadow.overlaps_others and is_entangled)):
                for access in accesses:
                    if (equations := transpose(access, self.indices)) is not None:
                        slices.setdefault((buffer, equations, access.loops), []).append(access)
        if len(slices) * len(used) > _MAX_VISITS:
            return []
        gathers: dict[object, Gather] = {}
        for (buffer, equations, _), accesses in slices.items():
            if self._pays(equations, accesses):
                axes = tuple(equation.axis for equation in equations)
                on_grid = frozenset(equation.unknown for equation in equations if isinstance(equation.unknown, int))
                gather = gathers.setdefault((buffer, axes, on_grid), Gather(self, buffer, axes, []))
                gather.slices.append((equations, accesses))
        return list(gathers.values())

    def _pays(self, equations: Sequence[Equation], accesses: Sequence[Access]) -> bool:
        slicer = self.slicer(equations, accesses)
        block = slicer.run([Value(I64) for _ in equations], None)
        # Any other loop would run again for each term.
        if block is None or len(loops_in(block)) > slicer.kept_loops:
            return False
        return sum(_COSTS.get(op.code, 1) for op in ir.operations(block)) <= _MAX_COST * len(accesses)

    @cached_property
    def _stale_loads(self) -> set[Op]:
        """Those that may see what their work-item has written."""
        stale = set[Op]()
        for buffer, accesses in self.indices.accesses.items():
            shadow = self.shadows.get(buffer)
            writes = [access for access in accesses if access.op.code != "load"]
            loads = [access for access in accesses if access.op.code == "load"]
            is_plain = not shadow or not (shadow.overlaps_itself or shadow.overlaps_others)
            is_quick = is_plain and len(writes) * len(loads) <= _MAX_VISITS
            stale.update(load.op for load in loads if not is_quick or any(self._may_see(load, w) for w in writes))
        return stale

    def _may_see(self, load: Access, write: Access) -> bool:
        shared = [loop for loop in load.loops if loop in write.loops]
        if load.indices is None or write.indices is None:
            return write.number < load.number or bool(shared)
        pairs = [tuple(map(self.indices.exact, pair)) for pair in zip(load.indices, write.indices, strict=True)]
        if any(not a.terms and not b.terms and a != b for a, b in pairs):
            return False
        # An index that follows one counter alone keeps that loop's iterations apart.
        varying = [[value for value in a.terms if not self.indices.is_uniform(value)] for a, b in pairs if a == b]
        return write.number < load.number or any([loop.counter] not in varying for loop in shared)


class _Remainder(Expander):
    """Keeps an addition only for when its index is not the usual one."""

    def __init__(self, indices: Indices, taken: dict[Op, Access]) -> None:
        super().__init__()
        self.indices, self.taken = indices, taken

    def expand(self, op: Op, operands: Sequence[Values]) -> Values:
        if op not in self.taken:
            return super().expand(op, operands)
        build = self.build
        is_unusual: Value = Const(BOOL, False)
        for index in self.taken[op].indices or ():
            if self.indices.exact(index) != (form := self.indices.usual(index)):
                usual: Value = Const(I64, form.constant)
                for value, factor in form.terms.items():
                    usual = build.add(usual, build.multiply(self._of(value)[0], Const(I64, factor)))
                is_unusual = build.op("or", is_unusual, build.op("ne", self._of(index)[0], usual))
        branch = If(is_unusual, rarely=True)
        branch.then.exit, branch.otherwise.exit = Exit(branch), Exit(branch)
        with build.inside(branch.then):
            result = super().expand(op, operands)
        build.append(branch)
        return result
