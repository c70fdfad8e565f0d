"""Chooses the shape of the gangs, and how the grid is handed out."""

from __future__ import annotations

import os
from collections import Counter

from manycore.compiler import ir
from manycore.compiler.ir import BOOL, Const, Loop, Op, opcodes
from manycore.compiler.passes.lanes import Lanes, analyse_lanes
from manycore.compiler.targets.llvm.machine import Machine
from manycore.compiler.targets.llvm.vectors import Gang

_GUESSED_ROUNDS = 64
# The vector operations, over all parts, that we let LLVM spend its time on.
_CODE_BUDGET = 640


def weighted_operations(node: ir.Node, weight: int = 1) -> list[tuple[Op, int]]:
    """Each operation, with a guess at how often a work-item runs it."""
    if isinstance(node, Op):
        return [(node, weight)]
    if isinstance(node, Loop):
        weight = min(2**40, weight * (max(1, node.count.number) if isinstance(node.count, Const) else _GUESSED_ROUNDS))
    return [pair for region in node.regions for inner in region.nodes for pair in weighted_operations(inner, weight)]


def cost_of(program: ir.Program) -> tuple[int, bool]:
    """The operations of one work-item, and whether that is more than a guess."""
    loops = [node for node in ir.walk(program.body) if isinstance(node, Loop)]
    cost = sum(weight for op, weight in weighted_operations(program.body) if op.code != "argument")
    return max(1, min(cost, 2**40)), all(isinstance(loop.count, Const) for loop in loops)


def _is_vector(op: Op, lanes: Lanes) -> bool:
    return lanes[op.result].stride is None if op.result else op.code == "store"


def lane_count(program: ir.Program, machine: Machine) -> int:
    """The lanes of a register, for the widest type that much of the work is in."""
    lanes, work = analyse_lanes(program.body), Counter[int]()
    for op, weight in weighted_operations(program.body):
        if _is_vector(op, lanes):
            types = [value.type for value in (op.result, *op.operands[op.code in opcodes.MEMORY :]) if value]
            work[max((type.bits for type in types if type is not BOOL), default=8)] += weight
    total = work.total()
    if not total or any(op.code in opcodes.ATOMICS or op.code == "print" for op in ir.operations(program.body)):
        work[32] += total + 1
    bits = 64 if 3 * work[64] > total else 32 if work[32] or work[64] else 16 if work[16] else 8
    return machine.vector_bits // bits


def choose_gang(root: ir.Block, lanes: Lanes, machine: Machine, width: int, within: tuple[int, int] = (0, 0)) -> Gang:
    """Its rows and columns divide those of `within`."""
    if os.environ.get("GANG"):
        return Gang(width, *map(int, os.environ["GANG"].split(",")))
    size = sum(_is_vector(op, lanes) for op in ir.operations(root))
    most = max(1, _CODE_BUDGET // max(1, size))
    return Gang(width, max(c for c in (1, 2, 4) if c <= most and within[1] % (c * width) == 0))


def streamed_outputs(program: ir.Program) -> list[ir.Buffer]:
    """The arrays that each work-item only writes, once, beside its neighbours."""
    lanes = analyse_lanes(program.body)
    accesses = Counter(op.detail for op in ir.operations(program.body) if op.code in opcodes.MEMORY)
    stores = [op for op in program.body.body.nodes if isinstance(op, Op) and op.code == "store"]
    runs = [op.detail for op in stores if lanes[op.operands[0]][:2] == (1, 0) and op.detail.space == "global"]
    return [
        buffer
        for buffer in dict.fromkeys(runs)
        if accesses[buffer] == runs.count(buffer) and buffer.unit == buffer.type.size
    ]
