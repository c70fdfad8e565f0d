"""Runs other suites through cuda-bindings, the real NVRTC and the mock driver, each in a process of its own."""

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
