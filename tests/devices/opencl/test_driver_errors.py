"""A call to the driver fails once: the error is manycore's, and no work or report is lost."""

from types import SimpleNamespace

import numpy as np
import pytest

import manycore as mc

cl = pytest.importorskip("pyopencl")


class OutOfResources(cl.Error):
    code = cl.status_code.OUT_OF_RESOURCES

    def __str__(self):
        return "planted"


def fail_once(monkeypatch, owner, name):
    original = getattr(owner, name)

    def fail(*args):
        monkeypatch.setattr(owner, name, original)
        raise OutOfResources

    monkeypatch.setattr(owner, name, fail)


@mc.kernel
def follow(index, out):
    out[index[0]] = 1


def test_an_allocation_without_resources_is_out_of_memory(opencl, monkeypatch):
    def refuse(*args):
        raise OutOfResources

    with monkeypatch.context() as patch, pytest.raises(mc.OutOfMemoryError, match="planted"):
        patch.setattr(cl, "Buffer", refuse)
        mc.empty(77_000_001, np.uint8)
    assert mc.full(3, 2).numpy().tolist() == [2, 2, 2]


def test_a_launch_that_fails_midway_leaves_no_piece_running(opencl, monkeypatch):
    from manycore.backends.opencl import queue

    @mc.kernel
    def spin(out):
        for _ in range(3_000_000):
            out[mc.global_id(0)] = out[mc.global_id(0)] * 3 % 1009

    stream, out = mc.Stream(opencl), mc.asarray(np.ones(8, np.int64))
    native, marks = queue.opencl, []

    def enqueue_one_piece(*args):
        if marks:
            return cl.status_code.OUT_OF_RESOURCES
        status = native.enqueue(*args)
        marks.append(cl.enqueue_marker(stream.native))
        return status

    monkeypatch.setattr("manycore.backends.common.pieces.MOST_ITEMS", 4)
    monkeypatch.setattr(queue, "opencl", SimpleNamespace(enqueue=enqueue_one_piece, Shortcut=native.Shortcut))
    with pytest.raises(mc.DeviceError, match="OUT_OF_RESOURCES"):
        spin(out, grid=8, group=4, stream=stream)
    assert marks[0].command_execution_status == cl.command_execution_status.COMPLETE


@pytest.mark.parametrize("step", ["send_header", "read"])
def test_a_fault_outlasts_an_error_in_fetching_it(opencl, monkeypatch, step):
    from manycore.backends.opencl.transport import ClReportBuffer

    stream, index, out = mc.Stream(opencl), mc.full(1, 99), mc.zeros(1, np.int64)
    fail_once(monkeypatch, ClReportBuffer, step)
    with pytest.raises(mc.DeviceError, match="planted"):
        follow(index, out, grid=1, stream=stream)
        stream.synchronize()
    with pytest.raises(mc.KernelError, match="index 99"):
        stream.synchronize()


def test_a_report_buffer_that_could_not_be_cleared_tells_no_old_fault(opencl, monkeypatch):
    from manycore.backends.opencl.transport import ClReportBuffer

    stream, bad, good, out = mc.Stream(opencl), mc.full(1, 99), mc.full(1, 0), mc.zeros(1, np.int64)
    with pytest.raises(mc.KernelError):
        follow(bad, out, grid=1, stream=stream)
        stream.synchronize()
    fail_once(monkeypatch, ClReportBuffer, "clear")
    with pytest.raises(mc.DeviceError, match="planted"):
        follow(good, out, grid=1, stream=stream)
    follow(good, out, grid=1, stream=stream)
    stream.synchronize()
    assert out.numpy()[0] == 1
