import pytest

import manycore as mc
from manycore.ops import registry, tuning
from manycore.ops.sorting import radix, sorts

# So small that a few dozen elements take several levels of a reduction, a scan or a sort.
TINY = tuning.Tuning(walks=False, group=4, lanes=4, run=3, iterations=2, tile_run=3, shared_bytes=2**12)


@pytest.fixture(autouse=True, scope="module")
def kernels_for_small_calls_too():
    with mc.settings.override(delegate=False):
        yield


def shrink(monkeypatch, walks):
    registry.forget()
    monkeypatch.setattr(tuning, "of", lambda _: TINY._replace(walks=walks))
    monkeypatch.setattr(radix, "_PIECE", 100)
    monkeypatch.setattr(sorts, "_RANKED", 4)
    monkeypatch.setattr(sorts, "_STRETCH", 5)


@pytest.fixture
def size(device, monkeypatch):
    """Makes each device current in turn, and gives a length that takes several levels there."""
    if device.backend == "debug":
        shrink(monkeypatch, walks=False)
    with device:
        yield 38 if device.backend == "debug" else 70_000


@pytest.fixture(params=["by_groups", "by_items"])
def watched(request, monkeypatch):
    """Runs the kernels for GPUs, then those for CPUs, where indices, races and unwritten memory are checked."""
    shrink(monkeypatch, walks=request.param == "by_items")
    with mc.device("debug"):
        yield


@pytest.fixture
def cpu():
    with mc.device("cpu") as device:
        yield device
