"""Slots for the values that constructs hand on."""

from __future__ import annotations

from manycore.compiler import ir
from manycore.compiler.targets.llvm.state import GangState
from manycore.compiler.targets.llvm.vectors import Mask, Part, Parts, scalar_type


class Variable:
    """A value on the stack. It has a slot for each part that the value's pattern allows to differ."""

    def __init__(self, state: GangState, value: ir.Value) -> None:
        self.state, self.type, self.pattern = state, value.type, state.divergence[value]
        gang, varies = state.gang, self.pattern.stride is None
        self.llvm_type = state.vectors.type(self.type) if varies else scalar_type(self.type)
        rows = [row if self.pattern.by_row else 0 for row in range(gang.rows)]
        self.owners = [row * gang.columns + column * varies for row in rows for column in range(gang.columns)]
        self.slots = {owner: state.code.slot(self.llvm_type) for owner in dict.fromkeys(self.owners)}

    def clear(self) -> None:
        """Zeroes it, so that the lanes which never arrive hold nothing from an earlier gang."""
        for slot in self.slots.values():
            self.state.code.set(slot, self.llvm_type, "zeroinitializer")

    def set(self, parts: Parts, mask: Mask) -> None:
        code, vectors = self.state.code, self.state.vectors
        for owner, slot in self.slots.items():
            value = vectors.vector(parts[owner]) if self.pattern.stride is None else vectors.scalar(parts[owner])
            if mask:
                value = vectors.blend(self.type, mask[owner], value, code.get(slot, self.llvm_type))
            code.set(slot, self.llvm_type, value)

    def get(self) -> Parts:
        state = self.state
        values = state.per_part(lambda owner: state.code.get(self.slots[owner], self.llvm_type), self.owners)
        if self.pattern.stride is None:
            return state.per_part(lambda lanes: Part(self.type, lanes=lanes), values)
        return state.linear(self.type, values[:: state.gang.columns], self.pattern.stride)


class MaskVariable:
    def __init__(self, state: GangState) -> None:
        self.code, self.vectors = state.code, state.vectors
        self.slots = [self.code.slot(self.vectors.mask_type) for _ in range(state.gang.parts)]

    def clear(self) -> None:
        self.set(["zeroinitializer"] * len(self.slots))

    def set(self, mask: Mask) -> None:
        for slot, lanes in zip(self.slots, mask or [self.vectors.all_on] * len(self.slots), strict=True):
            self.code.set(slot, self.vectors.mask_type, lanes)

    def add(self, mask: Mask) -> None:
        self.set(mask and [self.vectors.combine("or", pair) for pair in zip(self.get(), mask, strict=True)])

    def get(self) -> list[str]:
        return [self.code.get(slot, self.vectors.mask_type) for slot in self.slots]
