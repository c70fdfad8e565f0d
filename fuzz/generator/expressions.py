"""Expressions of a given kind. Their results are exact, so they are compared bit for bit."""

from __future__ import annotations

import numpy as np

from fuzz.generator import kinds
from fuzz.generator.kinds import Kind
from fuzz.generator.memory import Memory

# `x` is of the kind in hand, `y` of one that promotes to it, and `real` of any but a complex one.
_OF_ANY_KIND = (
    "($x if $condition else $y)",
    "($y if $condition else $x)",
    "$guarded_load",
    "$lookup",
    "$T($real)",
    "$T($mixture)",
    "$call",
    "$seldom($x, $y, $x)[$x:int % 3]",
)
_OF_NUMBERS = (*_OF_ANY_KIND, "($x + $y)", "($x + $x)", "($x - $y)", "($y - $x)", "($x * $y)", "(-$x)")
_OF_REALS = (
    *_OF_NUMBERS,
    "min($x, $y)",
    "max($y, $x)",
    "abs($x)",
    "$seldom($x or $y)",
    "$seldom($x and $x)",
    "$seldom sum(($x, $y, $x))",
    "$seldom Pair($x, $x).swapped().difference",
    "$seldom max(($x, $y, $x))",
)
_OF_INTEGERS = (
    *_OF_REALS,
    "($x & $y)",
    "($x | $y)",
    "($x ^ $y)",
    "(~$x)",
    "($x << $shift)",
    "($x >> $shift)",
    "($x // $divisor)",
    "($x % $divisor)",
    "$seldom divmod($x, $divisor)[$x:int & 1]",
    "$seldom($x ** $power)",
    "$T($condition)",
    "$seldom$T($x.bit_count())",
)
_OF_INTS = (
    *_OF_INTEGERS,
    "($x + $constant)",
    "($x * $constant)",
    "($x % $divisor)",
    "($x & $constant)",
    "min(max($x, $step), $uniform)",
    "($x + bool($condition))",
    "($variable#1 := $x)",
    "int($wrapping)",
    "int($wrapping)",
    "$rounding($fractional)",
    "$seldom$x.bit_length()",
    "$seldom len(range($x % 9, $x % 50, $pace))",
    "$seldom math.gcd($x % 99, $x % 64)",
)
_OF_NUMPY_INTEGERS = (
    *_OF_INTEGERS,
    "np.minimum($x, $x)",
    "np.where($condition, $x, $x)",
    "np.clip($x, $x, $x)",
    "$seldom np.sign($x)",
    "$from_bits",
    "$T($ticks)",
    "$T($affine)",
)
_OF_FLOATS = (
    *_OF_REALS,
    "($x * $y + $x)",
    "$ieee($x / $y)",
    "$ieee($y / $x)",
    "$ieee math.sqrt(abs($x))",
    "$ieee$seldom($x % $y)",
    "$ieee$seldom($x // $y)",
    "$ieee$T($x:int / $divisor:int)",
    "$T($affine)",
    "math.copysign($x, $not_nan)",
)
# Which zero is the lesser is up to the processor, even in NumPy; adding zero hides that.
_OF_NUMPY_FLOATS = (
    *_OF_FLOATS,
    "(np.minimum($x, $x) + $T(0))",
    "(np.fmax($x, $x) + $T(0))",
    "np.floor($x)",
    "np.rint($x)",
    "$seldom np.ceil($x)",
    "$seldom np.trunc($x)",
    "$seldom np.sign($x)",
    "$seldom mc.fma($x, $x, $x)",
)
# No count overflows, which NumPy leaves undefined.
_TICKS = (
    "($span + $span).astype(np.int64)",
    "($date - $date).astype(np.int64)",
    "($date - abs($span)).astype('M8[M]').astype(np.int64)",
    "($span // $x:int8 * $x:int8).astype('m8[h]').astype(np.int64)",
    "($span % $span).astype(np.int64)",
    "np.maximum($date, $date).astype(np.int64)",
    "($span // $span)",
    "np.int64($date $compared $date)",
)
_OF_COMPLEX = (*_OF_NUMBERS, "$x.conjugate()", "$T(complex($real, $real))")
_OF_BOOLS = (*_OF_ANY_KIND, "$T($condition)", "$T($condition)", "($x & $x)", "($x | $x)", "($x ^ $x)", "(~$x)")

