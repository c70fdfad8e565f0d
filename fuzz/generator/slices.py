"""Whole arrays of the run-time length n, in the place of vectors of three."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fuzz.generator import vectors
from fuzz.generator.draft import Axis
from fuzz.generator.kinds import Kind
from fuzz.generator.vectors import Vectors

_MADE = (
    "($vector + $vector)",
    "($vector - $vector)",
    "($vector * $leaf)",
    "($vector + $vector[:1])",
    "($vector - $vector.max())",
    "$risky($vector + $vector[1:].sum().astype($T) + $vector[: $x:int % 99])",
    "(-$vector)",
    "$vector.copy()",
    "np.where($vector $compared $vector, $vector, $T($leaf))",
    "$converted",
    "$vector[np.arange(n) * ($x:int % 9) % n]",
    "steer($vector, $vector)[0]",
    "steer($T($leaf), b=$vector)[1]",
    "$seldom np.full(n, $T($x))",
    "$seldom np.roll($vector, $x:int % 9)",
    "$seldom np.concatenate(($vector[1:], $vector[:1]))",
    "$seldom $matrix.sum(axis=0).astype($T)",
    "$seldom $matrix.sum(axis=1).astype($T)",
    "$seldom ($matrix @ $vector)",
    "$seldom ($vector @ $matrix)",
    "$seldom np.sort($vector, kind='stable')",
    "$seldom $vector.argsort().astype($T)",
    "$seldom $vector.cumsum(dtype=$T)",
    "$seldom np.diff($vector, append=$T($leaf))",
    "$seldom np.searchsorted($vector, $vector).astype($T)",
)
_VECTORS = ("$held", "$held", "$row", "$row", "$own", "$own", "$held[::-1]", "$seldom $own[::-1]")
_MATRICES = ("np.outer($vector, $vector)", "($vector[:, None] - $vector)", "$seldom np.diag($vector)")
_NUMBERS = (
    "$vector[-1]",
    "$vector[$x:int % n]",
    "$risky$vector[$x:int % 4]",
    "$T($vector.sum())",
    "$T($vector[: $x:int % 9].sum())",
    "($vector.max() + $T(0))",
    "($vector @ $vector)",
    "$seldom $T($vector.argmin())",
    "$seldom $T($matrix.sum())",
    "$seldom $T(np.nanmin(np.flip($vector)) + $T(0))",
    "$ieee $T(np.median($vector.astype(np.float32)))",
    "$ieee $T(np.nanvar($vector.astype(np.float32)))",
    "$seldom $ieee $T(np.linalg.det($matrix.astype(np.float32)[: min(n, 3), : min(n, 3)]))",
    "$T($vector[$vector $compared $vector].sum())",
    "$T(($vector $compared $vector).any())",
)
_STATEMENTS = (
    "$kept = $made",
    "$kept = $made",
    "$kept $updated $vector",
    "$kept[$x:int % n] = $x",
    "$kept[1:] = $vector[:-1]",
    "$seldom $kept = $held",
    "$seldom $kept = $held if $condition else $made",
    "$kept#1, $kept#2 = $kept#2, $made",
    "$own[:] = $vector",
    "$own[:] = $vector",
    "$own[:] $updated $vector",
    "$own[1:] $updated $vector[:-1]",
    "$own[::2] = $leaf",
    "$seldom $own[1:].sort()",
    "$seldom np.subtract($vector, $vector, out=$own)",
    "$own[$x:int % n] = $x",
    "$own[$vector $compared $vector] = $leaf",
    "$seldom $own[np.arange(n) // 2] $updated $vector",
    "$assignee = $of_vector",
    "$seldom for $new#1 in $vector:\n    $assignee $updated $new#1",
)
_REPLACEMENTS: dict[Sequence[str], Sequence[str]] = {
    vectors.MADE: _MADE,
    vectors.VECTORS: _VECTORS,
    vectors.MATRICES: _MATRICES,
    vectors.NUMBERS: _NUMBERS,
    vectors.STATEMENTS: _STATEMENTS,
    vectors.STARTS: ("np.zeros(n, $T)", "$row.copy()", "$row + $row", "np.arange(n).astype($T)"),
}


class Slices(Vectors):
    def expand(self, templates: Sequence[str], kind: Kind = int, **given: str | Callable[[], str]) -> str:
        if self.has_slices:
            templates = _REPLACEMENTS.get(tuple(templates), templates)
        return super().expand(templates, kind, **given)

    def rows(self, stem: str, kind: Kind, axes: list[Axis], is_written: bool) -> str:
        if not self.has_slices:
            return super().rows(stem, kind, axes, is_written)
        array = self.declare(stem, kind, [*axes, Axis("n")], "small" if is_written else self.filling(kind), is_written)
        return f"{array.name}[{', '.join(self.indices(array)[:-1])}]"

    def own(self, kind: Kind) -> str:
        """A row of an output, which the item both reads and writes."""
        return self.lasting(f"own_{kind.__name__}", ("$own_row",), kind)
