"""Threads that launch, copy, fault, share and free at once, each checking its results. The sanitizers run it too.

python hammer.py DEVICE ROUNDS
"""

import gc
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import manycore as mc

THREADS = 6
GROUP = 64


class Pair(NamedTuple):
    scale: int
    array: object


@dataclass
class Counter:
    pair: Pair

    def step(self):
        return self.pair.scale

    @mc.kernel
    def advance(self):
        self.pair.array[mc.global_id(0)] += self.step()


@mc.kernel
def add(step, x):
    x[mc.global_id(0)] += step


@mc.kernel
def combine(out, pair, shift=np.int32(1)):  # noqa: B008
    i, j = mc.global_id(0), mc.global_id(1)
    out[i, j] = pair.scale * pair.array[i, max(j - 1, 0)] + shift


@mc.kernel
def mirror(x):
    tile = mc.shared(GROUP, np.int32)
    tile[mc.local_id(0)] = x[mc.global_id(0)]
    mc.barrier()
    x[mc.global_id(0)] = tile[GROUP - 1 - mc.local_id(0)]


@mc.kernel
def count(cells):
    mc.atomic_add(cells, mc.global_id(0) % cells.size, 1)


@mc.kernel
def spin(flag):
    flag[1] = 1
    while mc.atomic_add(flag, 0, 0) == 0:
        pass


class Hammer:
    def __init__(self, device):
        self.device = device
        self.streams = [device.default_stream, mc.Stream(device), mc.Stream(device)]
        self.ones = mc.ones((300, 700), np.int32, device=device)

    def across_streams(self, rng):
        """Streams that are dropped at once are closed by whichever thread comes next."""
        x = mc.zeros(rng.choice([7, 3000, 300_000]), np.int32)
        for step in range(4):
            add(step, x, grid=x.size, stream=rng.choice([*self.streams, mc.Stream()]))
        assert (x.numpy() == 6).all()

    def many_ranges(self, rng):
        x = mc.zeros((24, 50), np.int32)
        for row in range(24):
            add(row, x[row], grid=50, stream=self.streams[row % 8 == 0])
        assert (np.arange(24) == x.numpy().T).all()

    def tuples_and_keywords(self, rng):
        rows, columns = rng.randint(1, 300), rng.randint(1, 700)
        out = np.zeros((rows, columns), np.int32)
        combine(out, pair=Pair(rows, self.ones), grid=out.shape, stream=rng.choice(self.streams))
        assert (out == rows + 1).all()

    def methods(self, rng):
        counter = Counter(Pair(rng.randint(1, 9), np.zeros(rng.choice([7, 30_000]), np.int32)))
        counter.advance(grid=counter.pair.array.size, stream=rng.choice(self.streams))
        assert (counter.pair.array == counter.pair.scale).all()

    def groups(self, rng):
        x = np.arange(GROUP * rng.choice([1, 2000]), dtype=np.int32)
        expected = x.reshape(-1, GROUP)[:, ::-1].flatten()
        mirror(x, grid=x.size, group=GROUP)
        assert (x == expected).all()

    def sums(self, rng):
        cells = np.zeros(9000, np.int32)
        count(cells[:: rng.choice([1, -1])], grid=20 * cells.size, stream=rng.choice(self.streams))
        assert (cells == 20).all()

    def dropped_with_work_pending(self, rng):
        x, stream = mc.empty(rng.choice([3000, 300_000]), np.int32), mc.Stream()
        add(1, x, grid=x.size, stream=stream)
        self.streams[1].wait(stream.record())

    def faults(self, rng):
        x = np.zeros(100_000, np.int32)
        try:
            add(1, x, grid=2 * x.size, stream=mc.Stream())
        except mc.KernelError as error:
            assert "out of range" in str(error)
        else:
            raise AssertionError("a fault was lost")

    def sharing(self, rng):
        x = mc.full((5, 6), 3, np.int32)
        view = np.from_dlpack(x[::-1, 1::2], device="cpu")
        x.__dlpack__(dl_device=(1, 0))  # a capsule that nobody takes
        del x
        assert (mc.from_dlpack(view).numpy() == 3).all()

    def own_context(self, rng):
        with mc.Context(self.device) as context:
            x = mc.zeros(3000, np.int32, context=context)
            add(2, x, grid=x.size, stream=self.streams[2])
            assert (x.numpy() == 2).all()
            add(2, x, grid=x.size, stream=self.streams[2])

    def housekeeping(self, rng):
        mc.empty_cache(self.device)
        self.device.memory_info()
        mc.settings.num_threads = rng.randint(1, 5)

    def work(self, seed, rounds):
        rng = random.Random(seed)
        acts = [self.across_streams, self.many_ranges, self.tuples_and_keywords, self.groups, self.sums, self.faults]
        acts += [self.dropped_with_work_pending, self.sharing, self.own_context, self.housekeeping, self.methods]
        with self.device:
            for _ in range(rounds):
                for act in rng.sample(acts, len(acts)):
                    act(rng)


def interrupt_a_launch():
    flag = np.zeros(2, np.int32)

    def press_ctrl_c():
        while not flag[1]:
            pass
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press_ctrl_c).start()
    with suppress(KeyboardInterrupt):
        spin(flag, grid=100)


def main(spec, rounds):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setswitchinterval(1e-5)
    device = mc.device(spec)
    hammer = Hammer(device)
    with ThreadPoolExecutor(THREADS) as threads:
        results = [threads.submit(hammer.work, seed, rounds) for seed in range(THREADS)]
        if device.backend == "cpu":  # Ctrl-C makes PoCL fail the builds that other threads have in progress
            interrupt_a_launch()
        for result in results:
            result.result()
    del hammer
    gc.collect()
    mc.synchronize()
    mc.empty_cache()
    assert device.memory_info()[2:] == (0, 0), device.memory_info()
    assert "manycore-stream" not in [thread.name for thread in threading.enumerate()]
    # Python ends with this in progress.
    threading.Thread(target=spin, args=(np.zeros(2, np.int32),), kwargs={"grid": 100}, daemon=True).start()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
