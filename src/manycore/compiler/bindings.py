"""The values that a kernel takes from outside its arguments."""

from __future__ import annotations

from dataclasses import dataclass

from manycore.compiler import ir
from manycore.compiler.signature import ArgumentType

MISSING = object()


class Binding:
    """A place that holds a value: an item if `holder` is a dict, else an attribute.

    A global is (globals, name), a closure value (cell, "cell_contents"), a helper's body (function, "__code__").
    """

    __slots__ = ("holder", "name")

    def __init__(self, holder: object, name: str) -> None:
        self.holder = holder
        self.name = name

    def read(self) -> object:
        """The value now, or `MISSING`."""
        if isinstance(self.holder, dict):
            return self.holder.get(self.name, MISSING)
        try:
            return getattr(self.holder, self.name, MISSING)
        except ValueError:  # an empty cell
            return MISSING

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Binding) and self.holder is other.holder and self.name == other.name

    def __hash__(self) -> int:
        return hash((id(self.holder), self.name))


@dataclass(frozen=True)
class Translation:
    """A kernel as IR, with what must still hold at a launch for that IR to be right."""

    program: ir.Program
    constants: tuple[tuple[Binding, object], ...]  # each must still hold its value, by type and bits
    hidden: tuple[tuple[Binding, ArgumentType], ...]  # each is read at launch and passed after the arguments
