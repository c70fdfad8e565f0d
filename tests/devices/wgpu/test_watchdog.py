"""Work that the driver ends early, and wgpu takes for complete, as on Metal. It needs a process of its own."""

from tests.devices.wgpu.test_baseline import python

PRELUDE = """
import numpy as np
import manycore as mc
from wgpu.backends.wgpu_native import GPUCommandEncoder, GPUComputePassEncoder, GPUQueue
from unittest import mock

device = mc.device("vulkan")

@mc.kernel
def add(x, at):
    x[at] += 1
"""

LOSSES = """
def lose(owner, name, first, count=1):
    real, calls = getattr(owner, name), iter(range(1000))
    return mock.patch.object(owner, name, lambda *args: None if 0 <= next(calls) - first < count else real(*args))

losses = {
    "nothing": lambda: lose(GPUQueue, "submit", 999),
    "a pass": lambda: lose(GPUComputePassEncoder, "dispatch_workgroups", 0, 2),
    "the end of a pass": lambda: lose(GPUComputePassEncoder, "dispatch_workgroups", 1),
    "the copies before a pass": lambda: lose(GPUCommandEncoder, "copy_buffer_to_buffer", 0),
    "the host's writes": lambda: lose(GPUQueue, "write_buffer", 0, 2),
    "a submission": lambda: lose(GPUQueue, "submit", 0),
    "the next submission": lambda: lose(GPUQueue, "submit", 1),
}
waits = {"read": lambda x: x.numpy(), "synchronize": lambda x: (stream.synchronize(), x.numpy())}
for name, loss in losses.items():
    for wait in waits.values():
        context = mc.Context([device])
        with mc.Stream(context=context) as stream:
            x, outcomes = mc.zeros(1, np.int32), []
            add(x, 0, grid=1)
            stream.synchronize()
            with loss():
                add(x, 0, grid=1)
                for _ in range(2):
                    try:
                        wait(x)
                        outcomes.append(str(x.numpy()[0]))
                    except mc.DeviceError as error:
                        outcomes.append("early" if "ended work on the GPU early" in str(error) else str(error))
        try:
            context.close()
        except mc.DeviceError:
            pass
        print(name, *outcomes, sep=": ")
"""

LENGTHS = """
@mc.kernel
def corner(x):
    if mc.global_id(0) == 8191 and mc.global_id(1) == 8191:
        x[0] += 1

groups, polls = [0], set()
real_dispatch, real_submit = GPUComputePassEncoder.dispatch_workgroups, GPUQueue.submit

def dispatch(self, *counts):
    groups[-1] += int(np.prod(counts))
    real_dispatch(self, *counts)

def submit(*args):
    groups.append(0)
    real_submit(*args)

def poll(device, blocks, index):
    polls.add(bool(blocks))
    return real_poll(device, blocks, index)

from wgpu.backends.wgpu_native._api import libf
real_poll, libf.wgpuDevicePoll = libf.wgpuDevicePoll, poll
GPUComputePassEncoder.dispatch_workgroups, GPUQueue.submit = dispatch, submit
x = mc.zeros(1, np.int32, device=device)
corner(x, grid=(8192, 8192))
print(x.numpy()[0], max(groups) <= 2**17 < sum(groups), polls)
"""


def run(tmp_path, text):
    (tmp_path / "script.py").write_text(PRELUDE + text)
    return python(tmp_path / "script.py").splitlines()


def test_work_that_ends_early_is_an_error_at_every_later_wait(vulkan, tmp_path):
    lines = run(tmp_path, LOSSES)
    assert lines[:2] == ["nothing: 2: 2"] * 2
    assert [line.partition(": ")[2] for line in lines[2:]] == ["early: early"] * 12, lines


def test_submissions_are_short_and_no_poll_blocks(vulkan, tmp_path):
    assert run(tmp_path, LENGTHS) == ["1 True {False}"]
