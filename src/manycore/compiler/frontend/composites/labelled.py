"""pandas Series and xarray DataArrays. What would depend on their labels, or skip NaN as they do, is refused."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from manycore.compiler.frontend.arrays import indexing
from manycore.compiler.frontend.builtins import attributes
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.symbolic import (
    ArrayView,
    Method,
    Slice,
    Static,
    Symbolic,
    Tuple,
    is_ellipsis,
)


class LabelledArray(Composite):
    """Its one item is its values."""

    hint = "Use `.values`, which is a NumPy array"

    @classmethod
    def unpack(cls, packing: Any, items: tuple[Symbolic, ...], fetch: Any) -> Composite:
        if packing.is_series:
            return _Series(packing.cls, "numbered" if packing.is_numbered else "labelled", items)
        return _DataArray(packing.cls, "DataArray", items)

    def attribute(self, context: Tracing, name: str, owner: str) -> Symbolic:
        if name == "values":
            return self.items[0]
        if name == "to_numpy":
            return Method(_values, self, built_in=True)
        if name in ("shape", "size", "ndim", "dtype"):
            return attributes.attribute(context, self.items[0], name, owner)
        return super().attribute(context, name, owner)

    def passed_to(self, context: Tracing, function: object, arguments: Sequence[Symbolic]) -> Symbolic | None:
        if function in (len, np.asarray) and len(arguments) == 1:
            return context.call(context, Static(function), self.items, {})
        if function in (type, isinstance):
            return None
        raise self.refusal(f"call {getattr(function, '__name__', 'this')}() on")

    def _numbers(self) -> ArrayView:
        if not isinstance(values := self.items[0], ArrayView):
            raise Refusal(f"the elements of this {self.cls.__name__} aren't NumPy's numbers", "Index `.values`")
        return values


def _values(context: Tracing, array: LabelledArray, /) -> Symbolic:
    return array.items[0]


class _Series(LabelledArray):
    """Its `form` is "numbered" if its labels are its positions, else "labelled". Its `.iloc` has the form "iloc"."""

    def attribute(self, context: Tracing, name: str, owner: str) -> Symbolic:
        return replace(self, form="iloc") if name == "iloc" else super().attribute(context, name, owner)

    def subscript(self, context: Tracing, index: Symbolic, name: str) -> Symbolic:
        if self.form == "labelled":
            raise Refusal(
                f"pandas would look this up among the labels of `{name}`, which aren't a RangeIndex from 0",
                f"For a position, write {name}.iloc[...] or {name}.values[...]",
            )
        if isinstance(index, Slice):
            return replace(self, form="labelled", items=(indexing.locate(context, self._numbers(), index, name),))
        found = operands.number(context, index, "an index of a Series")
        if self.form == "numbered":
            label = conversions.materialize(context, indexing.clamped(context, found, "a label"))
            context.require("le", label.value, "the label ", label, f" is not in `{name}`. Positions are for .iloc")
        return indexing.subscript(context, self._numbers(), found, name)

    def place(self, context: Tracing, index: Symbolic, name: str) -> Any:
        raise Refusal(
            "a kernel can't write a Series, since pandas may have to copy its memory first",
            "Write a NumPy array, and make a Series or a column of it afterwards",
        )


class _DataArray(LabelledArray):
    """As in xarray, an element is a view with no axes."""

    def attribute(self, context: Tracing, name: str, owner: str) -> Symbolic:
        return super().attribute(context, "values" if name == "data" else name, owner)

    def subscript(self, context: Tracing, index: Symbolic, name: str) -> Symbolic:
        view = self.place(context, index, name)
        if view.shape:
            return replace(self, items=(view,))
        context.doubts.labelled = self.cls
        return view

    def place(self, context: Tracing, index: Symbolic, name: str) -> ArrayView:
        for part in index.items if isinstance(index, Tuple) else [index]:
            if not (isinstance(part, Slice) or is_ellipsis(part)):
                operands.number(context, part, "an index of a DataArray")
        return indexing.locate(context, self._numbers(), index, name)
