"""Unrolls short loops of constant length, so that tables fold and local arrays become registers."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.ir import Const, Loop, Op
from manycore.compiler.passes.rewriter import Rewriter

_MAX_ROUNDS = 9
_MAX_OPERATIONS = 260


def unroll_short_loops(program: ir.Program) -> ir.Program:
    return _Unroller().rewrite(program)


class _Unroller(Rewriter):
    def loop(self, old: Loop) -> bool:
        if not _is_short(old):
            return super().loop(old)
        assert isinstance(old.count, Const) and old.counter and old.body.exit
        carried = self.mapped(old.initial)
        for number in range(old.count.number):
            self.values[old.counter] = Const(old.counter.type, number)
            self.values.update(zip(old.parameters, carried, strict=True))
            if not self.nodes(old.body.nodes):
                return False
            carried = self.mapped(old.body.exit.values)
        self.values.update(zip(old.results, carried, strict=True))
        return True


def _is_short(loop: Loop) -> bool:
    if not isinstance(loop.count, Const) or loop.count.number > _MAX_ROUNDS:
        return False
    repeats = loop.body.exit is not None and loop.body.exit.target is loop
    return repeats and _unrolled_size(loop) <= _MAX_OPERATIONS


def _unrolled_size(node: ir.Node) -> int:
    if isinstance(node, Op):
        return _MAX_OPERATIONS if node.code == "barrier" else 1
    size = sum(_unrolled_size(inner) for region in node.regions for inner in region.nodes)
    if not isinstance(node, Loop):
        return size
    # Copies of a loop that stays a loop gain nothing.
    stays = not isinstance(node.count, Const) or node.count.number > _MAX_ROUNDS
    return _MAX_OPERATIONS if stays else size * node.count.number  # type: ignore[union-attr]
