"""Decides for each launch of an adjoint which additions become plain updates, gathers and reductions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from manycore.compiler import ir
from manycore.compiler.passes.autodiff.accumulation.batching import batch_writes
from manycore.compiler.passes.autodiff.accumulation.gathers import Gather, Gathers
from manycore.compiler.passes.autodiff.accumulation.indices import Indices
from manycore.compiler.passes.autodiff.accumulation.ownership import Ownership, use_plain_updates
from manycore.compiler.passes.autodiff.accumulation.rows import sum_rows_locally
from manycore.compiler.passes.autodiff.accumulation.sharing import Shadow, merge_shadows
from manycore.compiler.passes.rewriter import simplify
from manycore.compiler.passes.scalar.dead_code import remove_dead_code
from manycore.compiler.signature import GRID_WORD

_MIN_ADDITIONS = 2048  # fewer atomics take less time than one more launch
_GUESSED_ITERATIONS = 32
_MAX_SPARSITY = 8  # the elements that a gather may visit for each work-item of the adjoint
_MIN_ELEMENTS = 64  # with fewer, a gather is split into partial sums
_MIN_TERMS = 16  # of a partial sum
_PARTIAL_SUMS = 16384  # of all elements together
_MAX_PLANS = 64


class Plan(NamedTuple):
    """The gathers run first, each on its grid, with the three lengths of the adjoint's grid after its arguments."""

    gathers: list[tuple[ir.Program, tuple[int, ...]]]
    remainder: ir.Program


class Accumulation:
    """Plans the launches of one adjoint. Nothing else may use its shadows while it runs."""

    def __init__(self, adjoint: ir.Program, described: Sequence[Shadow]) -> None:
        self.adjoint = remove_dead_code(simplify(merge_shadows(adjoint, described)))
        shadows = {adjoint.buffers[each.number]: each for each in described}
        self.apart = {buffer for buffer, each in shadows.items() if not (each.overlaps_itself or each.overlaps_others)}
        axes = (op.attribute for op in ir.operations(self.adjoint.body) if isinstance(op.attribute, ir.ArrayAxis))
        self.measured = {adjoint.buffers.index(axis.buffer) for axis in axes}  # the arrays whose lengths it reads
        self.used_by = cache(_used_by)
        self._read = [axis.length_word for buffer in shadows for axis in buffer.axes]
        self._plans: dict[tuple[int, ...], Plan] = {}
        # Launches that decide alike get the same programs, and so share their code.
        self._indices, self._plain = cache(Indices), cache(lambda *key: use_plain_updates(simplify(key[0]), key[1]))
        self._gathers, self._remainder = cache(lambda each: Gathers(each, shadows)), cache(Gathers.remainder)
        self._batched = cache(lambda each: batch_writes(sum_rows_locally(each, self.apart), shadows, self.apart))

    def plan(self, words: Sequence[int]) -> Plan:
        """`words` is the launch's argument block."""
        read, plans = self._read, self._plans
        if (plan := plans.get((*read, *(words[word] for word in read)))) is None:
            used = {*read, *range(GRID_WORD, GRID_WORD + 3)}
            plan = self._decide(words, used)
            self._read = read = sorted(used)
            if len(plans) >= _MAX_PLANS:
                plans.clear()
            plans[(*read, *(words[word] for word in read))] = plan
        return plan

    def _decide(self, words: Sequence[int], used: set[int]) -> Plan:
        def without_atomics(program: ir.Program) -> ir.Program:
            ownership = Ownership(program, indices := self._indices(program), words)
            owned = frozenset(each for each in indices.accesses if each in self.apart and ownership.is_owned(each))
            used.update(ownership.read)
            return self._plain(program, owned)

        gathers = self._gathers(program := without_atomics(self.adjoint))
        chosen = {gather: launch for gather in gathers.offered if (launch := _launch(gather, words))}
        remainder = without_atomics(self._remainder(gathers, tuple(chosen))) if chosen else program
        return Plan(list(chosen.values()), self._batched(remainder))


def _used_by(program: ir.Program) -> set[int]:
    """The numbers of the buffers that it accesses or measures."""
    named = (op.attribute for op in ir.operations(program.body))
    used = {each.buffer if isinstance(each, ir.ArrayAxis) else each for each in named}
    return {number for number, buffer in enumerate(program.buffers) if buffer in used}


def _launch(gather: Gather, words: Sequence[int]) -> tuple[ir.Program, tuple[int, ...]] | None:
    """The gather's program and grid, if it pays."""
    items = words[GRID_WORD : GRID_WORD + 3]
    grid = tuple(words[gather.buffer.axes[axis].length_word] for axis in gather.axes)
    additions = sum(_GUESSED_ITERATIONS ** len(each.loops) for _, accesses in gather.slices for each in accesses)
    if additions * math.prod(items) < _MIN_ADDITIONS or not all(grid):
        return None
    if math.prod(grid) > _MAX_SPARSITY * math.prod(items) * (additions if gather.spans_loop else 1):
        return None
    if math.prod(grid) >= _MIN_ELEMENTS:
        return gather.whole, grid
    if not gather.free_axes or len(grid) == 3:
        return None
    free = [items[axis] for axis in gather.free_axes]
    lanes = min(free[-1], math.prod(free) // _MIN_TERMS, _PARTIAL_SUMS // math.prod(grid))
    return (gather.split, (*grid, lanes)) if lanes * math.prod(grid) >= _MIN_ELEMENTS else None
