"""Guesses how many iterations each loop runs: in a given launch, or else in a typical one."""

from __future__ import annotations

from collections.abc import Mapping

from manycore.compiler.ir import Const, Loop, Value, opcodes
from manycore.compiler.signature import GRID_WORD

_TYPICAL_LENGTH = 100  # of an axis
_TYPICAL_ARGUMENT = 8
_UNKNOWN_TRIPS = 12  # where the count comes from memory, or there is none
_MAX_TRIPS = 10**7
_MAX_DEPTH = 40


class Trips:
    def __init__(self, words: Mapping[int, int]) -> None:
        self.words = words  # what is known of the argument block
        self.known: dict[Value, int | None] = {}

    def of(self, loop: Loop) -> float:
        """The mean number. Ask about the loops around it first."""
        count = self.typical(loop.count) if loop.count else None
        if count is None or (count <= 0 and not isinstance(loop.count, Const)):
            count = _UNKNOWN_TRIPS
        if loop.counter:
            self.known[loop.counter] = count // 2
        return min(max(count, 1), _MAX_TRIPS)

    def typical(self, value: Value, depth: int = _MAX_DEPTH) -> int | None:
        """An integer's value in the middle of the grid and of its loops, or None if that depends on memory."""
        if isinstance(value, Const):
            return None if value.type.is_float else int(value.number)
        if value not in self.known:
            self.known[value] = self._computed(value, depth) if depth and not value.type.is_float else None
        return self.known[value]

    def _computed(self, value: Value, depth: int) -> int | None:
        if (op := value.op) is None:
            return None
        if op.code == "global_id":
            return self.words.get(GRID_WORD + op.axis, _TYPICAL_LENGTH) * 3 // 7
        if op.code in opcodes.ARGUMENTS:
            is_length = op.code != "argument" or op.word < GRID_WORD + 3
            typical = _TYPICAL_LENGTH if is_length else _TYPICAL_ARGUMENT
            return int(value.type.wrap(self.words.get(op.word, typical)))
        if op.code not in opcodes.PURE and op.code != "index":
            return None
        numbers = [self.typical(operand, depth - 1) for operand in op.operands]
        known = [number for number in numbers if number is not None]
        if len(known) < len(numbers) or not known:
            return None
        if op.code in ("cast", "index"):
            return known[0]
        if op.code == "select":
            return known[1 if known[0] else 2]
        fold = opcodes.TABLE[{"quot": "floordiv", "rem": "mod"}.get(op.code, op.code)].fold
        return int(value.type.wrap(fold(*known))) if fold else None
