"""Recognises a loop's parameters that only gather a sum or an extreme, so that its iterations may come in any order."""

from __future__ import annotations

import math
from dataclasses import dataclass

from manycore.compiler import ir
from manycore.compiler.analysis.uses import inputs_of, outer_targets, used_values
from manycore.compiler.ir import Const, Loop, Op, Type, Value
from manycore.compiler.ir.constants import made_by

# The operands through which a running value may pass.
_CARRYING = {"add": (0, 1), "sub": (0,), "fma": (2,), "muladd": (2,), "min": (0, 1), "max": (0, 1)}
_TURNS = (4, 8)  # the lanes of a small team


@dataclass(frozen=True)
class LoopReduction:
    kind: str  # "sum", "min" or "max"
    steps: list[tuple[Op, int]]  # each operation that takes in a term, and which of its operands is the running value


def identity(kind: str, type: Type) -> Const:
    """What an atomic of this kind can combine with any value, to no effect."""
    if kind in ("min", "max"):
        lowest, highest = (-math.inf, math.inf) if type.is_float else (type.lowest, type.highest)
        return Const(type, highest if kind == "min" else lowest)
    return Const(type, -1 if kind == "and" else -0.0)


def turns_of(loop: Loop) -> int:
    """The number of its parameters if they take turns in whole rounds, and else 0.

    Each iteration then makes the last from the first alone, and moves the others up. Those of a round are independent.
    """
    first, *others = loop.parameters or [None]
    exit = loop.body.exit
    if len(loop.parameters) not in _TURNS or not exit or exit.target is not loop or list(exit.values[:-1]) != others:
        return 0
    if not loop.count or not _is_multiple(loop.count, len(loop.parameters)) or outer_targets(loop):
        return 0
    used = {exit.values[-1], *(value for node in loop.body.nodes for value in used_values(node))}
    return len(loop.parameters) * (first in used and used.isdisjoint(others))


def _is_multiple(value: Value, power: int) -> bool:
    if isinstance(value, Const):
        return not value.number % power
    operands = made_by(value, "and") or made_by(value, "cast")
    return any(each.type.is_integer and _is_multiple(each, power) for each in operands)


def reduction_of(loop: Loop, number: int) -> LoopReduction | None:
    """The reduction that the parameter is, if any. Floats count only where they are relaxed."""
    running, steps = {loop.parameters[number]}, list[tuple[Op, int]]()
    kinds, tests = set[str](), set[Value | None]()
    exits, inside = ir.exits(loop), set(ir.walk(loop))
    for node in ir.in_order_of_results(loop):
        if not isinstance(node, Op):
            if any(value in running or value in tests for value in inputs_of(node)):
                return None
            for place, result in enumerate(() if isinstance(node, Loop) else node.results):
                if all(exit.values[place] in running for exit in exits if exit.target is node):
                    running.add(result)
            continue
        places = [place for place, value in enumerate(node.operands) if value in running]
        if not places and tests.isdisjoint(node.operands):
            continue
        if node.result is None or (node.operands[-1].type.is_float and not node.relaxed):
            return None
        if node.code == "lt" and len(places) == 1:
            tests.add(node.result)
            continue
        if node.code == "select" and node.operands[0] in tests:
            sides = made_by(node.operands[0], "lt")
            if node.operands[1:] not in (sides, sides[::-1]):
                return None
            kinds.add("min" if node.operands[1:] == sides else "max")
        elif len(places) == 1 and places[0] in _CARRYING.get(node.code, ()):
            kinds.add(node.code if node.code in ("min", "max") else "sum")
            steps.append((node, places[0]))
        elif node.code != "select" or places != [1, 2]:
            return None
        running.add(node.result)
    for exit in (exit for exit in exits if exit.target in inside):
        for receiver, value in zip(exit.receivers, exit.values, strict=True):
            if value in tests or (value in running) != (receiver in running):
                return None
    return LoopReduction(kinds.pop(), steps) if len(kinds) == 1 else None
