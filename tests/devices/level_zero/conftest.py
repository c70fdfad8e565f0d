import ctypes
import os

import pytest


@pytest.fixture(autouse=True)
def gpu(require_backend):
    """tests/mocks runs this folder over the mock driver. It runs on a real GPU too, if there is one."""
    return require_backend("level_zero")[0]


@pytest.fixture
def mock_driver():
    if "MOCK_MISUSES" not in os.environ:
        pytest.skip("needs the mock driver")
    library = ctypes.CDLL(os.environ["ZE_ENABLE_ALT_DRIVERS"])
    library.mock_fail.argtypes = ctypes.c_long, ctypes.c_uint32, ctypes.c_bool
    library.mock_failed_call.restype = ctypes.c_char_p
    yield library
    library.mock_fail(0, 0, False)
