"""Turns the conditions around all of a loop's work into its bounds. It works in place."""

from __future__ import annotations

from collections.abc import Iterator

from manycore.compiler import ir
from manycore.compiler.analysis.uses import defined_in, is_movable, regions_in
from manycore.compiler.ir import I32, I64, Const, If, Loop, Op, Region, Value
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.folding import Folder


def tighten_loops(program: ir.Program) -> ir.Program:
    for region in regions_in(program.body):
        region.nodes = [new for node in region.nodes for new in (*_tighten(node), node)]
    return program


def _conditions(region: Region) -> Iterator[Value]:
    """What must hold for the region to have any effect."""
    work = [node for node in region.nodes if not is_movable(node) and getattr(node, "code", "") != "load"]
    if len(work) != 1 or not isinstance(branch := work[0], If) or branch.otherwise.nodes:
        return
    then_stays, else_stays = (arm.exit is not None and arm.exit.target is branch for arm in branch.regions)
    if else_stays:
        yield from _conjuncts(branch.condition)
        yield from _conditions(branch.then) if then_stays else ()


def _conjuncts(condition: Value) -> Iterator[Value]:
    if sides := made_by(condition, "and"):
        yield from (each for side in sides for each in _conjuncts(side))
    else:
        yield condition


def _tighten(loop: ir.Node) -> list[ir.Node]:
    """Gives what must come before the loop. The conditions stay, and always hold."""
    if not isinstance(loop, Loop) or not isinstance(loop.count, Const) or loop.parameters or not loop.counter:
        return []
    if loop.count.number > I32.highest or not loop.body.exit or loop.body.exit.target is not loop:
        return []
    build, inside, counter = Folder(Region()), defined_in(loop), loop.counter
    emit, count = build.op, Const(I64, loop.count.number)
    start: Value = Const(I64, 0)
    stop: Value = count
    for condition in _conditions(loop.body):
        test = condition.op
        if condition not in inside:
            stop = emit("select", condition, stop, Const(I64, 0))
        elif test and test.code in ("lt", "le", "eq") and test.operands[0].type in (I32, I64):
            for side, (moving, limit) in enumerate((test.operands, test.operands[::-1])):
                if (moving is counter or made_by(moving, "cast") == (counter,)) and limit not in inside:
                    at = emit("min", emit("max", emit("cast", limit, type=I64), Const(I64, -1)), count)
                    if side == 0 or test.code == "eq":
                        stop = emit("min", stop, emit("add", at, Const(I64, test.code != "lt")))
                    if side == 1 or test.code == "eq":
                        start = emit("max", start, emit("add", at, Const(I64, test.code == "lt")))
    if (start, stop) == (Const(I64, 0), count):
        return []
    loop.count, loop.counter = emit("cast", emit("sub", stop, start), type=counter.type), Value(counter.type)
    loop.body.nodes.insert(0, Op("add", (emit("cast", start, type=counter.type), loop.counter), counter))
    return build.region.nodes
