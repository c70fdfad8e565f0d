"""Kernels to differentiate: the same forms, with more floats, more functions, and numbers of moderate size."""

from __future__ import annotations

import numpy as np

from fuzz.generator import kinds
from fuzz.generator.draft import Array
from fuzz.generator.kinds import Kind
from fuzz.generator.ordinary import Ordinary

_WIDE = (np.float64, np.float64, np.float64, float, np.complex128)
_NARROW = (np.float32, np.float32, np.float32, np.float32, np.complex64, *kinds.HALVES)

# `unit` lies between -1 and 1, and `positive` above 0.5.
_OF_FLOATS = (
    "$everywhere($unit)",
    "$everywhere($unit * 3)",
    "$above_zero($positive)",
    "$inside_one($unit * 0.9)",
    "math.$of_two($x, $positive)",
    "($positive ** $unit)",
    "($x ** 2)",
    "($x / $positive)",
    "($x * $x)",
    "($x * $load)",
    "($x + $load)",
    "(math.log($new#1) if ($new#1 := $x) > 0.1 else $x)",
    "$T(np.where(($new#1 := $x) > 0.1, np.sqrt($new#1), $leaf))",
    "$seldom $T(np.logaddexp($x, $x))",
    "$seldom math.ldexp($x, $x:int % 5 - 2)",
    "$seldom math.frexp($x)[0]",
    "$seldom math.modf($x)[0]",
    "$seldom $T(np.clip($x, -1, $positive))",
    "$seldom $T(abs($complex))",
    "$seldom $T($complex.imag)",
)
_OF_COMPLEX = (
    "np.$holomorphic($T(complex($unit:float, $unit:float)))",
    "np.$off_the_cut($T(complex($positive:float, $real)))",
    "($x / $T(complex($positive:float, $real)))",
    "($x ** 2)",
    "($x * $load)",
)
_FUNCTIONS = {
    "everywhere": (
        *(f"math.{name}" for name in ("exp", "exp2", "expm1", "sin", "cos", "atan", "sinh", "cosh", "tanh", "asinh")),
        *("math.erf", "math.erfc"),
    ),
    "above_zero": (
        "mc.rsqrt",
        *(f"math.{name}" for name in ("log", "log2", "log10", "log1p", "sqrt", "cbrt", "lgamma")),
    ),
    "inside_one": ("math.asin", "math.acos", "math.atanh", "math.tan"),
    "of_two": ("atan2", "hypot", "fmod", "remainder"),
    "holomorphic": ("exp", "sin", "cos", "tanh"),
    "off_the_cut": ("log", "sqrt"),
}
_COLLECTIVES = ("sum($x)", "sum($x)", "scan($x)", "min($x)", "max($x)", "broadcast($x, $uniform % $size)")
_UNDIFFERENTIABLE = 0.04  # the share of atomics and bitcasts on floats that are left as the other kernels have them


class Smooth(Ordinary):
    def __init__(self, seed: int, strays: bool, is_large: bool) -> None:
        super().__init__(seed, strays, is_large)
        is_wide = self.chance(0.6)
        floats = [self.pick(_WIDE if is_wide else _NARROW) for _ in range(self.pick([1, 1, 2]))]
        others = [kind for kind in self.palette if kind in (np.bool_, *kinds.INTEGERS)][:1]
        self.palette = [int, *others, *floats * 2, *[np.float64 if is_wide else np.float32] * 2]
        self.idiom_rate = min(self.idiom_rate, 0.25)
        self.float32 &= not is_wide
        self.fastmath, self.risk, self.has_strays = self.chance(0.15), self.pick([0] * 9 + [0.4]), False
        self.needs_ieee = self.chance(0.2)

    def forms(self, kind: Kind) -> tuple[str, ...]:
        if kind in (*kinds.FLOATS, *kinds.COMPLEX) and self.chance(0.35):
            return _OF_COMPLEX if kind in kinds.COMPLEX else _OF_FLOATS
        return super().forms(kind)

    def fill(self, template: str, kind: Kind = int, **given: str) -> str:
        named = {hole: self.pick(names) for hole, names in _FUNCTIONS.items() if f"${hole}" in template}
        return super().fill(template, kind, **named, **given)

    def unit(self, kind: Kind) -> str:
        return self.fill(self.pick(["math.tanh($x)", "math.sin($leaf)"]), kind)

    def positive(self, kind: Kind) -> str:
        return self.fill(self.pick(["(abs($x) + 0.6)", "(1.6 + $unit)"]), kind)

    def complex(self, kind: Kind) -> str:
        return self.x(self.some([each for each in self.palette if each in kinds.COMPLEX]))

    def constant(self, kind: Kind) -> str:
        """A huge number would swallow the steps of the differences."""
        while abs(float(eval(text := super().constant(kind)))) > 255:
            pass
        return text

    def filling(self, kind: Kind) -> str:
        return "small"

    def exact(self, kind: Kind) -> str:
        return self.vector(kind)

    def collective(self, kind: Kind) -> str:
        if kind not in kinds.FLOATS:
            return super().collective(kind)
        return "mc.group_" + self.expand(_COLLECTIVES, kind, size=str(self.size))

    def commuting_update(self, array: Array, operation: str) -> str:
        if array.kind not in kinds.FLOATS or self.chance(_UNDIFFERENTIABLE):
            return super().commuting_update(array, operation)
        return f"mc.atomic_add({array.name}, ({', '.join(self.indices(array))},), {self.x(array.kind)})"

    def atomic(self, kind: Kind) -> str:
        text = super().atomic(kind)
        if "= mc.atomic_" in text and kind in kinds.FLOATS and not self.chance(_UNDIFFERENTIABLE):
            return "mc.atomic_add" + text[text.index("(", text.index("= mc.atomic_")) :]
        return text

    def from_bits(self, kind: Kind) -> str:
        self.need(self.chance(_UNDIFFERENTIABLE))
        return super().from_bits(kind)
