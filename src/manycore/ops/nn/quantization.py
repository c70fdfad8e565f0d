"""Unpacks quantized weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from manycore import lang
from manycore.ops import checks, views
from manycore.ops.arithmetic import working_type
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Job
from manycore.ops.registry import traceable

# Where AWQ keeps each of a word's eight columns: the even ones in its low half, and the odd ones in its high half.
_SHIFTS = (0, 16, 4, 20, 8, 24, 12, 28)


@unchecked
def unpack_words(
    out: Any, words: Any, scales: Any, zeros: Any, element: lang.Const[Any], working: lang.Const[Any]
) -> None:
    """An item unpacks one word. `out` and `scales` hold `element`s, or else integers with several in each."""
    block, column = lang.global_id(0), lang.global_id(2)
    row = block * lang.grid_size(1) + lang.global_id(1)
    word, zero = np.int32(words[row, column]), np.int32(zeros[block, column])
    each = out.dtype.itemsize // np.dtype(element).itemsize
    first = 8 // each * column
    values: Any = ()
    for place, shift in enumerate(_SHIFTS):
        scale = scales[block, first + place // each]
        scale = scale if each == 1 else views.unpacked(scale, place % each, element)
        steps = (word >> shift & 15) - (zero >> shift & 15)
        values = (*values, element(working(steps) * working(scale)))
    for place, value in enumerate(values[::each]):
        bundle = values[place * each : place * each + each]
        out[row, first + place] = value if each == 1 else views.packed(bundle, out.dtype.type)


@traceable
def dequantize_awq(weights: Any, scales: Any, zeros: Any, *, out: Any = None) -> Any:
    """`(weight - zero) * scale` for 4-bit weights in AWQ's format, as an array (rows, columns) of the scales' type.

    `weights`, (rows, columns / 8), and `zeros`, (blocks, columns / 8), have eight values in each 32-bit integer.
    `scales` is (blocks, columns). Each block is `rows / blocks` consecutive rows.
    """
    with Job("dequantize_awq", scales, weights, zeros, out=out) as job:
        scales, weights, zeros = job.given
        arrays = {"weights": weights, "scales": scales, "zeros": zeros}
        are_words = all(array.dtype in (np.int32, np.uint32) for array in (weights, zeros))
        if not are_words or checks.kind_of(scales.dtype) != "f":
            raise checks.refusal(job, "weights and zeros of 32-bit integers, and scales of floats", **arrays)
        rows, words = weights.shape if weights.ndim == 2 else (1, -1)
        blocks = len(zeros) if zeros.ndim else 0
        if zeros.shape != (blocks, words) or scales.shape != (blocks, 8 * words) or (rows % blocks if blocks else rows):
            need = "the shapes (rows, n), (blocks, 8 * n) and (blocks, n), where the blocks divide the rows"
            raise checks.refusal(job, need, **arrays)
        result = views.target(job, (rows, 8 * words), scales.dtype)
        if result.size:
            types, floats = (scales.dtype.type, working_type(scales.dtype).type), [result, job.reach(scales)]
            if scales.itemsize == 2:
                floats = views.as_words(floats, 2) or floats
            grid = (blocks, rows // blocks, words)
            job.launch(unpack_words, floats[0], job.reach(weights), floats[1], job.reach(zeros), *types, grid=grid)
        return job.finish(result)
