"""Straight-line arithmetic for the host to do at each launch. native/include/evaluator.h says what each step means."""

from __future__ import annotations

import struct
from collections.abc import Iterable

_INTEGER_CODES = ("constant", "word", "first", "last", "add", "scale", "mul", "floordiv", "min", "max", "require")
CODES = (*_INTEGER_CODES, "float", "fadd", "fsub", "fmul", "fdiv", "fneg", "fsqrt", "narrow", "store")
STEP = struct.Struct("=3q")

Step = tuple[str, int, int]


class Steps(dict[Step, int]):
    """Each step in order, with the slot that takes its value."""

    def add(self, code: str, a: int, b: int = 0) -> int:
        """Gives the step's slot. An equal step is computed only once."""
        return self.setdefault((code, a, b), len(self))


def encode(steps: Iterable[Step]) -> bytes:
    return b"".join(STEP.pack(CODES.index(code), a, b) for code, a, b in steps)
