"""Threads that share a stream, and host arrays."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc
from manycore.runtime.launch.staging import Stage


@mc.kernel
def fill(out, start, step, value):
    out[start + step * mc.global_id(0)] = value


@mc.kernel
def move(out, x):
    out[mc.global_id(0)] = x[mc.global_id(0)]


@pytest.fixture
def threads():
    """Two threads that outlive their calls."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        yield [lambda call, pool=pool: pool.submit(call).result() for pool in (first, second)]


def ints(device):
    return mc.zeros(4, np.int32, device=device)


@pytest.mark.parametrize("kind", ["host", "read", "wait"])
def test_each_thread_gets_its_own_faults(device, kind):
    stream = device.default_stream if device.backend != "cpu" else mc.Stream(device)

    def count_faults(grid):
        count = 0
        start.wait()
        for _ in range(40):
            x = np.zeros(4, np.int32) if kind == "host" else ints(device)
            try:
                fill(x, 0, 1, 1, grid=grid, stream=stream)
                {"host": x.__len__, "read": lambda x=x: x.numpy(), "wait": stream.synchronize}[kind]()
            except mc.KernelError:
                count += 1
        return count

    start = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count_faults, [4, 5, 4])) == [0, 40, 0]


def test_a_queued_fault_waits_for_its_thread(device, threads):
    stream, (bad, good) = mc.Stream(device), threads
    bad(lambda: fill(ints(device), 0, 1, 1, grid=5, stream=stream))
    x = np.zeros(4, np.int32)
    good(lambda: (fill(x, 0, 1, 7, grid=4, stream=stream), stream.synchronize()))
    assert x.tolist() == [7] * 4
    with pytest.raises(mc.KernelError):
        bad(stream.synchronize)


def test_a_thread_that_reads_what_came_of_a_fault_gets_it(device, threads):
    stream, (bad, reader), x, y = mc.Stream(device), threads, ints(device), ints(device)
    bad(lambda: fill(x, 0, 1, 1, grid=5, stream=stream))
    with pytest.raises(mc.KernelError):
        reader(lambda: (move(y, x, grid=4, stream=stream), y.numpy()))
    bad(stream.synchronize)


def test_a_thread_that_only_waits_gets_any_fault(device, threads):
    stream, (bad, waiter) = mc.Stream(device), threads
    for wait in (stream.synchronize, lambda: waiter(stream.synchronize)):
        bad(lambda: fill(ints(device), 0, 1, 1, grid=5, stream=stream))
        with pytest.raises(mc.KernelError):
            wait()


def test_no_wait_takes_the_fault_of_a_staged_launch(lazy, threads, monkeypatch):
    write_back = Stage.write_back
    monkeypatch.setattr(Stage, "write_back", lambda stage: (write_back(stage), threads[0](mc.synchronize)))
    with pytest.raises(mc.KernelError):
        fill(np.zeros(4, np.int32), 0, 1, 1, grid=5, device=lazy)
    threads[0](mc.synchronize)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.complex64])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[::3]], ids=["dense", "reversed", "packed"])
def test_threads_that_write_interleaved_elements_lose_nothing(device, dtype, view):
    if dtype is np.float16 and not device.has("float16"):
        pytest.skip("the device has no float16")
    count = 10 if device.backend == "debug" else 3000
    with ThreadPoolExecutor(3) as pool:
        for _ in range(5):
            x = np.zeros(9 * count, dtype)[view][: 3 * count]
            list(pool.map(lambda n, x=x: fill(x, n, 3, dtype(n + 1), grid=count, device=device), range(3)))
            assert x.tolist() == [1, 2, 3] * count


@pytest.mark.parametrize("order", "CF")
def test_what_another_process_writes_during_a_staged_launch_stays(lazy, tmp_path, monkeypatch, order):
    @mc.kernel
    def negate_first_row(x):
        x[0, mc.global_id(0)] = -x[0, mc.global_id(0)]

    x = np.memmap(tmp_path / "shared", np.float32, "w+", shape=(2, 3), order=order)
    x[1, 1] = np.nan
    write_back = Stage.write_back
    monkeypatch.setattr(Stage, "write_back", lambda stage: (x[1].fill(5), write_back(stage)))
    negate_first_row(x, grid=3, device=lazy)
    assert np.signbit(x[0]).all() and x[1].tolist() == [5] * 3
