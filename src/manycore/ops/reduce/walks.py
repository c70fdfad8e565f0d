"""Launches kernels in which each work-item walks one short run of a line, on its own.

Such a kernel has a grid of three axes. It takes arrays of the grid's shape, with an element for each run, and arrays
with a fourth axis, in which `own_run` finds the item's run.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from manycore import lang
from manycore.ops import axes
from manycore.ops.jobs import Buffer, Job
from manycore.runtime import internal as runtime


def own_run(array: Any, across: bool) -> Any:
    if across:
        return array[lang.global_id(0), lang.global_id(1), :, lang.global_id(2)]
    return array[lang.global_id(0), lang.global_id(1), lang.global_id(2)]


def per_run(job: Job, lines: Buffer, count: int, dtype: Any) -> Buffer:
    """Room for `count` numbers about each line, laid out like the lines."""
    outer, inner, _ = lines.shape
    if axes.lie_across(lines, job.tuning.lanes):
        return job.scratch((outer, count, inner), dtype).transpose(0, 2, 1)
    return job.scratch((outer, inner, count), dtype)


def launch(
    job: Job, kernel: runtime.Kernel, run: int, lines: Sequence[Buffer], summaries: Sequence[Buffer], *rest: Any
) -> None:
    """Calls `kernel(*lines, *summaries, *rest, across)` for the whole runs, and again for what is left of each line.

    A summary has an element for each run. Any array but the first may be None.
    """
    outer, inner, length = lines[0].shape
    across = axes.lie_across(lines[0], job.tuning.lanes)
    whole, left = divmod(length, run)
    for first, count, size in ((0, whole, run), (whole, 1, left)):
        if not count * size:
            continue
        counts = (outer, inner, count)
        # Neighbouring items should be close in memory, and there should be many of them.
        last = 1 if across else next((axis for axis in (2, 1, 0) if counts[axis] >= job.tuning.lanes), None)
        last = counts.index(max(counts)) if last is None else last
        order = (*(axis for axis in range(3) if axis != last), last)
        with_run = (*order[:2], 3, last) if across else (*order, 3)
        part = slice(first * run, first * run + count * size)
        runs = [None if each is None else each[..., part].reshape(*counts, size).transpose(with_run) for each in lines]
        cells = [None if each is None else each[..., first : first + count].transpose(order) for each in summaries]
        job.launch(kernel, *runs, *cells, *rest, across, grid=tuple(counts[axis] for axis in order))
