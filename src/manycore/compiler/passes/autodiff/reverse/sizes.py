"""Bounds the rows of a table from a launch's argument block alone."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

from manycore.compiler import ir
from manycore.compiler.frontend.core.sweep_notes import SweepNotes
from manycore.compiler.frontend.passes.scratch import Interval, LengthBounds
from manycore.compiler.ir import U8, Buffer, Const, Value
from manycore.compiler.passes.autodiff.reverse.nesting import Until
from manycore.compiler.passes.autodiff.reverse.survey import Survey
from manycore.compiler.passes.autodiff.reverse.tables import Extent
from manycore.compiler.stack import deep_stack

_FEW = 32
_ROWS = Buffer("", U8, "local", 1)


class Bounds:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._intervals = _OfOneLaunch(ir.Program("", survey.body, (), (), 0, 0, survey.program.group), SweepNotes())
        self.has_early_ends = any(isinstance(node, Until) and node.count for node in ir.constructs(survey.body))

    def _counts(self, extent: Extent) -> list[Value | None]:
        counts, loop = [], extent.loop
        while loop and loop is not extent.journal:
            counts.append(loop.count)
            loop = self._survey.loop_around(loop) if extent.journal else None
        return counts

    def constant(self, extent: Extent) -> int | None:
        """The rows, if the kernel itself says that they are few."""
        rows = math.prod(max(x.number, 1) if isinstance(x, Const) else _FEW + 1 for x in self._counts(extent))
        return rows if rows <= _FEW else None

    @deep_stack()
    def range_of(self, extent: Extent, words: Sequence[int]) -> tuple[int, int | None]:
        """The fewest rows that any work-item needs, and the most, which is at least 1, or None if it is unknown."""
        counts = self._counts(extent)
        if None in counts:
            return 0, None
        known, intervals = tuple(filter(None, counts)), copy.copy(self._intervals)
        intervals.notes = SweepNotes(words, shapes={_ROWS: [known]})
        intervals.length(_ROWS)
        least, most = (math.prod(max(intervals.of(count)[side], side) for count in known) for side in range(2))
        return least * self._always_ends(extent.loop), most

    def _always_ends(self, node: ir.Construct | None) -> bool:
        while type(node) is ir.Loop:
            node = self._survey.parents[node]
        return node is None or node is self._survey.body


class _OfOneLaunch(LengthBounds):
    def word(self, number: int, type: ir.Type = ir.I64) -> Interval:
        assert self.notes.words
        held = int(type.wrap(self.notes.words[number]))
        return held, held
