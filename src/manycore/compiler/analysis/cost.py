"""Guesses at how often each operation runs."""

from __future__ import annotations

from collections.abc import Iterator

from manycore.compiler import ir
from manycore.compiler.ir import Const, If, Loop, Op

_GUESSED_ITERATIONS = 64
_MAX_WEIGHT = 2**40


def weighted_operations(
    node: ir.Node, weight: int = 1, guessed_iterations: int = _GUESSED_ITERATIONS
) -> Iterator[tuple[Op, int]]:
    """Each operation, with a guess at how often a work-item runs it."""
    if isinstance(node, Op):
        yield node, weight
        return
    if isinstance(node, Loop):
        iterations = max(1, node.count.number) if isinstance(node.count, Const) else guessed_iterations
        weight = min(_MAX_WEIGHT, weight * iterations)
    for region in node.regions:
        is_rare = isinstance(node, If) and node.rarely is (region is node.then)
        for inner in region.nodes:
            yield from weighted_operations(inner, 0 if is_rare else weight, guessed_iterations)


def cost_of(program: ir.Program) -> tuple[int, bool]:
    """The operations of one work-item, and whether that is more than a guess."""
    cost = sum(weight for op, weight in weighted_operations(program.body) if op.code not in ir.opcodes.ARGUMENTS)
    return max(1, min(cost, _MAX_WEIGHT)), _is_bounded(program.body)


def _is_bounded(node: ir.Node) -> bool:
    if isinstance(node, Op):
        return True
    if isinstance(node, Loop) and not isinstance(node.count, Const):
        return False
    regions = [region for region in node.regions if not (isinstance(node, If) and node.rarely is (region is node.then))]
    return all(_is_bounded(inner) for region in regions for inner in region.nodes)
