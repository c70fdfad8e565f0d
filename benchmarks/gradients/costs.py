"""The figures that need no other process: each compares manycore with itself, or with a bare PyTorch operator."""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

import manycore as mc
import manycore.numpy as xp
from benchmarks.gradients import problems
from benchmarks.gradients.sides import agree, least_seconds
from benchmarks.processes import Failure
from benchmarks.yardstick import loading
from benchmarks.yardstick.inputs import Specimen, uniform
from benchmarks.yardstick.launches import settle, wait_until_idle

# Of the yardstick, from as many of its fields.
KERNELS = (
    "cloud_in_cell",
    "cross_entropy_rows",
    "garch_likelihood",
    "graph_convolution",
    "lucas_kanade",
    "neo_hookean_stress",
    "roi_align",
    "selective_scan",
    "sph_momentum",
    "syr2k",
    "volume_render",
    "weno_advection",
)
TURNS, TURN_SECONDS, SETTLING_SECONDS = 3, 0.1, 0.5


def race(*calls: Callable[[], object]) -> list[float]:
    """Each call's least seconds, once the CPU's tuner has had its time."""
    for call in calls:
        call()
        settle(call, SETTLING_SECONDS)
        wait_until_idle()
    return np.min([[least_seconds(call, TURN_SECONDS) for call in calls] for _ in range(TURNS)], axis=0).tolist()


def specimens() -> dict[str, Specimen]:
    return loading.load(sorted(loading.CORPUS.glob("*/*.py")))


def forward_and_both(specimen: Specimen) -> tuple[Callable[[], object], Callable[[], object]]:
    """A launch alone, and with the pullback from the floats that it writes to each float array that it is given."""
    start, geometry = specimen.inputs()
    kernel = partial(mc.kernel(fastmath=True)(specimen.kernel), **geometry)
    arguments, after = ([mc.asarray(each) if isinstance(each, np.ndarray) else each for each in start] for _ in "12")
    kernel(*after)
    floats = [n for n, each in enumerate(start) if isinstance(each, np.ndarray) and each.dtype.kind == "f"]
    inputs = [n for n in floats if start[n].any()]
    outputs = [n for n in floats if not np.array_equal(after[n].numpy(), start[n])]

    def launch(*tracked):
        given = [xp.zeros_like(each) if n in outputs and n not in inputs else each for n, each in enumerate(arguments)]
        for n, array in zip(inputs, tracked, strict=True):
            given[n] = array
        kernel(*given)
        return [given[n] for n in outputs]

    if not (inputs and outputs):
        raise Failure("it has no floats to read and to write")
    primals = [arguments[n] for n in inputs]
    cotangents = [mc.asarray(uniform(n, start[n].shape, dtype=start[n].dtype)) for n in outputs]

    def both():
        return mc.vjp(launch, *primals)[1](cotangents)

    # Along the gradient, forward mode must find the square of its length.
    gradients = both()
    slope, square = _dot(mc.jvp(launch, primals, gradients)[1], cotangents), _dot(gradients, gradients)
    if not abs(slope - square) < 0.01 * square:
        raise Failure(f"forward mode gives {slope}, and reverse mode {square}")
    return partial(launch, *(after[n] for n in inputs)), both


def _dot(first, second) -> float:
    return sum(float(np.vdot(a.numpy().astype(float), b.numpy())) for a, b in zip(first, second, strict=True))


def derived_and_by_hand(small: bool = False) -> tuple[Callable[[], object], Callable[[], object]]:
    """The two backward passes of the gallery's splatting."""
    from benchmarks.gradients import by_hand
    from examples.gallery.torch_splats import draw

    *ellipses, cotangent = map(mc.asarray, problems.splats(small))
    _, pullback = mc.vjp(lambda *tracked: draw(*tracked, *cotangent.shape[:2]), *ellipses)
    calls = partial(pullback, cotangent), partial(by_hand.pullback, *ellipses, cotangent)
    if not agree(*([each.numpy() for each in call()] for call in calls)):
        raise Failure("the gradients differ")
    return calls


def peak_states(steps: int, size: int = 2**16) -> float:
    """The memory that a gradient of so many steps takes, in states, with a checkpoint for each √steps of them."""

    def stretch(x, count):
        for _ in range(count):
            x = xp.sin(x)
        return x

    def loss(x):
        length = round(steps**0.5)
        for done in range(0, steps, length):
            x = mc.checkpoint(stretch)(x, min(length, steps - done))
        return x.sum()

    x, pool = mc.ones(size, np.float32), mc.current_device()._workspace().pool
    mc.empty_cache()
    before = pool.reserved
    mc.grad(loss)(x)
    return (pool.reserved - before) / x.nbytes


@mc.kernel
def double(x, y):
    y[mc.global_id(0)] = 2 * x[mc.global_id(0)]


def tiny_calls() -> list[float]:
    """The seconds for one call on 16 float32: of an `mc.torch_op`, and of a `custom_op` that only clones its tensor."""
    import torch

    @mc.torch_op
    def ours(x):
        y = mc.empty(x.shape, x.dtype)
        double(x, y, grid=len(x))
        return y

    @torch.library.custom_op("benchmarks::bare", mutates_args=())
    def bare(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    timers = [timeit.Timer(partial(each, torch.ones(16))) for each in (ours, bare)]
    return np.min([[timer.timeit(20) / 20 for timer in timers] for _ in range(500)], axis=0).tolist()
