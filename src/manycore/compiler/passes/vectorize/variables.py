"""The values and masks that constructs hand on, as variables of the builder."""

from __future__ import annotations

from collections.abc import Hashable

from manycore.compiler.ir import Const, Value
from manycore.compiler.passes.folding import FALSE
from manycore.compiler.passes.vectorize.state import GangState, Masks, Parts, varying


class Variable:
    """It has a key for each part that the value's pattern allows to differ."""

    def __init__(self, state: GangState, value: Value) -> None:
        self.state, self.zero, pattern, gang = state, Const(value.type, 0), state.divergence[value], state.gang
        self.stride, varies = pattern.stride, pattern.stride is None
        rows = [row if pattern.by_row else 0 for row in range(gang.rows)]
        self.owners = [row * gang.columns + column * varies for row in rows for column in range(gang.columns)]
        self.keys: dict[Hashable, int] = {(self, owner): state.lanes * varies for owner in self.owners}

    def clear(self) -> None:
        self.state.build.variables.update(dict.fromkeys(self.keys, self.zero))

    def set(self, parts: Parts, masks: Masks | None = None) -> None:
        state, build = self.state, self.state.build
        for owner in dict.fromkeys(self.owners):
            value = state.vector(parts[owner]) if self.stride is None else state.scalar(parts[owner])
            if masks:
                value = build.op("select", masks[owner], value, build.variables.get((self, owner), self.zero))
            build.variables[self, owner] = value

    def take(self) -> Parts:
        """Its value, after which it is no longer set."""
        state = self.state
        values = state.per_part(lambda owner: state.build.variables.pop((self, owner), self.zero), self.owners)
        if self.stride is None:
            return state.per_part(varying, values)
        return state.linear(values[:: state.gang.columns], self.stride)


class MaskVariable:
    def __init__(self, state: GangState) -> None:
        self.build = state.build
        self.keys: dict[Hashable, int] = {(self, part): state.lanes for part in range(state.gang.parts)}

    def clear(self) -> None:
        self.set([FALSE] * len(self.keys))

    def set(self, masks: Masks) -> None:
        self.build.variables.update(zip(self.keys, masks, strict=True))

    def add(self, masks: Masks) -> None:
        self.set([self.build.op("or", *pair) for pair in zip(self.take(), masks, strict=True)])

    def take(self) -> Masks:
        return [self.build.variables.pop(key, FALSE) for key in self.keys]
