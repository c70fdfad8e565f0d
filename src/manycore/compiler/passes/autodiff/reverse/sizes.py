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
        while loop:
            counts.append(loop.count)
            loop = extent.journal and self._survey.loop_around(loop)
        return counts

    def constant(self, extent: Extent) -> int | None:
        """The rows, if the kernel itself says that they are few."""
        rows = math.prod(max(x.number, 1) if isinstance(x, Const) else _FEW + 1 for x in self._counts(extent))
        return rows if rows <= _FEW else None

    @deep_stack()
    def most(self, extent: Extent, words: Sequence[int]) -> int | None:
        """None if there is no bound, or only a huge one. It is at least 1."""
        counts = self._counts(extent)
        if None in counts:
            return None
        intervals = copy.copy(self._intervals)
        intervals.notes = SweepNotes(words, shapes={_ROWS: [tuple(filter(None, counts))]})
        rows, _ = intervals.length(_ROWS)
        return None if rows is None else max(rows, 1)


class _OfOneLaunch(LengthBounds):
    def word(self, number: int, type: ir.Type = ir.I64) -> Interval:
        assert self.notes.words
        held = int(type.wrap(self.notes.words[number]))
        return held, held
