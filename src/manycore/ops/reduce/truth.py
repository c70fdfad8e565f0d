"""Looks for a true or a false element in one long line, and stops soon after it has found one."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore import lang
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job
from manycore.ops.tuning import pieces

_BLOCK = 2**12  # elements between two chances to stop
_ALONE = 2**22  # bytes, for which other threads aren't worth waking
_PIECE = 2**14


def _holds(line: Any, truth: Any) -> Any:
    for start in range(0, len(line), _BLOCK):
        found = np.uint8(0)
        for element in line[start : start + _BLOCK]:
            found = max(found, np.uint8(element != 0 if truth else element == 0))
        if found:
            return True
    return False


@unchecked
def search_alone(line: Any, out: Any, truth: lang.Const[bool], if_found: bool) -> None:
    out[0] = _holds(line, truth) == if_found


@unchecked
def search_pieces(line: Any, found: Any, truth: lang.Const[bool]) -> None:
    """The first of `found` is about the elements before the line."""
    piece = lang.global_id(0)
    found[1 + piece] = not found[0] and _holds(line[piece * _PIECE : (piece + 1) * _PIECE], truth)


def suits(job: Job, line: Buffer) -> bool:
    return job.tuning.walks and line.size > _BLOCK


def search(job: Job, line: Buffer, truth: bool, out: Buffer) -> None:
    """Sets the one bool of `out` to `any(line)` if `truth`, and else to `all(line)`."""
    line, head = line.view(np.uint8) if line.dtype == bool else line, _ALONE // line.itemsize
    if line.size <= head:
        job.launch(search_alone, line, out, truth, truth, grid=1)
        return
    head //= 16
    found = job.scratch(1 + pieces(line.size - head, _PIECE), np.bool_)
    job.launch(search_alone, line[:head], found, truth, True, grid=1)
    job.launch(search_pieces, line[head:], found, truth, grid=found.size - 1)
    job.launch(search_alone, found.view(np.uint8), out, True, truth, grid=1)
