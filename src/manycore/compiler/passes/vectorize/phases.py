"""Runs a phase of a cooperative kernel over the items of one group."""

from __future__ import annotations

from collections.abc import Callable

from manycore.compiler.analysis.affine import is_column
from manycore.compiler.ir import I64, Block, Const, If, Value
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.passes.vectorize.builder import ZERO
from manycore.compiler.passes.vectorize.state import GangState
from manycore.compiler.passes.vectorize.values import compute_early


def run_phase(state: GangState, phase: Block, construct: Callable[[Block, Block], None]) -> None:
    build, outer, (planes, rows, columns) = state.build, state.gang, state.program.group
    stops = Const(I64, planes), Const(I64, rows), _columns_at_work(state, phase)
    state.regroup(gang := state.plan.phases.get(phase, outer))
    with (
        build.count(ZERO, stops[0]) as plane,
        build.count(ZERO, stops[1], gang.rows) as row,
        build.count(ZERO, stops[2], gang.columns * gang.width) as column,
        build.block() as after,
    ):
        state.local = (plane, row, column)
        state.item = [build.op("add", *pair) for pair in zip(state.group, state.local, strict=True)]
        if columns % gang.width:
            state.mask_beyond(build.op("sub", Const(I64, columns), column))
        construct(phase, after)
    state.regroup(outer)
    state.item, state.local = state.group, (ZERO, ZERO, ZERO)


def _columns_at_work(state: GangState, phase: Block) -> Value:
    """How many columns to visit: only the first n, if the whole phase is `if local_id < n:`."""
    build, columns = state.build, Const(I64, state.program.group[2])
    work = [node for node in phase.body.nodes if not is_movable(node)]
    if len(work) != 1 or not isinstance(branch := work[0], If) or branch.otherwise.nodes:
        return columns
    test = branch.condition.op
    if not test or test.code not in ("lt", "le", "eq") or not is_column(test.operands[0]):
        return columns
    if (limit := compute_early(state, test.operands[1])) is None:
        return columns
    last = build.op("min", build.cast(limit, I64), columns)
    return build.op("min", build.by("add", last, test.code != "lt"), columns)
