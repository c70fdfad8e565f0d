"""The process of one side of the race: `python -m benchmarks.vectorize.sides NAME`."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import timing
from benchmarks.vectorize.functions import CONSTANTS, ENTRIES, Entry
from benchmarks.worker import serve

SETTLING_SECONDS = 1.5  # of calls, in which manycore tunes a kernel
SAMPLES = 50


def by_manycore(entry: Entry) -> Callable:
    import manycore as mc

    return mc.vectorize(entry.function, signature=entry.signature)


def by_numba(entry: Entry) -> Callable:
    import numba

    if entry.signature is None:
        types = f"{entry.result or entry.dtype}({', '.join([entry.dtype] * len(entry.shapes))})"
        return numba.vectorize([types], target="parallel")(entry.function)
    types = f"void({', '.join([f'{entry.dtype}[::1]'] * (len(entry.shapes) + 1))})"
    return numba.guvectorize([types], entry.signature, target="parallel")(entry.by_loops)


def by_numexpr(entry: Entry) -> Callable | None:
    import numexpr

    def evaluate(*arguments):
        names = dict(zip(entry.function.__code__.co_varnames, arguments, strict=False))
        return numexpr.evaluate(entry.expression, names | CONSTANTS)

    return evaluate if entry.expression else None


MAKERS = {"manycore": by_manycore, "numba": by_numba, "numexpr": by_numexpr}


def agrees(entry: Entry, arguments: list[np.ndarray], result: np.ndarray) -> bool:
    """Compares some of the result with what CPython gives."""
    core = int(entry.signature is not None)
    shape = np.broadcast_shapes(*(each.shape[: each.ndim - core] for each in arguments))
    stretched = [np.broadcast_to(each, shape + each.shape[each.ndim - core :]) for each in arguments]
    picks = zip(*(np.random.default_rng(n).integers(0, n, SAMPLES) for n in shape), strict=True)
    return result.dtype == (entry.result or entry.dtype) and all(
        np.allclose(result[pick], entry.function(*(each[pick] for each in stretched)), 1e-4, 1e-6) for pick in picks
    )


class Side:
    def __init__(self, name: str) -> None:
        self.name = name

    def prepare(self, name: str) -> bool:
        """Whether this side can take part."""
        entry = ENTRIES[name]
        if (function := MAKERS[self.name](entry)) is None:
            return False
        self.call = partial(function, *entry.arguments())
        if self.name == "manycore":
            self.call()
            timing.samples(self.call, SETTLING_SECONDS)
        if not agrees(entry, list(self.call.args), self.call()):
            raise ValueError("the result differs from CPython's")
        return True

    def measure(self, budget: float) -> float:
        return timing.median(self.call, budget)


if __name__ == "__main__":
    serve(Side(sys.argv[1]))
