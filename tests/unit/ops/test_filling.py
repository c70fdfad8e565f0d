"""What each operator would launch on a GPU of 132 compute units. No kernel runs."""

import dataclasses
import math
from types import SimpleNamespace

import numpy as np
import pytest

import manycore as mc
import manycore.numpy as xp
from manycore import ops
from manycore.compiler.targets.gpu.grids import pick_group
from manycore.ops import catalogue, registry, tuning
from manycore.ops.jobs import Job
from manycore.ops.reduce import compression
from manycore.runtime.internal import tracing

UNITS = 132
WORDS = 152_000  # of a vocabulary


def x(*shape, dtype=np.float32):
    return mc.empty(shape, dtype)


def decode(keys):
    return ops.attention(x(32, 1, 128), x(8, keys, 128), x(8, keys, 128))


# Each call, and its kernels that go through all of the data.
FILLING = {
    "attention of one token": (lambda: decode(4096), "attend_by_tiles"),
    "attention to few keys": (lambda: decode(1024), "attend_by_tiles"),
    "attention of a prompt": (lambda: ops.attention(x(32, 512, 128), *[x(8, 512, 128)] * 2), "attend_by_tiles"),
    "deep gemm": (lambda: ops.gemm(x(64, 8192), x(8192, 64)), "multiply_tiles"),
    "gemm of a batch of tokens": (lambda: ops.gemm(x(64, 4096), x(4096, 4096).T), "multiply_tiles"),
    "gemm of a token": (lambda: ops.gemm(x(1, 4096), x(4096, 1024)), "multiply_slices"),
    "gemm of a token, by rows": (lambda: ops.gemm(x(1, 4096), x(1024, 4096).T), "multiply_slices"),
    "gemm of two vectors": (lambda: ops.gemm(x(WORDS), x(WORDS)), "multiply_vectors"),
    "conv of one image": (lambda: ops.conv(x(1, 512, 7, 7), x(512, 512, 3, 3), padding=1), "multiply_tiles"),
    "depthwise conv": (lambda: ops.conv(x(1, 512, 7, 7), x(512, 1, 3, 3), padding=1), "convolve_directly"),
    "random_sample": (lambda: ops.random_sample(x(WORDS), 0.5, 0.9, 50), "fold_by_groups sort_tiles weigh_tiles"),
    "greedy random_sample": (lambda: ops.random_sample(x(WORDS), top_k=1), "fold_by_groups"),
    "softmax": (lambda: ops.softmax(x(WORDS)), "measure_pieces rewrite_pieces"),
    "causal_softmax": (lambda: ops.causal_softmax(x(8, 4, 32768)), "measure_pieces rewrite_pieces"),
    "layer_norm": (lambda: ops.layer_norm(x(4, 65536)), "measure_pieces rewrite_pieces"),
    "rms_norm": (lambda: ops.rms_norm(x(4, 65536)), "measure_pieces rewrite_pieces"),
    "top_k": (lambda: ops.top_k(x(WORDS), 50), "find_best_of_blocks"),
    "topk_router": (lambda: ops.topk_router(x(512, 256)), "route"),
    "rope": (lambda: ops.rope(x(64, 32, 128), x(64, dtype=int), x(99, 64), x(99, 64)), "rotate"),
    "dequantize_awq": (
        lambda: ops.dequantize_awq(x(1024, 128, dtype="i4"), x(8, 1024), x(8, 128, dtype="i4")),
        "unpack_words",
    ),
    "rearrange": (lambda: ops.rearrange(x(512, 512).T), "transpose_by_tiles"),
    "histogram": (lambda: ops.histogram(x(WORDS), 100, (0, 1)), "count_by_groups"),
    "compress": (lambda: ops.compress(x(WORDS, dtype=bool), x(WORDS)), "fold_by_groups keep_by_groups"),
    **{name: (lambda name=name: getattr(ops, name)(x(WORDS)), "fold_by_groups") for name in ("sum", "min", "max")},
    **{name: (lambda name=name: getattr(ops, name)(x(WORDS)), "fold_by_groups") for name in ("argmin", "argmax")},
    "cumsum": (lambda: ops.cumsum(x(WORDS)), "fold_by_groups scan_tiles"),
    "sort": (lambda: ops.sort(x(WORDS)), "sort_tiles merge_tiles"),
    "argsort": (lambda: ops.argsort(x(WORDS)), "sort_tiles merge_tiles"),
    "np.sum of columns": (lambda: xp.sum(x(WORDS, 64), axis=0), "fold_runs"),
    "np.sum of three columns": (lambda: xp.sum(x(WORDS, 3), axis=0), "fold_by_groups"),
    "np.var": (lambda: xp.var(x(WORDS)), "fold_by_groups"),
    "np.any": (lambda: xp.any(x(WORDS)), "fold_by_groups"),
    "np.linalg.norm": (lambda: xp.linalg.norm(x(WORDS)), "multiply_vectors"),
    "np.median": (lambda: xp.median(x(WORDS)), "sort_tiles merge_tiles"),
    "np.cumsum of columns": (lambda: xp.cumsum(x(8192, 64), axis=0), "fold_runs scan_runs"),
    "np.maximum.accumulate": (lambda: xp.maximum.accumulate(x(WORDS)), "fold_in_order"),
    "np.cumprod": (lambda: xp.cumprod(x(2**22)), "multiply_runs fold_in_order"),
    "np.fft.fft": (lambda: xp.fft.fft(x(2**18, dtype=np.complex64)), "pass_unrolled"),
    "np.fft.rfft of rows": (lambda: xp.fft.rfft(x(64, 8192)), "pass_unrolled fill_lines"),
    "np.fft.fft2": (lambda: xp.fft.fft2(x(512, 512, dtype=np.complex64)), "pass_unrolled"),
}
# A second launch would cost these more than the idle units do.
SMALL = {
    "rms_norm of a token": lambda: ops.rms_norm(x(4096)),
    "topk_router of a token": lambda: ops.topk_router(x(256)),
    "sum": lambda: ops.sum(x(4096)),
    "gemm": lambda: ops.gemm(x(64, 64), x(64, 64)),
    "attention": lambda: decode(128),
    "random_sample": lambda: ops.random_sample(x(4096), 0.5),
    "sort": lambda: ops.sort(x(1024)),
}


