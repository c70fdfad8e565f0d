"""The launches that take adjoints back through a launch."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from manycore.compiler.passes.autodiff.reverse.derivation import Reversal
from manycore.runtime import creation
from manycore.runtime.adjoints import staging
from manycore.runtime.adjoints.scratch import Counts, Rows, Scratch, Sizer
from manycore.runtime.copies import transfer
from manycore.runtime.devices.device import Device
from manycore.runtime.launch import commands
from manycore.runtime.launch.derivatives.accumulation import accumulating
from manycore.runtime.launch.derivatives.derived import DerivedLaunch, Issuer, cached, running_state
from manycore.runtime.launch.derivatives.flows import activity_of, overlap
from manycore.runtime.launch.launches import CompiledLaunch
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.views import View
from manycore.runtime.streams.state import StreamState

if TYPE_CHECKING:
    from manycore.runtime.devices.workspace import Workspace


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
        fixed = (buffer.likely_shape.items() for buffer in activity.program.buffers[: len(arrays)])
        misfits = tuple(n for n, own in enumerate(fixed) if any(arrays[n].shape[axis] != size for axis, size in own))
        key = "reverse", activity, overlaps, staged, misfits
        self._reversal = cached(launch, key, lambda _: Reversal(activity, overlaps, staged, misfits))
        self._launch, self._outlines = launch, [(array.shape, array.dtype) for array in arrays]
        self._journal = Scratch()
        self._rows: Rows | None = {}  # of the way back's own tables, or None if the launch must count them
        if self._reversal.tables and all(launch.grid):
            self._rows = self._sizer(cast("Workspace", launch._plan.home).device).bounded(self._words)
        self._counts: Counts | None = None
        self._recorder: tuple[Issuer, list[tuple[Any, Any]]] | None = None  # and its journal's shapes and dtypes
        self.needs: tuple[bool, ...] = self._reversal.needs
        self.has_journal = self._reversal.needs_recorder or self._rows is None  # or else the launch runs as it is

    def run_forward(self, state: StreamState) -> Sequence[View]:
        """Issues the launch, or one with the same effect that also notes what the way back can't find out again.

        It gives the arrays of that journal.
        """
        reversal, launch = self._reversal, self._launch
        if not self.has_journal or not all(launch.grid):
            commands.issue(launch, state)
            return ()
        sizer = Sizer(launch, state.device, reversal.journal, reversal.bounds, outlast=True)
        if (rows := sizer.bounded(self._words)) is None:
            self._count_and_record(sizer, state)
        else:
            self._journal = sizer.arranged(rows, None)
            recorder = self._record(sizer, state)
            if self._counts is None and not self._journal.placement.ragged:
                self._recorder = recorder.issuer(state), [(x.shape, x.dtype) for x in self._journal.arrays]
        journal, self._journal = self._journal.arrays, self._journal._replace(arrays=())
        return journal

    @property
    def is_reusable(self) -> bool:
        """Whether it has found out nothing of this launch's own, so that it serves all that are alike."""
        return not self.has_journal or self._recorder is not None

    def run_alike(self, launch: CompiledLaunch, state: StreamState) -> Sequence[View]:
        """Like `run_forward`, for a launch that differs only in where its arrays are."""
        if self._recorder is None:
            commands.issue(launch, state)
            return ()
        issue, outlines = self._recorder
        journal = [creation.empty(*outline, device=state.device) for outline in outlines]
        issue(launch.arrays + journal, state)
        return journal

    def _words(self) -> Sequence[int]:
        return DerivedLaunch(self._launch, self._reversal.activity.program, (), "").words()

    def _sizer(self, device: Device) -> Sizer:
        return Sizer(self._launch, device, self._reversal.tables, self._reversal.bounds, outlast=False)

    def _record(self, sizer: Sizer, state: StreamState) -> DerivedLaunch:
        reversal, launch, extra = self._reversal, self._launch, (*self._journal.arrays, *self._journal.bounds)
        draft = None
        if self._rows is None or self._journal.placement.on_overrun == "skip":
            self._counts = sizer.new_counts(draft := reversal.counting_recorder)
            extra += (self._counts.array,)
        program = (draft or reversal.recorder).placed((reversal.journal, self._journal.placement))
        commands.issue(recorder := DerivedLaunch(launch, program, extra, "recorded"), state)
        return recorder

    def _count_and_record(self, sizer: Sizer, state: StreamState) -> None:
        """If the counts depend on what the kernel writes, it runs on trial, each time from the same arrays."""
        launch, originals = self._launch, list[tuple[Any, View]]()

        def start_again() -> None:
            for array, original in originals:
                transfer.copy(array, original)

        for counter in self._reversal.counters:
            counts = sizer.new_counts(counter)
            for array in itertools.compress(
                launch.arrays, () if counter.is_repeatable or originals else launch.written
            ):
                originals.append((array, creation.empty(array.shape, array.dtype, device=state.device)))
                transfer.copy(originals[-1][1], array)
            commands.issue(DerivedLaunch(launch, counter.placed(), (counts.array,), "counted"), state)
            start_again()
            if sizer.is_small(rows := sizer.rows_in(counts)):
                break
        self._journal = sizer.arranged(rows, "fault" if counter.is_repeatable else "skip")
        if counter.is_repeatable:
            self._record(sizer, state)
            return
        with running_state(state).holding_prints() as prints:
            self._record(sizer, state)
            while self._counts:
                rows, room = sizer.rows_in(self._counts), self._journal.rows
                if all(np.all(rows[extent] <= room[extent]) for extent in rows):
                    break
                # The work-items share out the work differently in each run, so any may take the most next time.
                most = {extent: int(max(np.max(rows[extent]), np.max(room[extent]))) for extent in rows}
                self._journal = sizer.arranged({x: 2 * count if x.loop else 1 for x, count in most.items()}, "skip")
                prints.clear()
                start_again()
                self._record(sizer, state)

    def run_backward(
        self, state: StreamState, arrays: Sequence[Any], adjoints: Sequence[View | None], journal: Sequence[View]
    ) -> None:
        """Issues the launches that turn the adjoints from after the launch into those from before it, in place.

        They trust that the launch did not fault. An array that is not in `needs` may be None. Each float array that
        `flow` finds tracked needs an adjoint with its own layout, and they overlap as the arrays did.
        """
        reversal = self._reversal
        if not all(self._launch.grid) or not reversal.shadowed:
            return
        given = {number: shadow for number in reversal.shadowed if (shadow := adjoints[number]) is not None}
        assert len(given) == len(reversal.shadowed), "a tracked array has no adjoint"
        written, scratch = (reversal.journal, self._journal.placement), self._scratch(state)
        program = reversal.backward.placed(written, (reversal.tables, scratch.placement))
        groups = [[number for number in group if number in given] for group in self._staged]
        with staging.staged(given, list(filter(None, groups))) as shadows:
            extra = (*shadows.values(), *journal, *self._journal.bounds, *scratch.arrays, *scratch.bounds)
            adjoint = DerivedLaunch(self._launch, program, extra, "backward", self._completed(arrays, state))
            for command in accumulating(adjoint, range(len(arrays), len(arrays) + len(shadows))):
                commands.issue(command, state)

    def _completed(self, arrays: Sequence[Any], state: StreamState) -> list[Any]:
        """With a stand-in of the same shape for each array that is not needed."""
        if all(self.needs):
            return list(arrays)
        spare = creation.empty(4, np.int32, device=state.device)
        return [
            array if is_needed else spare._with(Layout(spare._address, shape, (0,) * len(shape)), dtype)
            for array, is_needed, (shape, dtype) in zip(arrays, self.needs, self._outlines, strict=True)
        ]

    def _scratch(self, state: StreamState) -> Scratch:
        if not self._reversal.tables:
            return Scratch()
        sizer = self._sizer(state.device)
        if self._rows is not None:
            return sizer.arranged(self._rows, None)
        assert self._counts, "the launch has not run"
        return sizer.arranged(sizer.rows_in(self._counts), "fault")


def reverse_launch(launch: CompiledLaunch, tracked: Sequence[bool]) -> Adjoint:
    """`tracked` goes by `launch.arrays`. Raises `CompileError`, at the user's line, for what has no derivative."""
    return Adjoint(launch, tracked)
