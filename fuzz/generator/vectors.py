"""Small vectors and matrices, their aliases, and records."""

from __future__ import annotations

import numpy as np

from fuzz.generator import kinds
from fuzz.generator.draft import Array, Axis
from fuzz.generator.groups import Groups
from fuzz.generator.kinds import Kind

ELEMENTS = (*kinds.INTEGERS, np.float16, np.float32, np.float64)

# A `vector` has three elements and may be a view. One that is `made` is new, so an item may change it.
MADE = (
    "np.array(($T($x), $T($x), $leaf), $T)",
    "($vector + $vector)",
    "($vector - $leaf)",
    "($leaf * $vector)",
    "(-$vector)",
    "abs($vector)",
    "$vector.copy()",
    "np.where($vector $compared $vector, $vector, $T($leaf))",
    "(np.maximum($vector, $vector) + $T(0))",
    "$converted",
    "steer($vector, $vector)[0]",
    "steer($T($leaf), b=$vector)[1]",
    "$seldom np.full(3, $T($x))",
    "$seldom np.roll($vector, 1)",
    "$seldom np.concatenate(($vector[1:], $vector[:1]))",
    "$seldom $matrix.sum(axis=0).astype($T)",
    "$seldom ($matrix @ $vector)",
    "$seldom np.cross($vector, $vector)",
    "$seldom np.clip($exact, $T(1), $T(5))",
    "$seldom np.sort($vector)",
    "$seldom $vector.cumsum(dtype=$T)",
    "$seldom np.diff($vector, prepend=$T($leaf))",
    "$seldom $vector.argsort().astype($T)",
    "$seldom np.sum($matrix, axis=1, dtype=$T)",
)
STARTS = ("np.zeros(3, $T)", "np.array(($T($affine), $T(n), $load))", "$row.copy()", "mc.local(3, $T)")
VECTORS = (
    "$held",
    "$held",
    "$row",
    "$row",
    "$held[::-1]",
    "$seldom np.flip($held)",
    "$seldom $held_matrix[$x:int % 3]",
    "$seldom $held_matrix[:, 1]",
)
MATRICES = ("$held_matrix", "$held_matrix.T", "np.outer($vector, $vector)", "($held_matrix + $vector)")
NUMBERS = (
    "$vector[1]",
    "$vector[$x:int % 3]",
    "$risky$vector[$x:int % 4]",
    "$T($vector.sum())",
    "($vector.max() + $T(0))",
    "($vector @ $vector)",
    "$seldom $T($vector.argmin())",
    "$ieee $T(np.linalg.norm($vector.astype(np.float32)))",
    "$seldom $T(np.linalg.det($matrix.astype(np.float32)[:2, :2]))",
    "$T(($vector $compared $vector).any())",
    "$seldom $T(np.trace($matrix))",
    "$seldom $T(np.searchsorted($vector, $T($x)))",
    "$seldom $T(np.nanmax($vector) + $T(0))",
    "$ieee $T(np.nanmedian($vector.astype(np.float32)))",
    "$ieee $T($vector.astype(np.float32).std())",
    "$ieee $T(np.linalg.eigvalsh($matrix.astype(np.float32)[:2, :2])[0])",
    "$field",
)
STATEMENTS = (
    "$kept = $made",
    "$kept = $made",
    "$kept $updated $vector",
    "$kept $updated $vector",
    "$kept[$x:int % 3] = $x",
    "$kept[0] $updated $x",
    "$kept[1:] = $vector[:2]",
    "$seldom $kept.sort()",
    "$seldom np.add($vector, $vector, out=$kept)",
    "$seldom $kept = $held",
    "$seldom $kept = $held if $condition else $made",
    "$kept#1, $kept#2 = $kept#2, $made",
    "$seldom $held_matrix[$x:int % 3] = $vector",
    "$seldom $held_matrix $updated $matrix",
    "$assignee, $assignee, _ = $vector",
    "$own_row = $vector",
    "$own_row $updated $vector",
    "$own_field = $x",
    "$row_tally",
    "$together$kept = mc.group_sum($exact)",
    "$assignee = $of_vector",
    "$seldom for $new#1 in $vector:\n    $assignee $updated $new#1",
)


