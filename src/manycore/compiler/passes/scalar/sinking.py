"""Moves stores later. It works in place."""

from __future__ import annotations

from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.ir import If, Op, Region, Value
from manycore.compiler.passes.rewriter import is_movable

_MAX_OFFSET_DEPTH = 8
_MAX_WAITING = 64


def delay_stores(program: ir.Program) -> ir.Program:
    """Lets maths functions go ahead of the stores before them, where their rare branches can still deoptimise."""
    nodes: list[ir.Node] = []
    waiting: list[ir.Node] = []  # stores, each with the pure operations after it
    for node in program.body.body.nodes:
        is_store = isinstance(node, Op) and node.code == "store"
        if isinstance(node, Op) and node.code == "math":
            nodes += [*filter(is_movable, waiting), node]
            waiting = [earlier for earlier in waiting if not is_movable(earlier)]
        elif (is_store or is_movable(node)) and len(waiting) < _MAX_WAITING:
            waiting.append(node)
        else:
            nodes += [*waiting, node]
            waiting = []
    program.body.body.nodes = nodes + waiting
    return program


def sink_stores(program: ir.Program) -> ir.Program:
    """Where both arms of a branch end by storing to one place, stores once after it instead.

    That spares two masked stores, and often leaves a branch that can become a select.
    """
    _visit(program.body.body)
    return program


def _visit(region: Region) -> None:
    nodes: list[ir.Node] = []
    for node in region.nodes:
        for inner in () if isinstance(node, Op) else node.regions:
            _visit(inner)
        nodes += [node, *_take_stores(node)] if isinstance(node, If) else [node]
    region.nodes = nodes


def _take_stores(branch: If) -> list[ir.Node]:
    arrivals = [exit for exit in ir.exits(branch) if exit.target is branch]
    if len(arrivals) != 2 or not all(arm.exit in arrivals for arm in branch.regions):
        return []
    after: list[ir.Node] = []
    while (first := _last_store(branch.then)) and (second := _last_store(branch.otherwise)):
        steps: list[ir.Node] = []
        offset = _common(first.operands[0], second.operands[0], steps, _MAX_OFFSET_DEPTH)
        if first.buffer is not second.buffer or offset is None:
            break
        for arm, store in ((branch.then, first), (branch.otherwise, second)):
            assert arm.exit
            arm.nodes.remove(store)
            arm.exit.values += (store.operands[1],)
        branch.results += (Value(first.buffer.type),)
        after[:0] = [*steps, replace(first, operands=(offset, branch.results[-1]))]
    return after


def _last_store(arm: Region) -> Op | None:
    last = next((node for node in reversed(arm.nodes) if not is_movable(node)), None)
    return last if isinstance(last, Op) and last.code == "store" else None


def _common(first: Value, second: Value, steps: list[ir.Node], depth: int) -> Value | None:
    """The value of both, if the arms compute them alike; `steps` gains what computes it after the branch."""
    if first == second:
        return first
    one, other = first.op, second.op
    if not depth or not one or not other or not is_movable(one):
        return None
    if (one.code, one.attribute, first.type, one.relaxed) != (other.code, other.attribute, second.type, other.relaxed):
        return None
    operands = []
    for pair in zip(one.operands, other.operands, strict=True):
        if (operand := _common(*pair, steps, depth - 1)) is None:
            return None
        operands.append(operand)
    steps.append(again := replace(one, operands=tuple(operands), result=Value(first.type)))
    return again.result
