"""The launches that stand for an adjoint's: its gathers, and then what is left of it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from manycore._native import launch as native
from manycore.compiler import ir
from manycore.compiler.passes.autodiff.accumulation.plans import Accumulation
from manycore.compiler.passes.autodiff.accumulation.sharing import Shadow
from manycore.runtime.launch.derivatives.derived import DerivedLaunch, cached
from manycore.runtime.launch.derivatives.flows import outline, overlap
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.views import View


def accumulating(adjoint: DerivedLaunch, numbers: Sequence[int]) -> list[DerivedLaunch]:
    """Launches with the same effect and fewer atomics. `numbers` says which of its arrays are shadows."""
    arrays = list(adjoint.arrays)
    shadows = _describe({number: arrays[number] for number in numbers})
    accumulation = cached(adjoint, shadows, lambda program: Accumulation(program, shadows))
    for number, _, broadcast, *_ in shadows:
        if broadcast and number not in accumulation.measured:
            arrays[number] = _collapsed(arrays[number], broadcast)
    shared = [each.number for each in shadows if each.overlaps_others or each.same_as != each.number]

    def given(program: ir.Program) -> list[Any]:
        """A launch that sees its arrays overlap runs slower code, so it gets only what its program uses."""
        unused = {number for number in shared if arrays[number].ndim and number not in accumulation.used_by(program)}
        return [array[:0] if number in unused else array for number, array in enumerate(arrays)]

    gathers, remainder = accumulation.plan(adjoint.words())
    items = (1, 1, *adjoint.grid)[-3:]
    launches = [DerivedLaunch(adjoint, program, items, "gather", given(program), grid) for program, grid in gathers]
    return [*launches, DerivedLaunch(adjoint, remainder, (), "", given(remainder))]


def _describe(shadows: dict[int, View]) -> tuple[Shadow, ...]:
    firsts: dict[object, int] = {}
    same = {n: firsts.setdefault((id(each._block), each._layout, each.dtype), n) for n, each in shadows.items()}
    pairs = itertools.combinations(firsts.values(), 2)
    shared = {number for pair in pairs if overlap(shadows[pair[0]], shadows[pair[1]]) for number in pair}
    described = []
    for number, array in shadows.items():
        broadcast, is_folded = tuple[int, ...](), False
        if not native.is_dense(array.shape, array.strides, array.itemsize):
            broadcast = tuple(axis for axis, stride in enumerate(array.strides) if not stride and array.shape[axis] > 1)
            is_folded = native.may_overlap_itself(outline(_collapsed(array, broadcast)))
        described.append(Shadow(number, same[number], broadcast, is_folded, same[number] in shared))
    return tuple(described)


def _collapsed(array: View, axes: Sequence[int]) -> View:
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(array.shape))
    return array._with(Layout(array._address, shape, array.strides))
