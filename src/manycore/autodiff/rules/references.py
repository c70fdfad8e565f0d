"""For rules that are best given as another way to compute the same result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from manycore.autodiff.calls import listed
from manycore.autodiff.tape import pull_back
from manycore.ops.arithmetic import working_type


def widened(array: Any) -> Any:
    """16-bit floats are computed in float32."""
    return array.astype(working_type(array.dtype), copy=False)


def through(reference: Callable[..., Any], g: Any, wanted: Sequence[str], **operands: Any) -> tuple[Any, ...]:
    """The cotangents of the `wanted` operands of `reference`, and None for the others."""
    inputs = {name: widened(value).copy() for name, value in operands.items() if name in wanted}
    _, pullback = pull_back(lambda: listed(reference(**operands | inputs)), [*inputs.values()])
    return tuple(map(dict(zip(inputs, pullback(listed(g), is_last=True), strict=True)).get, operands))
