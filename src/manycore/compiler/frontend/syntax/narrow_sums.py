"""Refuses a total that starts as a Python number and then sums in 8 or 16 bits, as NumPy would have it."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler import ir
from manycore.compiler.frontend.core.context import Context
from manycore.compiler.frontend.core.joins import leaves
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.symbolic import Number, Symbolic, is_number


def check(context: Context, loop: ir.Loop, entering: dict[str, Symbolic], heads: dict[str, Symbolic]) -> None:
    assert loop.body.exit is not None
    following = dict(zip(loop.parameters, loop.body.exit.values, strict=True))
    for name, head in heads.items() if context.narrow_sums else ():
        for before, carried in zip(leaves(entering[name]), leaves(head), strict=False):
            if not (is_number(before) and context.kind(before).weak and isinstance(carried, Number)):
                continue
            kind = carried.kind
            if kind.dtype.itemsize > 2 or kind.is_bool:
                continue
            sums = _Flow(context, loop, carried.value).sums
            if summed := sums.get(following[carried.value]):
                wide = "np.float32" if kind.is_float else "np.int32"
                raise Refusal(
                    f"`{name}` starts as a Python {context.kind(before)}, so NumPy would sum it in {kind}, "
                    f"which soon {'loses precision' if kind.is_float else 'overflows'}",
                    f"Start it as {wide}(0), or as {kind.cast_name}(0) if that is what you want",
                    context.narrow_sums[summed],
                )


class _Flow:
    """`sums` holds each value that `source` flows into, with a narrow sum that it passed on the way, if any."""

    def __init__(self, context: Context, loop: ir.Loop, source: ir.Value) -> None:
        self.narrow_sums = context.narrow_sums
        self.sums: dict[ir.Value, ir.Value | None] = {source: None}
        known = None
        while known != self.sums:
            known = dict(self.sums)
            for node in ir.walk(loop):
                if isinstance(node, ir.Op):
                    if node.result and node.code in ir.opcodes.PURE and node.result.type is not ir.BOOL:
                        self._flow(node.operands, [node.result] * len(node.operands))
                elif isinstance(node, ir.Loop) and node is not loop:
                    self._flow(node.initial, node.parameters)
                    self._flow(node.parameters, node.results)
            for exit in ir.exits(loop):
                if exit.target is not loop:
                    target = exit.target
                    self._flow(exit.values, target.parameters if isinstance(target, ir.Loop) else target.results)

    def _flow(self, sources: Sequence[ir.Value], targets: Sequence[ir.Value]) -> None:
        for source, target in zip(sources, targets, strict=False):
            if source in self.sums and self.sums.get(target) is None:
                self.sums[target] = self.sums[source] or (target if target in self.narrow_sums else None)
