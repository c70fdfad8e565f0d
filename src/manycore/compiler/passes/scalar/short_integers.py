"""Computes in 16 bits what follows from 8- and 16-bit integers and is sure to fit, so that a register holds more."""

from __future__ import annotations

import itertools

from manycore.compiler import ir
from manycore.compiler.ir import BOOL, I16, Const, Op, Value, opcodes
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.rewriter import Rewriter

# The extremes of their results lie at the extremes of their operands.
_MONOTONE = frozenset({"add", "sub", "neg", "mul", "min", "max"})
_LEAST_OPERATIONS = 4  # fewer would not repay the conversions

Interval = tuple[int, int]


def shorten_integers(program: ir.Program) -> ir.Program:
    intervals: dict[Value, Interval] = {}
    ops, in_offsets = list(ir.operations(program.body)), set[Value | None]()
    for op in reversed(ops):  # these must stay affine
        if op.code in opcodes.MEMORY or (op.result in in_offsets and op.code in ("add", "sub", "neg", "mul", "cast")):
            in_offsets.update(op.operands[:1] if op.code in opcodes.MEMORY else op.operands)
    short = {op for op in ops if _fits(op, intervals) and op.result not in in_offsets}

    class Shortener(Rewriter):
        def op(self, op: Op, operands: tuple[Value, ...]) -> Value | None:
            if op not in short or not op.result:
                return super().op(op, operands)
            emit = self.build.op
            result = emit(op.code, *(x if x.type is BOOL else emit("cast", x, type=I16) for x in operands))
            return result if result.type is BOOL else emit("cast", result, type=op.result.type)

    return Shortener().rewrite(program) if len(short) >= _LEAST_OPERATIONS else program


def _fits(op: Op, intervals: dict[Value, Interval]) -> bool:
    """Whether 16 bits do for this wider operation. It notes the result's interval, if that is short."""
    numbers = op.operands[op.code == "select" :]
    if not op.result or not numbers or not numbers[0].type.is_integer:
        return False
    given = [_interval(value, intervals) for value in numbers]
    known = [interval for interval in given if interval and I16.lowest <= interval[0] <= interval[1] <= I16.highest]
    if len(known) < len(given) or all(isinstance(value, Const) for value in numbers):
        return False
    if op.code in opcodes.COMPARISONS:
        return numbers[0].type.bits > 16
    type, found = op.result.type, _result(op, known)
    if not found or not type.is_integer or found[0] < max(type.lowest, I16.lowest):
        return False
    if found[1] > min(type.highest, I16.highest):
        return False
    intervals[op.result] = found
    return op.code != "cast" and type.bits > 16


def _interval(value: Value, intervals: dict[Value, Interval]) -> Interval | None:
    if isinstance(value, Const):
        return value.number, value.number
    return intervals.get(value) or ((value.type.lowest, value.type.highest) if value.type.bits <= 16 else None)


def _result(op: Op, known: list[Interval]) -> Interval | None:
    code, fold, (low, high) = op.code, op.opcode.fold, known[-1]
    if code in ("cast", "select"):
        return min(known)[0], max(high for _, high in known)
    if code == "max" and made_by(op.operands[1], "neg") == op.operands[:1] and known[0][0] > op.operands[0].type.lowest:
        return 0, max(known[0][1], high)
    if fold and (code in _MONOTONE or (code in ("shl", "shr") and 0 <= low == high < 15)):
        corners = [fold(*corner) for corner in itertools.product(*known)]
        return min(corners), max(corners)
    if code in ("and", "or", "xor") and min(known)[0] >= 0:
        highs = [high for _, high in known]
        return 0, min(highs) if code == "and" else (1 << max(highs).bit_length()) - 1
    return None
