"""These tests need a CUDA device. Without one they are skipped here, and tests/mocks runs them on the mock driver."""

import pytest

import manycore as mc


@pytest.fixture(autouse=True)
def gpu():
    if not mc.device_count("cuda"):
        pytest.skip("needs a CUDA device")
    with mc.device("cuda:0") as device:
        yield device
