"""Runs other suites through cuda-bindings, the real NVRTC and the mock driver, each in a process of its own."""

import re

import pytest

from tests.mocks.drivers import TOPICS, Python

python = Python("cuda")


@pytest.mark.parametrize("topic", TOPICS)
def test_conforms_and_compiles_for_sm_75_and_sm_90(topic):
    assert python.checked("run", topic, "cuda:0", "cuda:sm_75", "cuda:sm_90") > 0


@pytest.mark.parametrize("topic", ["atomics", "layouts", "slices", "stencils"])
def test_conforms_with_several_items_to_a_thread_or_threads_to_an_item(topic):
    assert python.checked("jam", topic, "cuda:0") > 0


def test_the_runtime():
    assert python.passed("tests/unit/runtime", "tests/unit/array", "-k", "cuda", MANYCORE_REQUIRE_BACKENDS="cuda") > 0


def test_the_back_end():
    assert python.passed("tests/devices/gpu", "tests/devices/cuda", "-k", "cuda", MOCK_DEVICES=2) > 0


def test_a_misuse_fails_the_run_even_if_it_is_hidden():
    with pytest.raises(AssertionError, match="cuMemAlloc needs a current context"):
        python("-c", "from cuda.bindings import driver; driver.cuInit(0); driver.cuMemAlloc(8)")


def test_what_a_capture_forbids_is_a_misuse():
    script = """
from cuda.bindings import driver as cu
cu.cuInit(0)
cu.cuCtxPushCurrent(cu.cuDevicePrimaryCtxRetain(0)[1])
stream, event = cu.cuStreamCreate(1)[1], cu.cuEventCreate(0)[1]
cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode(0))
cu.cuEventRecord(event, stream)
cu.cuMemAlloc(8)
cu.cuThreadExchangeStreamCaptureMode(cu.CUstreamCaptureMode(2))
assert not cu.cuMemAlloc(8)[0]
cu.cuStreamSynchronize(stream), cu.cuEventQuery(event), cu.cuStreamWaitEvent(1, event, 0), cu.cuCtxSynchronize()
assert cu.cuStreamEndCapture(stream)[0] == cu.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
"""
    with pytest.raises(AssertionError) as caught:
        python("-c", script)
    misused = re.findall(r"^\s*cu(\w+) needs", str(caught.value), re.MULTILINE)
    assert misused == ["MemAlloc", "StreamSynchronize", "EventQuery", "StreamWaitEvent", "CtxSynchronize"]
    assert "Traceback" not in str(caught.value)
