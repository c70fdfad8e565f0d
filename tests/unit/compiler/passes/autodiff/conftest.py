import pytest

import manycore as mc


@pytest.fixture(autouse=True)
def scalar_code():
    """These tests are about formulas, and most of their time would go into vectorising those."""
    with mc.settings.override(schedule="width=1"):
        yield
