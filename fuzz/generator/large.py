"""Long runs of checks and exits, and nesting near the limit: where drivers run out of room.

Random conditions would soon send every item away. These test a *trail*, an element that each step adds to, against a
number that it seldom is. So most items reach the end, and a step that was dropped shows.
"""

from __future__ import annotations

import numpy as np

from fuzz.generator.draft import Axis
from fuzz.generator.kinds import Kind
from fuzz.generator.slices import Slices
from fuzz.generator.statements import indent

_STEPS = (
    "assert $trail != -$rare - 10",
    "$trail += $ring[$trail % 3 + ($trail < -$rare - 10) * 9] & 1",
    "if $probe == $rare:\n    $leaving",
    "if $probe != $rare:\n    $trail += 1\nelse:\n    $leaving",
    "$together mc.barrier()",
    "$statement",
)
_BRANCHES = (
    "if $probe != $rare:",
    "if $probe == $rare:\n    $trail += 3\nelse:",
    "if $probe != $rare or $probe % 2:",
)
_LOOPS = ("for $k in range(1 + ($probe == $rare)):", "$k = 0\nwhile $k < 1 and $probe != $rare:\n    $k += 1")
_MOST_LOOPS = 15  # CPython allows a function 20, and the steps may add their own


class Large(Slices):
    def large(self) -> str:
        self._trail = self.element(self.new_output(np.int32, "trail", is_plain=True))
        self._ring = self.declare("x", np.int32, [Axis("3")], "small", False).name
        levels, steps = self.pick([(0, 150), (2, 150), (30, 60), (56, 5), (56, 5)])
        together = self.is_cooperative and self.chance(0.7)
        exits = {"joint_exits" if together else "exits": ("return",)}
        with self.within(together=together, nesting=1, depth=1, calls=1, **exits):
            return self.levels(levels, _MOST_LOOPS, steps)

    def levels(self, count: int, loops: int, steps: int) -> str:
        if not count:
            return self.steps(steps)
        is_loop = loops > 0 and self.chance(0.3)
        header = self.expand(_LOOPS if is_loop else _BRANCHES, k=self.fresh("k"))
        exits = {"joint_exits" if self.scope.together else "exits": ("break", "continue", "return")}
        with self.within(**exits if is_loop else {}):
            body = self.levels(count - 1, loops - is_loop, steps)
        return f"{header}\n{indent(body)}\n{self.steps(1)}"

    def steps(self, count: int) -> str:
        return "\n".join(f"{self.expand(_STEPS).lstrip()}\n{self._trail} += 1" for _ in range(count))

    def statement(self, kind: Kind) -> str:
        """Any other, but few of them: each brings arrays, and devices allow only so many."""
        self.need(len(self.parameters) < 16 and self.chance(0.3))
        self.room = 8
        with self.within(exits=(), joint_exits=()):
            return self.statements(1)

    def trail(self, kind: Kind) -> str:
        return self._trail

    def ring(self, kind: Kind) -> str:
        return self._ring

    def probe(self, kind: Kind) -> str:
        return "(mc.group_id(0) + n)" if self.scope.together else self._trail

    def rare(self, kind: Kind) -> str:
        return str(self.random.randrange(400))

    def leaving(self, kind: Kind) -> str:
        return self.pick(self.scope.joint_exits if self.scope.together else self.scope.exits)
