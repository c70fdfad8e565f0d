"""What the kernels of a vectorized function tell the front end about lengths, and ask it about types."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from manycore.compiler.frontend.arrays import shapes
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.symbolic import ArrayView, Symbolic, Tuple, i64, is_number
from manycore.lang import vectorized


@handles(vectorized.with_lengths)
def _with_lengths(context: Tracing, view: Symbolic, lengths: Symbolic) -> Symbolic:
    if not isinstance(view, ArrayView):
        return view
    assert isinstance(lengths, Tuple)
    shape = list(view.shape)
    for axis, length in enumerate(lengths.items, len(shape) - len(lengths.items)):
        if (number := operands.constant(length, "a length")) is not None:
            context.captures.fix_length(shape[axis], number)
            shape[axis] = i64(number)
    return replace(view, shape=tuple(shape))


@handles(vectorized.note_type)
def _note_type(context: Tracing, probe: Symbolic, value: Symbolic) -> None:
    def outline(symbolic: Symbolic) -> Any:
        if isinstance(symbolic, Composite) and isinstance(symbolic.form, np.dtype):  # times, around their counts
            return vectorized.ArrayOutline(symbolic.form, outline(symbolic.items[0]).lengths)
        if isinstance(symbolic, ArrayView):
            return vectorized.ArrayOutline(symbolic.kind.dtype, tuple(shapes.known(context, n) for n in symbolic.shape))
        return (
            vectorized.ArrayOutline(context.kind(symbolic).strong.dtype, ())
            if is_number(symbolic)
            else symbolic.describe()
        )

    found = tuple.__new__(value.cls, map(outline, value.items)) if isinstance(value, Tuple) else outline(value)
    operands.constant(probe, "a probe").found = found
