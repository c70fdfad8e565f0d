"""Applies a function to each element of some arrays and numbers, with NumPy's broadcasting."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from manycore.errors import ArgumentError
from manycore.lang import subclasses
from manycore.ops import checks, views
from manycore.ops.arithmetic import DType
from manycore.ops.elements import unchecked
from manycore.ops.elementwise import kernels
from manycore.ops.elementwise.kernels import Form
from manycore.ops.jobs import Buffer, Job
from manycore.runtime import internal as runtime
from manycore.runtime.internal import Axes, Layout, layout

_OWN_KERNEL = unchecked(kernels.map_elements)
THIN = 4  # elements, up to which a row leaves most lanes idle
_TALL = 2**10
_SMALL = 2**12  # elements of a result


class Rule(NamedTuple):
    """A function of elements, and the `map_elements` that runs it."""

    function: Callable[..., Any]
    form: Form
    kernel: runtime.Kernel = _OWN_KERNEL


def own_rule(function: Callable[..., Any], operands: int) -> Rule:
    """For an operator's function from numbers to a number."""
    return Rule(function, Form(((),) * operands, ((),)))


def is_weak(value: object) -> bool:
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | complex | np.generic)


class Mapping(Job):
    """An elementwise job. Its operands are named, for errors. Those that are no array or number pass whole."""

    keeps_order = False  # whether a new result is laid out like the operands, as NumPy's is, and not in C order

    def __init__(self, name: str, operands: dict[str, Any], outs: Sequence[Any], device: Any = None) -> None:
        for key, value in operands.items():
            if isinstance(value, runtime.Symbol) or self.passes_whole(value):
                continue
            if why := subclasses.objection(value):
                raise ArgumentError(f"`{key}` of {self.prefix}{name}: {why}")
            if subclasses.is_derived(value):  # which NumPy doesn't take for weak
                operands[key] = np.asarray(subclasses.bare(value))[()]
        arrays = [key for key, value in operands.items() if not is_number(value) and not self.passes_whole(value)]
        first, *others = [out for out in outs if out is not None] or [None]
        super().__init__(name, *(operands[key] for key in arrays), *others, out=first, device=device)
        del self.given[len(arrays) :]  # the other outs were there to decide the device
        self.operands = operands | dict(zip(arrays, self.given, strict=True))
        self.parts = [self.with_out(out) for out in outs]
        for value in self.operands.values():
            if isinstance(value, (np.generic, *runtime.BUFFERS)) and not self.passes_whole(value):
                self.check_type(value.dtype)

    def passes_whole(self, value: object) -> bool:
        return value is None

    def refusal(self, need: str) -> ArgumentError:
        present = {key: value for key, value in self.operands.items() if not self.passes_whole(value)}
        shown = {key: np.asarray(value) if is_weak(value) else value for key, value in present.items()}
        return checks.refusal(self, need, **shown)

    def apply(
        self, rule: Rule, operands: Sequence[Any], results: Sequence[tuple[DType, Axes]], in_place: bool = True
    ) -> list[Any]:
        """Gives the results, which have these types and core shapes. `in_place` lets an `out` be an operand."""
        parts = self.parts * len(results) if len(self.parts) == 1 else self.parts
        pairs = zip(operands, rule.form.operand_cores, strict=True)
        shape = checks.broadcast_shape(*(_outer(x, core) for x, core in pairs if isinstance(x, runtime.BUFFERS)))
        if shape is None:
            raise self.refusal("shapes that broadcast together")
        for part, (_, core) in zip(parts, results, strict=True):
            if part.out is not None and checks.broadcasts_to(shape, outer := _outer(part.out, core)):
                shape = outer
        targets, harmless = [], len(self.given) if in_place else 0
        for part, (dtype, core) in zip(parts, results, strict=True):
            targets.append(self.target(part, shape + core, dtype, harmless))
            if part.out is not None:
                self.given.append(part.out)  # which the next `out` must not overlap. The parts share this list
        if math.prod(shape):
            launch(self, rule, targets, [self.reach(x) if isinstance(x, runtime.BUFFERS) else x for x in operands])
        elif rule.kernel is not _OWN_KERNEL:
            runtime.tracing.forbid("only the launch would notice that the globals have changed")
        return [part.finish(target) for part, target in zip(parts, targets, strict=True)]

    def target(self, part: Job, shape: Axes, dtype: DType, in_place: int) -> Buffer:
        order = _shared_order(self.given, shape) if self.keeps_order and part.out is None else None
        if order is None:
            return views.target(part, shape, dtype, in_place)
        return part.result(tuple(shape[axis] for axis in order), dtype).transpose(*map(order.index, range(len(shape))))


