"""Each call of a job fails in turn. The tests of this folder all close their contexts, and so the device."""

import gc
import itertools

import numpy as np
import pytest

import manycore as mc
from manycore.backends.level_zero import api, discovery
from tests.devices.level_zero.every_call import SIZE, gather, job

RESULTS = {name: value for value, name in api.ERRORS.items()}
RIGHT = list(range(SIZE + 6, 6, -1))


def attempt(gpu, work):
    """What the work gives, or None after an error of manycore's own."""
    try:
        context = mc.Context([gpu])
    except mc.Error:
        return None
    try:
        try:
            return work(context)
        finally:
            context.close()
    except mc.Error:
        context.close()
        return None


@pytest.mark.parametrize(
    ("result", "for_good"), [("OUT_OF_DEVICE_MEMORY", False), ("UNKNOWN", False), ("DEVICE_LOST", True)]
)
def test_no_failure_hangs_leaks_or_gives_a_wrong_result(gpu, mock_driver, capsys, result, for_good):
    assert attempt(gpu, job).tolist() == RIGHT
    failed = set()
    for number in itertools.count(1):
        capsys.readouterr()
        mock_driver.mock_fail(number, RESULTS[result], for_good)
        outcome = attempt(gpu, job)
        if not (name := mock_driver.mock_failed_call().decode()):
            break
        failed.add(name)
        assert outcome is None or (outcome.tolist(), capsys.readouterr().out) == (RIGHT, "item 3\n"), (number, name)
        assert not mock_driver.mock_live_objects(), (number, name)
    assert outcome.tolist() == RIGHT
    assert for_good or len(failed) > 30


def test_a_fault_is_delivered_even_if_reading_it_fails_once(gpu, mock_driver):
    for number in itertools.count(1):
        with mc.Context([gpu]) as context, mc.Stream(context=context) as stream:
            numbers = mc.asarray(np.full(2, 9, np.int32))
            gather(numbers, numbers, mc.empty(2, np.int32), grid=2)
            mock_driver.mock_fail(number, RESULTS["UNKNOWN"], False)
            with pytest.raises(mc.KernelError, match="index 9"):
                try:
                    stream.synchronize()
                except mc.DeviceError:
                    stream.synchronize()
            has_failed = mock_driver.mock_failed_call()
            mock_driver.mock_fail(0, 0, False)
        if not has_failed:
            break
    assert number > 5


def test_a_failure_in_discovery_is_the_back_ends_reason(mock_driver):
    for number in itertools.count(1):
        mock_driver.mock_fail(number, RESULTS["UNKNOWN"], False)
        try:
            [adapter] = discovery.adapters()
        except mc.DeviceError as error:
            assert f"{mock_driver.mock_failed_call().decode()} failed with UNKNOWN" in str(error)
        else:
            break
    assert number > 8 and adapter.name == "Mock GPU"


def test_events_are_used_again(gpu, mock_driver):
    with mc.Context([gpu]) as context:
        first, second = mc.Stream(context=context), mc.Stream(context=context)
        for _ in range(2000):
            second.wait(first.record())
        gc.collect()
        assert mock_driver.mock_live_objects() < 500
