"""Vectorises a loop that may fault or leave early. A team runs until some lane would, and then the loop goes on."""

from __future__ import annotations

from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.analysis.dependences import way_out
from manycore.compiler.analysis.reductions import reduction_of
from manycore.compiler.ir import Block, Const, Exit, If, Loop, Op, Region, Type, Value
from manycore.compiler.passes.copying import Copier
from manycore.compiler.passes.rewriter import values_like


def as_team_until_exit(loop: Loop, width: int, columns: int, holds: Value) -> list[ir.Node]:
    """What stands for the loop, which it changes. The team runs only if `holds`."""
    assert loop.count and loop.counter and loop.body.exit
    copier, type, lanes = _UntilExit(loop), loop.count.type, width * columns
    build, emit = copier.build, copier.build.op
    kinds = [found.kind for number in range(len(loop.parameters)) if (found := reduction_of(loop, number))]
    team = Block(results=values_like((loop.counter, *loop.initial)), lanes=lanes, width=width)
    initial = tuple(Const(x.type, 0) if kind == "sum" else x for kind, x in zip(kinds, loop.initial, strict=True))
    count = emit("select", holds, emit("max", loop.count, Const(type, 0)), Const(type, 0))
    steps = Loop(initial, values_like(initial), emit("shr", count, Const(type, lanes.bit_length() - 1)), Value(type))
    assert steps.count and steps.counter
    stop, steps.results, known = Block(results=values_like(team.results)), values_like(initial), len(build.known)
    with build.inside(steps.body):
        first = emit("mul", steps.counter, Const(type, lanes))
        copier.stop = Exit(stop, (first, *steps.parameters))
        copier.values[loop.counter] = emit("add", first, emit("cast", emit("lane"), type=type))
        copier.values.update(zip(loop.parameters, steps.parameters, strict=True))
        copier.nodes(loop.body.nodes)
        copier.leave(steps, copier.mapped(loop.body.exit.values))
    build.forget(known)
    stop.body = Region([steps], Exit(stop, (emit("mul", steps.count, Const(type, lanes)), *steps.results)))
    with build.inside(team.body):
        build.append(stop)
        build.relaxed, totals = True, []
        for kind, start, last in zip(kinds, loop.initial, stop.results[1:], strict=True):
            total = emit(f"group_{kind}", last)
            totals.append(emit("add", total, start) if kind == "sum" else total)
        build.region.exit, build.relaxed = Exit(team, (stop.results[0], *totals)), False
    build.append(team)
    done, counter, own = team.results[0], loop.counter, Value(type)
    loop.body.nodes.insert(0, Op("add", (done, own), counter))
    loop.initial, loop.count, loop.counter = team.results[1:], emit("sub", loop.count, done), own
    return [*build.region.nodes, loop]


class _UntilExit(Copier):
    """Makes each way out of the loop stop the team, if any lane would take it."""

    def __init__(self, loop: Loop) -> None:
        super().__init__()
        self.ways = {node for node in loop.body.nodes if way_out(node)}
        self.stop: Exit | None = None

    def _stop_unless(self, holds: Value) -> None:
        assert self.stop
        branch = If(self.build.op("group_all", holds), rarely=False)
        branch.then.exit, branch.otherwise.exit = Exit(branch), replace(self.stop)
        self.build.append(branch)

    def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
        if op not in self.ways:
            return super().op(op, operands)
        if op.code != "index":
            self._stop_unless(operands[0])
            return None
        unsigned = Type.integer(operands[0].type.bits, signed=False)
        self._stop_unless(self.build.op("lt", *(self.build.op("cast", x, type=unsigned) for x in operands[:2])))
        return operands[0]

    def branch(self, old: If) -> bool:
        if old not in self.ways:
            return super().branch(old)
        condition, stays = self.value(old.condition), bool(old.then.exit and old.then.exit.target is old)
        self._stop_unless(condition if stays else self.build.op("not", condition))
        return self.block(old, old.then if stays else old.otherwise)
