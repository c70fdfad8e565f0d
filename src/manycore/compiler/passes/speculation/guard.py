"""Collects what a kernel's fast version assumes, as steps for native/include/evaluator.h."""

from __future__ import annotations

from collections.abc import Collection

from manycore.compiler.analysis.bounds import Atom, Bound
from manycore.compiler.ir import I64
from manycore.compiler.passes.steps import STEP, Steps, encode
from manycore.compiler.signature import DISJOINT_WORD

# No assumption is taken on past this many steps, which leaves room below MC_MAX_STEPS for the last one.
_FULL = 600
_MAX_ASSUMPTION_SIZE = 250

Terms = tuple[tuple[Atom, int], ...]


class Guard:
    def __init__(self) -> None:
        self._steps = Steps()
        self._slots: dict[Atom, int] = {}
        self._least: dict[int, int] = {}  # by slot
        self._required: set[Bound] = set()

    def require(self, bounds: Collection[Bound]) -> bool:
        """Adds that none of `bounds` is negative, unless there is no room or it could never be so."""
        bounds = [bound for bound in bounds if bound not in self._required]
        if not bounds:
            return True
        if len(self._steps) + len(self._least) > _FULL or sum(bound.size for bound in bounds) > _MAX_ASSUMPTION_SIZE:
            return False
        if not all(bound.highest >= 0 and _fits(bound) for bound in bounds):
            return False
        for bound in sorted(bounds, key=lambda bound: [(atom.serial, weight) for atom, weight in bound.terms]):
            slot = self._sum(bound.terms)
            self._least[slot] = max(self._least.get(slot, I64.lowest), -bound.constant)
        self._required.update(bounds)
        return True

    def encode(self) -> bytes:
        steps = [*self._steps, *(("require", slot, least) for slot, least in self._least.items())]
        return encode(steps)

    def _sum(self, terms: Terms, constant: int = 0) -> int:
        slots = [
            self._atom(atom) if weight == 1 else self._steps.add("scale", self._atom(atom), weight)
            for atom, weight in terms
        ]
        if constant or not slots:
            slots.append(self._steps.add("constant", constant))
        total = slots[0]
        for slot in slots[1:]:
            total = self._steps.add("add", total, slot)
        return total

    def _atom(self, atom: Atom) -> int:
        if atom not in self._slots:
            operands = (self._sum(x.terms, x.constant) if isinstance(x, Bound) else x for x in atom.operands)
            self._slots[atom] = self._steps.add(atom.code, *operands)
        return self._slots[atom]


def also_disjoint(encoded: bytes) -> bytes:
    """The guard, with the assumption added that no written array overlaps another argument."""
    steps = (("word", DISJOINT_WORD, 64), ("require", len(encoded) // STEP.size, 1))
    return encoded + encode(steps)


def _fits(bound: Bound) -> bool:
    """Whether every number in `bound` can be written in a step."""
    numbers = [bound.constant, *(weight for _, weight in bound.terms)]
    inner = (operand for atom, _ in bound.terms for operand in atom.operands if isinstance(operand, Bound))
    return all(abs(number) <= I64.highest for number in numbers) and all(map(_fits, inner))
