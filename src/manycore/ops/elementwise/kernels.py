"""The kernel that applies a function to each element, for `mc.vectorize` and the elementwise operators."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from manycore import lang
from manycore.lang.vectorized import Lengths, note_type, with_lengths
from manycore.ops import views


class Form(NamedTuple):
    """How the function is called. Its core axes are the last of each array: those that it takes or gives whole."""

    operand_cores: tuple[Lengths, ...]
    result_cores: tuple[Lengths, ...]
    keywords: Any = None  # a NamedTuple class, whose fields name the last operands


def map_elements(results: Any, operands: Any, function: lang.Const[Any], form: lang.Const[Any]) -> None:
    """The axes before the core ones are the grid's. An operand lacks the last of them if it is broadcast along that."""
    operand_cores, result_cores, keywords = form
    ndim = results[0].ndim - len(result_cores[0])
    if ndim == 1:
        item: Any = (lang.global_id(0),)
    elif ndim == 2:
        item = lang.global_id(0), lang.global_id(1)
    else:
        item = (*views.unravel(lang.global_id(0), results[0].shape[: ndim - 2]), lang.global_id(1), lang.global_id(2))
    found = _call_at(item, operands, function, operand_cores, keywords)
    for result, value, core in zip(results, found if isinstance(found, tuple) else (found,), result_cores, strict=True):
        if len(core):
            place = with_lengths(result, core)[item]
            if value.shape != place.shape:
                raise ValueError(f"the function gives the shape {value.shape} where its signature has {place.shape}")
            place[...] = value
        else:
            result[item] = value


def find_types(probe: lang.Const[Any], operands: Any, function: lang.Const[Any], form: lang.Const[Any]) -> None:
    """Is only translated, with operands that have just their core axes."""
    operand_cores, _, keywords = form
    note_type(probe, _call_at((), operands, function, operand_cores, keywords))


def _call_at(item: Any, operands: Any, function: Any, cores: Any, keywords: Any) -> Any:
    values: Any = ()
    for operand, core in zip(operands, cores, strict=True):
        if not isinstance(operand, np.ndarray):
            values = (*values, operand)
        elif len(core):
            values = (*values, with_lengths(operand, core)[item[: operand.ndim - len(core)]])
        else:
            values = (*values, operand[item[: operand.ndim]])
    if keywords is None:
        return function(*values)
    count = len(values) - len(keywords._fields)
    return function(*values[:count], **keywords(*values[count:])._asdict())
