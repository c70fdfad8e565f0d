"""Converts the values that reach a merge point to the types that the front end has found for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from manycore import lang
from manycore.compiler import frontend, signature
from manycore.compiler.merge_types import MergeTypes, Promotion
from manycore.interpreter import numbers
from manycore.interpreter.views import CheckedView, made


def types_for(
    function: Callable[..., object], arguments: Sequence[Any], group: tuple[int, ...], options: signature.Options
) -> MergeTypes:
    annotations = lang.parameter_annotations(function)
    types = tuple(
        (signature.constant if isinstance(annotations.get(name), lang.ConstAnnotation) else signature.describe)(value)
        for name, value in zip(function.__code__.co_varnames, arguments, strict=False)
    )
    return frontend.find_merge_types(function, signature.Signature(types, len(group), group), options)


def promoted(value: Any, promotion: Promotion) -> Any:
    """`value` as the running work-item has it after the merge point."""
    iterations = tuple(map(lang.work_item.get().iterations.get, promotion.loops))

    def convert(value: Any, path: tuple[int, ...]) -> Any:
        if isinstance(value, tuple):
            return like(value, (convert(item, (*path, number)) for number, item in enumerate(value)))
        if type(value) is list:  # in place, since it may have other names
            value[:] = [convert(item, (*path, number)) for number, item in enumerate(value)]
            return value
        arriving = value.dtype if isinstance(value, CheckedView | np.generic) else type(value)
        target = promotion.targets.get((iterations, path, arriving)) or promotion.targets.get((iterations, path, None))
        if target is getattr(arriving, "type", arriving):
            return value
        if target is None or not isinstance(value, CheckedView):
            return numbers.merged(value, target) if target else value
        is_exact = all(type(numbers.merged(element, target)) is target for element in np.asarray(value).flat)
        return made(np.array(value, target)) if is_exact else value

    return convert(value, ())


def like(original: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of the same class as `original`."""
    return tuple.__new__(type(original), items)
