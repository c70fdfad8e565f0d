"""Finds the loops in which each work-item walks along a row of its own.

A gang would have to gather there. Instead `tiles` moves a stretch of each lane's row at once, and transposes it.
"""

from __future__ import annotations

from dataclasses import dataclass

from manycore.compiler import ir
from manycore.compiler.analysis.affine import along_axis, along_loop
from manycore.compiler.analysis.divergence import Divergence
from manycore.compiler.analysis.uses import backward_slice, defined_in, outer_targets
from manycore.compiler.ir import Buffer, Const, Loop, Op, Value, opcodes

TILE_ITERATIONS = 64
_MIN_ITERATIONS = 4
_MAX_WALKS = 8  # in one loop


@dataclass(eq=False)
class Walk:
    """A loop's loads and stores at one offset, which rises by one in each iteration."""

    buffer: Buffer
    offset: Value
    steps: list[Op]  # the loop's operations that compute the offset
    accesses: list[Op]
    # The outermost loop around this one in which it walks the same unchanging elements each time.
    repeated_in: Loop | None = None

    @property
    def is_read(self) -> bool:
        return self.accesses[0].code == "load"

    @property
    def is_written(self) -> bool:
        return any(op.code == "store" for op in self.accesses)


def find_row_walks(program: ir.Program, divergence: Divergence) -> dict[Loop, list[Walk]]:
    """Finds each loop's walks. A loop that also writes global memory counts on its arrays being disjoint."""
    found: dict[Loop, list[Walk]] = {}

    def visit(node: ir.Construct, around: list[Loop]) -> None:
        if isinstance(node, Loop):
            if _runs_every_iteration(node, divergence) and (walks := _walks(node, divergence)[:_MAX_WALKS]):
                found[node] = walks
                for walk in walks:
                    walk.repeated_in = next((outer for outer in around if _is_repeated(walk, node, outer)), None)
            around = [*around, node]
        for inner in (inner for region in node.regions for inner in region.nodes if not isinstance(inner, Op)):
            visit(inner, around)

    visit(program.body, [])
    return found


def is_transposed(op: Op, divergence: Divergence) -> bool:
    """Whether it is an access like `x[j, i]`, in which the rows of a gang walk along a row for each lane."""
    if op.code not in ("load", "store") or op.buffer.space == "local" or op.buffer.unit != op.buffer.type.size:
        return False
    offset = op.operands[0]
    return divergence[offset].is_scattered and along_axis(offset, 1, lambda value: divergence[value].by_row) == 1


def writes_global_memory(node: ir.Node) -> bool:
    return any(op.code in opcodes.WRITES and op.buffer.space == "global" for op in ir.operations(node))


def _runs_every_iteration(loop: Loop, divergence: Divergence) -> bool:
    """Whether it runs to its count, so that elements may be read early or written late."""
    is_short = isinstance(loop.count, Const) and loop.count.number < _MIN_ITERATIONS
    if loop.count is None or is_short or divergence.splits(loop) or outer_targets(loop):
        return False
    return not any(op.code in opcodes.CHECKS or (op.code == "index" and op.attribute) for op in ir.operations(loop))


def _walks(loop: Loop, divergence: Divergence) -> list[Walk]:
    inside, ops = defined_in(loop), [node for node in loop.body.nodes if isinstance(node, Op)]
    walks: dict[tuple[Buffer, Value], Walk] = {}
    for op in (op for op in ops if op.code in ("load", "store")):
        buffer, offset = op.buffer, op.operands[0]
        is_plain = buffer.space == "global" and buffer.unit == buffer.type.size
        if is_plain and divergence[offset].is_scattered and along_loop(offset, loop, inside) == 1:
            walk = walks.setdefault((buffer, offset), Walk(buffer, offset, backward_slice(offset, ops), []))
            walk.accesses.append(op)
    accesses = [op for op in ir.operations(loop) if op.code in opcodes.MEMORY]
    written = {op.buffer for op in accesses if op.code in opcodes.WRITES}
    return [
        walk
        for walk in walks.values()
        if walk.buffer not in written or len(walk.accesses) == sum(op.buffer is walk.buffer for op in accesses)
    ]


def _is_repeated(walk: Walk, loop: Loop, outer: Loop) -> bool:
    inputs = {loop.count, *(value for op in walk.steps for value in op.operands)} - defined_in(loop)
    return defined_in(outer).isdisjoint(inputs) and not writes_global_memory(outer)
