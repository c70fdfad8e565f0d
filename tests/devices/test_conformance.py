"""Each case of the suite, on each device of this machine."""

import pytest

import manycore as mc
from manycore import conformance


@pytest.mark.parametrize("case", conformance.cases(), ids=lambda case: case.name)
def test_conforms(device, case):
    if case.huge and (device.software or (device.kind == "cpu" and device != mc.device("cpu"))):
        pytest.skip("too large for a software driver")
    outcome = conformance.run(case, device)
    if outcome.status == "skipped":
        pytest.skip(outcome.detail)
    if outcome.status == "known":
        pytest.xfail(outcome.detail)
    if outcome.status != "passed":
        pytest.fail(outcome.detail, pytrace=False)
