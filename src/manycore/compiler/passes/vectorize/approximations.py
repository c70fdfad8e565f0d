"""Uses the instructions that stand for several operations at once, where `fastmath` allows their rounding."""

from __future__ import annotations

from manycore.compiler.ir import F32, U32, Const, Op, Value
from manycore.compiler.ir.constants import made_by, number_of
from manycore.compiler.passes.vectorize.state import GangState, Part, Parts, varying


def add_pair_products(state: GangState, op: Op) -> Parts | None:
    """The last sum of `lang.intrinsics.add_pair_products`; None for any other operation."""
    if op.code != "add" or not state.target.adds_pairs or state.width != 16:
        return None
    inner = made_by(op.operands[0], "add")
    words = inner and _words(inner[1], "shl", 16)
    if not words or set(words) != set(_words(op.operands[1], "and", 0xFFFF_0000)):
        return None

    def add(*parts: Part) -> Part:
        return varying(state.build.op("add_pairs", *(state.build.vector(state.vector(x), 16) for x in parts)))

    return state.per_part(add, state[inner[0]], *(state[word] for word in words))


def _words(product: Value, code: str, number: int) -> list[Value]:
    """The uint32s of which `code` with `number` makes the two factors, or none."""
    steps = [made_by(bits, code) for factor in made_by(product, "mul") for bits in made_by(factor, "bitcast")]
    words = [step[0] for step in steps if step and step[0].type is U32 and number_of(step[1]) == number]
    return words if len(words) == 2 else []


def divide_by_root(state: GangState, op: Op) -> Parts | None:
    """`a / sqrt(b)`; None for anything else. LLVM's own Newton step would make NaN of 0 and of infinity."""
    if op.code != "div" or op.operands[1].type is not F32 or not state.target.estimates_roots:
        return None
    squares, build = made_by(op.operands[1], "sqrt"), state.build
    if (
        not squares
        or state.divergence[squares[0]].is_uniform
        or not 128 <= 32 * state.width <= state.target.vector_bits
    ):
        return None

    def divide(dividend: Part, part: Part) -> Part:
        emit, square, limit = build.op, build.vector(state.vector(part), state.lanes), Const(F32, -1)
        estimate = emit("estimate_root", square)
        # About -2, but NaN where the estimate is 0 or infinite, and so already right. The selection is one `minps`.
        step = emit("muladd", emit("mul", square, estimate), estimate, Const(F32, -3))
        inverse = emit("mul", build.by("mul", estimate, -0.5), emit("select", emit("lt", step, limit), step, limit))
        factor, build.relaxed = state.vector(dividend), True
        product = emit("mul", factor, inverse)
        build.relaxed = False
        return varying(product)

    return state.per_part(divide, state[op.operands[0]], state[squares[0]])