def launches(call, monkeypatch, units=UNITS):
    """Each kernel's name and number of groups, on a device that says it has so many `units`."""
    found, shape = [], (64, 1024, 1024)

    def note(job, kernel, *args, grid, group=None, is_users=False):
        if not tracing.is_tracing():
            grid = (1, 1, *np.atleast_1d(grid).tolist())[-3:]
            group = pick_group(grid, 256, shape, 32, units) if group is None else (1, 1, *np.atleast_1d(group))[-3:]
            found.append((kernel.__name__, math.prod(map(tuning.pieces, grid, group))))

    limits = dataclasses.replace(mc.device("cpu").limits, compute_units=units, shared_memory=48 * 2**10)
    chosen = tuning.of(SimpleNamespace(backend="cuda", limits=limits))
    with monkeypatch.context() as patch, mc.device("cpu"), mc.settings.override(vendor_libraries=False):
        patch.setattr(tuning, "of", lambda _: chosen)
        patch.setattr(Job, "launch", note)
        patch.setattr(compression, "total", lambda ends: 0 if ends is None else 1)
        registry.forget()
        try:
            call()
        finally:
            registry.forget()
    return found


@pytest.mark.parametrize("name", FILLING)
def test_every_unit_gets_a_group(name, monkeypatch):
    call, kernels = FILLING[name]
    found = launches(call, monkeypatch)
    for kernel in kernels.split():
        assert max(groups for each, groups in found if each == kernel) >= UNITS, found


@pytest.mark.parametrize("name", ["histogram", "deep gemm", "attention of one token"])
def test_a_device_that_hides_its_units_is_filled_too(name, monkeypatch):
    assert launches(FILLING[name][0], monkeypatch, units=1)[0][1] >= UNITS


@pytest.mark.parametrize("name", SMALL)
def test_small_calls_take_one_launch(name, monkeypatch):
    assert len(launches(SMALL[name], monkeypatch)) == 1


def test_every_operator_has_a_case():
    """An elementwise operator has an item for each element, or for a few."""
    listed = {word for name in FILLING for word in name.split()}
    assert {name for name, module in catalogue.MODULES.items() if name not in listed} == {
        name for name, module in catalogue.MODULES.items() if module.endswith(("pointwise", "comparisons"))
    }
