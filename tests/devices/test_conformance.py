"""Each case of the suite, on each device of this machine. The quick tier has every third case, on the CPU."""

import pytest

import manycore as mc
from manycore import conformance
from tests.conftest import device_specs

RUNS = [
    pytest.param(
        spec, case, id=f"{spec}-{case.name}", marks=[pytest.mark.extended] * (spec != "cpu" or case.huge or n % 3 > 0)
    )
    for spec in device_specs()
    for n, case in enumerate(conformance.cases())
]


@pytest.mark.parametrize(("device_spec", "case"), RUNS)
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