class Vectors(Groups):
    def has_vectors_of(self, kind: Kind) -> bool:
        return self.has_vectors and kind in ELEMENTS

    def forms(self, kind: Kind) -> tuple[str, ...]:
        return NUMBERS if self.has_vectors_of(kind) and self.chance(0.3) else super().forms(kind)

    def statement_forms(self) -> tuple[str, ...]:
        return ("$vector_statement",) if self.has_vectors and self.chance(0.45) else super().statement_forms()

    def vector_statement(self, kind: Kind) -> str:
        return self.expand(STATEMENTS, self.pick([each for each in self.palette if each in ELEMENTS]))

    def of_vector(self, kind: Kind) -> str:
        return self.expand(NUMBERS, kind)

    def made(self, kind: Kind) -> str:
        with self.within(depth=self.scope.depth - 1):
            return f"({self.expand(MADE, kind)})"

    def vector(self, kind: Kind) -> str:
        if self.scope.depth > 0 and self.room > 0 and self.chance(0.4):
            return self.made(kind)
        with self.within(depth=0):
            return f"({self.expand(VECTORS, kind)})"

    def matrix(self, kind: Kind) -> str:
        return f"({self.expand(MATRICES, kind)})"

    def exact(self, kind: Kind) -> str:
        """Numbers that add up alike in any order."""
        return self.fill("($vector.astype(np.int8) % 9).astype($T)" if kind in kinds.FLOATS else "$vector", kind)

    def converted(self, kind: Kind) -> str:
        other = self.pick([each for each in self.palette if each in ELEMENTS])
        return f"{self.vector(other)}.astype({kinds.spell(kind)})"

    def held(self, kind: Kind) -> str:
        return self.lasting(f"{self.pick('uv')}_{kind.__name__}", STARTS, kind)

    def kept(self, kind: Kind) -> str:
        self.changed_vectors[name := self.held(kind)] = kind
        return name

    def held_matrix(self, kind: Kind) -> str:
        starts = ("np.eye(3, dtype=$T)", "np.outer($row, $row)", "np.arange(9).reshape(3, 3).astype($T)")
        return self.lasting(f"matrix_{kind.__name__}", starts, kind)

    def rows(self, stem: str, kind: Kind, axes: list[Axis], is_written: bool) -> str:
        """A row of three, whose length is known from an annotation or from a slice."""
        array = self.declare(stem, kind, [*axes, Axis("3")], "small" if is_written else self.filling(kind), is_written)
        place = ", ".join(self.indices(array)[:-1])
        if self.chance(0.3):
            return f"{array.name}[{place}, :3]"
        self.annotations[array.name] = f"mc.Array[{kinds.spell(kind)}, ({'None, ' * len(axes)}3)]"
        return f"{array.name}[{place}]"

    def row(self, kind: Kind) -> str:
        return self.rows("x", kind, [Axis(dimension) for dimension in self.dimensions[-self.pick([1, 2]) :]], False)

    def own_row(self, kind: Kind) -> str:
        return self.rows("out", kind, self.own_axes(), True)

    def row_tally(self, kind: Kind) -> str:
        self.need(kind in kinds.ATOMIC)
        array = self.declare("tally", kind, [Axis("5"), Axis("3")], "small", True)
        return self.fill(f"mc.atomic_add({array.name}, $x:int % 5, $exact)", kind)

    def records(self, kind: Kind, axes: list[Axis], is_written: bool) -> str:
        """A number in one record of a structured array, which is packed or aligned."""
        array = Array(self.fresh("records"), kind, tuple(axes), is_written)
        fields = self.fill("[('tag', np.uint8), ('number', $T), ('vector', $T, 3)]", kind)
        shape = ", ".join(axis.dimension for axis in axes)
        self.parameters[array.name] = f"array(np.dtype({fields}, align={self.chance(0.5)}), [{shape}])"
        forms = ("$name[$place]['number']", "$name['number'][$place]", "$name[$place]['vector'][$x:int % 3]")
        return self.expand(forms, name=array.name, place=", ".join(self.indices(array)))

    def field(self, kind: Kind) -> str:
        return self.records(kind, [Axis("w")], False)

    def own_field(self, kind: Kind) -> str:
        return self.records(kind, self.own_axes(), True)
