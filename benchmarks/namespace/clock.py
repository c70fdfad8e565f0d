"""Times many calls in turns."""

import gc
import statistics
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import manycore as mc

_PAUSE = 0.03  # seconds, in which the last side's threads stop spinning
_BATCH = 2e-4  # seconds, beside which the wait that ends a batch is small
_SLOW = 0.05  # seconds, from which a call gets one turn
_LONGER_THAN_A_COMPILE = 0.3  # seconds. A second call, which builds a trace, may compile too


class Clock(NamedTuple):
    now: Callable[[], float] = time.perf_counter
    rounds: int = 3

    def seconds(self, call: Callable[[], Any], count: int = 1) -> float:
        """For each of `count` calls, queued work included."""
        gc.disable()  # with PyTorch loaded, a collection outlasts most calls
        try:
            start = self.now()
            for _ in range(count):
                call()
            mc.synchronize()
            return (self.now() - start) / count
        finally:
            gc.enable()

    def _turn(self, call: Callable[[], Any]) -> float:
        if (first := self.seconds(call)) > _LONGER_THAN_A_COMPILE:
            return first
        if (each := self.seconds(call)) > _SLOW / 10:
            return min(first, each)
        count = 1
        while count * each < _BATCH:
            count *= 4
            each = self.seconds(call, count)
        return statistics.median([each, self.seconds(call, count), self.seconds(call, count)])

    def race(self, sides: dict[str, dict[Any, Callable[[], Any]]]) -> dict[str, dict[Any, float]]:
        """Each call's best turn. A side makes all its calls before the next starts, since their threads compete."""
        best: dict[str, dict[Hashable, float]] = {side: {} for side in sides}
        for _ in range(self.rounds):
            for side, calls in sides.items():
                time.sleep(_PAUSE)
                for key, call in calls.items():
                    if (so_far := best[side].get(key)) is None or so_far <= _SLOW:
                        best[side][key] = min(self._turn(call), so_far or float("inf"))
        return best
