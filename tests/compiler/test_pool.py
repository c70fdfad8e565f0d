import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc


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


def test_ctrl_c_ends_a_long_launch(tmp_path):
    script = tmp_path / "long.py"
    script.write_text(
        textwrap.dedent("""
            import os, signal, threading
            import numpy as np
            import manycore as mc

            @mc.kernel
            def churn(x):
                x[mc.global_id(0) % 64] = 1

            x = np.zeros(64, np.int32)
            churn(x, grid=1)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            churn(x, grid=2**46)
        """)
    )
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert ended.returncode == -signal.SIGINT
    assert "KeyboardInterrupt" in ended.stderr
