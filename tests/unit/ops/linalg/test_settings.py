"""`vendor_libraries`, `autotune` and `deterministic`."""

import logging
import time

import numpy as np
import pytest
import threadpoolctl

import manycore as mc
from manycore.ops import registry
from manycore.ops.linalg import autotuning, blas, cpu_products
from tests.unit.ops.linalg.references import assert_close, check_gemm, exact, normal


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    """Small products count as large enough for BLAS, whichever kernels it has, and nothing is remembered."""
    monkeypatch.setattr(blas, "_LEAST_SIZE", 1)
    monkeypatch.setattr(blas, "_LEAST_WORK", 1000)
    monkeypatch.setattr(blas, "_WITHOUT_AVX512", ())
    monkeypatch.setattr(autotuning, "_winners", {})
    registry.forget()
    with mc.device("cpu"):
        yield
    registry.forget()


needs_blas = pytest.mark.skipif(not blas._controller().info(), reason="NumPy's BLAS has no threads that we can set")


def kernels_of(*arguments, **keywords):
    with mc.profile() as profile:
        check_gemm(*arguments, **keywords)
    return {record.name for record in profile.records if record.kind == "kernel"}


@needs_blas
def test_vendor_libraries_and_deterministic_each_turn_blas_off():
    a, b = normal(30, 40), normal(40, 50)
    assert [each.backend for each in mc.ops.implementations("gemm") if each.vendor] == ["cuda", "cpu"]
    for setting in ({"vendor_libraries": False}, {"deterministic": True}):
        assert kernels_of(a, b) == {"BLAS gemm"}
        with mc.settings.override(**setting):
            assert kernels_of(a, b) == {"multiply_panels"}
    assert kernels_of(a[:1, :20], b[:20, :20]) == {"multiply_sweeping"}


@needs_blas
@pytest.mark.parametrize("place", [np.array, mc.asarray])
def test_blas_takes_any_layout(place):
    for _ in range(2):
        a, b, c = place(normal(2, 1, 30, 80)), place(normal(3, 40, 40)), place(normal(2, 3, 30, 40))
        assert "BLAS gemm" in kernels_of(a[..., ::-2], b.transpose(0, 2, 1), c, alpha=2, beta=3, out=c)
        assert "BLAS gemm" in kernels_of(a[0, 0, 0, :40], b)
        out = c[1, 1, ::-1]
        assert "BLAS gemm" in kernels_of(a[1, 0, :, :40], b[0], out=out)


@needs_blas
def test_blas_keeps_to_num_threads_and_puts_its_own_back(monkeypatch):
    def threads():
        return {each["num_threads"] for each in blas._controller().info()}

    seen, matmul = [], np.matmul
    monkeypatch.setattr(np, "matmul", lambda *args, out: (seen.append(threads()), matmul(*args, out=out)))
    with threadpoolctl.threadpool_limits(2, "blas"), mc.settings.override(num_threads=1):
        before = threads()
        check_gemm(normal(30, 40), normal(40, 50))
        assert (seen, threads()) == ([{1}], before)


@mc.kernel
def fill_slowly(out, rounds):
    x = 0.0
    for _ in range(rounds):
        x = x * 0.5 + 0.5
    out[mc.global_id(0), mc.global_id(1)] = x


@needs_blas
def test_blas_waits_for_earlier_work_on_any_stream():
    first, second = mc.Stream(), mc.Stream()
    for stream in (first, second, mc.current_stream()):
        a = mc.zeros((30, 40), np.float32)
        fill_slowly(a, 100_000, grid=a.shape, stream=first)
        with stream:
            assert (mc.ops.gemm(a, a.T).numpy() == 40).all()


@pytest.mark.parametrize(("slowed", "winner"), [("in_dots", "multiply_panels"), ("in_panels", "multiply_dots")])
def test_autotune_times_each_class_of_shapes_once_and_keeps_the_best(monkeypatch, caplog, slowed, winner):
    calls, method = [], getattr(cpu_products, slowed)
    monkeypatch.setattr(cpu_products, slowed, lambda *args: (calls.append(time.sleep(0.1)), method(*args)))
    with mc.settings.override(autotune=True, vendor_libraries=False), caplog.at_level(logging.DEBUG, "manycore"):
        a, b, c = normal(4, 40), normal(50, 40).T, normal(4, 50)
        expected = exact(a) @ exact(b) + exact(c)
        assert_close(mc.ops.gemm(a, b, c, out=c), expected, np.float32)  # the trials added nothing to it
        trials = len(calls)
        assert kernels_of(normal(5, 41), normal(51, 41).T) == {winner}
        assert len(calls) == trials > 0
        assert sum("timed mc.ops.gemm" in message for message in caplog.messages) == 1
        with mc.settings.override(deterministic=True):
            assert kernels_of(a, b) == {"multiply_dots"}


@needs_blas
def test_autotune_races_blas_too(caplog):
    with mc.settings.override(autotune=True), caplog.at_level(logging.DEBUG, "manycore"):
        check_gemm(normal(30, 9), normal(9, 2))
    assert "by_blas" in caplog.text


def test_deterministic_results_do_not_depend_on_the_threads():
    a, b, w, q = normal(70, 300), normal(300, 100), normal(700, 300), normal(4, 70, 20)
    results = []
    for threads in (1, 2, 7):
        with mc.settings.override(deterministic=True, num_threads=threads):
            products = [mc.ops.gemm(*pair, a[0, 0], alpha=0.3, beta=0.7) for pair in [(a, b), (a[:3], w.T), (a[:3], b)]]
            results.append([each.tobytes() for each in (*products, mc.ops.attention(q, q[:2], q[2:]))])
    assert results[0] == results[1] == results[2]


def test_deterministic_refuses_float_weights_in_a_histogram():
    values = normal(100)
    mc.ops.histogram(values, weights=values)
    with mc.settings.override(deterministic=True):
        with pytest.raises(mc.DeviceError, match=r"float32 weights.*deterministic"):
            mc.ops.histogram(values, weights=values)
        assert mc.ops.histogram(values, weights=np.full(100, 2))[0].sum() == 200


def test_deterministic_passes_over_a_users_implementation_that_is_not():
    def wayward(a, b):
        return "wayward"

    mc.ops.register("gemm", deterministic=False)(wayward)
    try:
        assert mc.ops.gemm([2.0], [3.0]) == "wayward"
        with mc.settings.override(deterministic=True):
            assert mc.ops.gemm([2.0], [3.0]) == 6
    finally:
        mc.ops.unregister("gemm", wayward)
