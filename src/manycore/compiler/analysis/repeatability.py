"""What a program's results may depend on, besides its arguments."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.uses import used_values
from manycore.compiler.ir import opcodes
from manycore.compiler.signature import HEADER_WORDS


def is_relaxed(program: ir.Program) -> bool:
    """Whether `fastmath` lets another schedule give other bits."""
    return any(op.relaxed for op in ir.operations(program.body))


def depends_on_order(program: ir.Program) -> bool:
    """Whether the order in which work-items run could change its bits, without `fastmath` allowing that."""
    used = used_values(program.body)
    for op in ir.operations(program.body):
        if op.result and not op.relaxed and (op.code in opcodes.ATOMICS or op.code in opcodes.COLLECTIVES):
            is_seen = op.code in opcodes.ATOMICS and (op.result in used or op.code in ("atomic_exchange", "atomic_cas"))
            if is_seen or (op.result.type.part.is_float and op.code != "group_broadcast"):
                return True
    return False


def adds_adjoints(program: ir.Program) -> bool:
    """Whether it is a way back whose work-items update adjoints with atomics, and so in any order."""
    return any(buffer.is_exclusive for buffer in program.buffers) and any(
        op.buffer.is_exclusive or (op.buffer.space == "shared" and op.buffer.type.is_float)
        for op in ir.operations(program.body)
        if op.code in opcodes.ATOMICS
    )


def integer_words(program: ir.Program) -> list[int]:
    """The words of the argument block that hold the grid, shapes, strides, integers and bools."""
    axes = [axis for buffer in program.buffers for axis in buffer.axes]
    reads = [op for op in ir.operations(program.body) if op.code == "argument" and op.result]
    scalars = [op.word for op in reads if op.result and not op.result.type.part.is_float]
    return sorted({*range(HEADER_WORDS), *scalars, *(word for a in axes for word in (a.length_word, a.stride_word))})
