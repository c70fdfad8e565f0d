"""Finds how much of each Python int a kernel uses. An int may outgrow 64 bits if only its low ones matter."""

from __future__ import annotations

from collections.abc import Iterable

from manycore.compiler import ir

WHOLE = 65  # more bits than a register has

# The low bits of the result depend only on the low bits of the operands.
_MODULAR = frozenset({"add", "sub", "mul", "neg", "and", "or", "xor", "not", "shl"})


class Demands:
    """Finds `bits`, the number of low bits that must be right in each value.

    Where a mask, a shift or a modulus is known only at run time, so is the demand. Such an operation tests its own
    result, and its operands are `tracked`: they carry along how many of their bits are right.
    """

    def __init__(self, body: ir.Block) -> None:
        self.big_ints = {op.result: op.axis for op in ir.operations(body) if op.code == "big_int"}
        self.flows = ir.inflows(body)
        self.bits: dict[ir.Value, int] = {}
        self.tracked: set[ir.Value] = set()
        self._pending: list[ir.Value] = []
        for node in ir.walk(body):
            if isinstance(node, ir.Loop) and node.count:
                self._demand([node.count], WHOLE)
            elif isinstance(node, ir.Op) and not self.passes_on(node) and node.code != "check":
                is_cast = node.code == "cast" and node.unbounded
                self._demand(node.operands, node.result.type.bits if node.result and is_cast else WHOLE)
        self._demand(body.results, WHOLE)
        while self._pending:
            self._propagate(self._pending.pop())

    def passes_on(self, op: ir.Op) -> bool:
        """Whether its demand on its operands depends on the demand on its result."""
        if op.code == "select":
            return op.operands[1].type is ir.I64
        return op.unbounded and op.code not in ("cast", "big_int")

    def is_more_than_a_word(self, value: ir.Value) -> bool:
        return self.bits.get(value, 0) == WHOLE or value in self.tracked

    def constant(self, value: ir.Value) -> int | None:
        return int(value.number) if isinstance(value, ir.Const) else self.big_ints.get(value)

    def masked(self, op: ir.Op) -> tuple[ir.Value, int] | None:
        """The operand that `op` cuts by a constant mask or modulus, and the number of bits that it keeps."""
        if op.code not in ("and", "mod"):
            return None
        for value, other in (op.operands, op.operands[::-1])[: 1 + (op.code == "and")]:
            mask = self.constant(other)
            if mask is not None and op.code == "mod":
                mask = mask - 1 if mask & (mask - 1) == 0 else None
            if mask is not None and 0 <= mask < 2**64:
                return value, mask.bit_length()
        return None

    def cuts_at_run_time(self, op: ir.Op) -> bool:
        return op.code in ("and", "mod", "shr") and all(self.constant(v) is None for v in _cutters(op))

    def _demand(self, values: Iterable[ir.Value], bits: int, is_tracked: bool = False) -> None:
        for value in values:
            if value.type is not ir.I64 or isinstance(value, ir.Const):
                continue
            if bits > self.bits.get(value, 0) or (is_tracked and value not in self.tracked):
                self.bits[value] = max(min(bits, WHOLE), self.bits.get(value, 0))
                self.tracked.update([value] * is_tracked)
                self._pending.append(value)

    def _propagate(self, value: ir.Value) -> None:
        op, bits, is_tracked = value.op, self.bits[value], value in self.tracked
        if op is None or op.code == "select":
            self._demand(op.operands[1:] if op else self.flows.get(value, ()), bits, is_tracked)
        elif not self.passes_on(op):
            return
        elif masked := self.masked(op):
            self._demand(masked[:1], masked[1] if is_tracked else min(bits, masked[1]))
        elif self.cuts_at_run_time(op):
            is_whole = op.code == "shr" and bits == WHOLE
            self._demand(op.operands, WHOLE if is_whole else 0, is_tracked=True)
            self._demand(op.operands[1:], 0 if op.code == "and" else WHOLE)
        elif op.code == "shr":
            self._demand(op.operands[:1], bits and bits + max(self.constant(op.operands[1]) or 0, 0), is_tracked)
        elif op.code in _MODULAR:
            self._demand(op.operands, bits, is_tracked)
            self._demand(op.operands[1:], WHOLE if op.code == "shl" else 0)
        else:
            self._demand(op.operands, WHOLE)


def _cutters(op: ir.Op) -> tuple[ir.Value, ...]:
    return op.operands if op.code == "and" else op.operands[1:]
