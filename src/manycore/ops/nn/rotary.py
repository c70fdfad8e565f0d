"""Rotary position embedding."""

from __future__ import annotations

import math
from typing import Any

from manycore import lang
from manycore.errors import ArgumentError
from manycore.ops import checks, views
from manycore.ops.arithmetic import working_type
from manycore.ops.elements import unchecked
from manycore.ops.jobs import Job
from manycore.ops.registry import traceable
from manycore.ops.views import own_row, packed, unpacked

_PAIRINGS = ("interleaved", "halves")


@unchecked
def rotate(
    out: Any,
    x: Any,
    positions: Any,
    tables: Any,
    is_interleaved: lang.Const[bool],
    element: lang.Const[Any],
    working: lang.Const[Any],
) -> None:
    """`out` and `x` hold `element`s, or else a word for each pair."""
    head, pair, (sin, cos) = lang.global_id(1), lang.global_id(2), tables
    out, x, position = own_row(out, 2)[head], own_row(x, 2)[head], own_row(positions, 2)[0, 0]
    assert 0 <= position < len(sin), f"mc.ops.rope got the position {position}, but its tables have {len(sin)} rows"
    first, second = (2 * pair, 2 * pair + 1) if is_interleaved else (pair, pair + sin.shape[1])
    if x.dtype.kind == "u":
        real, imaginary = working(unpacked(x[pair], 0, element)), working(unpacked(x[pair], 1, element))
    else:
        real, imaginary = working(x[first]), working(x[second])
    sine, cosine = working(sin[int(position), pair]), working(cos[int(position), pair])
    turned = element(real * cosine - imaginary * sine), element(real * sine + imaginary * cosine)
    if x.dtype.kind == "u":
        out[pair] = packed(turned, out.dtype.type)
    else:
        out[first], out[second] = turned


@traceable
def rope(x: Any, positions: Any, sin: Any, cos: Any, pairing: str = "interleaved", *, out: Any = None) -> Any:
    """Rotates pairs of features of `x`, (..., tokens, heads, dim), by angles that depend on the token's position.

    `positions` broadcasts to (..., tokens), and picks rows of the tables `sin` and `cos`, (length, dim / 2). Pair i is
    the features 2i and 2i + 1 if `pairing` is "interleaved", as in GPT-J, or i and i + dim / 2 if it is "halves".
    """
    with Job("rope", x, positions, sin, cos, out=out) as job:
        x, positions, sin, cos = job.given
        if not isinstance(pairing, str) or pairing not in _PAIRINGS:
            raise ArgumentError(f"`pairing` of {job.name} must be one of {_PAIRINGS}, not {pairing!r}")
        checks.need_floats(job, x=x, sin=sin, cos=cos)
        if x.ndim < 3 or sin.ndim != 2 or sin.shape != cos.shape or x.shape[-1] != 2 * sin.shape[1]:
            need = "the shape (..., tokens, heads, dim), and two tables of the shape (length, dim / 2)"
            raise checks.refusal(job, need, x=x, sin=sin, cos=cos)
        tokens = x.shape[:-2]
        if (positions.size and positions.dtype.kind not in "iu") or not checks.broadcasts_to(positions.shape, tokens):
            raise checks.refusal(job, f"integer positions that broadcast to {tokens}", x=x, positions=positions)
        result = views.target(job, x.shape, x.dtype, in_place=1)
        if result.size:
            *arrays, positions = views.rows(tokens, result, job.reach(x), job.reach(positions)[..., None, None], kept=2)
            if pairing == "interleaved" and job.device.has("int64"):
                arrays = views.as_words(arrays, 2) or arrays
            options = pairing == "interleaved", x.dtype.type, working_type(x.dtype).type
            grid = (math.prod(tokens), x.shape[-2], sin.shape[1])
            job.launch(rotate, *arrays, positions, (job.reach(sin), job.reach(cos)), *options, grid=grid)
        return job.finish(result)
