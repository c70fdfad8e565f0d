"""`histogram`. NumPy places the edges, and an element's bin is always decided by comparing it with them."""

from __future__ import annotations

from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np

from manycore import settings
from manycore.dtypes import in_native_order
from manycore.errors import ArgumentError, DeviceError, OutOfMemoryError
from manycore.ops import arithmetic, axes
from manycore.ops.jobs import Buffer, Job, element_type, is_array
from manycore.ops.reduce import counting, reductions
from manycore.ops.registry import portable
from manycore.runtime import internal as runtime

MAX_BINS = 2**28


@portable
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None, *, out: Any = None
) -> tuple[Any, Any]:
    """`np.histogram`: the counts and the edges. `out` receives the counts."""
    with Job("histogram", a, optional=weights, out=out) as job:
        (array,), weights = job.given, job.optional
        if array.dtype.kind == "c":
            raise ArgumentError(f"{job.name} needs real numbers, not {array.dtype}. Take their real parts or sizes")
        if weights is not None and weights.shape != array.shape:
            raise ArgumentError(f"the weights of {job.name} have the shape {weights.shape}, not {array.shape}")
        if weights is not None and isinstance(bins, str):
            raise ArgumentError(f"{job.name} can't estimate the bins of weighted data. Give their number or edges")
        if weights is not None and weights.dtype.kind not in "biu" and settings.deterministic:
            raise DeviceError(
                f"{job.name} adds {weights.dtype} weights in no fixed order, which `mc.settings.deterministic` "
                "forbids. Scale them to integers, which are added exactly"
            )
        if weights is None:
            values = axes.flat_in_any_order(job.reach(array))
        else:
            values, weights = job.reach(array).reshape(-1), job.reach(weights).reshape(-1)
        values = values.view(np.uint8) if values.dtype == np.bool_ else values
        edges = _place_edges(job, values, bins, range)
        dtype = np.dtype(np.int64) if weights is None else weights.dtype
        shape = (max(len(edges.all) - 1, 0),)
        result = job.result(shape, np.result_type(dtype, np.float64) if density else dtype)
        counts = job.converted(counting.count(job, values, weights, edges.all, edges.limits), dtype)
        if density:
            totals = counts.numpy()
            counts = totals / np.array(np.diff(edges.all), float) / totals.sum()
        runtime.copy(result, counts)
        return job.finish(result), job.beside_result(edges.all)


class _Edges(NamedTuple):
    all: Any
    limits: tuple[Any, Any] | None  # of the integers that count, where the outer edges may be rounded


def _place_edges(job: Job, values: Buffer, bins: Any, span: Any) -> _Edges:
    bins, span = (runtime.converted(each, None) if is_array(each) else each for each in (bins, span))
    if isinstance(span, tuple | list):
        span = [runtime.converted(end, None)[()] if isinstance(end, runtime.Array) else end for end in span]
    is_number = not isinstance(bins, str | list | tuple) and np.ndim(bins) == 0
    if is_number and hasattr(bins, "__index__") and bins > MAX_BINS:
        raise ArgumentError(f"{job.name} takes at most {MAX_BINS:,} bins, not {bins:,}")
    if isinstance(bins, str):
        sample = runtime.converted(values, None)
    elif is_number and span is None and values.size:
        with job.device:
            ends = [runtime.converted(unwrap(extreme)(values), None) for extreme in (reductions.min, reductions.max)]
        sample = np.stack(ends)
    else:
        sample = np.empty(0, values.dtype)
    try:
        edges = np.histogram_bin_edges(sample, bins, span)
        edges = edges.astype(element_type(in_native_order(edges.dtype)))
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"{job.name} can't place the bins: {error}") from None
    except MemoryError as error:
        raise OutOfMemoryError(f"the host has no room for the bins of {job.name}: {error}") from None
    if span is None or values.dtype.kind not in "iu" or values.itemsize < 8 or not (is_number or isinstance(bins, str)):
        return _Edges(edges, None)
    return _Edges(edges, _integer_limits(values.dtype, *span))


def _integer_limits(dtype: np.dtype[Any], first: Any, last: Any) -> tuple[Any, Any]:
    """NumPy compares integers with an integer range exactly, though float64 edges can't tell all of them apart."""
    lowest, highest = map(int, arithmetic.extremes(dtype))
    low, high = (
        int(end) if isinstance(end, int | np.integer) and first != last else otherwise
        for end, otherwise in ((first, lowest), (last, highest))
    )
    if low > highest or high < lowest:
        return dtype.type(1), dtype.type(0)
    return dtype.type(max(low, lowest)), dtype.type(min(high, highest))
