"""The launches that take adjoints back through a launch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from manycore.compiler.passes.autodiff.reverse.derivation import Draft, Reversal
from manycore.runtime import creation
from manycore.runtime.copies import transfer
from manycore.runtime.launch import commands
from manycore.runtime.launch.derivatives import staging
from manycore.runtime.launch.derivatives.accumulation import accumulating
from manycore.runtime.launch.derivatives.derived import DerivedLaunch, cached
from manycore.runtime.launch.derivatives.flows import activity_of, overlap
from manycore.runtime.launch.derivatives.scratch import Scratch, Sizer
from manycore.runtime.launch.launches import CompiledLaunch
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.views import View
from manycore.runtime.streams.state import StreamState


class Adjoint:
    """The way back through one launch. It keeps none of the launch's arrays alive, unless the launch itself does.

    `needs` tells for each array whether the way back reads its contents from before the launch.
    """

    def __init__(self, launch: CompiledLaunch, tracked: Sequence[bool]) -> None:
        arrays, activity = launch.arrays, activity_of(launch, tracked)
        overlaps = tuple(
            (one, other)
            for one, other in itertools.combinations(range(len(arrays)), 2)
            if (launch.written[one] or launch.written[other]) and overlap(arrays[one], arrays[other])
        )
        always, if_repeated = cached(launch, ("awkward", activity), lambda _: staging.awkward_buffers(activity))
        self._staged = []
        if seeds := always + [number for number in if_repeated if 0 in arrays[number].strides]:
            active = [n for n in range(len(arrays)) if activity.program.buffers[n] in activity.buffers]
            self._staged = staging.clusters(arrays, active, seeds)
        staged = tuple(sorted(itertools.chain(*self._staged)))
        key = "reverse", activity, overlaps, staged
        self._reversal = cached(launch, key, lambda _: Reversal(activity, overlaps, staged))
        self._launch, self._outlines = launch, [(array.shape, array.dtype) for array in arrays]
        self._journal = Scratch()
        self.needs: tuple[bool, ...] = self._reversal.needs
        self.has_journal = bool(self._reversal.journal)

    def run_forward(self, state: StreamState) -> None:
        """Issues the launch, or one with the same effect that also writes down what can't be computed again."""
        reversal, launch = self._reversal, self._launch
        if not reversal.journal or not math.prod(launch.grid):
            return commands.issue(launch, state)
        sizer = Sizer(self._bare(launch.arrays), state.device, reversal.journal, reversal.bounds, outlast=True)
        if (journal := sizer.by_bounds()) is None:
            return self._count_and_record(sizer, state)
        self._journal = journal
        return self._record(reversal.recorder, state)

    def _record(self, draft: Draft, state: StreamState, *counts: View) -> None:
        program = draft.placed((self._reversal.journal, self._journal.placement))
        commands.issue(DerivedLaunch(self._launch, program, (*self._journal.arguments, *counts), "recorded"), state)

    def _count_and_record(self, sizer: Sizer, state: StreamState) -> None:
        """If the counts depend on what the kernel writes, it runs on trial, each time from the same arrays."""
        reversal, launch, originals = self._reversal, self._launch, list[tuple[Any, View]]()

        def start(draft: Draft) -> None:
            for array, original in originals:
                transfer.copy(array, original)
            if not (draft.is_repeatable or originals):
                for array in itertools.compress(launch.arrays, launch.written):
                    originals.append((array, creation.empty(array.shape, array.dtype, device=state.device)))
                    transfer.copy(originals[-1][1], array)

        def count(draft: Draft, counts: View) -> None:
            start(draft)
            commands.issue(DerivedLaunch(launch, draft.placed(), (counts,), "counted"), state)

        def record(draft: Draft, counts: View) -> None:
            start(draft)
            self._record(draft, state, counts)

        counter, rows = sizer.count(reversal.journal_counters, count)
        self._journal = sizer.arranged(rows, "fault" if counter.is_repeatable else "skip")
        if counter.is_repeatable:
            start(counter)
            return self._record(reversal.recorder, state)
        while True:
            rows = sizer.tally(reversal.counting_recorder, record)
            if all(np.all(counts <= self._journal.rows[extent]) for extent, counts in rows.items()):
                return None
            # The work-items share out the work differently in each run, so any may take the most next time.
            most = {extent: max(np.max(counts), np.max(self._journal.rows[extent])) for extent, counts in rows.items()}
            self._journal = sizer.arranged({x: 2 * int(n) if x.loop else 1 for x, n in most.items()}, "skip")

    def run_backward(self, state: StreamState, arrays: Sequence[Any], adjoints: Sequence[View | None]) -> None:
        """Issues the launches that turn the adjoints from after the launch into those from before it, in place.

        They trust that the launch did not fault. An array that is not in `needs` may be None. Each float array that
        `flow` finds tracked needs an adjoint with its own layout, and they overlap as the arrays did.
        """
        reversal = self._reversal
        if not math.prod(self._launch.grid) or not reversal.shadowed:
            return
        given = {number: shadow for number in reversal.shadowed if (shadow := adjoints[number]) is not None}
        assert len(given) == len(reversal.shadowed), "a tracked array has no adjoint"
        launch = self._bare(self._completed(arrays, state))
        journal, scratch = (reversal.journal, self._journal.placement), self._scratch(launch, state)
        program = reversal.backward.placed(journal, (reversal.tables, scratch.placement))
        groups = [[number for number in group if number in given] for group in self._staged]
        with staging.staged(given, list(filter(None, groups))) as shadows:
            extra = (*shadows.values(), *self._journal.arguments, *scratch.arguments)
            adjoint = DerivedLaunch(self._launch, program, extra, "backward", launch.arrays)
            for command in accumulating(adjoint, range(len(arrays), len(arrays) + len(shadows))):
                commands.issue(command, state)

    def _bare(self, arrays: Sequence[Any]) -> DerivedLaunch:
        """A launch that is never issued, and tells the argument block for these arrays."""
        return DerivedLaunch(self._launch, self._reversal.activity.program, (), "", arrays)

    def _completed(self, arrays: Sequence[Any], state: StreamState) -> list[Any]:
        """With a stand-in of the same shape for each array that is not needed."""
        if all(self.needs):
            return list(arrays)
        spare = creation.empty(4, np.int32, device=state.device)
        return [
            array if is_needed else spare._with(Layout(spare._address, shape, (0,) * len(shape)), dtype)
            for array, is_needed, (shape, dtype) in zip(arrays, self.needs, self._outlines, strict=True)
        ]

    def _scratch(self, launch: DerivedLaunch, state: StreamState) -> Scratch:
        reversal, journal = self._reversal, self._journal
        if not reversal.tables:
            return Scratch()

        def count(draft: Draft, counts: View) -> None:
            program, extra = draft.placed((reversal.journal, journal.placement)), (*journal.arguments, counts)
            commands.issue(DerivedLaunch(self._launch, program, extra, "counted", launch.arrays), state)

        sizer = Sizer(launch, state.device, reversal.tables, reversal.bounds, outlast=False)
        return sizer.by_bounds() or sizer.arranged(sizer.count(reversal.counters, count)[1], "fault")


def reverse_launch(launch: CompiledLaunch, tracked: Sequence[bool]) -> Adjoint:
    """`tracked` goes by `launch.arrays`. Raises `CompileError`, at the user's line, for what has no derivative."""
    return Adjoint(launch, tracked)
