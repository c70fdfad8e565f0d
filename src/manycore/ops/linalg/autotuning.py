"""Times the ways of computing a product, once for each class of shapes, and remembers the fastest."""

from __future__ import annotations

import time
from collections.abc import Hashable

from manycore import settings
from manycore.ops.jobs import Job
from manycore.ops.linalg import operands
from manycore.ops.linalg.product import Method, Product
from manycore.runtime import internal as runtime
from manycore.runtime.internal import exclusive, logger

Option = tuple[Method, Product]

_RUNS = 3
_winners: dict[Hashable, int] = {}


def fastest(job: Job, options: list[Option]) -> Option | None:
    """Picks the fastest option. None if they have yet to be timed in a capture, whose operands may be unset."""
    if len(options) == 1:
        return options[0]
    product = options[0][1]
    sizes = product.matrices, product.rows, product.depth, product.columns
    arrays = tuple((each.dtype, operands.is_dense_along(each, -1)) for each in (product.a, product.b, product.out))
    methods = tuple(method for method, _ in options)
    key = job.device, settings.num_threads, methods, arrays, tuple(size.bit_length() for size in sizes)
    with exclusive(fastest):  # two races at once would slow each other
        if key not in _winners:
            if runtime.recording.current():
                return None
            runtime.tracing.forbid("the methods are timed")
            times = [_seconds(job, *option) for option in options]
            _winners[key] = times.index(min(times))
            shown = ", ".join(f"{each.__name__} {1e6 * t:.0f} us" for each, t in zip(methods, times, strict=True))
            logger().debug("timed %s of %s on %s: %s", job.name, sizes, job.device, shown)
        return options[_winners[key]]


def _seconds(job: Job, method: Method, product: Product) -> float:
    """The trials write elsewhere, since `out` may be `c`. The first one compiles."""
    is_turned = not operands.is_dense_along(product.out, -1)
    spare = job.scratch((operands.transposed(product.out) if is_turned else product.out).shape, product.out.dtype)
    trial, times = product._replace(out=operands.transposed(spare) if is_turned else spare), []
    with job.device:
        stream = runtime.current_stream()
    for _ in range(1 + _RUNS):
        start = time.perf_counter()
        method(job, trial)
        stream.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])
