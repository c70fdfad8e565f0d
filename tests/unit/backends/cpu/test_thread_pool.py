import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc
from manycore.compiler.targets.llvm import machine


def test_a_fault_ends_endless_loops_on_other_threads():
    @mc.kernel
    def spin_or_fail(flags):
        i = mc.global_id(0)
        assert i > 0
        while flags[i] == 0:
            pass

    with mc.settings.override(num_threads=4), pytest.raises(mc.KernelError):
        spin_or_fail(np.zeros(10_000, np.int32), grid=10_000)


def test_callers_on_many_threads_share_the_pool():
    @mc.kernel
    def add(step, x):
        x[mc.global_id(0)] += step

    def work(step):
        x = np.zeros(300_000, np.int32)
        for _ in range(50):
            add(step, x, grid=x.size)
        return set(np.unique(x))

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(work, range(6))) == [{50 * step} for step in range(6)]


def run_with_ctrl_c(folder, ending):
    """Runs a script in which SIGINT arrives during `ending`."""
    start = """
        import os, signal, threading, time
        import numpy as np
        import manycore as mc

        @mc.kernel
        def churn(x):
            x[mc.global_id(0) % 64] = 1

        @mc.kernel
        def wait_for_one(x):
            while mc.atomic_add(x, 0, 0) != 1:
                pass
            x[1 + mc.global_id(0)] = 7

        def press_ctrl_c_soon(handler=signal.default_int_handler):
            signal.signal(signal.SIGINT, handler)
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            time.sleep(0.01)

        x = np.zeros(128, np.int32)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        churn(x, grid=1)
        wait_for_one(x, grid=1)
        x[:] = 0
    """
    script = folder / "long.py"
    script.write_text(textwrap.dedent(start) + textwrap.dedent(ending))
    return subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("launch", ["churn(x, grid=2**46)", "wait_for_one(x, grid=1)", "wait_for_one(x, grid=100)"])
def test_ctrl_c_ends_a_launch(tmp_path, launch):
    ended = run_with_ctrl_c(tmp_path, f"press_ctrl_c_soon()\n{launch}")
    assert ended.returncode == -signal.SIGINT
    assert "KeyboardInterrupt" in ended.stderr


@pytest.mark.parametrize("grid", [1, 100])
def test_a_handler_that_raises_ends_a_work_item(tmp_path, grid):
    ending = f"press_ctrl_c_soon(lambda *_: exit(7))\nwait_for_one(x, grid={grid})"
    assert run_with_ctrl_c(tmp_path, ending).returncode == 7


def test_a_handler_may_launch_in_the_middle_of_a_work_item(tmp_path):
    ending = "press_ctrl_c_soon(lambda *_: churn(x[:64], grid=10**6))\nwait_for_one(x, grid=1)\nprint(x[1:3])"
    assert run_with_ctrl_c(tmp_path, ending).stdout.split() == ["[7", "1]"]


@pytest.mark.parametrize("level", ["", "avx2", "sse4"])
def test_a_handler_leaves_a_work_items_registers_alone(tmp_path, monkeypatch, level):
    if level and "avx2" not in machine.host().features:
        pytest.skip("the processor has no AVX2")
    monkeypatch.setenv("MANYCORE_CPU_FEATURES", level)
    ending = """
        @mc.kernel
        def rotate(flag, rows):
            i = mc.global_id(0)
            a, b, c = rows[0, i], rows[1, i], rows[2, i]
            while mc.atomic_add(flag, 0, 0) != 1:
                a, b, c = b, c, a
            rows[0, i] = a + b + c

        mc.settings.num_threads = 1
        rows, other = np.arange(3 * 64, dtype=np.float32).reshape(3, 64), np.ones((3, 64), np.float32)
        expected = rows.sum(axis=0)
        rotate(np.ones(1, np.int32), other, grid=64)
        press_ctrl_c_soon(lambda *_: (np.sin(other.T @ other), x.fill(1)))
        rotate(x, rows, grid=64)
        print((rows[0] == expected).all())
    """
    assert run_with_ctrl_c(tmp_path, ending).stdout.split() == ["True"]


def test_the_second_ctrl_c_ends_a_work_item_under_asyncio(tmp_path):
    ending = """
        import asyncio

        async def main():
            for delay in (0.3, 0.8):
                threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
            wait_for_one(x, grid=1)

        asyncio.run(main())
    """
    assert run_with_ctrl_c(tmp_path, ending).returncode == -signal.SIGINT


def test_a_launch_outlives_a_ctrl_c_that_the_program_handles(tmp_path):
    ending = """
        press_ctrl_c_soon(lambda *_: print("handled"))
        threading.Timer(0.6, x.put, (0, 1)).start()
        wait_for_one(x, grid=100)
        print(x[1:].sum())
    """
    assert run_with_ctrl_c(tmp_path, ending).stdout.split() == ["handled", "700"]


def test_ctrl_c_leaves_the_launches_of_other_threads_alone(tmp_path):
    ending = """
        other = threading.Thread(target=wait_for_one, args=(x,), kwargs={"grid": 100})
        other.start()
        try:
            press_ctrl_c_soon()
            wait_for_one(np.zeros(2, np.int32), grid=1)
        except KeyboardInterrupt:
            x[0] = 1
        other.join()
        print(x[1:].sum())
    """
    assert run_with_ctrl_c(tmp_path, ending).stdout.split() == ["700"]


def test_code_loads_into_a_crowded_address_space(tmp_path):
    """With holes over 2 GiB apart, a kernel's constants must still land within reach of its code."""
    script = tmp_path / "crowded.py"
    script.write_text(
        textwrap.dedent("""
            import mmap
            import numpy as np
            import manycore as mc

            def scale(x):
                x[mc.global_id(0)] = x[mc.global_id(0)] * 1.5 + 0.25

            def run():
                x = np.ones(100, np.float32)
                kernels.append(mc.kernel(scale))
                kernels[-1](x, grid=100)
                assert (x == 1.75).all()

            kernels, walls, holes = [], [], []
            run()
            pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(5000)]  # these fill the holes that exist
            for number in range(40):
                walls.append(mmap.mmap(-1, 3 << 30, flags=mmap.MAP_PRIVATE, prot=0))
                holes.append(mmap.mmap(-1, (1 + number % 3) * mmap.PAGESIZE))
                pages += [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(520)]  # a wall leaves a gap, to be aligned
            for hole in holes:
                hole.close()
                run()
        """)
    )
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (0, "")
