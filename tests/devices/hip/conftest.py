"""These tests need a HIP device. Without one they are skipped here, and tests/mocks runs them on the mock driver."""

import pytest

import manycore as mc


@pytest.fixture(autouse=True)
def gpu():
    if not mc.device_count("hip"):
        pytest.skip("needs a HIP device")
    with mc.device("hip:0") as device:
        yield device
