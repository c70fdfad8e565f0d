"""Offsets as sums of terms, which shows the accesses that lie a fixed distance apart."""

from __future__ import annotations

from collections import Counter

from manycore.compiler.ir import Const, Value
from manycore.compiler.ir.constants import number_of

_MAX_DEPTH = 8


def linear_form(offset: Value) -> tuple[dict[Value, int], int]:
    """Values with their factors, and a constant, whose sum wraps to `offset`."""
    terms, constant, pending = Counter[Value](), 0, [(offset, 1, 0)]
    while pending:
        value, factor, depth = pending.pop()
        code, operands = (value.op.code, value.op.operands) if value.op and depth < _MAX_DEPTH else ("", ())
        if isinstance(value, Const):
            constant += factor * value.number
        elif code in ("add", "sub"):
            pending += [
                (operands[0], factor, depth + 1),
                (operands[1], factor if code == "add" else -factor, depth + 1),
            ]
        elif code == "mul" and (number := number_of(operands[1])) is not None:
            pending.append((operands[0], factor * number, depth + 1))
        elif code == "cast" and operands[0].type.is_integer and operands[0].type.bits >= offset.type.bits:
            pending.append((operands[0], factor, depth + 1))
        else:
            terms[value] += factor
    return {value: factor for value, factor in terms.items() if factor}, constant
