"""Loop versioning: tests a loop's indices at both of its ends, and runs a copy without their checks if they pass.

It works in place, on scalar code.
"""

from __future__ import annotations

from functools import partial, reduce

from manycore.compiler import ir
from manycore.compiler.analysis.affine import along_loop
from manycore.compiler.analysis.uses import defined_in, loops_in, outer_targets, regions_in
from manycore.compiler.ir import I64, U64, Const, Loop, Op, Region, Value
from manycore.compiler.passes.copying import Copier, either_form, in_first_iteration
from manycore.compiler.passes.folding import Folder

_MAX_COPIED = 400  # nodes
# With no more iterations and no larger step than these, an index can't wrap.
_MAX_COUNT, _MAX_STEP = 2**47, 2**14


def version_loops(program: ir.Program) -> ir.Program:
    for region in regions_in(program.body):
        region.nodes = [new for node in region.nodes for new in _versioned(node)]
    return program


def _versioned(loop: ir.Node) -> list[ir.Node]:
    if not isinstance(loop, Loop) or not loop.count or len(loops_in(loop)) > 1 or not loop.body.exit:
        return [loop]
    build, inside = Folder(Region()), defined_in(loop)
    indices = [op for op in ir.operations(loop) if op.code == "index" and op.operands[1] not in inside]
    tests = {op: test for op in indices if (test := _stays_inside(build, loop, op, inside))}
    if not tests or len(inside) > _MAX_COPIED:
        return [loop]
    is_short = build.op("le", build.op("cast", loop.count, type=I64), Const(I64, _MAX_COUNT))
    holds = reduce(partial(build.op, "and"), tests.values(), is_short)

    class Unchecked(Copier):
        def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
            return operands[0] if op in tests else super().op(op, operands)

    copier = Unchecked()
    copier.targets.update((target, target) for target in outer_targets(loop))
    copier.loop(loop)
    return [*build.region.nodes, either_form(holds, copier.build.region, copier.mapped(loop.results), loop)]


def _stays_inside(build: Folder, loop: Loop, index: Op, inside: set[Value | None]) -> Value | None:
    assert loop.count
    (position, length), emit = index.operands[:2], build.op
    step = along_loop(position, loop, inside)
    if not isinstance(step, int) or abs(step) > _MAX_STEP:
        return None
    if not (first := in_first_iteration(build, position, loop, inside)):
        return None
    first, limit = emit("cast", first, type=I64), emit("cast", length, type=U64)
    reach = emit("mul", emit("sub", emit("cast", loop.count, type=I64), Const(I64, 1)), Const(I64, step))
    return emit("and", *(emit("lt", emit("cast", end, type=U64), limit) for end in (first, emit("add", first, reach))))
