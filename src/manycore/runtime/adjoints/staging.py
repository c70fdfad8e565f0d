"""Stand-ins for the shadows that can't be added to where they are.

Atomics need aligned elements, which a packed record may lack. And a long sum of 16-bit floats soon stops growing.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from manycore.compiler import ir
from manycore.compiler.analysis.uses import loops_in
from manycore.compiler.ir.constants import made_by
from manycore.compiler.passes.autodiff.activity import Activity
from manycore.compiler.signature import Options
from manycore.errors import LaunchError
from manycore.lang import global_id
from manycore.runtime import creation
from manycore.runtime.copies import transfer
from manycore.runtime.launch.derivatives.flows import overlap
from manycore.runtime.launch.kernels import Kernel
from manycore.runtime.memory.layout import Layout
from manycore.runtime.memory.views import View, without_repeats


def awkward_buffers(activity: Activity) -> tuple[list[int], list[int]]:
    """The numbers of the arrays whose shadows need stand-ins, and of those that do if their elements repeat."""
    program, always, if_repeated = activity.program, set[int](), set[int]()
    looped = {op for loop in loops_in(program.body) for op in ir.operations(loop)}
    for op in ir.operations(program.body):
        if op.code in ir.opcodes.MEMORY and (buffer := op.buffer) in activity.buffers and buffer.space == "global":
            if buffer.unit != buffer.type.size:
                always.add(program.buffers.index(buffer))
            elif buffer.type.is_half and op.result in activity.values:
                is_own = op not in looped and len(_axes_in(op.operands[0])) == program.rank
                (if_repeated if is_own else always).add(program.buffers.index(buffer))
    return sorted(always), sorted(if_repeated)


def _axes_in(element: ir.Value) -> set[int]:
    """Those of the grid that are an index of the element."""
    sources = [next(iter(made_by(index, "index")), index).op for index in made_by(element, "element")]
    return {op.axis for op in sources if op and op.code == "global_id"}


def clusters(arrays: Sequence[Any], numbers: Sequence[int], seeds: Collection[int]) -> list[list[int]]:
    """The groups of `numbers` whose arrays share memory with a seed, directly or through one another."""
    found, left = [], list(numbers)
    for seed in (seed for seed in seeds if seed in left):
        left.remove(seed)
        found.append(cluster := [seed])
        for number in cluster:
            cluster += [other for other in left if overlap(arrays[number], arrays[other])]
            left = [other for other in left if other not in cluster]
    return found


def _convert(target: Any, source: Any) -> None:
    target[global_id(0)] = source[global_id(0)]


_converter = Kernel(_convert, Options(checked=False), category="copy")


@contextmanager
def staged(shadows: Mapping[int, View], groups: Sequence[Sequence[int]]) -> Iterator[dict[int, View]]:
    """The shadows, with stand-ins for those in `groups`, which overlap as they do. They are copied back at the end."""
    stages = [_Stage([shadows[number] for number in group]) for group in groups]
    yield {
        **shadows,
        **{n: x for group, stage in zip(groups, stages, strict=True) for n, x in zip(group, stage.wide, strict=True)},
    }
    for stage in stages:
        stage.copy_back()


class _Stage:
    def __init__(self, shadows: Sequence[View]) -> None:
        self.shadows, first = shadows, shadows[0]
        if any(shadow.dtype != first.dtype for shadow in shadows):
            raise LaunchError("a gradient can't follow unaligned complex numbers and a view of their parts. Copy one")
        low, high = min(shadow._low for shadow in shadows), max(shadow._high for shadow in shadows)
        grain = math.gcd(first.itemsize, *(n for x in shadows for n in (x._address - low, *x.strides)))
        self.memory = self.wide_memory = creation.zeros(max((high - low) // grain, 1), first.dtype, device=first.device)
        if first.itemsize == 2:
            self.wide_memory = creation.empty(self.memory.shape, np.float32, device=first.device)

        def within(memory: View, shadow: View) -> View:
            offset, *strides = (n // grain * memory.itemsize for n in (shadow._address - low, *shadow.strides))
            return memory._with(Layout(memory._address + offset, shadow.shape, tuple(strides)))

        self.narrow, self.wide = ([within(x, each) for each in shadows] for x in (self.memory, self.wide_memory))
        self._copy(self.narrow, shadows)
        self._convert(self.wide_memory, self.memory)

    def copy_back(self) -> None:
        self._convert(self.memory, self.wide_memory)
        self._copy(self.shadows, self.narrow)

    @staticmethod
    def _copy(targets: Sequence[View], sources: Sequence[View]) -> None:
        for target, source in zip(targets, sources, strict=True):
            transfer.copy(without_repeats(target), without_repeats(source))

    @staticmethod
    def _convert(target: View, source: View) -> None:
        if target is not source:
            _converter(target, source, grid=target.size)
