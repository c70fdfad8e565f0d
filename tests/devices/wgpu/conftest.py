import pytest

import manycore as mc


@pytest.fixture
def vulkan(require_backend):
    with require_backend("vulkan")[0] as device:
        yield device
        mc.synchronize(device)
