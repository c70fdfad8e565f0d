"""Strip mining: cuts long inner loops into strips, so that a GPU polls between strips and unrolls within them.

It works in place.
"""

from __future__ import annotations

from collections.abc import Container

from manycore.compiler import ir
from manycore.compiler.analysis.uses import loops_in, regions_in
from manycore.compiler.ir import I32, Block, Const, Exit, Loop, Region, Value, opcodes
from manycore.compiler.ir.constants import made_by, number_of
from manycore.compiler.passes.lowering.building import ControlBuilder
from manycore.compiler.passes.rewriter import values_like

SHORT_RUN = 1024  # iterations, of a loop and those inside it, that may pass without a look
_STRIP, _LEAST_STRIP = 256, 16


def most_iterations(loop: Loop) -> int | None:
    """A bound on its count, if that is a constant or has been cut to one."""
    if loop.count is None:
        return None
    sides = made_by(loop.count, "min")
    number = number_of(sides[1] if sides else loop.count)
    return None if number is None else max(0, int(number))


def inner_iterations(loop: Loop) -> int:
    """At most how often the body of a loop inside it runs in one iteration, held at just over `SHORT_RUN`."""
    counts = [(most_iterations(inner), inner) for inner in _outermost(loop)]
    runs = (SHORT_RUN + 1 if most is None else most * inner_iterations(inner) for most, inner in counts)
    return min(max([1, *runs]), SHORT_RUN + 1)


def is_short(loop: Loop) -> bool:
    most = most_iterations(loop)
    return most is not None and (most <= _LEAST_STRIP or most * inner_iterations(loop) <= SHORT_RUN)


def cut_into_strips(program: ir.Program, cold: Container[ir.Node]) -> ir.Program:
    if any(op.code == "check" for op in ir.operations(program.body)):
        loops = (loop for loop in loops_in(program.body) if loop not in cold)
        lengths = {loop: length for loop in loops if (length := _strip_length(loop))}
        for region in regions_in(program.body):
            region.nodes = [
                _in_strips(n, lengths[n]) if isinstance(n, Loop) and n in lengths else n for n in region.nodes
            ]
    return program


def _outermost(root: ir.Construct) -> list[Loop]:
    inside = (node for region in root.regions for node in region.nodes if not isinstance(node, ir.Op))
    return [loop for node in inside for loop in ([node] if isinstance(node, Loop) else _outermost(node))]


def _strip_length(loop: Loop) -> int:
    """0 if the loop is to stay whole."""
    repeats = loop.body.exit is not None and loop.body.exit.target is loop
    if not repeats or is_short(loop) or any(op.code in opcodes.GROUP for op in ir.operations(loop)):
        return 0
    length = min(_STRIP, SHORT_RUN // inner_iterations(loop))
    return length if length >= _LEAST_STRIP else 0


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
