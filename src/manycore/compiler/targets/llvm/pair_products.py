"""Adds two products of bfloat16s with one instruction, where `fastmath` allows the sum to be reordered."""

from __future__ import annotations

from manycore.compiler.ir import F32, U32, Op, Value
from manycore.compiler.ir.constants import made_by, number_of
from manycore.compiler.targets.llvm.state import GangState
from manycore.compiler.targets.llvm.vectors import Part, Parts


def add_pair_products(state: GangState, op: Op) -> Parts | None:
    """Emits the last sum of `lang.intrinsics.add_pair_products`. Gives None for any other operation."""
    if op.code != "add" or not op.relaxed or "avx512bf16" not in state.machine.features or state.gang.width != 16:
        return None
    inner = made_by(op.operands[0], "add")
    words = inner and _words(inner[1], "shl", 16)
    if not words or set(words) != set(_words(op.operands[1], "and", 0xFFFF_0000)):
        return None
    code, vectors, halves = state.code, state.vectors, "<32 x bfloat>"

    def add(total: Part, *pairs: Part) -> Part:
        factors = [(halves, code.pure(f"bitcast {vectors.type(U32)} {vectors.vector(x)} to {halves}")) for x in pairs]
        sums = vectors.type(F32), vectors.vector(total)
        return Part(F32, lanes=code.pure(code.intrinsic("x86.avx512bf16.dpbf16ps.512", sums[0], sums, *factors)))

    return state.per_part(add, state[inner[0]], *(state[word] for word in words))


def _words(product: Value, code: str, number: int) -> list[Value]:
    """The uint32s of which `code` with `number` makes the two factors, or none."""
    steps = [made_by(bits, code) for factor in made_by(product, "mul") for bits in made_by(factor, "bitcast")]
    words = [step[0] for step in steps if step and step[0].type is U32 and number_of(step[1]) == number]
    return words if len(words) == 2 else []
