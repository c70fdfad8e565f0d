"""Loop nests that schedules reorder, with the dependences and the exits that must stop them."""

from __future__ import annotations

import numpy as np

from fuzz.generator import kinds
from fuzz.generator.draft import Axis
from fuzz.generator.idioms import Idioms
from fuzz.generator.kinds import Kind
from fuzz.generator.statements import indent

_NESTS = (*["$updating_loop"] * 3, *["$window"] * 2, "$product", "$flat_index", "$chase")
_REACH = 17  # the greatest of these distances
_DISTANCES = (*[""] * 8, " + 1", " + 1", " + 2", " + 7", " + 16", " + 17", " + n % 5", " + j % 3")
_RANGES = (
    *["range($length)"] * 4,
    "range($first, $length)",
    "range($first % $length + 1)",
    "range($length - 1, -1, -1)",
    "range($length - 1, $first, -1)",
    "range($first, $length, 2)",
)
_UPDATES = (
    *["$own = $source", "$own += $source * $source", "$own = max($source, $source + $source)"] * 2,
    "$own#1 = $own#1 - $source * $source",
    "if $source > 3:\n    $own = $source",
    "$v += $source\n$own = $v",
    "$v += $source * $source",
    "$own, $v = $v, $source",
    "$own#1, $own#2 = $own#2, $own#1",
    "$seldom if $source == 11:\n    break",
    "$seldom$scattered += $source",
)
_NEST_STEPS = (
    *["$own = $source", "$own#1 = $own#1 + $own#1 - $source", "$own = $own - $source * $source"] * 2,
    "$own += $source",
    "if $source > 3:\n    $own = $source",
    "$v += $source",
    "$v = max($v, $source)",
    "$seldom$v = $v + $v - $source",
    "$seldom$v += $source\n$own = $v",
)
_WINDOW_STEPS = (
    *["$v += $item"] * 3,
    "$v += abs($item - $item)",
    "$v += $item * $T($k + 2)",
    "$v = max($v, $item)",
    "if $item > 2:\n    $v += $T(1)",
)


