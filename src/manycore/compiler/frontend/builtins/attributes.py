"""Reads the attributes of arrays, numbers, tuples and constant objects."""

from __future__ import annotations

import inspect
from dataclasses import replace
from functools import partial, reduce
from types import FunctionType, ModuleType

import numpy as np

from manycore.compiler import ir
from manycore.compiler.bindings import MISSING, Binding
from manycore.compiler.frontend.arrays import lists, records
from manycore.compiler.frontend.builtins import arrays, comparisons, enums, methods
from manycore.compiler.frontend.core import getters, subclasses
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.objects import List
from manycore.compiler.frontend.types.symbolic import (
    ArrayView,
    Keywords,
    Method,
    Range,
    Records,
    Slice,
    Static,
    Symbolic,
    Tuple,
    i64,
    integer,
    is_derived,
    is_number,
)
from manycore.lang.annotations import field_annotation
from manycore.lang.namespaces import holder_in_kernel


def attribute(context: Tracing, symbolic: Symbolic, name: str, owner: str) -> Symbolic:
    """Reads an attribute of a value. `owner` is what the user called that value."""
    found: Symbolic | None = None
    if isinstance(symbolic, ArrayView):
        found = _of_array(context, symbolic, name)
    elif isinstance(symbolic, Composite):
        found = symbolic.attribute(context, name, owner)
    elif isinstance(symbolic, Records):
        found = _of_records(context, symbolic, name)
    elif isinstance(symbolic, Tuple | List) and _is_search(context, symbolic, name):
        found = Method(comparisons.SEARCHES[name], symbolic, built_in=True)
    elif isinstance(symbolic, Tuple):
        found = _of_tuple(context, symbolic, name, owner)
    elif isinstance(symbolic, List):
        found = lists.method(symbolic, name)
    elif isinstance(symbolic, Range | Slice) and name in ("start", "stop", "step"):
        found = getattr(symbolic, name)
    elif is_number(symbolic):
        found = (
            _of_derived(context, symbolic, name, owner) if is_derived(symbolic) else _of_number(context, symbolic, name)
        )
    elif isinstance(symbolic, Static):
        found = _of_object(context, symbolic, name, owner)
    if found is None:
        raise Refusal(
            f"`{owner}` is {symbolic.describe()}, which has no attribute `{name}` in a kernel", _hint(symbolic, name)
        )
    return found


def _is_search(context: Tracing, sequence: Tuple | List, name: str) -> bool:
    if name not in comparisons.SEARCHES or isinstance(sequence, List) or sequence.cls is tuple:
        return name in comparisons.SEARCHES
    return context.captures.watch(context, Binding(sequence.cls, name)) is getattr(tuple, name)


def _hint(symbolic: Symbolic, name: str) -> str:
    if isinstance(symbolic, Records) and name in (symbolic.dtype.names or ()):
        return f"Write [{name!r}]"
    if isinstance(symbolic, ArrayView) and hasattr(np.ndarray, name):
        return "Loop over the elements"
    if isinstance(symbolic, ArrayView):
        return (
            "Check the spelling. If you expected a NamedTuple: NumPy makes an array of one that follows its number in "
            "an operation, unless the class sets `__array_ufunc__ = None`"
        )
    return "Check the spelling, or compute it before the launch"


def _of_records(context: Tracing, symbolic: Records, name: str) -> Symbolic | None:
    if name == "copy":
        return Method(records.copy, symbolic, built_in=True)
    if name in ("dtype", "itemsize"):
        return Static(symbolic.dtype if name == "dtype" else symbolic.dtype.itemsize)
    return _of_array(context, records.outline(symbolic), name) if name in ("shape", "size", "ndim") else None


