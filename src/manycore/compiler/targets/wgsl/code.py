"""The lines of a function, with flags in place of jumps.

Drivers turn each `return`, and many a `break`, into a branch around all that follows. Lavapipe then ignores branches
that lie over 80 deep, and says nothing. So a jump only clears the flag of its *place*, the point after a construct.
Until that place, whatever has an effect is guarded by the flag. The rest may run, since nothing traps in WGSL.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from manycore.compiler import ir


class FunctionBody:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 1
        self.conditions: list[str] = []  # all hold where the next line is meant to run. No braces have tested them yet
        self._numbers = itertools.count()
        self._flags: dict[ir.Construct, str] = {}

    def name(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        """Nests lines under `head`, which must test the conditions. Those that arise inside hold afterwards too."""
        self.line(f"{head} {{")
        outer, self.conditions = self.conditions, []
        self.depth += 1
        yield
        self.depth -= 1
        self.conditions = outer + [flag for flag in self.conditions if flag not in outer]
        self.line("}")

    @contextmanager
    def guarded(self, *tests: str) -> Iterator[None]:
        """Makes lines with an effect depend on the conditions. Adds nothing if there is nothing to test."""
        test = " & ".join([*self.conditions, *tests])
        with self.braces(f"if {test}") if test else nullcontext():
            yield

    @contextmanager
    def assuming(self, test: str) -> Iterator[None]:
        """A branch without braces."""
        self.conditions = [*self.conditions, test]
        yield
        self.conditions.remove(test)

    @contextmanager
    def loop(self, *tests: str) -> Iterator[None]:
        """Nests lines in a loop, which ends when a test fails or after an iteration that jumps out of it."""
        test = " & ".join([*self.conditions, *tests])
        with self.braces("loop"):
            if test:
                self.line(f"if !({test}) {{ break; }}")
            yield
            if self.conditions:
                self.line(f"if !({' & '.join(self.conditions)}) {{ break; }}")

    @contextmanager
    def ending_at(self, place: ir.Construct) -> Iterator[None]:
        start = len(self.lines)
        yield
        if flag := self._flags.pop(place, None):
            self.lines.insert(start, "    " * self.depth + f"var {flag} = true;")
            self.conditions.remove(flag)

    def jump(self, place: ir.Construct) -> None:
        """Clears the flag of `place`. The caller must guard this line."""
        flag = self._flags[place] = self._flags.get(place) or self.name("staying")
        self.line(f"{flag} = false;")
        self.conditions.append(flag)
