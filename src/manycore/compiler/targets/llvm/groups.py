"""Runs a cooperative kernel: its outer code once for each group, and each phase over the group's items."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.analysis.affine import is_column
from manycore.compiler.ir import I64, Block, Const, If
from manycore.compiler.passes.rewriter import is_movable
from manycore.compiler.targets.llvm import planning
from manycore.compiler.targets.llvm.control import Control
from manycore.compiler.targets.llvm.inner_loops import find_inner_loops
from manycore.compiler.targets.llvm.state import GangState


class GroupControl(Control):
    def __init__(self, state: GangState, is_tuned: bool) -> None:
        super().__init__(state)
        self.is_tuned = is_tuned

    def construct(self, node: ir.Construct, idle: str) -> None:
        if isinstance(node, Block) and node.is_phase:
            self._phase(node)
        else:
            super().construct(node, idle)

    def _phase(self, phase: Block) -> None:
        state, code, outer = self.state, self.code, self.state.gang
        planes, rows, columns = state.program.group
        is_ragged = columns % outer.width != 0
        inner_loops = find_inner_loops(state.program, phase, state.divergence, outer.width, {}) if self.is_tuned else {}
        self.inner_loops.update(inner_loops)
        if self.is_tuned and not is_ragged and not inner_loops:
            state.gang = planning.choose_gang(phase, state.divergence, state.machine, outer.width, (rows, columns))
        with (
            code.count("0", str(planes)) as plane,
            code.count("0", str(rows), state.gang.rows) as row,
            code.count("0", self._columns_at_work(phase), state.gang.columns * outer.width) as column,
        ):
            state.local = (plane, row, column)
            first, second, third = (
                state.scalar("add", I64, *pair) for pair in zip(state.group, state.local, strict=True)
            )
            state.item = (first, second, third)
            if is_ragged:
                state.mask_beyond(state.scalar("sub", I64, str(columns), column))
            after = code.name("after")
            super().construct(phase, after)
            code.place(after)
        state.gang, state.mask, state.last_lane = outer, None, str(outer.width - 1)
        state.item, state.local = state.group, ("0", "0", "0")

    def _columns_at_work(self, phase: Block) -> str:
        """How many columns to visit: only the first n, if the whole phase is `if local_id < n:`."""
        state, columns = self.state, str(self.state.program.group[2])
        work = [node for node in phase.body.nodes if not is_movable(node)]
        if len(work) != 1 or not isinstance(branch := work[0], If) or branch.otherwise.nodes:
            return columns
        test = branch.condition.op
        if not test or test.code not in ("lt", "le", "eq") or not is_column(test.operands[0]):
            return columns
        limit = test.operands[1]
        inside = {op.result for op in ir.operations(phase) if op not in self.invariant}
        if not isinstance(limit, Const) and limit in inside:
            return columns
        last = state.scalar("cast", limit.type, self.vectors.scalar(state[limit][0]), to=I64)
        last = state.scalar("min", I64, last, columns)
        return state.scalar("min", I64, state.scalar("add", I64, last, str(int(test.code != "lt"))), columns)
