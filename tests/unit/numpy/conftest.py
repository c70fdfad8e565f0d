import pytest

from manycore.ops import registry, tuning
from tests.unit.ops.conftest import TINY, kernels_for_small_calls_too  # noqa: F401


@pytest.fixture(autouse=True, scope="module")
def small_groups_on_the_debug_device():
    """It runs the kernels for GPUs, whose groups would take it seconds each."""
    usual = tuning.of
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "of", lambda device: TINY if device.backend == "debug" else usual(device))
        yield
    registry.forget()
