"""Tells users which of their lines stand in the way of faster code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from manycore.compiler import ir
from manycore.compiler.analysis.dependences import obstacle
from manycore.compiler.analysis.divergence import Divergence
from manycore.compiler.analysis.uses import loops_in, outer_targets
from manycore.compiler.passes.vectorize.memory.accesses import MAX_SHUFFLED_STRIDE
from manycore.compiler.targets.llvm.choosing.enumeration import legal_forms
from manycore.compiler.targets.llvm.prepared import Prepared


def gathering_lines(kernel: Prepared) -> list[str]:
    verbs = {"load": "gathers from", "store": "scatters to"}
    return _lines((op, f"{verbs[op.code]} `{op.buffer.name}`") for op in _gathers(kernel.fast.body, kernel.divergence))


def obstacles(kernel: Prepared) -> list[str]:
    return _lines(pair for loop in loops_in(kernel.fast.body) for pair in _obstacles_of(loop, kernel))


def orders(kernel: Prepared) -> list[str]:
    """The legal orders of the grid's axes and of the loops, but for the source's, as fields of a schedule."""
    forms = dict.fromkeys(form[1:] for form in legal_forms(kernel.common) if any(form[1:]))
    walks = [f"axis={axis}" + " order=1" * order for axis, order in forms]
    return [*walks, *(f"interchange={setting}" for setting in kernel.runner.offers.get("interchange", ()))]


def _lines(findings: Iterable[tuple[ir.Op | ir.Loop, str]]) -> list[str]:
    placed = (f"{node.position.file}:{node.position.line}: {text}" for node, text in findings if node.position)
    return list(dict.fromkeys(placed))


def _gathers(root: ir.Node, divergence: Divergence) -> Iterator[ir.Op]:
    for op in (op for op in ir.operations(root) if op.code in ("load", "store")):
        stride = divergence[op.operands[0]].stride
        if stride is None or abs(stride) > (MAX_SHUFFLED_STRIDE if op.code == "load" else 1):
            yield op


def _obstacles_of(loop: ir.Loop, kernel: Prepared) -> Iterator[tuple[ir.Op | ir.Loop, str]]:
    divergence = kernel.divergence
    if loop in divergence.masked or not outer_targets(loop).isdisjoint(divergence.masked):
        yield loop, "work-items leave this loop at different times, so some lanes idle"
    if len(loops_in(loop)) > 1:
        return
    wants_lanes = kernel.form.lanes_run != "items" or any(_gathers(loop, divergence))
    if wants_lanes and isinstance(reason := obstacle(kernel.fast, loop, 2), str):
        yield loop, f"this loop can't be the vector axis, since it {reason}"
    for op in ir.operations(loop):
        if op.code in ir.opcodes.CHECKS or (op.code == "index" and op.attribute):
            yield op, "this is checked in every iteration"
