import json

import pytest

LIST = """
import ctypes, json, os
import manycore as mc

driver = ctypes.CDLL(os.environ["STAND_IN_LIBRARY"])
if "FAIL" in os.environ:
    driver.stand_in_fail(os.environ["FAIL"].encode(), 999, 0)
(cuda,) = [backend for backend in mc.backends() if backend.name == "cuda"]
devices = [str(device) for device in mc.devices()]
print(json.dumps([devices, str(mc.current_device()), cuda.reason, driver.stand_in_calls(b"cuDevicePrimaryCtxRetain")]))
"""
RUN = "import manycore as mc; print(mc.full(2, 7, device='cuda').numpy())"


def test_gpus_are_listed_without_being_opened(on_stand_in):
    devices, default, reason, opened = json.loads(on_stand_in("-c", LIST, STAND_IN_DEVICES=2))
    assert (devices, default, opened) == (["cpu", "cuda:0", "cuda:1"], "cuda:0", 0)
    assert not reason


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"STAND_IN_DEVICES": 0}, "CUDA_VISIBLE_DEVICES"),
        ({"STAND_IN_VERSION": 12040}, "CUDA 12.4, and manycore needs 13.0"),
        ({"STAND_IN_CAPABILITY": 61}, "6.1: it is too old"),
        ({"STAND_IN_CAPABILITY": 990}, "update nvidia-cuda-nvrtc"),
        *(({"FAIL": name}, f"{name} failed") for name in ("cuInit", "cuDeviceGetCount", "cuDeviceGetName")),
    ],
)
def test_a_driver_that_cannot_be_used_says_why_and_leaves_the_cpu(on_stand_in, variables, cause):
    devices, default, reason, _ = json.loads(on_stand_in("-c", LIST, **variables))
    assert (devices, default) == (["cpu"], "cpu")
    assert cause in reason


def test_an_old_gpu_does_not_hide_a_newer_one(on_stand_in):
    devices, *_ = json.loads(on_stand_in("-c", LIST, STAND_IN_DEVICES=2, STAND_IN_CAPABILITY=61))
    assert len(devices) == 2


def test_a_minor_version_that_nvrtc_does_not_know_runs_the_one_before(on_stand_in):
    assert on_stand_in("-c", RUN, STAND_IN_CAPABILITY=99) == "[7 7]\n"