_TESTS = (
    "$affine $compared $uniform",
    "$affine $compared $affine",
    "$x $compared $y",
    "$x $compared $x",
    "$x $compared $real",
    "$x $compared $constant",
    "$x:int % $pace == 0",
    "$inside",
    "$inside",
    "$uniform $compared $uniform",
    "not $x",
)
_CONDITIONS = (
    *_TESTS,
    "$condition and $condition",
    "$condition or $condition",
    "not $condition",
    "$constant:int < $x:int <= $x:int",
    "$x:int % 7 in (0, $x:int, 3)",
    "$x:int in range($step, $uniform, $pace)",
    "math.isnan($fractional)",
    "$seldom math.isfinite($fractional)",
    "$seldom any(($condition, $condition))",
)
_BORDERS = (
    "0 < $at < $length - 1",
    "$at == 0",
    "$at != $length - 1",
    "$at + 2 >= $length",
    "$at < $length - $pace",
    "$at >= $pace",
    "$at < $uniform",
    "$at % 2 == 1",
)
_AFFINE = (
    "$at",
    "$at",
    "($at + $step)",
    "($at + $at)",
    "($at - $uniform)",
    "($uniform - $at)",
    "($at * $pace + $step)",
    "($at * $uniform + $at)",
    "($at + $constant)",
    "$grouped mc.local_id($axis)",
)
_UNIFORM = (
    "n",
    "n",
    "m",
    "m",
    "$dimension",
    "$dimension",
    "$constant",
    "$counter",
    "$counter",
    "$setting",
    "$of_group",
)
_WHOLE_NUMBERS = (0, 1, 1, 2, 3, 5, 7, 8, 16, 32, 63, 64, 100, 127, 139, 255, -1, -2, -7, -70, -128, 2**15, 2**16)
_HUGE_NUMBERS = (2**31 - 9, -(2**31), 2**32 - 1, 2**32 + 5, 2**62, 2**63 - 1, -(2**63))


