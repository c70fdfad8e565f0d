"""Speculates that the 64-bit integers which a loop carries stay small. It works in place.

They then need no test for overflow, and twice as many fit in a register. Where the guess is wrong, every gang
deoptimises, so only a tuner makes it.
"""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.induction import step_of
from manycore.compiler.analysis.uses import loops_in, regions_in
from manycore.compiler.ir import I64, Const, Loop, Op, Region, Value
from manycore.compiler.passes.speculation.deoptimisation import before_any_effect

_LIMIT = 2**27  # which leaves room in 32 bits for a few sums and small factors


def carried_integers(program: ir.Program) -> dict[Loop, list[int]]:
    """The numbers of the parameters to guess about, in the loops that may still deoptimise."""
    early = before_any_effect(program.body)
    found = {loop: unbounded_parameters(loop) for loop in loops_in(program.body) if loop in early}
    return {loop: numbers for loop, numbers in found.items() if numbers}


def unbounded_parameters(loop: Loop) -> list[int]:
    return [number for number in range(len(loop.parameters)) if loop.body.exit and _is_unbounded(loop, number)]


def _is_unbounded(loop: Loop, number: int) -> bool:
    assert loop.body.exit
    is_counted = loop.count and (step := step_of(loop, number)) and isinstance(step[0], Const)
    return loop.parameters[number].type is I64 and loop.body.exit.target is loop and not is_counted


def assume_small_integers(program: ir.Program) -> ir.Program:
    assume_small(program.body, carried_integers(program))
    return program


def assume_small(root: ir.Node, carried: dict[Loop, list[int]]) -> None:
    for region in regions_in(root):
        nodes: list[ir.Node] = []
        for node in region.nodes:
            nodes += _bounded(node, carried[node]) if isinstance(node, Loop) and carried.get(node) else [node]
        region.nodes = nodes


def _bounded(loop: Loop, numbers: list[int]) -> list[ir.Node]:
    assert loop.body.exit
    before, after, parameters, results = Region(), list[ir.Node](), list(loop.parameters), list(loop.results)
    for number in numbers:
        _require_small(ir.Builder(before), loop.initial[number])
        _require_small(ir.Builder(loop.body), loop.body.exit.values[number])
    for number in numbers:
        loop.body.nodes.insert(0, _promise(parameters, number))
        after += [_promise(results, number)] if results else []
    loop.parameters, loop.results = tuple(parameters), tuple(results)
    return [*before.nodes, loop, *after]


def _require_small(build: ir.Builder, value: Value) -> None:
    limits = build.op("le", Const(I64, -_LIMIT), value), build.op("le", value, Const(I64, _LIMIT))
    build.effect("speculate", build.op("and", *limits))


def _promise(values: list[Value], number: int) -> Op:
    """Puts a new value in that place, and defines the old one from it."""
    old, values[number] = values[number], Value(I64)
    return Op("bounded", (values[number], Const(I64, -_LIMIT), Const(I64, _LIMIT)), old)