def _shared_order(arrays: Sequence[Buffer], shape: Axes) -> list[int] | None:
    """The axes in the order of memory, if that isn't C order and is the same in all arrays that aren't broadcast.

    A small result is always in C order, like those that the shortcuts give.
    """
    if len(shape) < 2:
        return None
    orders = []
    for array in arrays:
        long = [axis for axis in range(len(shape)) if shape[axis] > 1]
        if array.ndim == len(shape) and all(array.shape[axis] > 1 and array.strides[axis] for axis in long):
            steps = [abs(stride) for stride in array.strides]
            if all(steps[outer] >= steps[inner] for outer, inner in itertools.pairwise(long)):
                return None
            moved = iter(sorted(long, key=lambda axis: -steps[axis]))
            orders.append([next(moved) if axis in long else axis for axis in range(len(shape))])
    return orders[0] if orders and math.prod(shape) > _SMALL and all(order == orders[0] for order in orders) else None


def _outer(array: Buffer, core: Sequence[Any]) -> Axes:
    shape: Axes = array.shape[: max(array.ndim - len(core), 0)]
    return shape


def coalesced(*places: Layout) -> list[Layout]:
    """The layouts of all, broadcast to the first and in the order of its memory, with as few axes as can be but one."""
    merged = layout.in_memory_order(*(layout.broadcast(place, places[0].shape) for place in places))
    return merged if merged[0].shape else [Layout(place.address, (1,), (0,)) for place in merged]


def launch(job: Job, rule: Rule, results: Sequence[Buffer], operands: Sequence[Any]) -> None:
    """The results have one shape before their core axes, and the operands broadcast to it."""
    values, cores = [*results, *operands], (*rule.form.result_cores, *rule.form.operand_cores)
    whole = {n: runtime.place_of(value) for n, value in enumerate(values) if isinstance(value, runtime.BUFFERS)}
    cuts = {n: len(place.shape) - len(cores[n]) for n, place in whole.items()}
    outer = coalesced(*(Layout(at, shape[: cuts[n]], steps[: cuts[n]]) for n, (at, shape, steps) in whole.items()))
    if job.tuning.walks and len(shape := outer[0].shape) == 2 and shape[0] >= _TALL and shape[1] <= THIN:
        outer = [layout.transposed(place, (1, 0)) for place in outer]
    for (n, old), (address, shape, strides) in zip(whole.items(), outer, strict=True):
        if n >= len(results) and shape[-1] > 1 and not strides[-1]:
            shape, strides = shape[:-1], strides[:-1]
        place = Layout(address, shape + old.shape[cuts[n] :], strides + old.strides[cuts[n] :])
        values[n] = runtime.viewed(values[n], place)
    shape = outer[0].shape
    grid = shape if len(shape) < 3 else (math.prod(shape[:-2]), *shape[-2:])
    arguments = (*values[: len(results)],), (*values[len(results) :],), rule.function, rule.form
    job.launch(rule.kernel, *arguments, grid=grid, is_users=rule.kernel is not _OWN_KERNEL)


def _itself(x: Any) -> Any:
    return x


def copy(job: Job, target: Buffer, source: Buffer) -> None:
    """One launch, which may broadcast and widen the elements. The arrays don't overlap."""
    launch(job, own_rule(_itself, 1), [target], [source])
