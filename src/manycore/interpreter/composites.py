"""The objects, Series and DataArrays that a kernel sees. Each gives the class that it stands for as its `__class__`."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any

from manycore.interpreter.numbers import Fault
from manycore.lang.packed import Attributes, Labelled, OwnMethod

_CALLED_BY_PYTHON = {f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "contains", "getitem", "call")}


class ObjectView(tuple[Any, ...]):
    """The attributes that the kernel reads. It is a tuple, so that they are converted where paths meet."""

    __slots__ = ()


def object_view(packing: type[Attributes], items: Iterable[Any]) -> ObjectView:
    cls = packing.cls

    def attribute(number: int) -> property:
        def read(view: ObjectView) -> Any:
            item = tuple.__getitem__(view, number)
            return MethodType(item[0], view) if isinstance(item, OwnMethod) else item

        return property(read)

    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    kept = {name: member for name, member in members.items() if type(member) is property or name in _CALLED_BY_PYTHON}
    kept["__bool__"] = members.get("__bool__") or (
        lambda view: "__len__" not in members or members["__len__"](view) > 0
    )
    for number, name in enumerate(packing._fields):
        if not isinstance(getattr(kept.get(name), "fget", None), FunctionType):  # a property may have taken its place
            kept[name] = attribute(number)

    def shown(view: ObjectView) -> str:
        pairs = zip(packing._fields, view, strict=True)
        return f"{cls.__name__}({', '.join(f'{name}={value!r}' for name, value in pairs)})"

    kept |= {"__class__": property(lambda _: cls), "__repr__": shown, "__array_ufunc__": None}
    return tuple.__new__(type(cls.__name__, (ObjectView,), kept), items)


class LabelledView:
    """A Series, its `.iloc` or a DataArray. The front end has refused what would need more than the values."""

    def __init__(self, packing: type[Labelled], values: Any, by_label: bool) -> None:
        self._packing, self._by_label = packing, by_label
        self.values = self.data = values
        self.shape, self.size, self.ndim, self.dtype = values.shape, values.size, values.ndim, values.dtype

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._packing.cls

    @property
    def iloc(self) -> LabelledView:
        return LabelledView(self._packing, self.values, False)

    def to_numpy(self) -> Any:
        return self.values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: Any) -> Any:
        if self._by_label and not isinstance(key, slice) and operator.index(key) < 0:
            raise Fault(
                f"the label {key} is not in `{self.values.name.removesuffix('.values')}`. Positions are for .iloc"
            )
        parts = key if isinstance(key, tuple) else (key,)
        is_view = not self._packing.is_series and not any(part is ... for part in parts)
        found = self.values[(*parts, ...) if is_view else parts]
        return LabelledView(self._packing, found, False) if found.ndim else found

    def __setitem__(self, key: Any, value: Any) -> None:
        self.values[key] = value
