"""Writes a random case from a seed: a module with a kernel, its arguments and its launches."""

from __future__ import annotations

import math

from fuzz.generator.big_launches import big_launch
from fuzz.generator.draft import names_in
from fuzz.generator.ordinary import Ordinary
from fuzz.generator.smooth import Smooth
from fuzz.generator.statements import indent

_IMPORTS = {
    "math": "import math",
    "operator": "import operator",
    "SimpleNamespace": "from types import SimpleNamespace",
    "NamedTuple": "from typing import NamedTuple",
    "ml_dtypes": "import ml_dtypes",
    "np": "import numpy as np",
    "mc": "import manycore as mc",
    "array": "from fuzz.inputs import array",
}
_PAIR = """\
class Pair(NamedTuple):
    first: object
    second: object

    def swapped(self):
        return self._replace(first=self.second, second=self.first)

    @property
    def difference(self):
        return self.first - self.second"""
_APPLY = "def apply(function, /, *arguments, **keywords):\n    return function(*arguments, **keywords)"
_STEER = "@mc.vectorize\ndef steer(a, b):\n    if a == b:\n        return b, -a\n    return a - b, b"
# The operations that the oracle does in a first launch, which cost about as much as a quarter of a compile.
_WORK = 10_000
_LARGE_PERIOD = 50  # one seed in so many gives a long or deep kernel
_PYTHON_PERIOD = 7  # and one in so many has lists, inner functions and the like
_NEST_PERIOD = 13  # and one in so many has loops that may be interchanged
_EXTREMES = (0, -1, -70, 2**31 - 20, -(2**31), 2**32, 2**47, 2**63 - 3, -(2**63))


