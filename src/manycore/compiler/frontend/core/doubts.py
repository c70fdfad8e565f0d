"""What a kernel does that is Python's meaning only under a condition. `passes.doubts` tests these on the whole kernel.

Python has an array with no axes in three places where a kernel has a number: what is computed from a DataArray's
element, `np.where` of numbers, and `min` or `max` of a number and such an array. And some attributes of an object are
computed on the host, before the kernel has written anything.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from manycore.compiler import ir
from manycore.compiler.frontend.types.symbolic import Symbolic


class Use(NamedTuple):
    """An operation that differs between a number and an array with no axes."""

    operand: ir.Value | None  # None for what is such an array in a kernel too
    problem: str
    position: ir.Position | None
    differs: Callable[[type], bool]  # for an array of this class


class Update(NamedTuple):
    """`+=` or its like, on one of NumPy's numbers. It would change an array under all its names."""

    use: Use
    others: Sequence[Symbolic]  # what can be read afterwards
    unnamed: Any  # as in `Doubts`


class HostRead(NamedTuple):
    mark: ir.Value  # the result of an operation in its place
    name: str
    constant: tuple[object, str] | None  # the object and its attribute. For an argument's, any store may matter


@dataclass
class Doubts:
    labelled: type | None = None  # DataArray, if the kernel takes an element of one. Any NumPy number may then be one
    made: set[ir.Value] = field(default_factory=set)  # the results of np.where
    new: set[ir.Value] = field(default_factory=set)  # results that are new objects in Python, whatever they select
    # The elements that min or max may give as views, with the buffers that they lie in and the place of the call.
    chosen: dict[ir.Value, tuple[Collection[ir.Buffer], ir.Position | None]] = field(default_factory=dict)
    uses: list[Use] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    unnamed: Any = None  # a linked list, (symbolic, rest), of what may be held by more than the variables
    host_reads: list[HostRead] = field(default_factory=list)

    def keep(self, symbolic: Symbolic) -> None:
        self.unnamed = symbolic, self.unnamed
