"""Guesses at how often each operation runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import Divergence
from manycore.compiler.ir import BOOL, Const, If, Loop, Op, opcodes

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


def is_vector(op: Op, divergence: Divergence) -> bool:
    return divergence[op.result].stride is None if op.result else op.code == "store"


def lane_bits(root: ir.Node, divergence: Divergence) -> int:
    """The bits of the widest type that much of the work in vectors is in."""
    work = Counter[int]()
    for op, weight in weighted_operations(root):
        if op.code in opcodes.ATOMICS or op.code == "print":
            work[32] += weight
        if is_vector(op, divergence):
            types = [value.type for value in (op.result, *op.operands[op.code in opcodes.MEMORY :]) if value]
            work[max((type.bits for type in types if type is not BOOL), default=8)] += weight
            if op.code in opcodes.MEMORY and divergence[op.operands[0]].stride is None:
                work[32] += weight
    return 64 if 3 * work[64] > work.total() else 32 if work[32] or work[64] or not work else 16 if work[16] else 8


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