def generate(seed: int, strays: bool = False, small: bool = False, large: bool = False, smooth: bool = False) -> str:
    """`strays` asks for a kernel with collectives in places that only some of a group may reach.

    `smooth` asks for one to differentiate.
    """
    is_large = large or (not strays and seed % _LARGE_PERIOD == _LARGE_PERIOD - 1)
    writer = (_SmoothWriter if smooth else _Writer)(seed, strays, is_large)
    writer.has_python = not strays and seed % _PYTHON_PERIOD == 3
    writer.has_nests = not strays and seed % _NEST_PERIOD == 8
    if small:
        writer.room = min(writer.room, 18)
    return writer.module(_WORK // 2 if small else _WORK)


class _Writer(Ordinary):
    def module(self, work: int) -> str:
        self.globals |= {"Pair": _PAIR, "apply": _APPLY, "steer": _STEER}
        self.declare_positions()
        body = _with_definitions(self.kernel_body(), self.prologue)
        held = self.attributes(body) if self.chance(0.15) else {}
        body = "".join(f"{name} = {owner}.{name}\n" for name, owner in held.items()) + body
        parameters = [name for name in self.parameters if name in names_in(body) and name not in held]
        signature = ", ".join(
            f"{name}: {self.annotations[name]}" if name in self.annotations else name for name in parameters
        )
        values = {name: f"{name} = {value}" for name, value in self.parameters.items() if value}
        arguments = _with_definitions(f"return [{', '.join(parameters)}]", values).rpartition("return")[0]
        text = (
            f"def kernel({signature}):\n{indent(body)}\n\n\n"
            f"def arguments({', '.join(self.dimensions)}, n, m, short):\n{indent(arguments + 'return locals()')}\n\n\n"
        )
        text += f"{self.settings(work, _with_definitions(text, self.globals))}\n"
        return _with_definitions(_with_definitions(text, self.globals, "\n\n\n"), _IMPORTS)

    def attributes(self, body: str) -> dict[str, str]:
        """Makes attributes of some of the arguments, and gives the owner of each."""
        used = [name for name in self.parameters if name in names_in(body) and name not in self.annotations]
        paths = {name: self.pick(["held", "held.inner"]) for name in used if self.chance(0.7)}
        outer, inner = (
            ", ".join(f"{name}={name}" for name in paths if paths[name] == path) for path in ("held", "held.inner")
        )
        self.parameters["held"] = f"SimpleNamespace(inner=SimpleNamespace({inner}), {outer})"
        return paths

    def declare_positions(self) -> None:
        places = []
        for axis, (dimension, position) in enumerate(zip(self.dimensions, self.positions, strict=True)):
            self.prologue[position] = f"{position} = mc.global_id({axis})"
            self.prologue[dimension] = f"{dimension} = mc.grid_size({axis})"
            if self.group:
                self.prologue[f"l{position}"] = f"l{position} = mc.local_id({axis})"
                places.append(f"l{position} * {math.prod(self.group[axis + 1 :])}")
        self.prologue["me"] = f"me = {' + '.join(places)}"
        if self.chance(0.4):
            self.prologue["w"] = f"w = {self.new_output(self.stored(int), 'like', is_plain=True).name}.shape[-1]"

    def kernel_body(self) -> str:
        parts = []
        if self.is_large:
            parts.append(self.large())
        elif self.is_cooperative and not (self.has_strays and self.chance(0.7)):
            with self.within(together=True, nesting=self.pick([1, 2, 2]), joint_exits=("return",)):
                parts.append(self.statements(self.pick([1, 2, 2, 3])))
                if self.chance(0.15):
                    parts += [self.fill("if $agreed:\n$joint_block"), indent(self.parting("return"))]
        count = self.pick([0, 1] if parts else [1, 2, 3, 4, 6])
        with self.within(nesting=self.pick([0, 1, 1, 2, 2, 3]), exits=("return",)):
            parts.append(self.statements(count))
            results = list(self.assigned.items()) or [(self.x(kind := self.pick(self.palette)), kind)]
            for value, kind in results:
                parts.append(f"{self.element(self.new_output(self.stored(kind), is_plain=self.chance(0.7)))} = {value}")
            parts += [f"{self.own_row(kind)} = {name}" for name, kind in list(self.changed_vectors.items())]
        body = "\n".join(line for part in parts for line in part.splitlines() if line.strip())
        if not self.is_cooperative and self.chance(0.15):  # a branch around all the work is expected to be taken
            body = f"if {self.inside(int)}:\n{indent(body)}"
        return body

    def grid(self, items: float, least_width: int) -> tuple[int, ...]:
        outer = [self.pick([1, 2, 3, 3, 4, 5, 9, 10]) for _ in self.dimensions[1:]]
        while math.prod(outer) * least_width > items and max(outer, default=1) > 2:
            outer[outer.index(max(outer))] -= 1
        width = min(max(int(items) // math.prod(outer), least_width), 330)
        grid = (*outer, width + self.random.randrange(width // 3 + 2))
        if not self.is_cooperative:
            return grid
        assert self.group
        return tuple(max(1, round(extent / size)) * size for extent, size in zip(grid, self.group, strict=True))

    def settings(self, work: int, text: str) -> str:
        """The first launch is wide enough for whole gangs. The second is small, and strains the guard."""
        slowness = 1 + self.is_cooperative + 3 * self.has_vectors + 8 * self.has_slices  # of the oracle
        items = work / (self.work + 10) / slowness * self.pick([1, 1, 1, 1, 1, 3])
        launches = [
            (self.grid(items, 35), self.pick([3, 4, 5, 8, 9, 13, 18]), self.pick([1, 20, 64, 71, 200]), 0),
            (self.grid(10, 2), self.pick([1, 2, 3, 7]), self.pick(_EXTREMES), int(self.chance(0.3))),
        ]
        lines = [f"LAUNCHES = {launches}  # grid, n, m, short"]
        chosen = {
            "GROUP": self.group,
            "FASTMATH": self.fastmath,
            "FLOAT32": self.float32,
            "UNCHECKED": not self.risk and self.chance(0.1),
            "NEEDS_IEEE": self.needs_ieee,
            "SCHEDULE": self.chance(0.8) and self.random.randrange(1, 10**6),
            "TUNED": self.chance(0.3) and self.random.randrange(1, 10**6),
            "SPLIT": self.chance(0.5),
            "BIG_LAUNCH": self.chance(0.2)
            and "print(" not in text
            and big_launch(text, self.dimensions, self.group, self.random),
        }
        return "\n".join(lines + [f"{name} = {value}" for name, value in chosen.items() if value])


class _SmoothWriter(Smooth, _Writer):
    def kernel_body(self) -> str:
        """It starts with a float from memory, which its statements may use and which it stores at its end."""
        return self.fill("$assignee = $load * $leaf\n", self.palette[-1]) + super().kernel_body()

    def settings(self, work: int, text: str) -> str:
        """One launch, which has a whole gang and a border, and few enough results for an error in one to show."""
        launch = (self.grid(40, 19), self.pick([1, 3, 4, 5, 9]), self.pick([-3, 0, 1, 20]), 0)
        kept = ("GROUP", "FASTMATH", "FLOAT32", "UNCHECKED", "NEEDS_IEEE")
        others = [line for line in super().settings(work, text).splitlines() if line.startswith(kept)]
        others += ["PLAIN = True"] * self.chance(0.6)  # without optimisation, a case takes a fraction of the time
        return "\n".join([f"LAUNCHES = {[launch]}  # grid, n, m, short", *others])


def _with_definitions(text: str, definitions: dict[str, str], gap: str = "\n") -> str:
    """Puts before `text` the definitions that it needs. Each may use those before it."""
    needed, parts = set(names_in(text)), [text]
    for name, definition in reversed(definitions.items()):
        if name in needed:
            parts.append(definition)
            needed.update(names_in(definition))
    return gap.join(reversed(parts))