class Expressions(Memory):
    def x(self, kind: Kind) -> str:
        if self.scope.depth <= 0 or self.room < 0 or self.chance(0.2):
            return self.leaf(kind)
        with self.within(depth=self.scope.depth - 1):
            return self.expand(self.forms(kind), kind)

    def forms(self, kind: Kind) -> tuple[str, ...]:
        if kinds.is_integer(kind):
            return _OF_INTS if kind is int else _OF_NUMPY_INTEGERS
        if kind in kinds.FLOATS:
            return _OF_FLOATS if kind is float else _OF_NUMPY_FLOATS
        return _OF_COMPLEX if kind in kinds.COMPLEX else _OF_BOOLS

    def leaf(self, kind: Kind) -> str:
        if kind is int:
            return self.expand(
                ("$variable", "$variable", "$recent", "$recent", "$affine", "$affine", "$load", "$scalar")
            )
        return self.expand(("$variable", "$variable", "$recent", "$recent", "$load", "$load", "$seldom$scalar"), kind)

    def variable(self, kind: Kind) -> str:
        """One of those that the whole kernel has. They keep their kinds."""
        starts = ("$load", "$load", "$T($affine)", "$scalar", "$T($constant)")
        return self.lasting(f"{self.pick('aab')}_{kind.__name__}", starts, kind)

    def lasting(self, name: str, starts: tuple[str, ...], kind: Kind) -> str:
        """Sets `name` at the kernel's start, unless that has been done."""
        if name not in self.prologue:
            walkers = self.scope.walkers[: len(self.positions)]
            with self.within(walkers=walkers, numbers=(), uniforms=(), arrays=(), depth=-1, iterations=1):
                start = self.expand(starts, kind)
            self.prologue[name] = f"{name} = {start}"
        return name

    def recent(self, kind: Kind) -> str:
        return self.some([name for name, other in self.scope.numbers if other is kind][-3:])

    def scalar(self, kind: Kind) -> str:
        if kind is int:
            return self.pick("nm")
        name = f"given_{kind.__name__}"
        self.parameters.setdefault(name, self.fill("$T($constant)", kind))
        return name

    def constant(self, kind: Kind) -> str:
        if kind is np.bool_:
            return self.pick(["False", "True"])
        if not kinds.is_integer(kind):
            return self.pick(["0.0", "(-0.0)", "0.1", "0.25", "0.5", "1.0", "(-1.5)", "2", "3", "255.0"])
        limits = np.iinfo(kind)
        numbers = _WHOLE_NUMBERS + _HUGE_NUMBERS * self.chance(0.4)
        return f"({self.pick([number for number in numbers if limits.min <= number <= limits.max])})"

    def y(self, kind: Kind) -> str:
        other = self.pick([each for each in self.palette if kinds.promoted(kind, each, self.float32) is kind] + [kind])
        if kinds.promoted(kind, float if kind in kinds.FLOATS else int, self.float32) is kind and self.chance(0.3):
            return self.constant(kind)
        return self.operand(other, kind)

    def operand(self, kind: Kind, partner: Kind) -> str:
        """A Python int faults unless it fits the NumPy integer that it meets."""
        may_not_fit = kind is int and partner in kinds.INTEGERS and partner is not np.int64
        return f"({self.x(kind)} & 127)" if may_not_fit and not self.chance(self.risk) else self.x(kind)

    def mixture(self, kind: Kind) -> str:
        """Its own kind is whatever two others promote to."""
        left, right = self.real_kind(), self.real_kind()
        self.need(kinds.promoted(left, right, self.float32) and np.bool_ not in (left, right))
        return f"{self.operand(left, right)} {self.pick('+-*')} {self.operand(right, left)}"

    def real_kind(self) -> Kind:
        return self.pick([kind for kind in self.palette if kind not in kinds.COMPLEX])

    def real(self, kind: Kind) -> str:
        other = self.pick(self.palette)
        return f"({self.x(other)})" + self.pick([".real", ".imag"]) * (other in kinds.COMPLEX)

    def whole(self, kind: Kind) -> str:
        return self.x(self.some([each for each in self.palette if each in kinds.INTEGERS]))

    def fractional(self, kind: Kind) -> str:
        return self.x(self.some([each for each in self.palette if each in kinds.FLOATS]))

    def not_nan(self, kind: Kind) -> str:
        """The sign and the payload of a NaN are up to the processor."""
        return self.fill("($new#1 if ($new#1 := $x) == $new#1 else $T(1))", kind)

    def from_bits(self, kind: Kind) -> str:
        alike = [each for each in self.palette if each not in (int, float) and kinds.bits(each) == kinds.bits(kind)]
        source = self.some([each for each in alike if each is not kind and each not in (np.bool_, *kinds.COMPLEX)])
        value = self.not_nan(source) if source in kinds.FLOATS else self.x(source)
        return f"mc.bitcast({kinds.spell(source)}({value}), {kinds.spell(kind)})"

    def ticks(self, kind: Kind) -> str:
        return self.expand(_TICKS, span=lambda: self.time("timedelta64"), date=lambda: self.time("datetime64"))

    def time(self, name: str) -> str:
        forms = ("$time(int($x:int16), $unit)", "$time($x:int % 9999, $unit)", "$seldom$time('NaT', $unit)")
        return self.expand(forms, time=f"np.{name}", unit=repr(self.pick(["W", "D", "h", "5m", "s", "ms"])))

    def wrapping(self, kind: Kind) -> str:
        """Arithmetic in one of NumPy's types, which wraps somewhere in the grid."""
        narrow = self.pick([np.int8, np.uint8, np.int16, np.int32, np.int32, np.uint32, np.int64])
        near = self.pick([-40, 0, 2 ** (kinds.bits(narrow) - 1) - 40])
        value = self.fill(f"($T($affine) {self.pick('+-')} $T(n + {near}))", narrow)
        steps = ("$v", "$v % 64", "$v // 64", "$v >> 6", "$v & 63", "$v * 2", "-$v", "min($v, 50)", "max($v, 9)")
        return self.expand(steps, v=value)

    def shift(self, kind: Kind) -> str:
        return self.expand(("1", "4", str(kinds.bits(kind) - 5), "($x & 7)", "($x:int & 127)", "$risky$x"), kind)

    def divisor(self, kind: Kind) -> str:
        forms: tuple[str, ...] = ("2", "3", "8", "40", "($x | 1)", "($x or 1)", "n", "$risky$x")
        forms += ("(-1)", "(-4)", "(-5)") * (kind not in kinds.UNSIGNED)
        return self.expand(forms + ("w", "w", "(w + 1)", "(m or 64)", "(abs($x) % 99 + 1)") * (kind is int), kind)

    def power(self, kind: Kind) -> str:
        return self.expand(("2", "3", "($x:int & 3)", "$risky($x:int % 5 - 1)"))

    def rounding(self, kind: Kind) -> str:
        return self.pick(["int", "int", "round", "math.floor", "math.ceil"])

    def step(self, kind: Kind) -> str:
        counters = [name for name, each in self.scope.numbers if each is int and name.startswith("k")]
        return self.pick(["1", "1", "(-1)", "(-1)", "2", "(-3)", *counters, *counters])

    def pace(self, kind: Kind) -> str:
        return self.pick(["2", "2", "3", "4", "16", "40"])

    def axis(self, kind: Kind) -> str:
        return str(self.random.randrange(len(self.positions)))

    def at(self, kind: Kind) -> str:
        return self.pick(["j", *(name for _, name in self.scope.walkers)])

    def affine(self, kind: Kind) -> str:
        return self.expand(_AFFINE)

    def uniform(self, kind: Kind) -> str:
        return self.expand(_UNIFORM)

    def dimension(self, kind: Kind) -> str:
        return self.pick(self.dimensions)

    def counter(self, kind: Kind) -> str:
        return self.some(self.scope.uniforms)

    def setting(self, kind: Kind) -> str:
        """A number from outside the kernel."""
        self.globals.setdefault("LIMIT", f"LIMIT = {self.constant(int)}")
        self.globals.setdefault("TABLE", f"TABLE = ({', '.join(self.constant(int) for _ in range(5))})")
        self.parameters.setdefault("fixed", self.constant(int))
        self.parameters.setdefault("pair", "Pair(m, n)")
        return self.pick(["LIMIT", "TABLE[n % 5]", "fixed", "pair.first", "pair[1]"])

    def of_group(self, kind: Kind) -> str:
        self.need(self.group)
        ids = [name for name, size in zip(self.positions, self.group or (), strict=True) if size == 1]
        calls = ["mc.group_id($axis)", "mc.group_id($axis)", "mc.num_groups($axis)", "mc.group_size($axis)"]
        return self.fill(self.pick(calls + ids))

    def compared(self, kind: Kind) -> str:
        return self.pick(["==", "!="] if kind in kinds.COMPLEX else ["<", "<=", ">", ">=", "==", "!="])

    def inside(self, kind: Kind) -> str:
        dimension, at = self.pick(self.scope.walkers)
        return self.expand(_BORDERS, at=at, length=dimension)

    def condition(self, kind: Kind) -> str:
        with self.within(depth=self.scope.depth - 1):
            forms = _CONDITIONS if min(self.scope.depth, self.room) >= 0 else _TESTS
            return f"({self.expand(forms, self.pick(self.palette))})"
