import errno
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import manycore as mc
from manycore.backends.cpu.queues import Worker
from manycore.runtime import callers


def test_streams_and_pools_under_many_threads(device):
    if device.backend == "debug":
        pytest.skip("its grids are too large to interpret")
    command = [sys.executable, Path(__file__).with_name("hammer.py"), str(device), "4"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")


def test_closing_a_context_under_another_threads_launch(script):
    program = script("""
        @mc.kernel
        def churn(flag, x):
            flag[1] = 1
            while mc.atomic_add(flag, 0, 0) == 0:
                mc.atomic_add(x, 0, 1)

        flag = np.zeros(2, np.int32)
        with mc.Context("cpu") as context:
            x = mc.empty(2**22, np.int32, context=context)
            thread = daemon(lambda: churn(flag, x, grid=1))
            until(lambda: flag[1])
        time.sleep(0.2)
        flag[0] = 1
        thread.join()
    """)
    assert program.run() == (0, "", "")


def test_closing_a_context_that_other_threads_are_using(script, device):
    program = script("""
        def work(x, stream):
            try:
                for count in range(1, 10**9):
                    add(1, x, grid=x.size, stream=stream)
                    if count % 3 == 0:
                        mc.empty(count, context=stream.context)
                        assert (x.numpy() == count).all()
                        progress.release()
            except mc.DeviceError as error:
                assert "closed" in str(error)

        sys.setswitchinterval(1e-5)
        size = 10 if sys.argv[1] == "debug" else 300_000
        for _ in range(12):
            with mc.Context(sys.argv[1]) as context:
                progress, stream = threading.Semaphore(0), mc.Stream(context=context)
                threads = [daemon(work, mc.zeros(size, np.int32, context=context), stream) for _ in range(3)]
                for _ in range(4):
                    progress.acquire()
            for thread in threads:
                thread.join()
    """)
    assert program.run(device) == (0, "", "")


def test_a_fault_outlives_a_print_that_cannot_be_written(lazy, monkeypatch):
    class Full:
        def write(self, text):
            raise OSError(errno.ENOSPC, "No space left on device")

    @mc.kernel
    def talk_and_fail(x):
        print(x[0])
        x[1] = 1

    x = mc.zeros(1, np.int32, device=lazy)
    talk_and_fail(x, grid=1)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(sys, "stdout", Full())
        mc.synchronize(lazy)
    with pytest.raises(mc.KernelError):
        x.numpy()


def test_a_stream_ends_both_threads_that_racing_callers_start():
    threads = []

    class Slow(Worker):
        def _work(self):
            threads.append(threading.current_thread())
            is_first = len(threads) == 1
            super()._work()
            time.sleep(0.2 * is_first)

    worker = Slow(lambda: None)
    worker._start()
    worker._start()
    worker.stop()
    assert [thread.is_alive() for thread in threads] == [False, False]


@pytest.mark.parametrize("ending", ["close", "release_programs"])
@pytest.mark.parametrize("is_warm", [False, True], ids=["cold", "warm"])
def test_nothing_is_freed_under_a_launch_however_long_it_takes(lazy, monkeypatch, ending, is_warm):
    @mc.kernel
    def put(x):
        x[0] = 1

    def slow_launch(*args):
        has_begun.set()
        may_end.wait()
        freed.extend(entry for entry in lazy.log if entry[0] in ("unload", "release", "close queue"))
        launch(*args)

    def sleep(seconds):
        """An hour passes in each of the closer's naps."""
        naps.append(seconds)
        if len(naps) == 20:
            may_end.set()

    context, has_begun, may_end, freed, naps = mc.Context(lazy), threading.Event(), threading.Event(), [], []
    stream, x = mc.Stream(context=context), mc.empty(1, np.int32, context=context)
    if is_warm:
        put(x, grid=1, stream=stream)
    launch, stream._state.queue.launch = stream._state.queue.launch, slow_launch
    thread = threading.Thread(target=put, args=(x,), kwargs={"grid": 1, "stream": stream})
    thread.start()
    has_begun.wait()
    monkeypatch.setattr(callers, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: 3600 * len(naps)))
    getattr(context, ending)()
    may_end.set()
    thread.join()
    assert len(naps) >= 20 and not freed and ("unload",) in lazy.log


def test_neither_close_nor_exit_waits_for_a_handler_or_an_endless_launch_on_the_host(script, device):
    program = script("""
        def fail():
            add(1, mc.zeros(1, np.int32, context=context), grid=2, stream=stream)
            stream.synchronize()

        def spin_on_host(device, flag):
            mc.zeros(1, context=context)
            spin(flag, grid=1, device=device)

        is_handling, flags = threading.Event(), np.zeros((2, 2), np.int32)
        context = mc.Context(sys.argv[1], on_error=lambda _: (is_handling.set(), threading.Event().wait()))
        stream = mc.Stream(context=context)
        daemon(fail), daemon(spin_on_host, "cpu", flags[0]), daemon(spin_on_host, "debug", flags[1])
        until(lambda: is_handling.is_set() and flags[:, 1].all())
        for closer in [daemon(context.close) for _ in range(3)]:
            closer.join()
    """)
    assert program.run(device, MANYCORE_BACKENDS=f"debug,{device.backend}") == (0, "", "")


def test_a_c_program_stays_loaded_under_another_threads_launch(script):
    program = script("""
        source = "void spin(volatile int *flag) { flag[1] = 1; while (!flag[0]); }"
        kernel, flag = mc.Program(source, "c").kernel("spin"), np.zeros(2, np.int32)
        thread = daemon(lambda: kernel(flag, grid=1, group=1, device="cpu"))
        until(lambda: flag[1])
        mc.device("cpu").platform.default_context.close()
        flag[0] = 1
        thread.join()
    """)
    assert program.run() == (0, "", "")


def test_waiting_for_threads_survives_collections_that_let_them_run(script):
    """CPython 3.11 may collect while it makes a frame object, and the frame's own thread may return meanwhile."""
    program = script("""
        import gc
        from manycore.runtime import callers

        def descend(depth):
            if depth:
                return descend(depth - 1)
            is_deep.set()
            may_return.wait()

        def let_it_return(phase, info):
            if threading.current_thread() is threading.main_thread():
                may_return.set()
                thread.join()

        for threshold in range(100, 400, 50):
            is_deep, may_return = threading.Event(), threading.Event()
            thread = daemon(descend, 900)
            is_deep.wait()
            gc.collect()
            gc.set_threshold(threshold)
            gc.callbacks.append(let_it_return)
            callers.await_calls()
            gc.callbacks.clear()
    """)
    assert program.run() == (0, "", "")
