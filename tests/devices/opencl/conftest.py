import pytest

import manycore as mc


def pytest_generate_tests(metafunc):
    if "opencl" in metafunc.fixturenames:
        devices = [pytest.param(d, id=d.platform.name.split()[0]) for d in mc.devices(backend="opencl")]
        metafunc.parametrize("opencl", devices or [None], indirect=True)


@pytest.fixture
def opencl(request, require_backend):
    """Each OpenCL device in turn, made current."""
    require_backend("opencl")
    with request.param as device:
        yield device
