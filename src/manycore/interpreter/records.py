"""The structured arrays that a kernel sees."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from manycore.interpreter.views import CheckedView, made


class RecordView:
    """An array of records, or one. A field is a `CheckedView`, a `RecordView`, or None if kernels lack its type."""

    def __init__(self, dtype: np.dtype[Any], fields: list[Any], is_element: bool = False) -> None:
        self.dtype = dtype
        self.fields = fields
        self.is_element = is_element
        number, first = next(pair for pair in enumerate(fields) if pair[1] is not None)
        self.shape: tuple[int, ...] = first.shape[: first.ndim - dtype[number].ndim]
        self.ndim, self.size, self.itemsize = len(self.shape), int(np.prod(self.shape)), dtype.itemsize

    def __len__(self) -> int:
        return len(self.fields) if self.is_element else self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def copy(self) -> RecordView:
        fields = [field.copy() if isinstance(field, RecordView) else made(np.array(field)) for field in self.fields]
        return RecordView(self.dtype, fields, self.is_element)

    def _place(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.fields[(self.dtype.names or ()).index(key)]
        if self.is_element and isinstance(key, int):
            return self.fields[key]
        parts = key if isinstance(key, tuple) else (key,)
        return self._part(parts, self.ndim, not any(part is ... for part in parts))

    def _part(self, parts: tuple[Any, ...], ndim: int, may_be_element: bool) -> RecordView:
        """Indexes the first `ndim` axes of every field with `parts`."""
        fields: list[Any] = []
        for field in self.fields:
            if isinstance(field, CheckedView):
                field = field[(*parts, *[...] * may_be_element, *[slice(None)] * (field.ndim - ndim))]
            elif field is not None:
                field = field._part(parts, ndim, may_be_element)
            fields.append(field)
        found = RecordView(self.dtype, fields)
        found.is_element = may_be_element and not found.ndim
        return found

    def __getitem__(self, key: Any) -> Any:
        found = self._place(key)
        return found[()] if self.is_element and isinstance(found, CheckedView) and not found.ndim else found

    def __setitem__(self, key: Any, value: Any) -> None:
        _assign(self._place(key), value)


def _assign(place: CheckedView | RecordView, value: Any) -> None:
    if isinstance(place, CheckedView):
        place[...] = value
        return
    given = value.copy().fields if isinstance(value, RecordView) else value
    for field, item in zip(
        place.fields, given if isinstance(given, list | tuple) else [given] * len(place.fields), strict=True
    ):
        _assign(field, item)
