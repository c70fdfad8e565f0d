"""NumPy for every device: the Python array API standard, and NumPy's most used other names.

docs/reference/numpy.md lists them, and `functions.py` tells how one is written.
"""

# ruff: noqa: F401, I001
# mypy: implicit-reexport

import importlib as _importlib
from types import ModuleType as _ModuleType
from typing import Any as _Any

# fmt: off
from numpy import (
    bool, bool_, complex64, complex128, complexfloating, double, dtype, e, errstate, float16, float32, float64,
    floating, generic, inexact, inf, int8, int16, int32, int64, int_, integer, intp, issubdtype, nan, newaxis,
    number, pi, promote_types, signedinteger, single, uint8, uint16, uint32, uint64, unsignedinteger,
)

from manycore import dtypes as _dtypes
from manycore.numpy import delegation as _delegation
from manycore.numpy.creation import (
    arange, array, asarray, ascontiguousarray, asnumpy, astype, copy, empty, empty_like, eye, from_dlpack, full,
    full_like, identity, linspace, meshgrid, ones, ones_like, tril, triu, zeros, zeros_like,
)
from manycore.numpy.datatypes import (
    __array_namespace_info__, can_cast, finfo, iinfo, iscomplexobj, isdtype, isscalar, result_type,
)
from manycore.numpy.einstein import einsum
from manycore.numpy.elementwise import (
    abs, absolute, acos, acosh, add, angle, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, asin, asinh,
    atan, atan2, atanh, bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor,
    cbrt, ceil, clip, conj, conjugate, copysign, cos, cosh, deg2rad, degrees, divide, equal, exp, exp2, expm1, fabs,
    floor, floor_divide, fmax, fmin, fmod, greater, greater_equal, hypot, invert, isclose, isfinite, isinf, isnan,
    left_shift, less, less_equal, log, log1p, log2, log10, logaddexp, logical_and, logical_not, logical_or, logical_xor,
    maximum, minimum, mod, multiply, nan_to_num, negative, nextafter, not_equal, positive, pow, power, rad2deg, radians,
    reciprocal, remainder, right_shift, rint, round, sign, signbit, sin, sinh, sqrt, square, subtract, tan, tanh,
    true_divide, trunc,
)
from manycore.numpy.grids import (
    argwhere, fromfunction, indices, ix_, logspace, mgrid, ogrid, tril_indices, triu_indices, unravel_index,
)
from manycore.numpy.indexing import flatnonzero, nonzero, take, take_along_axis
from manycore.numpy.joining import (
    append, column_stack, concat, diag, dstack, hstack, pad, repeat, roll, stack, tile, vstack,
)
from manycore.numpy.products import cross, dot, inner, kron, matmul, outer, tensordot, vdot, vecdot
from manycore.numpy.reductions import (
    all, allclose, any, argmax, argmin, array_equal, count_nonzero, cumprod, cumsum, cumulative_prod, cumulative_sum,
    diff, max, mean, min, nanargmax, nanargmin, nancumprod, nancumsum, nanmax, nanmean, nanmin, nanprod, nanstd, nansum,
    nanvar, prod, ptp, std, sum, trace, var,
)
from manycore.numpy.samples import average, convolve, corrcoef, correlate, cov, gradient, polyval, trapezoid
from manycore.numpy.searching import interp, isin, searchsorted, where
from manycore.numpy.shapes import (
    array_split, atleast_1d, atleast_2d, broadcast_arrays, broadcast_shapes, broadcast_to, diagonal, expand_dims, flip,
    fliplr, flipud, imag, matrix_transpose, moveaxis, ndim, permute_dims, ravel, real, reshape, rot90, shape, size,
    split, squeeze, swapaxes, unstack,
)
from manycore.numpy.sorting import (
    argsort, bincount, median, nanmedian, nanpercentile, nanquantile, percentile, quantile, sort, unique, unique_all,
    unique_counts, unique_inverse, unique_values,
)
from manycore.numpy.ufuncs import copyto, fill_diagonal
from manycore.ops import compress, histogram
# fmt: on

__array_api_version__ = "2025.12"

_delegation.install(globals(), _delegation.RULES)
amax, amin, around, concatenate, transpose = max, min, round, concat, permute_dims

__all__ = sorted(name for name, value in vars().items() if name[0] != "_" and not isinstance(value, _ModuleType))

_EXTENSIONS = ("fft", "linalg", "random")  # modules that are imported on first use


def __getattr__(name: str) -> _Any:
    if name in _EXTENSIONS:
        return _importlib.import_module(f"{__name__}.{name}")
    if name == "ndarray":  # late, since its methods are made of this module
        return _importlib.import_module("manycore").Array
    if name == "bfloat16":  # late, since ml_dtypes is slow to import
        return _dtypes.bfloat16().type
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
