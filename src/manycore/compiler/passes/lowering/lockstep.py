"""Keeps a group together in loops that stride through memory, for a target on which one thread runs a whole group.

Left alone, each gang would run such a loop to its end, touching a few bytes of every page on the way.
"""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.affine import SYMBOLIC, along_loop
from manycore.compiler.analysis.divergence import Divergence, analyse_divergence
from manycore.compiler.analysis.uses import defined_in, loops_in, outer_targets
from manycore.compiler.ir import Const, Loop, Op, Value
from manycore.compiler.passes.copying import Copier
from manycore.compiler.passes.rewriter import values_like

_MIN_STRIDE = 512  # elements, where it is a constant
_MIN_GROUP = 64
_MAX_OPERATIONS = 40
_ITERATIONS = 4  # between two barriers


def stride_in_lockstep(program: ir.Program) -> ir.Program:
    """Puts a barrier in each such loop that every item reaches. It works in place."""
    if program.group[2] < _MIN_GROUP:
        return program
    divergence, body = analyse_divergence(program.body), program.body.body
    nodes: list[ir.Node] = []
    together = True
    for node in body.nodes:
        together = together and not outer_targets(node)
        if together and isinstance(node, Loop) and _strides(node, divergence):
            nodes += _in_lockstep(node)
        nodes.append(node)
    body.nodes = nodes
    return program


def _strides(loop: Loop, divergence: Divergence) -> bool:
    ops = list(ir.operations(loop))
    if not loop.count or not loop.body.exit or loop.body.exit.target is not loop or len(ops) > _MAX_OPERATIONS:
        return False
    if any(op.code in ir.opcodes.GROUP for op in ops) or len(loops_in(loop)) > 1:
        return False
    inside, accesses = defined_in(loop), [op for op in ops if op.code in ("load", "store")]
    steps = [along_loop(op.operands[0], loop, inside, assumes_no_wrap=True) for op in accesses]
    is_long = any(step == SYMBOLIC or (isinstance(step, int) and step >= _MIN_STRIDE) for step in steps)
    reads = [op for op in accesses if op.code == "load" and op.buffer.space == "global"]
    return is_long and bool(reads) and all(divergence[op.operands[0]].stride == 1 for op in reads)


def _in_lockstep(loop: Loop) -> list[ir.Node]:
    """Runs the iterations that all items have in rounds, with a barrier after each. The loop keeps the others."""
    assert loop.count and loop.counter and loop.body.exit
    copier, type = Copier(), loop.count.type
    build, emit, size = copier.build, copier.build.op, Const(type, _ITERATIONS)
    common = emit("max", emit("group_min", loop.count), Const(type, 0))
    rounds = Loop(loop.initial, values_like(loop.initial), emit("quot", common, size), Value(type))
    assert rounds.count and rounds.counter
    done, rounds.results, known = emit("mul", rounds.count, size), values_like(loop.initial), len(build.known)
    with build.inside(rounds.body):
        carried = rounds.parameters
        for number in range(_ITERATIONS):
            copier.values[loop.counter] = emit("add", emit("mul", rounds.counter, size), Const(type, number))
            copier.values.update(zip(loop.parameters, carried, strict=True))
            copier.nodes(loop.body.nodes)
            carried = copier.mapped(loop.body.exit.values)
        build.effect("barrier")
        copier.leave(rounds, carried)
    build.forget(known)
    build.append(rounds)
    counter, loop.counter = loop.counter, Value(type)
    loop.body.nodes.insert(0, Op("add", (done, loop.counter), counter))
    loop.initial, loop.count = rounds.results, emit("sub", loop.count, done)
    return build.region.nodes
