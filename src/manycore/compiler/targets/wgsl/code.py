"""The lines of a function, and jumps in a language that can only `break` out of the innermost loop or switch.

A *place* is the point after a construct. One that is jumped to needs a loop that ends there, or else a wrapper: a
switch of one case. A jump through several of those sets a flag, which is tested after each.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from manycore.compiler import ir


@dataclass
class _Breakable:
    place: ir.Construct | None
    flag: str | None = None  # set by a jump to `place` from further in
    crossed_by: dict[str, None] = field(default_factory=dict)  # the flags of jumps that go further out


class Code:
    def __init__(self, wrapped: frozenset[ir.Construct]) -> None:
        self.wrapped = wrapped
        self.unreached: set[ir.Construct] = set()  # places that lack a wrapper. If there are any, the lines are wrong
        self.lines: list[str] = []
        self.depth = self.deepest = 1
        self._numbers = itertools.count()
        self._breakables: list[_Breakable] = []

    def name(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextmanager
    def braces(self, head: str, levels: int = 1) -> Iterator[None]:
        self.line(f"{head} {{")
        self.depth += levels
        self.deepest = max(self.deepest, self.depth)
        yield
        self.depth -= levels
        self.line("}" * levels)

    @contextmanager
    def loop(self, place: ir.Construct | None) -> Iterator[None]:
        with self._breakable("loop", 1, place):
            yield

    @contextmanager
    def wrapper(self, place: ir.Construct) -> Iterator[None]:
        """Adds nothing unless the place needs it."""
        if place in self.wrapped:
            with self._breakable("switch 0u { default", 2, place):
                yield
        else:
            yield

    @contextmanager
    def _breakable(self, head: str, levels: int, place: ir.Construct | None) -> Iterator[None]:
        breakable, start = _Breakable(place), len(self.lines)
        self._breakables.append(breakable)
        with self.braces(head, levels):
            yield
        self._breakables.pop()
        if breakable.flag:
            self.lines.insert(start, "    " * self.depth + f"var {breakable.flag} = false;")
        if breakable.crossed_by:
            self.line(f"if {' | '.join(breakable.crossed_by)} {{ break; }}")

    def jump(self, place: ir.Construct) -> None:
        levels = [level for level, breakable in enumerate(self._breakables) if breakable.place is place]
        if not levels:
            self.unreached.add(place)
            return
        destination, *crossed = self._breakables[levels[-1] :]
        if crossed:
            destination.flag = destination.flag or self.name("leaving")
            self.line(f"{destination.flag} = true;")
            for breakable in crossed:
                breakable.crossed_by[destination.flag] = None
        self.line("break;")
