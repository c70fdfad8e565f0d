"""Runs other suites through AMD's bindings, the real hiprtc and the mock runtime, each in a process of its own.

hiprtc is kept out of this process, where its LLVM would meet those of the software drivers.
"""

import pytest

from tests.mocks.drivers import TOPICS, Python

python = Python("hip")


@pytest.mark.parametrize("topic", TOPICS)
def test_conforms_and_compiles_for_gfx942_and_gfx1100(topic):
    assert python.checked("run", topic, "hip:0", "hip:gfx942", "hip:gfx1100", MOCK_ARCHITECTURE="gfx942") > 0


def test_conforms_with_waves_of_32():
    assert python.checked("run", "collectives", "hip:0", MOCK_ARCHITECTURE="gfx1100") > 0


def test_the_runtime():
    assert python.passed("tests/unit/runtime", "tests/unit/array", "-k", "hip", MANYCORE_REQUIRE_BACKENDS="hip") > 0


def test_the_back_end():
    assert python.passed("tests/devices/gpu", "tests/devices/hip", "-k", "hip", MOCK_DEVICES=2) > 0


def test_beside_cuda():
    assert Python("cuda", "hip").passed("tests/devices/hip/test_beside_cuda.py") > 0


def test_a_misuse_fails_the_run_even_if_it_is_hidden():
    with pytest.raises(AssertionError, match=r"hipFree needs state.allocations.count"):
        python("-c", "from rocm.bindings import hip; hip.hipInit(0); hip.hipFree(4096)")
