"""Divides by a float32 square root through x86's estimate of its reciprocal, where `fastmath` allows that.

LLVM would do so by itself, but its Newton step makes NaN of 0 and of infinity.
"""

from __future__ import annotations

from manycore.compiler.ir import F32, Op
from manycore.compiler.ir.constants import made_by
from manycore.compiler.targets.llvm.state import GangState
from manycore.compiler.targets.llvm.vectors import Part, Parts


def divide_by_root(state: GangState, op: Op) -> Parts | None:
    """`a / sqrt(b)`; None for anything else."""
    if op.code != "div" or not op.relaxed or op.operands[1].type is not F32 or not state.machine.is_x86:
        return None
    squares = made_by(op.operands[1], "sqrt")
    if (
        not squares
        or state.divergence[squares[0]].is_uniform
        or not 128 <= 32 * state.gang.width <= state.machine.vector_bits
    ):
        return None

    def divide(dividend: Part, square: Part) -> Part:
        inverse = _reciprocal_root(state, state.vectors.vector(square))
        return Part(F32, lanes=state.wide("mul", F32, state.vectors.vector(dividend), inverse, relaxed=True))

    return state.per_part(divide, state[op.operands[0]], state[squares[0]])


def _reciprocal_root(state: GangState, square: str) -> str:
    code, wide, vector, width = state.code, state.wide, state.vectors.type(F32), state.gang.width
    name, arguments = "sse.rsqrt.ps" if width == 4 else "avx.rsqrt.ps.256", [(vector, square)]
    if state.machine.has_mask_registers:
        name = f"avx512.rsqrt14.ps.{32 * width}"
        arguments += [(vector, "zeroinitializer"), (f"i{max(width, 8)}", "-1")]
    estimate = code.pure(code.intrinsic(f"x86.{name}", vector, *arguments))
    # About -2, but NaN where the estimate is 0 or infinite, and so already right. The selection is one `minps`.
    step, limit = (
        wide("muladd", F32, wide("mul", F32, square, estimate), estimate, wide.number(F32, -3)),
        wide.number(F32, -1),
    )
    is_below = code.pure(f"fcmp olt {vector} {step}, {limit}")
    step = code.pure(f"select <{width} x i1> {is_below}, {vector} {step}, {vector} {limit}")
    return wide("mul", F32, wide("mul", F32, estimate, wide.number(F32, -0.5)), step)
