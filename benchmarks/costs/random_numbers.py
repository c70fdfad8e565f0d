"""`mc.Generator` on the CPU against NumPy's default generator: `python -m benchmarks --costs random`."""

from collections.abc import Iterator

import numpy as np

import manycore as mc
from benchmarks import timing
from benchmarks.targets import Figure

COUNT = 2**22
ROUNDS, SECONDS = 3, 0.1


def figures() -> Iterator[Figure]:
    ours, theirs = mc.Generator(1, "cpu"), np.random.default_rng(1)
    out = np.empty(COUNT, np.float32)  # spares NumPy the fresh pages that the pool spares manycore
    races = {
        "uniform float32": (4, lambda: ours.random(COUNT), lambda: theirs.random(dtype=np.float32, out=out)),
        "normal float32": (None, lambda: ours.normal(COUNT), lambda: theirs.standard_normal(dtype=np.float32, out=out)),
        "int32 below 1000": (
            None,
            lambda: ours.integers(0, 1000, COUNT, np.int32),
            lambda: theirs.integers(0, 1000, COUNT, np.int32),
        ),
    }
    for name, (target, mine, numpys) in races.items():
        rounds = []
        for _ in range(ROUNDS):
            with mc.settings.override(num_threads=1):
                alone = timing.median(mine, SECONDS)
            rounds.append((timing.median(numpys, SECONDS), timing.median(mine, SECONDS), alone))
        peer, together, alone = np.median(rounds, axis=0)
        title = f"2**22 {name}: NumPy's time over ours"
        yield Figure(
            title, peer / together, at_least=target, detail=f"{1e3 * peer:.2f} against {1e3 * together:.2f} ms"
        )
        yield Figure(f"{title} on one thread", peer / alone, at_least=target, detail=f"{1e3 * alone:.2f} ms")
