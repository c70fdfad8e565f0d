"""The symbolic values of the lists, functions and generator expressions that a kernel makes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from manycore.compiler import ir
from manycore.compiler.frontend.source.lookup import FunctionSource
from manycore.compiler.frontend.types.symbolic import Symbolic

Visit = Callable[[Symbolic], object]


@dataclass(eq=False, slots=True)
class List(Symbolic):
    """A reference to a list. Its items are in that one of `cells` whose number is `selector`. See `heap`."""

    cells: tuple[int, ...]
    selector: ir.Value
    length: int

    def describe(self) -> str:
        return f"a list of {self.length}"


@dataclass(eq=False, slots=True)
class Closure(Symbolic):
    """An inner `def` or `lambda`. It reads the variables of `owner`, a `Frame`, as they are when it is called."""

    source: FunctionSource
    owner: Any
    defaults: dict[str, Symbolic]
    birth: ir.Value  # made with it, to tell where it is visible
    noun = "an inner function"


@dataclass(eq=False, slots=True)
class Generator(Symbolic):
    """A generator expression, which is translated where a function uses it up.

    `each(visit, exits)` emits its loops, with `visit(item)` inside, which may leave for the merge points `exits`.
    `items(user)` unrolls them instead.
    """

    each: Callable[[Visit, Sequence[Any]], None]
    items: Callable[[str], tuple[Symbolic, ...]]
    noun = "a generator expression"
    if_kept = "Write it inside the call of sum, min, max, any, all or tuple that uses it, or make a list with [...]"


def cell_name(cell: int) -> str:
    """The name of a cell among the variables."""
    return f"#{cell}"


def is_cell(name: str) -> bool:
    return name[:1] == "#"