class Nests(Idioms):
    has_nests = False

    def statement_forms(self) -> tuple[str, ...]:
        if self.has_nests and self.scope.iterations < 8 and self.chance(0.5):
            return ("$loop_nest",)
        return _NESTS if self.scope.iterations < 8 and self.chance(self.idiom_rate / 2) else super().statement_forms()

    def updating_loop(self, kind: Kind) -> str:
        """Over a matrix of the item's own, whose iterations may read what earlier or later ones write."""
        kind, row, k, v = self.exact_kind(kind), self.fresh("k"), self.fresh("k"), self.fresh("t")
        length, place = self.pick(["n", "4 * n + 1", "24", "37"]), "".join(f"{at}, " for at in self.positions)
        axes, start = [Axis("3"), Axis(length, _REACH)], ""
        if length.isdigit() and self.chance(0.3):
            names, place = [self.fresh("own")], ""
            start = self.fill(f"{names[0]} = mc.local((3, {int(length) + _REACH}), $T)\n", kind)
        else:
            names = [self.declare("out", kind, [*self.own_axes(), *axes], "small", True).name]
            if self.chance(0.3):
                self.parameters[twin := self.fresh("twin")] = names[0]
                names.append(twin)
        table = self.declare("x", kind, axes, self.filling(kind), False).name

        def own() -> str:
            return f"{self.pick(names)}[{place}{self.pick([row, row, '0', f'{row} - 1'])}, {k}{self.pick(_DISTANCES)}]"

        def source() -> str:
            fixed = f"{self.pick(names)}[{place}{row}, {self.pick([row, '9'])}]"
            return self.pick([own(), own(), f"{table}[{row}, {k}{self.pick(_DISTANCES)}]", f"{table}[0, {k}]", fixed])

        scattered = f"{names[0]}[{place}{row}, int({table}[0, {k}] > 3) + {k} // 2]"
        with self.within(iterations=self.scope.iterations * 60):
            holes = {"own": own, "source": source, "v": v, "scattered": scattered}
            steps = [self.expand(_UPDATES, kind, **holes).lstrip() for _ in range(self.pick([1, 1, 2, 3]))]
        inner = f"for {k} in {self.expand(_RANGES, length=f'({length})', first=self.pick([row, 'j % 5', '1']))}:"
        loops = [f"for {row} in range({self.pick(['1', '3', 'n % 4'])}):", inner]
        if row not in inner and self.chance(0.3):
            loops.reverse()
        nest = f"{loops[0]}\n{indent(loops[1])}\n{indent(indent(chr(10).join(steps)))}"
        ending = f"\n{v} += {names[0]}[j % 3, j % {length}]" * bool(start)
        return self.fill(f"{start}{v} = $T(1)\n{nest}{ending}\n$target = {v}", kind)

    def loop_nest(self, kind: Kind) -> str:
        """Loops with nothing between them, over a block of the item's own. Some of their orders are legal."""
        kind, v, depth = self.exact_kind(kind), self.fresh("t"), self.pick([2, 2, 3])
        lengths = {self.fresh("k"): self.pick(["n", "n", "n % 4 + 1", "n // 2 + 2"]) for _ in range(depth)}
        counters, place = list(lengths), "".join(f"{at}, " for at in self.positions)
        written = self.random.sample(counters, self.pick([1, 2, 2, depth]))
        axes = [Axis(lengths[k], 2) for k in written]
        pitch = len(written) == 2 and self.chance(0.25) and self.pick(["n + 4", "n", "1", "j % 3", "m % 7"])
        axes = [Axis("(n + 6) * (n + 8)")] if pitch else axes
        names = [self.declare("out", kind, [*self.own_axes(), *axes], "small", True).name]
        if self.chance(0.15):
            self.parameters[twin := self.fresh("twin")] = names[0]
            names.append(twin)

        def own() -> str:
            at = [k + self.pick(["", "", "", " + 1", " + 1", " + 2"]) for k in written]
            return f"{self.pick(names)}[{place}{f'({at[0]}) * ({pitch}) + {at[1]}' if pitch else ', '.join(at)}]"

        def read() -> str:
            at = self.random.sample(counters, self.pick([1, 2, 2]))
            table = self.declare("x", kind, [Axis(lengths[k]) for k in at], self.filling(kind), False)
            return f"{table.name}[{', '.join(at)}]"

        with self.within(iterations=self.scope.iterations * 6**depth):
            holes = {"own": own, "source": lambda: self.pick([own, read, read])(), "v": v}
            text = "\n".join(self.expand(_NEST_STEPS, kind, **holes) for _ in range(self.pick([1, 1, 2])))
        for k, length in lengths.items():
            ends = self.pick([*[length] * 4, f"1, {length}", f"{length} - 1, -1, -1", f"0, {length}, 2"])
            text = f"for {k} in range({ends}):\n{indent(text)}"
        return self.fill(f"{v} = $T(1)\n{text}\n$target = {v}", kind)

    def window(self, kind: Kind) -> str:
        """Neighbouring items read most of the same elements."""
        kind, v, is_clamped = self.number_kind(kind), self.fresh("t"), self.chance(0.4)
        moving = self.random.sample(self.positions, self.pick([1, min(2, len(self.positions))]))
        counters = {at: self.fresh("k") for at in moving}
        size = self.pick(["3", "5", "9", "n % 7"] if len(moving) == 1 else ["3", "4", "n % 5"])

        def index(at: str, dimension: str) -> str:
            if at not in counters:
                return at
            moved = f"{at} + {counters[at]}"
            return f"min(max({moved} - 2, 0), {dimension} - 1)" if is_clamped else moved + self.pick(["", "", " + 1"])

        def item() -> str:
            axes = [Axis(dimension, 0 if is_clamped else 9) for dimension in self.dimensions]
            array = self.declare("x", kind, axes, self.row_filling(kind), False)
            return f"{array.name}[{', '.join(map(index, self.positions, self.dimensions))}]"

        with self.within(iterations=self.scope.iterations * 4 ** len(moving)):
            text = self.expand(_WINDOW_STEPS, kind, v=v, item=item, k=counters[moving[0]])
        for k in counters.values():
            text = f"for {k} in range({size}):\n{indent(text)}"
        return f"{self.fill(f'{v} = $T(0)', kind)}\n{text}\n{self.result(kind, v)}"

    def product(self, kind: Kind) -> str:
        """Each factor depends on one axis of the grid at most, so other items need it too."""
        kind, k, v = self.number_kind(kind), self.fresh("k"), self.fresh("t")

        def factor() -> str:
            dimension, at = self.pick(list(zip(self.dimensions, self.positions, strict=True)))
            axes = self.random.sample([(dimension, at), ("n", k)], self.pick([1, 2, 2, 2]))
            array = self.declare("x", kind, [Axis(each) for each, _ in axes], self.row_filling(kind), False)
            element = f"{array.name}[{', '.join(index for _, index in axes)}]"
            return self.pick([element, element, f"abs({element})", f"max({element}, {kinds.spell(kind)}(2))"])

        self.work += self.scope.iterations * 40
        text = f"{v} = {kinds.spell(kind)}(0)\nfor {k} in range(n):\n    {v} += {factor()} * {factor()}"
        return f"{text}\n{self.result(kind, v)}"

    def flat_index(self, kind: Kind) -> str:
        """One position stands for several, by division."""
        kind, row, column = self.stored(kind), self.fresh("t"), self.fresh("t")
        length, flat = self.pick(["n", "n", "3", "16", "37"]), self.pick(["j", "j", "w - 1 - j", "(j + 5) % w"])
        array = self.declare("x", kind, [Axis("w"), Axis(length)], self.filling(kind), False).name
        parts = self.pick([f"divmod({flat}, {length})", f"({flat}) // {length}, ({flat}) % {length}"])
        self.bring(numbers=(row, int))
        self.bring(numbers=(column, int))
        index = self.pick([f"{row}, {column}", f"{row} % 2 % w, {column}", f"{row} // 3, -1 - {column}"])
        return self.fill(f"{row}, {column} = {parts}\n$target = {array}[{index}]", kind)

    def chase(self, kind: Kind) -> str:
        """Each index comes from the last load, and items stop at different times."""
        at, k = self.fresh("t"), self.fresh("k")
        links = self.declare("x", np.int32, [Axis("11" if self.chance(self.risk) else "12")], "small", False).name
        header = f"{at}, {k} = j % 11, 0\nwhile {at} > -4 and {k} < j % 9:\n    {at} = int({links}[{at}])\n    {k} += 1"
        return self.loop_body(header, 3, numbers=(at, int)) + self.fill(f"\n$assignee += {at} + {k}")
