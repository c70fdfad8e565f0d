"""Keeps a group together in loops that stride through memory, for a target on which one thread runs a whole group.

Left alone, each gang would run such a loop to its end, touching a few bytes of every page on the way.
"""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.affine import SYMBOLIC, along_loop
from manycore.compiler.analysis.divergence import Divergence, analyse_divergence
from manycore.compiler.analysis.uses import defined_in, loops_in, outer_targets
from manycore.compiler.ir import BOOL, Exit, If, Loop, Op, Region, Value

_MIN_STRIDE = 512  # elements, where it is a constant
_MIN_GROUP = 64
_MAX_OPERATIONS = 40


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
            nodes.append(_in_lockstep(node))
        nodes.append(node)
    body.nodes = nodes
    return program


def _strides(loop: Loop, divergence: Divergence) -> bool:
    ops = list(ir.operations(loop))
    if not loop.count or not loop.body.exit or len(ops) > _MAX_OPERATIONS:
        return False
    if any(op.code in ir.opcodes.GROUP for op in ops) or len(loops_in(loop)) > 1:
        return False
    inside, accesses = defined_in(loop), [op for op in ops if op.code in ("load", "store")]
    steps = [along_loop(op.operands[0], loop, inside, assumes_no_wrap=True) for op in accesses]
    is_long = any(step == SYMBOLIC or (isinstance(step, int) and step >= _MIN_STRIDE) for step in steps)
    reads = [op for op in accesses if op.code == "load" and op.buffer.space == "global"]
    return is_long and bool(reads) and all(divergence[op.operands[0]].stride == 1 for op in reads)


def _in_lockstep(loop: Loop) -> Op:
    """Gives the loop the group's largest count, and a barrier. Returns the operation that finds that count."""
    assert loop.count and loop.counter and loop.body.exit
    iterations, goes_on = Value(loop.count.type), Value(BOOL)
    iteration = If(goes_on, loop.body, results=tuple(Value(parameter.type) for parameter in loop.parameters))
    loop.body.exit.target = iteration
    iteration.otherwise.exit = Exit(iteration, loop.parameters)
    loop.body = Region(
        [Op("lt", (loop.counter, loop.count), goes_on), iteration, Op("barrier", ())], Exit(loop, iteration.results)
    )
    longest, loop.count = Op("group_max", (loop.count,), iterations), iterations
    return longest
