import pytest

import manycore as mc
from manycore.ops import tuning

# Groups so small that a dozen rows take several tiles.
_TINY = tuning.Tuning(walks=False, group=4, lanes=2, run=3, iterations=2, tile_run=3, shared_bytes=2**12, groups=64)


@pytest.fixture
def compiled(device):
    """Makes each device that compiles kernels current in turn."""
    if device.backend == "debug":
        pytest.skip("`watched` runs the kernels here, on small arrays")
    with device, mc.settings.override(vendor_libraries=False):
        yield device


@pytest.fixture(params=["for_gpus", "for_cpus"])
def watched(request, monkeypatch):
    """Runs each kind of kernel where indices, races and unwritten memory are checked."""
    monkeypatch.setattr(tuning, "of", lambda _: _TINY._replace(walks=request.param == "for_cpus"))
    with mc.device("debug"), mc.settings.override(vendor_libraries=False):
        yield


@pytest.fixture
def cpu():
    with mc.device("cpu") as device, mc.settings.override(vendor_libraries=False):
        yield device
