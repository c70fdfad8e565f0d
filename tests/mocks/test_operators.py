"""Runs each of a language model's operators on the back ends that have only a mock driver here."""

import pytest

from tests.mocks.drivers import Python


@pytest.mark.parametrize("backend", ["cuda", "hip"])
def test_matches_numpy(backend):
    files = "tests/unit/ops/test_pointwise.py", "tests/unit/ops/test_layers.py"
    assert Python(backend).passed(*files, "-k", f"{backend} and (bfloat16 or keeps_the_bits)") >= 17
