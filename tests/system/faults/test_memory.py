"""The mock `lazy` holds 1 MiB."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc
from manycore.backends.cpu.executable import Executable

KIB = 1024


@mc.kernel
def add(step, x):
    x[mc.global_id(0)] += step


def test_arrays_in_dead_cycles_make_room(lazy):
    gc.disable()
    try:
        for _ in range(3):
            cycle = [mc.empty(600 * KIB, np.uint8, device=lazy)]
            cycle.append(cycle)
            del cycle
    finally:
        gc.enable()
    assert lazy.memory_info().used <= 640 * KIB


def test_a_launch_that_cannot_be_staged_writes_nothing_and_leaks_nothing(lazy):
    @mc.kernel
    def swap(x, y):
        i = mc.global_id(0)
        x[i], y[i] = y[i], x[i]

    x, y = np.zeros(600 * KIB, np.uint8), np.ones(600 * KIB, np.uint8)
    with pytest.raises(mc.OutOfMemoryError):
        swap(x, y, grid=x.size, device=lazy)
    gc.collect()
    assert not x.any() and y.all() and lazy.memory_info().used == 0
    swap(x[:9], y[:9], grid=9, device=lazy)
    assert x.sum() == 9


def test_blocks_that_come_back_during_a_retry_are_used(lazy, monkeypatch):
    held = [mc.empty(200 * KIB, np.uint8, device=lazy) for _ in range(4)]
    driver = lazy._workspace().driver
    allocate = driver.allocate

    def allocate_while_another_thread_frees(size, kind):
        del held[:1]
        return allocate(size, kind)

    monkeypatch.setattr(driver, "allocate", allocate_while_another_thread_frees)
    assert mc.empty(900 * KIB, np.uint8, device=lazy).nbytes == 900 * KIB


def test_threads_that_fit_together_never_run_out(lazy):
    def work(seed):
        for size in np.random.default_rng(seed).integers(1, 100 * KIB, 300).tolist():
            mc.empty(size, np.uint8, device=lazy)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))
    mc.empty_cache(lazy)
    assert lazy._workspace().driver.used == 0


def test_queued_work_that_finds_no_room_fails_the_read_of_its_results(monkeypatch):
    def refuse(*_):
        raise mc.OutOfMemoryError("no room for local memory")

    x, stream = mc.zeros(10, np.int32, device="cpu"), mc.Stream("cpu")
    monkeypatch.setattr(Executable, "run", refuse)
    add(1, x, grid=10, stream=stream)
    event = stream.record()
    while not event.done:
        pass
    with pytest.raises(mc.OutOfMemoryError):
        x.numpy()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to RLIMIT_AS")
def test_the_host_under_a_cap(script):
    program = script("""
        import resource
        x = mc.ones(2**20, np.int32, device="cpu")
        add(1, x, grid=x.size)
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 2**27, resource.RLIM_INFINITY))
        held = []
        try:
            while True:
                held.append(mc.empty(2**24, np.uint8, device="cpu"))
        except mc.OutOfMemoryError:
            print(len(held) > 4)
        with mc.settings.override(num_threads=16):  # there is no room for their stacks
            add(1, x, grid=x.size)
        held.clear()
        mc.empty(2**26, np.uint8, device="cpu")
        print(set(x.numpy().tolist()))
    """)
    assert program.run() == (0, "True\n{3}", "")
