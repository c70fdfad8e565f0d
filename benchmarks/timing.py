"""Wall-clock timing."""

import ctypes
import statistics
import time
from collections.abc import Callable

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """manycore pools its memory. This spares the peers the page faults of fresh memory too."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**30)
    mallopt(_M_MMAP_THRESHOLD, 2**30)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def samples(call: Callable[[], object], budget: float) -> list[float]:
    """Times calls for about `budget` seconds, after one that wakes the threads and fills the caches.

    A first call that takes the whole budget gains nothing from either, and is the only sample.
    """
    first = seconds(call)
    if first >= budget:
        return [first]
    times = [seconds(call)]
    while sum(times) < budget:
        times.append(seconds(call))
    return times


def median(call: Callable[[], object], budget: float) -> float:
    return statistics.median(samples(call, budget))
