"""Chooses the shape of the gangs, and how the grid is handed out."""

from __future__ import annotations

from collections import Counter

from manycore.compiler import ir
from manycore.compiler.analysis.affine import SYMBOLIC, affine_form, along_loop
from manycore.compiler.analysis.cost import cost_of, is_vector, weighted_operations
from manycore.compiler.analysis.divergence import Divergence, deciding_value
from manycore.compiler.analysis.row_walks import is_transposed
from manycore.compiler.analysis.uses import defined_in, loops_in, outer_targets, used_values
from manycore.compiler.ir import Loop, Op, Value, opcodes
from manycore.compiler.passes.vectorize.plan import Gang
from manycore.compiler.targets.llvm import abi
from manycore.compiler.targets.llvm.machine import Machine

# The operations, over all parts, that we let LLVM spend its time on.
_CODE_BUDGET = 640
_LARGE_PROGRAM = 2000
TILE_COLUMNS = 64
LOOKAHEAD = 512  # bytes
_FAR, _TOO_FAR = 2048, 2**28
_FEW_ITERATIONS = 8
_MAX_STREAMS = 6
_LIGHT_LOOP = 16  # operations on vectors
# A kernel with more operations than this for each work-item is not held up by memory.
_MAX_STREAMING_COST = 150


def choose_gang(
    root: ir.Block, divergence: Divergence, machine: Machine, width: int, within: tuple[int, int] = (0, 0)
) -> Gang:
    """Picks as many parts as hide latency and fit in registers. The gang's rows and columns divide `within`."""
    weighted = list(weighted_operations(root))
    vectors = [(op, weight) for op, weight in weighted if is_vector(op, divergence)]
    parts = _CODE_BUDGET // max(1, sum(_size(op, divergence) for op, _ in weighted))
    heaviest, top_weight = max(vectors, key=lambda pair: pair[1], default=(None, 0))
    around = [loop for loop in loops_in(root) if heaviest in set(ir.operations(loop))]
    hot = [op for op, weight in vectors if weight == top_weight]
    if around:
        parts = min(parts, max(2, (machine.registers - 3) // max(1, _held(around[-1], divergence, machine, width))))
    gathers = {op.code for op in hot if op.code in ("load", "store") and divergence[op.operands[0]].stride is None}
    # In a light loop of uneven length each gather waits for the last, which costs more than a spill.
    is_chase = bool(around) and "load" in gathers and len(hot) <= _LIGHT_LOOP and _is_uneven(around[-1], divergence)
    if is_chase:
        parts = max(parts, 4 * (parts > 1))
    shapes = [(4, 1), (3, 1), (2, 1)]
    streams = {(op.buffer, affine_form(op.operands[0]).base) for op in hot if op.code in ("load", "store")}
    if around and gathers and not is_chase:
        shapes = shapes[2:]  # each lane has a stream of its own, and the cache holds only so many
    elif not around and len(streams) > _MAX_STREAMS:
        shapes = shapes[2:]  # the hardware's prefetchers do best if no stream runs far ahead of the others
    elif around and len(hot) <= 4:
        shapes.insert(0, (8 if width <= 8 else 4, 1))
    shared_by_rows = sum(op.result is not None and not divergence[op.result].by_row for op in hot)
    if 8 * shared_by_rows > len(hot) and can_jam(root, divergence):
        shapes = [*([(4, 6), (2, 6)] if around else []), (2, 4), (1, 8), (1, 4), (2, 2), *shapes]
    if any(is_transposed(op, divergence) for op in hot) and can_jam(root, divergence):
        shapes = [(1, 8), (1, 4), *shapes]
    for columns, rows in shapes:
        if columns * rows <= parts and within[0] % rows == within[1] % (columns * width) == 0:
            return Gang(width, columns, rows)
    return Gang(width)


def _is_uneven(loop: Loop, divergence: Divergence) -> bool:
    return not loop.count or divergence.splits(loop)


def size_of(program: ir.Program, divergence: Divergence) -> int:
    """Roughly the instructions for one part of a gang."""
    return sum(_size(op, divergence) for op in ir.operations(program.body))


def _size(op: Op, divergence: Divergence) -> int:
    """Roughly the instructions for one part."""
    if op.code in opcodes.MEMORY and op.operands:
        pattern = divergence[op.operands[0]]
        return 12 if pattern.guess_age or pattern.stride is None or op.code in opcodes.ATOMICS else 1
    is_varying_report = op.code in opcodes.REPORTS and any(map(divergence.varies, op.operands[:1]))
    return 8 if is_varying_report else is_vector(op, divergence)


def _held(loop: Loop, divergence: Divergence, machine: Machine, width: int) -> int:
    """The registers that one part holds from iteration to iteration."""

    def registers(value: Value) -> int:
        return 0 if divergence[value].stride is not None else max(1, value.type.bits * width // machine.vector_bits)

    inside = set(ir.walk(loop))
    left_for = {loop, *outer_targets(loop)} & divergence.masked.keys()
    used = {value for op in ir.operations(loop) for value in op.operands if value.op and value.op not in inside}
    held = [*loop.parameters, *used, *(result for target in left_for for result in target.results)]
    return sum(map(registers, held)) + (bool(left_for) and not machine.has_mask_registers)


def can_jam(root: ir.Block, divergence: Divergence) -> bool:
    """Whether unroll and jam can take several rows through `root` together, with no masks."""
    if not any(op.code in ("global_id", "local_id") and op.axis == 1 for op in ir.operations(root)):
        return False
    for node in ir.walk(root):
        if isinstance(node, Op):
            if node.code in opcodes.ATOMICS or (node.code in opcodes.MEMORY and node.buffer.space == "local"):
                return False
            continue
        deciding = deciding_value(node)
        if node in divergence.masked or (deciding is not None and divergence[deciding].by_row):
            return False
    return True


def is_large(program: ir.Program) -> bool:
    """Whether compiling it twice over would keep the user waiting."""
    return sum(1 if isinstance(node, Op) else 8 for node in ir.walk(program.body)) > _LARGE_PROGRAM


def gains_little_without_masks(program: ir.Program, machine: Machine) -> bool:
    return machine.has_mask_registers and cost_of(program)[0] > _MAX_STREAMING_COST


def gathers(program: ir.Program, divergence: Divergence) -> bool:
    accesses = (op for op in ir.operations(program.body) if op.code in ("load", "store") and op.buffer.type.size >= 4)
    return any(divergence[op.operands[0]].stride not in range(-4, 5) for op in accesses)


def long_steps(program: ir.Program, divergence: Divergence) -> set[int | None]:
    """The bytes by which runs of global memory move in an iteration, where that is far. None if it isn't known."""
    steps: set[int | None] = set()
    for loop in loops_in(program.body):
        loads = (op for op in ir.operations(loop) if op.code == "load" and op.buffer.space == "global")
        inside = defined_in(loop)
        for op in (op for op in loads if divergence[op.operands[0]].stride == 1):
            step = along_loop(op.operands[0], loop, inside, assumes_no_wrap=True)
            if step == SYMBOLIC or (isinstance(step, int) and _FAR <= step * op.buffer.unit <= _TOO_FAR):
                steps.add(step * op.buffer.unit if isinstance(step, int) else None)
    return steps


def tile_columns(program: ir.Program, divergence: Divergence, rows: int) -> int:
    """The width in which to walk the grid, where the next rows use the same cache lines again; else 0."""
    reuses = rows > 1 and not cost_of(program)[1]
    return TILE_COLUMNS if reuses or any(is_transposed(op, divergence) for op in ir.operations(program.body)) else 0


def streamed_outputs(program: ir.Program, divergence: Divergence) -> list[ir.Buffer]:
    """The arrays that each work-item only writes, beside its neighbours, if that is much of its work."""
    if cost_of(program)[0] > _MAX_STREAMING_COST:
        return []
    accesses = Counter(op.buffer for op in ir.operations(program.body) if op.code in opcodes.MEMORY)
    stores = [op for op in program.body.body.nodes if isinstance(op, Op) and op.code == "store"]
    runs = Counter(
        op.buffer for op in stores if divergence[op.operands[0]][:2] == (1, 0) and op.buffer.space == "global"
    )
    return [buffer for buffer in runs if accesses[buffer] == runs[buffer] and buffer.unit == buffer.type.size]


def summed_arrays(program: ir.Program) -> dict[ir.Buffer, int]:
    """The arrays that it only adds to, never asking what they held, with a cautious guess at an item's additions."""
    used, additions, others = used_values(program.body), Counter[ir.Buffer](), set()
    for op, weight in weighted_operations(program.body, guessed_iterations=_FEW_ITERATIONS):
        is_sum = op.code == "atomic_add" and op.result not in used
        if is_sum and op.buffer.unit == op.buffer.type.size >= 4:
            additions[op.buffer] += weight  # copies would cost more than rare additions do
        elif op.code in opcodes.MEMORY:
            others.add(op.buffer)
    summed = [pair for pair in (+additions).most_common() if pair[0].space == "global" and pair[0] not in others]
    return dict(summed[: abi.MAX_SUMMED])
