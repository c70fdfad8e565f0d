"""A workload's arrays, which every runner shares, and the checking and timing of a run on them."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

import manycore as mc
from benchmarks.yardstick.inputs import Specimen

Run = Callable[[], object]

PAGE = 4096
STAGGER = 384  # bytes between the arrays' places in a page, so that they don't share cache sets
TOLERANCE = 2e-3  # of an array's largest finite value


class Setup:
    """A workload with its arrays, and what they held at the start."""

    def __init__(self, workload: Specimen) -> None:
        self.workload = workload
        self.start, self.geometry = workload.inputs()
        self.grid, self.group = (tuple(np.ravel(self.geometry.get(key, [])).tolist()) for key in ("grid", "group"))
        self.args = [_placed(arg, n) if isinstance(arg, np.ndarray) else arg for n, arg in enumerate(self.start)]
        self.arrays = [arg for arg in self.args if isinstance(arg, np.ndarray)]

    def ours(self, fastmath: bool) -> Run:
        return partial(mc.kernel(fastmath=fastmath)(self.workload.kernel), *self.args, device="cpu", **self.geometry)

    def reset(self) -> None:
        for arg, start in zip(self.args, self.start, strict=True):
            if isinstance(arg, np.ndarray):
                arg[...] = start

    def result(self, run: Run) -> list[np.ndarray]:
        self.reset()
        run()
        return [array.copy() for array in self.arrays]

    def gives(self, run: Run, wanted: list[np.ndarray]) -> bool:
        self.reset()
        run()
        return self.agree(self.arrays, wanted)

    def agree(self, arrays: list[np.ndarray], wanted: list[np.ndarray]) -> bool:
        return all(self._agrees(mine, theirs) for mine, theirs in zip(arrays, wanted, strict=True))

    def _agrees(self, mine: np.ndarray, theirs: np.ndarray) -> bool:
        same = mine == theirs
        if theirs.dtype.kind == "f" and not same.all():
            with np.errstate(all="ignore"):
                same |= np.abs(mine - theirs) <= TOLERANCE * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        return same.size - np.count_nonzero(same) <= self.workload.strays * same.size


def _placed(array: np.ndarray, number: int) -> np.ndarray:
    room = np.empty(array.nbytes + 2 * PAGE, np.uint8)
    start = -room.ctypes.data % PAGE + number * STAGGER % PAGE
    return room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)


def milliseconds(run: Run, budget: float = 0.03) -> float:
    """The least CPU time of the calls in `budget` seconds, which are at least two unless the first is very long."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget:
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
        if times[0] > 0.25:
            break
    return 1e3 * min(times)


def settle(run: Run, seconds: float) -> None:
    settled = time.process_time() + seconds
    while time.process_time() < settled:
        run()


def wait_until_idle() -> None:
    """Lets the process's other threads finish, so that no runner is charged for another's work."""
    for _ in range(500):
        start = time.process_time()
        time.sleep(0.004)
        if time.process_time() - start < 0.001:
            return
