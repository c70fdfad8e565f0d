"""Arrays, views and indices. An item writes only elements of its own, so that a kernel has one right result."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fuzz.generator import kinds
from fuzz.generator.draft import Array, Axis, Draft
from fuzz.generator.kinds import Kind

# `at` stays within the axis, and `length` is its length.
_NEAR_INDICES = (
    "$at - 1",
    "-$at",
    "$length - 1 - $at",
    "$at - $length",
    "$at // $pace",
    "$at >> 1",
    "$at & -2",
    "int(np.float32($at) * 0.75)",
    "($at + $step) % $length",
    "($at + $step + $length) % $length",
    "($at + $uniform) % $length",
    "($at * $pace) % $length",
    "min(max($at + $step, 0), $length - 1)",
    "max($at - 1, 0)",
    "min($at + 1, $length - 1)",
    "($at + 1 if $at + 1 < $length else 0)",
    "($at - 2 if $at >= 2 else $at)",
)
_FAR_INDICES = (
    "0",
    "-1",
    "$uniform % $length",
    "$affine % $length",
    "$x % $length",
    "$x % $length - $length",
    "min(max($affine, 0), $length - 1)",
    "max(min($x, $length - 1), 0)",
    "$T:uint32($x % $length)",
)
_RISKY_INDICES = ("$at + $step", "$at + $uniform", "$at * 2", "$affine", "$x", "$x % ($length + 1)", "$whole")
# Ways for the positions along an axis to share out its elements, each with the elements that it needs to spare.
_OWN_INDICES = (
    *[("{at}", 0)] * 12,
    ("{at} + 1", 2),
    ("{length} - 1 - {at}", 0),
    ("-1 - {at}", 0),
    ("({at} + n) % {length}", 0),
    ("{at} ^ 1", 1),
)
_LAYOUTS = (*["dense"] * 10, "padded", "padded", "reversed", "stepped", "transposed", "unaligned")


class Memory(Draft):
    def declare(self, stem: str, kind: Kind, axes: list[Axis], fill: str, is_written: bool) -> Array:
        array = Array(self.fresh(stem), kind, tuple(axes), is_written)
        is_short = stem != "like" and self.chance(0.1)  # in some launches, by one element
        lengths = [
            axis.dimension + f" + {axis.spare}" * bool(axis.spare) + " - short" * (is_short and axis.dimension == "w")
            for axis in axes
        ]
        layout = self.pick([*_LAYOUTS, *["broadcast"] * (not is_written)])
        if stem in ("tally", "cell") and layout == "unaligned":
            layout = "dense"
        options = f"{fill!r}, {layout!r}, {self.random.randrange(100)}"
        self.parameters[array.name] = f"array({kinds.spell(kind)}, [{', '.join(lengths)}], {options})"
        return array

    def filling(self, kind: Kind) -> str:
        return self.pick(["small", "small", "noise", "edges" if self.needs_ieee else "normal edges"])

    def stored(self, kind: Kind) -> Kind:
        """An element type for numbers of `kind`."""
        return {int: np.int64, float: np.float64}.get(kind, kind)

    def inner_axis(self) -> Axis:
        walked = [dimension for dimension, _ in self.scope.walkers if dimension not in self.dimensions]
        return Axis(walked[-1] if walked and self.chance(0.8) else self.pick(["2", "3", "4", "n"]))

    def new_input(self, kind: Kind) -> Array:
        grid = [Axis(dimension, self.pick([0, 0, 0, 2])) for dimension in self.dimensions]
        inner = self.inner_axis()
        shapes = [grid, grid, grid[::-1], grid[-1:], [self.pick(grid)], [Axis("37")], [*grid, inner]]
        if len(self.scope.walkers) > len(grid):
            shapes += [[grid[-1], inner], [inner, grid[-1]], [grid[0], inner], [inner]] * 2
        self.arrays.append(array := self.declare("x", kind, self.pick(shapes), self.filling(kind), False))
        if array.axes == (Axis("37"),) and self.chance(0.3):
            self.globals[array.name] = f"{array.name} = {self.parameters.pop(array.name)}"
        return array

    def own_axes(self) -> list[Axis]:
        return [Axis(dimension, 0, at) for dimension, at in zip(self.dimensions, self.positions, strict=True)]

    def new_output(self, kind: Kind, stem: str = "out", is_plain: bool = False) -> Array:
        axes = []
        for dimension, position in zip(self.dimensions, self.positions, strict=True):
            index, spare = _OWN_INDICES[0] if is_plain else self.pick(_OWN_INDICES)
            axes.append(Axis(dimension, spare, index.format(at=position, length=dimension)))
        if not is_plain:
            inner = self.inner_axis()
            shapes = [axes, axes, axes[::-1], [*axes, inner], [inner, *axes]]
            if len(axes) == 2:
                shapes.append([Axis("h * w", 0, "i * w + j")])
            if len(axes) == 1:
                shapes.append([Axis("2 * w", 0, "2 * j + 1")])
            axes = self.pick(shapes + [[*axes, inner]] * 3 * (len(self.scope.walkers) > len(axes)))
        return self.declare(stem, kind, axes, "small", True)

    def new_local(self, kind: Kind) -> Array:
        shape = self.pick([(4,), (4,), (3,), (2, 3), (9,), (40,), *[(20, 30)] * 6 * self.is_large])
        array = Array(self.fresh("own"), kind, tuple(Axis(str(length)) for length in shape), True)
        self.prologue[array.name] = f"{array.name} = mc.local({shape}, {kinds.spell(kind)})"
        self.assigned[f"{array.name}[{', '.join(self.pick(['0', '1', f'j % {length}']) for length in shape)}]"] = kind
        return array

    def known(self, kind: Kind) -> list[Array]:
        return [array for array in (*self.arrays, *self.scope.arrays * 3) if array.kind is kind]

    def readable(self, kind: Kind) -> Array:
        known = self.known(kind)
        return self.pick(known) if known and self.chance(0.65) else self.new_input(kind)

    def writable(self, kind: Kind) -> Array:
        known = [array for array in self.known(kind) if array.is_written]
        if known and self.chance(0.55):
            return self.pick(known)
        self.arrays.append(array := self.new_local(kind) if self.chance(0.25) else self.new_output(kind))
        if array.name in self.parameters and self.chance(0.15):  # one array, passed twice
            self.arrays.append(twin := replace(array, name=self.fresh("twin")))
            self.parameters[twin.name] = array.name
        return array

    def length(self, array: Array, number: int) -> str:
        axis = array.axes[number]
        if axis.dimension.isalnum() and not axis.spare and self.chance(0.5):
            return axis.dimension
        return f"len({array.name})" if number == 0 else f"{array.name}.shape[{number}]"

    def index(self, array: Array, number: int) -> str:
        axis = array.axes[number]
        if axis.own:
            return axis.own
        walkers = [name for dimension, name in self.scope.walkers if dimension == axis.dimension]
        if self.scope.depth >= -1 and self.chance(self.risk / 6):
            return self.expand(_RISKY_INDICES, at=self.pick(walkers or ["j"]), length=self.length(array, number))
        if self.scope.depth < -1 or self.chance(self.plainness):
            if walkers:
                return self.pick(walkers) + self.pick(["", " + 1", " + 2"][: axis.spare + 1])
            if axis.dimension.isdigit():
                return str(self.random.randrange(int(axis.dimension)))
        if self.scope.depth < -1:
            return self.pick(["0", "-1"])
        if walkers and self.chance(0.7):
            return self.expand(_NEAR_INDICES, at=self.pick(walkers), length=self.length(array, number))
        return self.expand(_FAR_INDICES, length=self.length(array, number))

    def indices(self, array: Array) -> list[str]:
        with self.within(depth=self.scope.depth - 1):
            return [self.index(array, number) for number in range(len(array.axes))]

    def element(self, array: Array) -> str:
        indices = self.indices(array)
        if self.chance(0.05):
            return f"{array.name}.T[{', '.join(indices[::-1])}]"
        return f"{array.name}[{('][' if self.chance(0.1) else ', ').join(indices)}]"

    def load(self, kind: Kind) -> str:
        if kind is int:
            whole = [each for each in self.palette if each in kinds.INTEGERS]
            return f"int({self.load(self.pick([*whole, np.int32, np.int64]))})"
        element = self.element(self.readable(self.stored(kind)))
        return f"float({element})" if kind is float else element

    def lookup(self, kind: Kind) -> str:
        """An index straight from memory, which is sometimes negative."""
        axes, stored = [Axis(dimension) for dimension in self.dimensions], self.stored(kind)
        places = self.declare("x", self.pick([np.int8, np.int32, np.int32, np.int64]), axes, "small", False)
        table = self.declare("x", stored, [Axis("11" if self.chance(self.risk) else "12")], self.filling(stored), False)
        element = f"{table.name}[{places.name}[{', '.join(self.positions)}]]"
        return element if stored is kind else f"{kinds.spell(kind)}({element})"

    def guarded_load(self, kind: Kind) -> str:
        """An index that only a condition keeps in range."""
        array = self.readable(self.stored(kind))
        number = self.some([number for number, axis in enumerate(array.axes) if not axis.own])
        indices, at = self.indices(array), self.fresh("t")
        indices[number] = at
        tests = (
            "0 <= ($at := $affine) < $length",
            "($at := $affine) >= 0 and $at < $length",
            "not (($at := $affine) < 0 or $at >= $length)",
            "-$length <= ($at := $x) <= $length - 1",
            "($at := $x) in range($length)",
            "$risky(0 <= ($at := $affine) <= $length)",
        )
        test = self.expand(tests, at=at, length=self.length(array, number))
        element = f"{array.name}[{', '.join(indices)}]"
        return self.fill(f"({'$T' * (kind in (int, float))}({element}) if {test} else $leaf)", kind)

    def target(self, kind: Kind) -> str:
        return self.element(self.writable(self.stored(kind)))

    def view(self, kind: Kind) -> str:
        """A statement that names a part of an array."""
        array, name = self.readable(self.stored(kind)), self.fresh("view")
        keys, axes = [], []
        for number, axis in enumerate(array.axes):
            key = self.pick(["index", ":"] if axis.own else ["index", ":", ":", "::-1", "slice"])
            if key == "index" and (axes or number + 1 < len(array.axes)):
                keys.append(self.index(array, number))
            elif key == "slice":
                slices = ["::2", "::-3", ":$x % 5 + 1", "$x % $length:", "-1 - $x % 4:", "$x % $length::-1"]
                keys.append(self.expand([*slices, "$risky$x:$x", "$risky::$x"], length=self.length(array, number)))
                axes.append(Axis(""))
            else:
                keys.append(":" if key == "index" else key)
                axes.append(axis)
        text = f"{array.name}[{', '.join(keys)}]"
        if self.chance(0.15):
            text, axes = f"{text}[..., None]", [*axes, Axis("1")]
        if self.chance(0.2):
            text, axes = f"{text}.T", axes[::-1]
        self.bring(arrays=Array(name, array.kind, tuple(axes), array.is_written))
        return f"{name} = {text}"

    def either_array(self, kind: Kind) -> str:
        """A statement that chooses between two arrays at run time."""
        array = self.some([array for array in self.known(self.stored(kind)) if array.name in self.parameters])
        other = self.declare("x", array.kind, list(array.axes), "small", array.is_written)
        statement = self.fill(f"{(name := self.fresh('view'))} = {array.name} if $condition else {other.name}")
        self.bring(arrays=replace(array, name=name))
        return statement
