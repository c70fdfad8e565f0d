"""Refuses a total that starts as a Python number and then sums in 8 or 16 bits, as NumPy would have it."""

from __future__ import annotations

from functools import partial

from manycore.compiler import ir
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.core.joins import leaves
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.objects import is_cell
from manycore.compiler.frontend.types.symbolic import Number, Symbolic, is_number


def check(context: Tracing, loop: ir.Loop, entering: dict[str, Symbolic], heads: dict[str, Symbolic]) -> None:
    assert loop.body.exit is not None
    following = dict(zip(loop.parameters, loop.body.exit.values, strict=True))
    for name, head in heads.items() if context.narrow_sums else ():
        for before, carried in zip(leaves(entering.get(name)), leaves(head), strict=False):
            if not (is_number(before) and context.kind(before).weak and isinstance(carried, Number)):
                continue
            kind = carried.kind
            if kind.dtype.itemsize > 2 or kind.is_bool:
                continue
            if summed := _sum_between(context, loop, carried.value, following[carried.value]):
                wide = "np.float32" if kind.is_float else "np.int32"
                total = "this total" if is_cell(name) else f"`{name}`"
                raise Refusal(
                    f"{total} starts as a Python {context.kind(before)}, so NumPy would sum it in {kind}, "
                    f"which soon {'loses precision' if kind.is_float else 'overflows'}",
                    f"Start it as {wide}(0), or as {kind.cast_name}(0) if that is what you want",
                    context.narrow_sums[summed],
                )


def _sum_between(context: Tracing, loop: ir.Loop, start: ir.Value, end: ir.Value) -> ir.Value | None:
    """A narrow sum through which `start` flows into `end` in one iteration."""
    reached = partial(ir.reached, ir.Block(ir.Region(loop.body.nodes)), carries=_computes_number)
    sums = list(filter(reached([start]).__contains__, context.narrow_sums))
    return next(value for value in sums if end in reached([value])) if end in reached(sums) else None


def _computes_number(op: ir.Op) -> bool:
    return op.code in ir.opcodes.PURE and op.result is not None and op.result.type is not ir.BOOL
