"""pandas Series and xarray DataArrays as arguments. Neither library is imported here."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from manycore.errors import LaunchError
from manycore.lang import packed, records

_LIBRARIES = ("pandas", "xarray")


def pack(value: Any) -> packed.Packed | None:
    """None if `value` comes from neither library."""
    cls = type(value)
    library = cls.__module__.partition(".")[0]
    if library not in _LIBRARIES or callable(value):
        return None
    module = sys.modules[library]
    if library == "pandas" and cls is module.Series:
        values, is_numbered = _of_series(value), _is_numbered(value.index, module)
    elif library == "xarray" and cls is module.DataArray:
        values, is_numbered = _of_data_array(value), False
    else:
        hint = "one of its columns or variables" if hasattr(cls, "keys") else "NumPy's form, as from `.to_numpy()`"
        raise LaunchError(f"a kernel can't take this {cls.__name__} of {library}. Pass {hint}")
    made = packed.subclass(packed.Labelled, cls=cls, is_series=library == "pandas", is_numbered=is_numbered)
    return made([records.split(values)])


def _of_series(series: Any) -> Any:
    if not isinstance(series.dtype, np.dtype) or series.dtype.hasobject:
        raise LaunchError(
            f"this Series has the dtype {series.dtype}, which isn't one of NumPy's numbers. Pass `.to_numpy(dtype)`"
        )
    return _read_only(series.values)  # under copy-on-write, other Series may share this memory


def _is_numbered(index: Any, pandas: Any) -> bool:
    return type(index) is pandas.RangeIndex and index.start == 0 and index.step == 1


def _of_data_array(array: Any) -> Any:
    values = array.data
    if type(values) is not np.ndarray:
        raise LaunchError(f"this DataArray holds a {type(values).__name__}. Pass `.data`, or `.compute()` it first")
    is_own = values is getattr(array.variable, "_data", None)  # else an index or a file's, where a write could be lost
    return values if is_own else _read_only(values)


def _read_only(values: Any) -> Any:
    view = values.view()
    view.flags.writeable = False
    return view
