"""Finds the work that neighbouring rows of a gang share, such as the rows of a window that both of them sum."""

from __future__ import annotations

from manycore.compiler.ir import Const, Op, Value, opcodes


class ShiftedRows:
    """Numbers values so that two get one number if either is the other, as a work-item some rows away computes it."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._shifts: dict[Value, tuple[int, int]] = {}  # each value's number, and its row's distance

    def repeats(self, op: Op) -> bool:
        """Whether an earlier operation is the same for another row. Ask about all that differ by row, in order."""
        shifted = [self._shifts[value] for value in op.operands if value in self._shifts]
        if not op.result or not (op.code in opcodes.PURE or op.code == "load"):
            return False
        if op.code == "add" and shifted and shifted[0][0] == 0 and isinstance(distance := op.operands[1], Const):
            self._shifts[op.result] = 0, shifted[0][1] + distance.number
            return True
        if op.code == "global_id":
            self._shifts[op.result] = 0, 0
        if not shifted:
            return False
        first = shifted[0][1]
        operands = [(self._shifts[x][0], self._shifts[x][1] - first) if x in self._shifts else x for x in op.operands]
        key, count = (op.code, op.attribute, op.result.type, *operands), len(self._numbers)
        self._shifts[op.result] = self._numbers.setdefault(key, count + 1), first
        return len(self._numbers) == count