def _of_array(context: Tracing, view: ArrayView, name: str) -> Symbolic | None:
    dtype = view.kind.dtype
    if name == "shape":
        return Tuple(tuple(integer(length) for length in view.shape))
    if name in ("size", "nbytes"):
        unit: ir.Value = i64(1 if name == "size" else dtype.itemsize)
        return integer(reduce(context.multiply, view.shape, unit))
    if name == "T":
        return replace(view, shape=view.shape[::-1], strides=view.strides[::-1])
    if name == "mT" and len(view.shape) > 1:
        return arrays.transpose(context, view, Tuple(tuple(map(Static, (*range(len(view.shape) - 2), -1, -2)))))
    if name in ("real", "imag"):
        return arrays.part(context, view, name)
    if name in arrays.METHODS:
        return Method(arrays.METHODS[name], view, built_in=True)
    constants = {"ndim": len(view.shape), "dtype": dtype, "itemsize": dtype.itemsize}
    return Static(constants[name]) if name in constants else None


def _of_number(context: Tracing, symbolic: Symbolic, name: str) -> Symbolic | None:
    kind = context.kind(symbolic)
    if not hasattr(kind.python_type, name):
        return None
    if name in ("real", "imag"):
        return methods.part(context, symbolic, name)
    if name in methods.OF_NUMBERS:
        return Method(methods.OF_NUMBERS[name], symbolic, built_in=True)
    if name in ("dtype", "itemsize", "ndim", "size", "shape"):
        return context.captures.lift(context, getattr(kind.python_type(0), name), name)
    return None


def _of_derived(context: Tracing, symbolic: Symbolic, name: str, owner: str) -> Symbolic | None:
    inherited = getattr(context.kind(symbolic).python_type, name, MISSING)
    if all(getattr(cls, name, None) is inherited for cls in subclasses.classes_of(context, symbolic)):
        return _of_number(context, subclasses.plain(context, symbolic), name)
    if isinstance(symbolic, Static):
        return _of_object(context, symbolic, name, owner)
    return enums.member_value(context, symbolic) if name == "value" else None


def _of_tuple(context: Tracing, symbolic: Tuple, name: str, owner: str) -> Symbolic | None:
    fields = getattr(symbolic.cls, "_fields", ())
    defined = inspect.getattr_static(symbolic.cls, name, None)
    if name in fields and not isinstance(defined, FunctionType | property):
        context.captures.watch(context, Binding(symbolic.cls, name))  # a property may take its place
        item = symbolic.items[fields.index(name)]
        context.captures.assume_annotated(item, partial(field_annotation, symbolic.cls, name))
        return item
    if name == "_replace" and fields:
        return Method(methods.replace_fields, symbolic, built_in=True)
    if name == "_asdict" and fields:  # which can only be spread, with `**`
        return Method(lambda _, own: Keywords(dict(zip(fields, own.items, strict=True))), symbolic, built_in=True)
    if hasattr(tuple, name):
        return None
    return _of_class(context, symbolic, name) or _read(context, Binding(symbolic.cls, name), f"{owner}.{name}")


def _of_object(context: Tracing, symbolic: Static, name: str, owner: str) -> Symbolic | None:
    value = holder_in_kernel(symbolic.value, name)
    if not context.in_prelude and getters.of(value, name):
        getters.note_read(context, f"{owner}.{name}", (value, name))
    if isinstance(value, ModuleType):
        holder = vars(value) if name in vars(value) else value
        return _read(context, Binding(holder, name), f"{owner}.{name}")
    if isinstance(value, np.dtype | np.finfo | np.iinfo | str):
        found = getattr(value, name, MISSING)
        is_usable = found is not MISSING and (isinstance(found, type) or not callable(found))
        return context.captures.lift(context, found, f"{owner}.{name}") if is_usable else None
    return _read(context, Binding(value, name), f"{owner}.{name}")


def _of_class(context: Tracing, symbolic: Tuple, name: str) -> Symbolic | None:
    """A method or a property's value."""
    defined = inspect.getattr_static(symbolic.cls, name, None)
    if isinstance(defined, FunctionType):
        return Method(context.captures.watch(context, Binding(symbolic.cls, name)), symbolic)
    if isinstance(defined, property) and isinstance(defined.fget, FunctionType):
        return context.inliner(
            context, context.captures.watch(context, Binding(symbolic.cls, name, "fget")), [symbolic], {}
        )
    return None


def _read(context: Tracing, binding: Binding, name: str) -> Symbolic | None:
    return context.captures.read(context, binding, name)
