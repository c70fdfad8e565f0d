"""A kernel while it is being written, and the filling in of templates.

In a template, `$name` is a hole that the method of that name fills, for the template's kind of number. `$name:int`
asks for another kind, and holes that end in the same `#tag` get the same text.
"""

from __future__ import annotations

import itertools
import random
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from fuzz.generator import kinds
from fuzz.generator.kinds import Kind

T = TypeVar("T")
_HOLE = re.compile(r"\$([a-zA-Z_]+)(?::([a-z]\w*))?(#\w+)?")
_GROUPS = {
    1: [(1,), (5,), (8,), (16,), (20,), (32,), (64,), (70,)],
    2: [(1, 20), (1, 32), (1, 64), (2, 1), (2, 8), (3, 5), (3, 7), (4, 16), (6, 4), (2, 35)],
    3: [(2, 2, 8), (1, 3, 5), (2, 1, 16)],
}


class Unavailable(Exception):
    """This form can't be written here, so another is drawn."""


@dataclass(frozen=True)
class Axis:
    dimension: str  # a length that the kernel has a name for, or a number; "" if only the array knows it
    spare: int = 0  # elements beyond that length
    own: str = ""  # the one index that a work-item may use, in an array that others write too


@dataclass(frozen=True)
class Array:
    name: str
    kind: Kind
    axes: tuple[Axis, ...]
    is_written: bool = False


@dataclass(frozen=True)
class Scope:
    walkers: tuple[tuple[str, str], ...]  # dimensions, each with a position or a counter that stays within it
    numbers: tuple[tuple[str, Kind], ...] = ()  # besides the variables that the whole kernel has
    uniforms: tuple[str, ...] = ()  # the counters that are the same in a whole group
    arrays: tuple[Array, ...] = ()  # besides the arguments
    exits: tuple[str, ...] = ()  # the statements by which an item may leave on its own
    joint_exits: tuple[str, ...] = ()  # those by which a whole group may
    together: bool = False  # whether every item of the group is here
    nesting: int = 0  # how many more blocks may open
    depth: int = 2  # how much deeper an expression may get
    calls: int = 2  # how many more helpers may be entered
    iterations: float = 1  # about how often an item gets here


class Draft:
    """Each kernel draws its own traits, and its own liking for each form, so that rare mixtures come up often."""

    def __init__(self, seed: int, strays: bool, is_large: bool) -> None:
        self.random = random.Random(seed)
        self.is_large = is_large
        rank = self.pick([1, 1, 1, 1, 2, 2, 2, 2, 2, 3])
        self.dimensions, self.positions = ("d", "h", "w")[-rank:], ("p", "i", "j")[-rank:]
        self.is_cooperative = strays or self.chance(0.22)
        self.has_strays = strays or self.chance(0.05)  # collectives that only some items may reach
        self.group = self.pick(_GROUPS[rank]) if self.is_cooperative or self.chance(0.1) else None
        self.float32 = self.chance(0.1)
        self.needs_ieee = self.chance(0.3)
        self.risk = self.pick([0, 0, 0, 0, 0.4, 1])  # of an operation that may fault
        self.plainness = self.pick([0.3, 0.7, 0.7, 0.95])  # of indices
        self.palette = [int, *self.random.sample(kinds.WEIGHTED, 0 if strays else self.pick([0, 1, 1, 2, 2, 3]))]
        self.has_vectors = not strays and self.chance(0.2)
        self.has_slices = self.has_vectors and seed % 2 == 1  # their length is then n, and not 3
        if self.has_vectors:
            self.palette.append(self.pick([np.float32, np.float32, np.int32, np.uint8, np.float64, np.int64]))

        self.fastmath = self.chance(0.25) and not set(self.palette) & {*kinds.FLOATS, *kinds.COMPLEX}
        self.idiom_rate = 0 if strays else self.pick([0.02, 0.02, 0.02, 0.6, 0.6])

        self.scope = Scope(tuple(zip(self.dimensions, self.positions, strict=True)))
        self.globals: dict[str, str] = {}  # each name, with the text that defines it
        self.parameters: dict[str, str] = {"n": "", "m": ""}
        self.annotations = {"fixed": "mc.Const[int]"}
        self.prologue: dict[str, str] = {}
        self.arrays: list[Array] = []
        self.assigned: dict[str, Kind] = {}  # what the kernel stores at its end
        self.changed_vectors: dict[str, Kind] = {}
        self.work = 0.0  # about how many operations an item does
        self.room = self.pick([15, 15, 25, 25, 25, 40, 40, 60, 150])  # the holes to fill before it winds up
        self.room += 15 * self.is_cooperative
        self._likings: dict[object, int] = {}
        self._numbers = itertools.count()

    def pick(self, options: Sequence[T]) -> T:
        return self.random.choice(options)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def fresh(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def need(self, condition: object) -> None:
        if not condition:
            raise Unavailable

    def some(self, options: Sequence[T]) -> T:
        self.need(options)
        return self.pick(options)

    @contextmanager
    def within(self, **changes: Any) -> Iterator[None]:
        outer = self.scope
        self.scope = replace(outer, **changes)
        try:
            yield
        finally:
            self.scope = outer

    def bring(self, **additions: Any) -> None:
        """Adds to the scope, until its block ends."""
        self.scope = replace(self.scope, **{k: (*getattr(self.scope, k), v) for k, v in additions.items()})

    def attempt(self, forms: Sequence[T], write: Callable[[T], str]) -> str:
        """Writes one of the forms. One that is listed twice is twice as likely."""
        for form in forms:
            if form not in self._likings:
                self._likings[form] = self.pick([1, 10, 10, 50])
        weights = [self._likings[form] for form in forms]
        while any(weights):
            [number] = self.random.choices(range(len(forms)), weights)
            with suppress(Unavailable):
                return write(forms[number])
            weights[number] = 0
        raise Unavailable

    def expand(self, templates: Sequence[str], kind: Kind = int, **given: str | Callable[[], str]) -> str:
        return self.attempt(templates, lambda template: self.fill(template, kind, **given))

    def fill(self, template: str, kind: Kind = int, **given: str | Callable[[], str]) -> str:
        tagged: dict[str, str] = {}

        def filling(hole: re.Match[str]) -> str:
            name, other, tag = hole.groups()
            if isinstance(supply := given.get(name), str):
                return supply
            if not tag or hole[0] not in tagged:
                self.work += self.scope.iterations
                self.room -= 1
                tagged[hole[0]] = supply() if supply else getattr(self, name)(kinds.NAMED[other] if other else kind)
            return tagged[hole[0]]

        return _HOLE.sub(filling, template)

    def new(self, kind: Kind) -> str:
        return self.fresh("t")

    def T(self, kind: Kind) -> str:
        return kinds.spell(kind)

    # These holes stay empty, and only limit where a template applies.

    def risky(self, kind: Kind) -> str:
        self.need(self.chance(self.risk))
        return ""

    def ieee(self, kind: Kind) -> str:
        self.need(self.needs_ieee)
        return ""

    def grouped(self, kind: Kind) -> str:
        self.need(self.group)
        return ""

    def together(self, kind: Kind) -> str:
        self.need(self.scope.together)
        return ""

    def seldom(self, kind: Kind) -> str:
        self.need(self.chance(0.3))
        return ""


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"(?<![\w.])[A-Za-z_]\w*", text)))
