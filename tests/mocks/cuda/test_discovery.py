import json

import pytest

from tests.mocks.drivers import Python

python = Python("cuda")
LIST = ("tests/mocks/gpu/list_devices.py", "cuda")
RUN = "import manycore as mc; print(mc.full(2, 7, device='cuda').numpy())"


def test_gpus_are_listed_without_being_opened():
    devices, default, reason, calls = json.loads(python(*LIST, MOCK_DEVICES=2))
    assert (devices, default, reason) == (["cpu", "cuda:0", "cuda:1"], "cuda:0", None)
    assert "cuInit" in calls and "cuDevicePrimaryCtxRetain" not in calls


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"MOCK_DEVICES": 0}, "CUDA_VISIBLE_DEVICES"),
        ({"MOCK_VERSION": 12040}, "CUDA 12.4, and manycore needs 13.0"),
        ({"MOCK_CAPABILITY": 61}, "6.1: it is too old"),
        ({"MOCK_CAPABILITY": 990}, "update nvidia-cuda-nvrtc"),
        *(
            ({"FAIL": f"cu{name}"}, f"cu{name} failed")
            for name in (
                *("Init", "DriverGetVersion", "DeviceGetCount"),
                *("DeviceGetName", "DeviceTotalMem", "DeviceGetAttribute"),
            )
        ),
    ],
)
def test_a_driver_that_cannot_be_used_says_why_and_leaves_the_cpu(variables, cause):
    devices, default, reason, _ = json.loads(python(*LIST, **variables))
    assert (devices, default) == (["cpu"], "cpu")
    assert cause in reason


def test_an_old_gpu_does_not_hide_a_newer_one():
    devices, *_ = json.loads(python(*LIST, MOCK_DEVICES=2, MOCK_CAPABILITY=61))
    assert len(devices) == 2


def test_a_minor_version_that_nvrtc_does_not_know_runs_the_one_before():
    assert python("-c", RUN, MOCK_CAPABILITY=99) == "[7 7]\n"
