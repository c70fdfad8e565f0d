"""Spares a gather the iterations that a condition skips, such as those beyond the diagonal of a triangle."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.uses import defined_in, regions_in
from manycore.compiler.ir import BOOL, I64, Const, If, Loop, Op, Region, Value
from manycore.compiler.passes.folding import Folder

Path = list[tuple[ir.Construct, Region]]  # each construct, with the region that holds it


def bound_loops(program: ir.Program) -> ir.Program:
    """The loops have no effects. It works in place."""
    lanes = [op.result for op in ir.operations(program.body) if op.code == "global_id" and op.axis == 2 and op.result]
    varying = ir.reached(program.body, lanes, lambda op: True)  # with such a start, a vector would have to gather
    for region in regions_in(program.body):
        region.nodes = [new for node in region.nodes for new in (*_bound(node, varying), node)]
    return program


def _bound(loop: ir.Node, varying: set[Value]) -> list[ir.Node]:
    """Gives what must come before the loop."""
    if not isinstance(loop, Loop) or not loop.count or not (counter := loop.counter) or counter.type is not I64:
        return []
    path = _first_branch(loop)
    if not path or not isinstance(branch := path[-1][0], If) or not (test := branch.condition.op):
        return []
    if test.code not in ("lt", "le") or counter not in test.operands:
        return []
    is_left = test.operands[0] is counter
    limit = test.operands[is_left]
    skipping = [arm for arm in branch.regions if _changes_nothing(arm, loop, path)]
    if not skipping or limit in varying or limit in defined_in(loop):
        return []
    build, holds = Folder(Region()), skipping[0] is branch.otherwise
    # The condition changes at this iteration.
    edge = build.op("min", build.op("max", limit, Const(I64, -1)), build.op("max", loop.count, Const(I64, 0)))
    edge = build.op("add", edge, Const(I64, (test.code == "le") == is_left))
    edge = build.op("min", build.op("max", edge, Const(I64, 0)), loop.count)
    if holds == is_left:
        loop.count = edge
    else:
        last = build.op("add", loop.count, Const(I64, -1))
        loop.count, loop.counter, moved = build.op("sub", loop.count, edge), Value(I64), Value(I64)
        loop.body.nodes[:0] = (
            Op("add", (edge, loop.counter), moved),
            Op("bounded", (moved, Const(I64, 0), last), counter),
        )
    branch.condition = Const(BOOL, holds)
    return build.region.nodes


def _first_branch(loop: Loop) -> Path:
    """The way through blocks to the only construct in them."""
    path, region = Path(), loop.body
    while len(inner := [node for node in region.nodes if not isinstance(node, Op)]) == 1:
        path.append((inner[0], region))
        if not isinstance(inner[0], ir.Block):
            return path
        region = inner[0].body
    return []


def _changes_nothing(arm: Region, loop: Loop, path: Path) -> bool:
    known, homes, exit = dict[Value, Value](), dict(path), arm.exit
    while exit and not arm.nodes:
        values = tuple(known.get(value, value) for value in exit.values)
        if exit.target not in homes:
            return exit.target is loop and values == loop.parameters
        known.update(zip(exit.target.results, values, strict=True))
        exit = homes[exit.target].exit
    return False
