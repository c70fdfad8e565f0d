"""Applies a rule to each element of some arrays and numbers, with NumPy's broadcasting and promotion."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manycore import dtypes, lang
from manycore.errors import ArgumentError, OutOfRangeError
from manycore.lang import subclasses
from manycore.ops import checks, views
from manycore.ops.arithmetic import DType, working_type
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Buffer, Job, element_type
from manycore.runtime import internal as runtime
from manycore.runtime.internal import Layout, layout


@unchecked
def map_elements(out: Any, operands: Any, rule: lang.Const[Any], working: lang.Const[Any]) -> None:
    """An operand lacks the last axis if it is broadcast along that."""
    if out.ndim == 1:
        item: Any = (lang.global_id(0),)
    elif out.ndim == 2:
        item = lang.global_id(0), lang.global_id(1)
    else:
        item = (*views.unravel(lang.global_id(0), out.shape[:-2]), lang.global_id(1), lang.global_id(2))
    values: Any = ()
    for operand in operands:
        if operand is None:
            values = (*values, None)
        else:
            values = (*values, working(operand if isinstance(operand, np.generic) else operand[item[: operand.ndim]]))
    out[item] = out.dtype.type(rule(*values))


def itself(x: Any) -> Any:
    return x


def is_weak(value: object) -> bool:
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def promoted(operands: Sequence[Any]) -> DType:
    """The type in which arrays and numbers meet."""
    weak = (bool, int, float, complex)
    return dtypes.promoted(*(next(t for t in weak if isinstance(x, t)) if is_weak(x) else x.dtype for x in operands))


class Mapping(Job):
    """An elementwise operator's job. Its operands are named, for errors. Each is an array, a number or None."""

    def __init__(self, name: str, out: Any, **operands: Any) -> None:
        for key, value in operands.items():
            if isinstance(value, runtime.Symbol):
                continue
            if why := subclasses.objection(value):
                raise ArgumentError(f"`{key}` of mc.ops.{name}: {why}")
            if subclasses.is_derived(value):  # which NumPy doesn't take for weak
                operands[key] = np.asarray(subclasses.bare(value))[()]
        present = {key: value for key, value in operands.items() if value is not None}
        arrays = [key for key, value in present.items() if not is_weak(value) and not isinstance(value, np.generic)]
        super().__init__(name, *(operands[key] for key in arrays), out=out)
        self.operands = operands | dict(zip(arrays, self.given, strict=True))
        values = [self.operands[key] for key in present]
        for value in values:
            if not is_weak(value):
                element_type(value.dtype)
        self.dtype = promoted(values)

    def refusal(self, need: str) -> ArgumentError:
        shown = {key: np.asarray(value) if is_weak(value) else value for key, value in self.operands.items()}
        return checks.refusal(self, need, **shown)

    def apply(self, rule: Callable[..., Any], *settings: Any, gives: DType | None = None, promotes: bool = True) -> Any:
        """The rule gets an element of each operand and then the `settings`, all in the type to compute in.

        Without `promotes` the operands keep their own types. The result has the promoted type, or else `gives`.
        """
        shape = checks.broadcast_shape(*(array.shape for array in self.given))
        if shape is None:
            raise self.refusal("shapes that broadcast together")
        if self.out is not None and checks.broadcasts_to(shape, self.out.shape):
            shape = self.out.shape
        working = working_type(self.dtype).type
        operands = [self._on_device(each, promotes) for each in self.operands.values()] + [
            runtime.compute(working, each) for each in settings
        ]
        result = views.target(self, shape, self.dtype if gives is None else gives, in_place=len(self.given))
        if result.size:
            launch(self, result, operands, rule, working if promotes else itself)
        return self.finish(result)

    def _on_device(self, operand: Any, promotes: bool) -> Any:
        if operand is None or (isinstance(operand, np.generic) and not promotes):
            return operand
        if not is_weak(operand) and not isinstance(operand, np.generic):
            return self.reach(operand)
        working = working_type(self.dtype).type
        try:
            rounded = runtime.compute(self.dtype.type, operand)
            return rounded if working is self.dtype.type else runtime.compute(working, rounded)
        except (OverflowError, TypeError):
            raise OutOfRangeError(f"{operand} doesn't fit {self.dtype.name}, the type of {self.name} here") from None


def coalesced(result: Buffer, *arrays: Buffer) -> list[Layout]:
    """The layouts of all, in the order of the result's memory, with as few axes as can be but at least one."""
    places = [layout.broadcast(runtime.place_of(array), result.shape) for array in (result, *arrays)]
    merged = layout.in_memory_order(*places)
    return merged if merged[0].shape else [Layout(place.address, (1,), (0,)) for place in merged]


def launch(job: Job, result: Buffer, operands: list[Any], rule: Callable[..., Any], working: Any) -> None:
    arrays = {index: each for index, each in enumerate(operands) if isinstance(each, runtime.BUFFERS)}
    lead, *places = coalesced(result, *arrays.values())
    for (index, array), place in zip(arrays.items(), places, strict=True):
        if place.shape[-1] > 1 and not place.strides[-1]:
            place = Layout(place.address, place.shape[:-1], place.strides[:-1])
        operands[index] = runtime.viewed(array, place)
    grid = lead.shape if len(lead.shape) < 3 else (math.prod(lead.shape[:-2]), *lead.shape[-2:])
    job.launch(map_elements, runtime.viewed(result, lead), tuple(operands), rule, working, grid=grid)
