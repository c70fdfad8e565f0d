"""Strip mining: cuts long inner loops into strips, so that a GPU polls between strips and unrolls within them.

It works in place.
"""

from __future__ import annotations

from collections.abc import Container

from manycore.compiler import ir
from manycore.compiler.analysis.induction import FEW, SHORT_RUN, inner_iterations, is_short
from manycore.compiler.analysis.uses import loops_in, regions_in
from manycore.compiler.ir import I32, Block, Const, Exit, Loop, Region, Value, opcodes
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.rewriter import values_like

_STRIP = 256


def cut_into_strips(program: ir.Program, cold: Container[ir.Node]) -> ir.Program:
    if any(op.code == "check" for op in ir.operations(program.body)):
        loops = (loop for loop in loops_in(program.body) if loop not in cold)
        lengths = {loop: length for loop in loops if (length := _strip_length(loop))}
        for region in regions_in(program.body):
            region.nodes = [
                _in_strips(n, lengths[n]) if isinstance(n, Loop) and n in lengths else n for n in region.nodes
            ]
    return program


def _strip_length(loop: Loop) -> int:
    """0 if the loop is to stay whole."""
    repeats = loop.body.exit is not None and loop.body.exit.target is loop
    if not repeats or is_short(loop) or any(op.code in opcodes.GROUP for op in ir.operations(loop)):
        return 0
    length = min(_STRIP, SHORT_RUN // inner_iterations(loop))
    return length if length >= FEW else 0


def _in_strips(loop: Loop, length: int) -> ir.Node:
    """`loop` itself becomes the loop over one strip."""
    count, counter, done = loop.count, loop.counter, Block(results=loop.results)
    outer = Loop(loop.initial, values_like(loop.parameters), position=loop.position)
    loop.initial, loop.results, loop.counter = outer.parameters, values_like(loop.parameters), Value(I32)
    outer.body.exit, build = Exit(outer, loop.results), ControlBuilder(outer.body)
    if count is None or counter is None:
        loop.count = Const(I32, length)
        build.append(loop)
        return outer
    start, zero, whole = Value(count.type), Const(count.type, 0), Const(count.type, length)
    outer.initial, outer.parameters = (*outer.initial, zero), (*outer.parameters, start)
    left = build.op("sub", count, start)
    narrow, step, head = left, loop.counter, ir.Builder(Region())
    if count.type is not I32:
        narrow = build.op("cast", build.op("min", build.op("max", left, zero), whole), type=I32)
        step = head.op("cast", step, type=count.type)
    loop.count = build.op("min", narrow, Const(I32, length))
    loop.body.nodes[:0] = [*head.region.nodes, ir.Op("add", (start, step), counter)]
    build.append(loop)
    with build.when(build.op("le", left, whole)) as is_last:
        is_last.then.exit = Exit(done, loop.results)
    outer.body.exit.values += (build.op("add", start, whole),)
    done.body.nodes.append(outer)
    return done
