"""Shapes of code that the compiler has special paths for, and that chance alone would seldom write."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fuzz.generator import kinds
from fuzz.generator.draft import Axis
from fuzz.generator.kinds import Kind
from fuzz.generator.statements import Statements, indent

_IDIOMS = ("$row_loop", "$row_loop", "$sparse_loop", "$neighbours", "$record", "$neighbour_tally", "$seldom$total")
# `v` is the running value, and `item` the next element of some row.
_STEPS = (
    "$v += $term",
    "$v += $term",
    "$v -= $term",
    "$v = min($v, $term)",
    "$v = max($term, $v)",
    "if $item > 2:\n    $v += $term",
    "if $item > 2:\n    $v += $term\nelse:\n    $v -= $T(1)",
    "if ($new#1 := $term) > $v:\n    $v = $new#1",
    "if ($new#1 := $term) $compared $v:\n    $v, $assignee:int = $new#1, $k",
    "if $item == 7:\n    $v = $term",
    "if $item == 11:\n    $assignee:int = $k\n    break",
    "$v = $term - $v",
)
_TERMS = ("$item", "$item", "$item * $item", "$item * $T($k % 3)", "$item - $T(j % 5)", "abs($item)", "$T($item != 1)")


class Idioms(Statements):
    next_item: Callable[[Kind], str]  # of the loop that is being written

    def statement_forms(self) -> tuple[str, ...]:
        return _IDIOMS if self.scope.iterations < 8 and self.chance(self.idiom_rate) else super().statement_forms()

    def item(self, kind: Kind) -> str:
        return self.next_item(kind)

    def term(self, kind: Kind) -> str:
        return self.expand(_TERMS, kind, k=self.scope.walkers[-1][1])

    def number_kind(self, kind: Kind) -> Kind:
        """Under `fastmath`, floats come only here, as small whole numbers, which add up alike in any order."""
        if self.fastmath and self.chance(0.7):
            return self.pick([np.float32, np.float32, np.float64])
        return self.exact_kind(kind)

    def exact_kind(self, kind: Kind) -> Kind:
        return np.int32 if kind in (np.bool_, *kinds.COMPLEX) else self.stored(kind)

    def result(self, kind: Kind, name: str) -> str:
        """Under `fastmath` a zero may have either sign."""
        return self.fill(f"$target:int = int({name})" if self.fastmath else f"$target = {name}", kind)

    def row_filling(self, kind: Kind) -> str:
        return "small" if self.fastmath else self.filling(kind)

    def reduction(self, kind: Kind, header: str, dimension: str, k: str, stores: list[str]) -> str:
        names = [self.fresh("t") for _ in range(self.pick([1, 1, 2]))]
        with self.within(iterations=self.scope.iterations * 30):
            self.bring(walkers=(dimension, k))
            steps = [self.expand(_STEPS, kind, v=name, k=k) for name in names + names[:1] * self.chance(0.2)]
            steps += [self.fill(store, kind) for store in stores]
        body = "\n".join(self.random.sample(steps, len(steps)))
        text = f"{header}\n{indent(body)}"
        if self.chance(0.3):
            if self.chance(0.5):  # a sum of sums
                inner, names[0] = names[0], self.fresh("t")
                text = self.fill(f"{inner} = $T(0)\n{text}\n{names[0]} += {inner} * $T(j % 3)", kind)
            text = self.fill(f"for $new in range({self.pick(['2', 'n % 3', 'j % 3'])}):\n") + indent(text)
        starts = [self.fill(f"{name} = $T({self.pick(['0', '1', 'j % 7'])})", kind) for name in names]
        return "\n".join([*starts, text, *(self.result(kind, name) for name in names)])

    def row_loop(self, kind: Kind) -> str:
        kind, k, dimension = self.number_kind(kind), self.fresh("k"), self.pick(["4 * n + 1", "4 * n + 1", "37", "64"])

        def next_item(kind: Kind) -> str:
            outer = self.pick([[], [-1], [-1], [-1], [0], range(len(self.positions))])
            axes = [*(Axis(self.dimensions[axis]) for axis in outer), Axis(dimension, spare := self.pick([0, 0, 2]))]
            array = self.declare("x", kind, axes, self.row_filling(kind), False)
            return f"{array.name}[{''.join(f'{self.positions[axis]}, ' for axis in outer)}{k}{' + 1' * bool(spare)}]"

        self.next_item, stores = next_item, []
        if not self.fastmath and self.chance(0.35):
            out = self.declare("out", kind, [*self.own_axes(), Axis(dimension)], "small", True).name
            place = ", ".join(self.positions)
            stores.append(f"{out}[{place}, {k}] {self.pick(['=', '=', '+='])} $term")
            if self.chance(0.3):  # an iteration reads what the last one wrote, under the same name or another
                self.parameters[twin := self.fresh("twin")] = out
                stores[0] += f" + {self.pick([out, twin])}[{place}, max({k} - 1, 0)]"
        return self.reduction(kind, f"for {k} in range({dimension}):", dimension, k, stores)

    def sparse_loop(self, kind: Kind) -> str:
        """Each item has a stretch of its own length."""
        kind, k, first = self.number_kind(kind), self.fresh("k"), self.fresh("t")
        length = "110" if self.chance(self.risk) else "150"
        start = self.expand(("$x % 100", "$load % 100", "min(abs($load), 99)", "$load % 100 - 3"))
        count = self.expand(("$x % 50", "j % 50", "n + 30", "$load % 53 - 3"))
        header, index = self.pick([(f"{first}, {first} + {count}", k), (count, f"{first} + {k}")])

        def next_item(kind: Kind) -> str:
            return f"{self.declare('x', kind, [Axis(length)], self.row_filling(kind), False).name}[{index}]"

        self.next_item = next_item
        return f"{first} = {start}\n{self.reduction(kind, f'for {k} in range({header}):', '', k, [])}"

    def near_places(self, stem: str, kind: Kind, is_written: bool) -> tuple[str, str, list[str]]:
        """An array, a statement that picks a place in it, and indices of elements side by side there."""
        at, count = self.fresh("t"), self.pick([2, 2, 3, 4, 5])
        if self.chance(0.5):
            axes, places = [Axis("w"), Axis(str(count))], [f"{at}, {number}" for number in range(count)]
        else:
            axes, places = [Axis("w", count - 1)], [f"{at} + {number}" for number in range(count)]
        array = self.declare(stem, kind, axes, "small" if is_written else self.filling(kind), is_written)
        picks = ("$x % w", "$load % w", "j // 2", "int(np.float32(j) * 0.75)", "w - 1 - j // 3", "$risky$load")
        return array.name, f"{at} = {self.expand(picks)}", places

    def neighbours(self, kind: Kind) -> str:
        name, start, places = self.near_places("x", stored := self.stored(kind), False)
        chosen = self.random.sample(places, self.random.randint(2, len(places)))
        lines = [f"{self.fresh('t')} = {name}[{place}]" for place in chosen]
        first, *others = (line.partition(" ")[0] for line in lines)
        if self.chance(0.3):
            lines.insert(1, self.statements(1))
        folded = [f"{first} = {first} * {first} + {other}" for other in others]
        return "\n".join([start, *lines, *folded, f"{self.target(stored)} = {first}"])

    def neighbour_tally(self, kind: Kind) -> str:
        kind = kind if kind in kinds.ATOMIC else np.int32
        name, start, places = self.near_places("tally", kind, True)
        updates = [self.fill(f"mc.atomic_add({name}, ({place},), $T($affine % 9))", kind) for place in places]
        return "\n".join([start, *updates])

    def record(self, kind: Kind) -> str:
        """Stores to neighbouring elements, as to the channels of a pixel."""
        count = self.pick([2, 3, 4])
        array = self.declare("out", self.stored(kind), [*self.own_axes(), Axis(str(count))], "small", True)
        names = [self.fresh("t") for _ in range(count)]
        with self.within(depth=1):
            lines = [f"{name} = {self.x(kind)}" for name in names]
        self.arrays.append(array)
        place = ", ".join(self.positions)
        return "\n".join(lines + [f"{array.name}[{place}, {number}] = {name}" for number, name in enumerate(names)])

    def total(self, kind: Kind) -> str:
        """A sum that starts as a Python number, and takes its type from the loop."""
        self.need(kind in kinds.ATOMIC and self.scope.iterations < 8)
        k, name = self.fresh("k"), self.fresh("t")
        with self.within(iterations=self.scope.iterations * 9):
            self.bring(walkers=("n", k))
            term = self.expand(("$load * $load", "$load", "$x"), kind)
        return f"{name} = 0\nfor {k} in range(n):\n    {name} += {term}\n{self.assignee(kind)} = {name}"
