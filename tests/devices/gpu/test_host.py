"""What the host, its threads and its child processes may do with a GPU."""

import os
import subprocess
import sys

import numpy as np
import pytest

import manycore as mc
from tests.mocks import drivers


@mc.kernel
def double(x):
    x[mc.global_id(0)] *= 2


def run_script(tmp_path, gpu, text):
    script = tmp_path / "script.py"
    script.write_text(f"import os\nimport numpy as np\nimport manycore as mc\nGPU = {gpu.backend!r}\n{text}")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("handle", [-1, 3, 12345, 2**64, 1.5, "stream", True])
def test_what_cannot_be_a_stream_never_reaches_the_driver(gpu, handle):
    with pytest.raises(mc.DeviceError, match=f"no {gpu.backend.upper()} stream"):
        mc.Stream.from_native(handle)


@pytest.mark.parametrize("memory", ["pinned", "unified"])
def test_the_host_and_kernels_share_memory(memory):
    x = mc.zeros(4, np.int32, memory=memory)
    view = np.asarray(x)
    view[:] = [1, 2, 3, 4]
    double(x, grid=4)
    assert view.tolist() == [2, 4, 6, 8]
    assert view.ctypes.data == x.ptr


FORK = """
@mc.kernel
def check(x, at):
    x[at[0]] += 1

x, at, stream = mc.zeros(2, device=GPU), mc.zeros(1, int, device=GPU), mc.Stream(GPU)
for _ in range(2):
    check(x, at, grid=1)
mc.synchronize()
if os.fork() == 0:
    for action in (lambda: check(x, at, grid=1), x.numpy, stream.record, lambda: mc.zeros(99999, device=GPU)):
        try:
            action()
        except mc.DeviceError as error:
            print("fork" in str(error), flush=True)
    host = np.zeros(2)
    check(host, np.ones(1, int), grid=1, device="cpu")
    print(host, flush=True)
    raise SystemExit
print(os.wait()[1], x.numpy())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_a_clear_error_and_the_parent_goes_on(tmp_path, gpu):
    assert run_script(tmp_path, gpu, FORK) == "True\n" * 4 + "[0. 1.]\n0 [2. 0.]\n"


BREAK = """
body = "__trap();" if GPU == "cuda" else "__builtin_trap();"
trap = mc.Program(f"__global__ void fail() {{ {body} }}", GPU).kernel("fail")
x = mc.zeros(2, device=GPU)
trap(grid=1, group=1, device=GPU)
try:
    mc.synchronize(GPU)
except mc.DeviceError as error:
    print(error)
print(mc.zeros(2, device="cpu").numpy())
"""


def test_a_broken_context_is_an_error_that_says_so(tmp_path, gpu):
    if gpu.backend == "hip" and not drivers.is_active("hip"):
        pytest.skip("ROCm may end the process")
    output = run_script(tmp_path, gpu, BREAK)
    assert "no way back but a new process" in output
    assert output.endswith("[0. 0.]\n")
    run_script(tmp_path, gpu, BREAK.replace("mc.synchronize(GPU)", "x.numpy()"))
    with pytest.raises(AssertionError, match="nothing waited for it"):
        run_script(tmp_path, gpu, BREAK.replace("mc.synchronize(GPU)", "pass"))
