"""Symbolic integers that are known once a launch's arguments and a box of work-items are.

A `Bound` is a sum of `Atom`s with integer weights. It never wraps. Besides its static limits, each has a sample value
in several imagined launches, from which the passes guess what is likely to hold.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple


class SampleLaunch(NamedTuple):
    size: int  # of every axis, of the grid and of each array
    scalar: int  # every integer argument


SMALL, HUGE, MIDDLING = 100, 2**30, 2**15
LAUNCHES = (
    SampleLaunch(SMALL, 2),
    SampleLaunch(SMALL, SMALL),
    SampleLaunch(HUGE, 2),
    SampleLaunch(HUGE, HUGE),
    SampleLaunch(MIDDLING, MIDDLING),
)
# The imagined box stays this far from the borders of the grid.
MARGIN = 17

_MAX_PROOF_DEPTH = 4


@dataclass(eq=False, slots=True)
class Atom:
    serial: int
    code: str  # "word", "first" and "last" are inputs; "mul", "floordiv", "min" and "max" combine two bounds
    operands: tuple[Any, ...]
    lowest: int
    highest: int
    samples: tuple[int, ...]
    size: int = 1


class Bound:
    __slots__ = ("constant", "highest", "lowest", "terms")

    def __init__(self, constant: int, terms: tuple[tuple[Atom, int], ...] = ()) -> None:
        self.constant = self.lowest = self.highest = constant
        self.terms = terms
        for atom, weight in terms:
            self.lowest += weight * (atom.lowest if weight > 0 else atom.highest)
            self.highest += weight * (atom.highest if weight > 0 else atom.lowest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bound) and self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        return hash((self.constant, self.terms))

    def __add__(self, other: Bound | int) -> Bound:
        if isinstance(other, int):
            return Bound(self.constant + other, self.terms)
        weights = dict(self.terms)
        for atom, weight in other.terms:
            weights[atom] = weights.get(atom, 0) + weight
        terms = sorted(((atom, weight) for atom, weight in weights.items() if weight), key=lambda term: term[0].serial)
        return Bound(self.constant + other.constant, tuple(terms))

    def __mul__(self, factor: int) -> Bound:
        return Bound(self.constant * factor, tuple((atom, weight * factor) for atom, weight in self.terms if factor))

    def __neg__(self) -> Bound:
        return self * -1

    def __sub__(self, other: Bound | int) -> Bound:
        return self + -other

    @property
    def size(self) -> int:
        return sum(atom.size for atom, _ in self.terms)

    def sample(self, launch: int) -> int:
        return self.constant + sum(weight * atom.samples[launch] for atom, weight in self.terms)

    def is_never_negative(self, depth: int = 0) -> bool:
        """True only where that can be proved."""
        if self.lowest >= 0:
            return True
        if self.highest < 0 or depth == _MAX_PROOF_DEPTH:
            return False
        for atom, weight in reversed(self.terms):
            if atom.code in ("min", "max"):
                rest = self - Bound(0, ((atom, weight),))
                cases = ((rest + operand * weight).is_never_negative(depth + 1) for operand in atom.operands)
                return any(cases) if (atom.code == "max") == (weight > 0) else all(cases)
        return False


class Algebra:
    """Makes the bounds of one program, so that equal ones compare equal."""

    def __init__(self) -> None:
        self._atoms: dict[object, Atom] = {}

    def input(self, code: str, operands: tuple[int, ...], lowest: int, highest: int, samples: Iterable[int]) -> Bound:
        if (code, operands) not in self._atoms:
            self._atoms[code, operands] = Atom(len(self._atoms), code, operands, lowest, highest, tuple(samples))
        return Bound(0, ((self._atoms[code, operands], 1),))

    def minimum(self, a: Bound, b: Bound) -> Bound:
        if (b - a).is_never_negative():
            return a
        return b if (a - b).is_never_negative() else self._combine("min", min, a, b)

    def maximum(self, a: Bound, b: Bound) -> Bound:
        if (a - b).is_never_negative():
            return a
        return b if (b - a).is_never_negative() else self._combine("max", max, a, b)

    def product(self, a: Bound, b: Bound) -> Bound:
        if not a.terms or not b.terms:
            return b * a.constant if not a.terms else a * b.constant
        return self._combine("mul", operator.mul, a, b)

    def quotient(self, a: Bound, b: Bound) -> Bound:
        """a // max(b, 1)."""
        if b.lowest < 1:
            b = self._combine("max", max, b, Bound(1))
        if not b.terms and all(weight % b.constant == 0 for _, weight in a.terms):
            return Bound(a.constant // b.constant, tuple((atom, weight // b.constant) for atom, weight in a.terms))
        return self._combine("floordiv", operator.floordiv, a, b)

    def _combine(self, code: str, function: Callable[[int, int], int], a: Bound, b: Bound) -> Bound:
        key = (code, a, b)
        if key not in self._atoms:
            corners = [function(x, y) for x in (a.lowest, a.highest) for y in (b.lowest, b.highest)]
            if min(corners) == max(corners):
                return Bound(corners[0])
            samples = tuple(function(a.sample(n), b.sample(n)) for n in range(len(LAUNCHES)))
            size = 1 + a.size + b.size
            self._atoms[key] = Atom(len(self._atoms), code, (a, b), min(corners), max(corners), samples, size)
        return Bound(0, ((self._atoms[key], 1),))
