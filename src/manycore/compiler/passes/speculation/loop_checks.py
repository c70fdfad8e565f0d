"""Replaces a check of `first + iteration`, or of `first - iteration`, in every iteration by one ahead of the loop.

It works in place, and only on checks that deoptimise, which may fail sooner than they would have.
"""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.affine import affine_form
from manycore.compiler.analysis.uses import defined_in, outer_targets, regions_in
from manycore.compiler.ir import U64, Const, Loop, Op, Region, Value
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.folding import Folder


def check_ahead_of_loops(program: ir.Program) -> ir.Program:
    for region in regions_in(program.body):
        region.nodes = [new for node in region.nodes for new in (*_take_checks(node), node)]
    return program


def _take_checks(loop: ir.Node) -> list[ir.Node]:
    if not isinstance(loop, Loop) or loop.count is None:
        return []
    checks = [node for node in loop.body.nodes if isinstance(node, Op) and node.code == "speculate"]
    if not checks or outer_targets(loop):
        return []
    build, changing = Folder(Region()), defined_in(loop)
    taken = {check for check in checks if _check_all_iterations(build, loop, check.operands[0], changing)}
    loop.body.nodes = [node for node in loop.body.nodes if node not in taken]
    return build.region.nodes


def _check_all_iterations(build: Folder, loop: Loop, condition: Value, changing: set[Value | None]) -> bool:
    assert loop.count and loop.counter
    sides, emit = made_by(condition, "lt"), build.op
    if not sides or sides[1] in changing or sides[0].type not in (ir.U32, U64):
        return False
    (terms, constant), type = affine_form(sides[0]), sides[0].type
    for value in [value for value in terms if made_by(value, "cast") == (loop.counter,) and value.type.size == 8]:
        terms[loop.counter] = terms.get(loop.counter, 0) + terms.pop(value)  # it is never negative
    fixed = [(value, factor) for value, factor in terms.items() if value not in changing]
    if len(fixed) + 1 != len(terms) or terms.get(loop.counter) not in (1, -1):
        return False
    first: Value = Const(type, constant)
    for value, factor in fixed:
        first = emit("add", first, emit("mul", emit("cast", value, type=type), Const(type, factor)))
    wide = type if loop.count.type.bits == type.bits else U64
    if terms[loop.counter] == 1:
        room = emit("sub", sides[1], emit("min", first, sides[1]))
    else:
        room = emit("select", emit("lt", first, sides[1]), emit("add", first, Const(type, 1)), Const(type, 0))
    room = emit("cast", room, type=wide)
    iterations = emit("cast", emit("max", loop.count, Const(loop.count.type, 0)), type=wide)
    build.effect("speculate", emit("le", iterations, room))
    return True
