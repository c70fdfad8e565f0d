import pytest

import manycore as mc


@pytest.fixture(params=["cpu", "opencl", "vulkan"])
def backend(request, require_backend):
    """Makes one device of each back end current."""
    with mc.device(require_backend(request.param)[0]):
        yield request.param


@pytest.fixture
def cpu():
    with mc.device("cpu"):
        yield
